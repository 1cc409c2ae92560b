//! Bounds the work and the results of calls, and times their operators.

use std::time::{Duration, Instant};

use litesmith_ir::{Node, Op};
use litesmith_tensor::{element_count, footprint};

use crate::Cause;
use crate::call::Outcome;
use crate::error::Result;

/// When an operator ran. One that is fused into another has no time of its own.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// The operator.
    pub node: Node,
    /// When it began.
    pub start: Instant,
    /// How long it took.
    pub duration: Duration,
}

/// What a caller has asked to be measured.
#[derive(Default)]
pub(crate) struct Meter {
    /// The work that is left, where it is limited.
    pub budget: Option<u64>,
    /// The most bytes in a result, where they are limited.
    pub largest: Option<usize>,
    pub timings: Option<Vec<Timing>>,
}

impl Meter {
    /// Takes work from the budget before it is done.
    pub fn charge(&mut self, work: u64) -> Result<()> {
        if let Some(budget) = &mut self.budget {
            *budget = budget.checked_sub(work).ok_or(Cause::Exhausted)?;
        }
        Ok(())
    }

    /// Refuses results that are too large, before they are computed.
    pub fn admit(&self, outcomes: &[Outcome]) -> Result<()> {
        let bytes = |outcome: &Outcome| {
            footprint(
                outcome.dtype,
                element_count(&outcome.shape).unwrap_or(usize::MAX),
            )
        };
        match self.largest {
            Some(largest) if outcomes.iter().any(|outcome| bytes(outcome) > largest) => {
                Err(Cause::Oversized)
            }
            _ => Ok(()),
        }
    }

    /// The time, if operators are being timed.
    pub fn now(&self) -> Option<Instant> {
        self.timings.is_some().then(Instant::now)
    }

    /// Notes that an operator has run since [`Self::now`].
    pub fn record(&mut self, node: Node, start: Option<Instant>) {
        if let (Some(timings), Some(start)) = (&mut self.timings, start) {
            timings.push(Timing {
                node,
                start,
                duration: start.elapsed(),
            });
        }
    }
}

/// What running an operator on a tuned kernel costs, counted in multiply-adds.
///
/// It follows from shapes alone, so a budget ends at the same place on every machine.
pub fn work(op: &Op, operands: &[&[usize]], results: &[&[usize]]) -> u64 {
    /// Writing an element to memory, and reading it again.
    const ELEMENT: u64 = 16;
    /// Going from one operator to the next.
    const STEP: u64 = 1000;

    let count = |shape: &&[usize]| {
        let sizes = shape.iter();
        sizes.fold(1_u64, |count, &size| count.saturating_mul(size as u64))
    };
    let terms = op.terms(operands, results.first().copied().unwrap_or_default());
    let elements = results.iter().map(count).fold(0, u64::saturating_add);
    (elements.saturating_mul(ELEMENT).saturating_add(STEP)).saturating_add(terms)
}

/// How many times slower than [`work`] says a reference kernel is, roughly.
pub(crate) const REFERENCE_SLOWNESS: u64 = 32;

/// What an iteration of a loop costs beside its operators' own work.
pub(crate) const ITERATION: u64 = 1 << 19;
