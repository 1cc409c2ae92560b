//! How far apart two answers are, and how far they may be.

use std::fmt;

use crate::numbers::{Numbers, typical};

/// Answers agree without more ado within this share of their size and of their neighbours'.
const CLOSE: f64 = 1e-4;

/// How two answers differ.
#[derive(Debug, Clone, PartialEq)]
pub enum Difference {
    /// In their shapes.
    Shape {
        /// The reference's.
        expected: Vec<usize>,
        /// The other.
        found: Vec<usize>,
    },
    /// In some of their elements.
    Elements {
        /// How many differ.
        count: usize,
        /// How many there are.
        of: usize,
        /// The index of the one that differs most.
        index: Vec<usize>,
        /// What the reference has there.
        expected: f64,
        /// What the other has.
        found: f64,
    },
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape { expected, found } => {
                write!(f, "its shape is {found:?}, not {expected:?}")
            }
            Self::Elements {
                count,
                of,
                index,
                expected,
                found,
            } => write!(
                f,
                "{count} of {of} values differ; at {index:?} it is {}, not {}",
                *found as f32, *expected as f32
            ),
        }
    }
}

/// What each element of an answer may differ by, before anything is known of the model.
struct Tolerance {
    relative: f64,
    absolute: f64,
}

impl Tolerance {
    fn of(expected: &Numbers, found: &Numbers) -> Self {
        if expected.are_exact() && found.are_exact() {
            return Self {
                relative: 0.0,
                absolute: 0.0,
            };
        }
        let relative = CLOSE.max(2.0 * expected.precision.max(found.precision));
        // The tail of a softmax is tiny beside its peak, and only as exact as the logits are.
        let sizes = expected.values.iter().map(|x| x.abs());
        let peak = sizes.fold(0.0, f64::max).min(1.0);
        // Of two grids the coarser rounds. On the same one, answers must be equal.
        let steps = (expected.step != found.step).then(|| expected.step.max(found.step));
        Self {
            relative,
            absolute: relative * (typical(&expected.values) + peak / 100.0) + steps.unwrap_or(0.0),
        }
    }

    fn at(&self, expected: f64) -> f64 {
        self.relative * expected.abs() + self.absolute
    }
}

/// The distance between two elements. A rewrite may give a value to what was NaN or had overflowed.
pub(crate) fn distance(expected: f64, found: f64) -> f64 {
    match (expected.is_finite(), found.is_finite()) {
        (true, true) => (expected - found).abs(),
        (true, false) => f64::INFINITY,
        (false, _) => 0.0,
    }
}

/// The positions of the elements that are not close, with how far beyond that each is.
pub(crate) fn outliers(expected: &Numbers, found: &Numbers) -> Vec<(usize, f64)> {
    let tolerance = Tolerance::of(expected, found);
    let pairs = expected.values.iter().zip(&found.values).enumerate();
    let excess = pairs.map(|(at, (&want, &got))| (at, distance(want, got) - tolerance.at(want)));
    excess.filter(|&(_, excess)| excess > 0.0).collect()
}

/// Whether two answers to different inputs are further apart than answers that agree.
pub(crate) fn has_moved(first: &Numbers, second: &Numbers) -> bool {
    first.values.is_empty() != second.values.is_empty() || !outliers(first, second).is_empty()
}

impl Difference {
    /// How `found` differs from `expected`, unless they are close.
    pub fn between(expected: &Numbers, found: &Numbers) -> Option<Self> {
        if expected.shape != found.shape || expected.values.len() != found.values.len() {
            return Some(Self::Shape {
                expected: expected.shape.clone(),
                found: found.shape.clone(),
            });
        }
        let outliers = outliers(expected, found);
        let &(worst, _) = outliers.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let elements: usize = expected.shape.iter().product();
        let (mut rest, mut index) = (
            worst * elements / expected.values.len(),
            expected.shape.clone(),
        );
        for size in index.iter_mut().rev() {
            (*size, rest) = (rest % *size, rest / *size);
        }
        Some(Self::Elements {
            count: outliers.len(),
            of: expected.values.len(),
            index,
            expected: expected.values[worst],
            found: found.values[worst],
        })
    }
}

/// The ratio of signal to noise in decibels over pairs of an expected and a found value, which is
/// infinite where they are equal.
pub fn sqnr(pairs: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let (mut signal, mut noise) = (0.0, 0.0);
    for (expected, found) in pairs.into_iter().filter(|pair| pair.0.is_finite()) {
        signal += expected * expected;
        noise += distance(expected, found).powi(2);
    }
    match noise {
        0.0 => f64::INFINITY,
        _ => 10.0 * (signal / noise).log10(),
    }
}
