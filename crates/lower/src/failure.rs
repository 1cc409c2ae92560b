//! Records what could not be lowered, and finds which of it the model needs.

use std::collections::BTreeMap;

use litesmith_ir::{Located, Location, Type};
use rustc_hash::FxHashSet;

use crate::{Problems, Unsupported};

/// Stands for the reasons why a value could not be lowered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FailureId(usize);

pub(crate) enum Problem {
    Unsupported {
        operator: String,
        location: Location,
        operand: Option<Type>,
    },
    Fault(Located),
}

struct Failure {
    /// `None` where nothing is wrong but the causes.
    problem: Option<Problem>,
    causes: Vec<FailureId>,
}

#[derive(Default)]
pub(crate) struct Failures(Vec<Failure>);

impl Failures {
    pub(crate) fn add(&mut self, problem: Option<Problem>, causes: Vec<FailureId>) -> FailureId {
        self.0.push(Failure { problem, causes });
        FailureId(self.0.len() - 1)
    }

    /// The problems behind the `fatal` failures, in the order in which they were met.
    pub(crate) fn report(self, fatal: &[FailureId]) -> Problems {
        let mut needed = vec![false; self.0.len()];
        fatal.iter().for_each(|failure| needed[failure.0] = true);
        for (index, failure) in self.0.iter().enumerate().rev() {
            if needed[index] {
                failure
                    .causes
                    .iter()
                    .for_each(|cause| needed[cause.0] = true);
            }
        }
        let mut problems = Problems::default();
        let mut positions = BTreeMap::new();
        // A node is met once for each signature and each call that reaches it.
        let mut seen = FxHashSet::default();
        let failures = self.0.into_iter().zip(needed);
        for problem in failures.filter_map(|(failure, needed)| failure.problem.filter(|_| needed)) {
            match problem {
                Problem::Fault(fault) => {
                    if seen.insert(fault.location.clone()) {
                        problems.faults.push(fault);
                    }
                }
                Problem::Unsupported {
                    operator,
                    location,
                    operand,
                } => {
                    let is_new = seen.insert(location.clone());
                    let listed = &mut problems.unsupported;
                    let position = *positions.entry(operator.clone()).or_insert_with(|| {
                        listed.push(Unsupported {
                            operator,
                            location,
                            operand,
                            count: 0,
                        });
                        listed.len() - 1
                    });
                    listed[position].count += usize::from(is_new);
                }
            }
        }
        problems
    }
}
