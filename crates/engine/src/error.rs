//! Why a model could not be run.

use litesmith_ir::{Fault, Location, Type};
use litesmith_kernels::KernelError;
use litesmith_tensor::{TensorError, limits};

/// Why a model could not be run.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model has no entry at this position.
    #[error("the model has no signature number {0}")]
    Entry(usize),
    /// Too few or too many inputs were given.
    #[error("the model takes {expected} inputs, but {found} were given")]
    InputCount {
        /// How many the entry has.
        expected: usize,
        /// How many were given.
        found: usize,
    },
    /// An input does not have the entry's type.
    #[error("input {name:?} must be {expected}, but is {found}")]
    Input {
        /// The input's name.
        name: String,
        /// Its type in the model, with the sizes that earlier inputs have decided.
        expected: Type,
        /// The type of what was given.
        found: Type,
    },
    /// An operator failed.
    #[error("cannot run {operator} in {location}: {cause}")]
    Operator {
        /// The operator's name.
        operator: String,
        /// Its place in the source model.
        location: Location,
        /// What went wrong.
        cause: Cause,
    },
}

/// Why an operator failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// There is no kernel for the operator.
    #[error("litesmith has no kernel for it")]
    Unsupported,
    /// The operands break the operator's type rule.
    #[error(transparent)]
    Operands(#[from] Fault),
    /// The kernel refused the operands.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// A variable or table was read before anything was stored in it.
    #[error("it reads a variable or table that has not been given a value")]
    Uninitialized,
    /// Loops ran past the limit.
    #[error("loops have not ended after {} iterations", limits::ITERATIONS)]
    Endless,
    /// The budget of work ran out.
    #[error("the budget of work has run out")]
    Exhausted,
    /// A result would be larger than the options allow.
    #[error("its result would take more memory than is allowed")]
    Oversized,
}

impl From<TensorError> for Cause {
    fn from(error: TensorError) -> Self {
        Self::Kernel(error.into())
    }
}

/// What evaluating an operator returns.
pub(crate) type Result<T> = std::result::Result<T, Cause>;
