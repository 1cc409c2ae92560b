//! What can be wrong with an operator.

use litesmith_tensor::TensorError;

use crate::Location;

/// The result of building or checking an operator.
pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Why an operator does not fit its operands, as a phrase for the user.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

impl Fault {
    /// The fault, at a place in the source model.
    pub fn at(self, location: &Location) -> Located {
        Located {
            fault: self,
            location: location.clone(),
        }
    }
}

impl From<TensorError> for Fault {
    fn from(error: TensorError) -> Self {
        Self(error.to_string())
    }
}

/// A fault, and its place in the source model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{fault}, in {location}")]
pub struct Located {
    /// What is wrong.
    pub fault: Fault,
    /// Where.
    pub location: Location,
}

/// A [`Fault`] with a formatted message.
#[macro_export]
macro_rules! fault {
    ($($message:tt)+) => {
        $crate::Fault(format!($($message)+))
    };
}

/// Returns a [`Fault`] unless a condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::fault!($($message)+).into());
        }
    };
}
