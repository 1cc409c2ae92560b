//! The reasons for which a check is less than whole.

use std::fmt;

use litesmith_engine::{Cause, Error};

/// Something that a check left out.
#[derive(Debug, Clone, PartialEq)]
pub enum Gap {
    /// The weights or a computed tensor are past the limit.
    TooLarge,
    /// The budget of work ran out.
    Budget,
    /// The engine lacks this operator.
    NoKernel(String),
    /// This input has a type for which no values can be made up.
    Undrawable(String),
    /// The model refused every input, the first for this reason.
    NoValidInput(String),
    /// Only one size of the dynamic dimensions ran.
    OneSize,
    /// This output depends on random numbers.
    Random(String),
    /// This output was the same for every input.
    Unmoved(String),
    /// Rounding alone changes this output too much for a comparison to mean anything.
    Unstable(String),
}

impl Gap {
    /// Why a call failed, if other inputs would fail in the same way.
    pub(crate) fn of(error: &Error) -> Option<Self> {
        let Error::Operator {
            operator, cause, ..
        } = error
        else {
            return None;
        };
        match cause {
            Cause::Unsupported => Some(Self::NoKernel(operator.clone())),
            Cause::Exhausted | Cause::Endless => Some(Self::Budget),
            Cause::Oversized => Some(Self::TooLarge),
            _ => None,
        }
    }

    /// Why a call failed.
    pub(crate) fn from_failure(error: &Error) -> Self {
        Self::of(error).unwrap_or_else(|| Self::NoValidInput(error.to_string()))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => write!(f, "the model needs more memory than a check may take"),
            Self::Budget => write!(f, "the budget of work ran out"),
            Self::NoKernel(operator) => write!(f, "litesmith cannot run {operator}"),
            Self::Undrawable(name) => write!(f, "no values can be made up for input {name:?}"),
            Self::NoValidInput(cause) => write!(f, "no generated input was valid: {cause}"),
            Self::OneSize => write!(f, "only one size of the dynamic dimensions ran"),
            Self::Random(name) => write!(f, "output {name:?} is random"),
            Self::Unmoved(name) => write!(f, "no generated input moved output {name:?}"),
            Self::Unstable(name) => write!(f, "rounding alone changes output {name:?} widely"),
        }
    }
}
