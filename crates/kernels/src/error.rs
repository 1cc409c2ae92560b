//! Why a kernel refused its operands.

use litesmith_tensor::{DType, TensorError};

use crate::Result;

/// Why a kernel refused its operands.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KernelError {
    /// The operation has no meaning for this element type.
    #[error("it is not defined for {0} elements")]
    Type(DType),
    /// The operands' shapes contradict each other, or the result's.
    #[error("the shapes of its operands do not fit together")]
    Shapes,
    /// An index lies outside its axis.
    #[error("index {index} is outside an axis of size {size}")]
    Index {
        /// The index found in the data.
        index: i64,
        /// The size of the axis.
        size: usize,
    },
    /// An integer was divided by zero.
    #[error("an integer is divided by zero")]
    DivisionByZero,
    /// An operand or attribute breaks the stated requirement.
    #[error("{0}")]
    Requirement(&'static str),
    /// A tensor is past the limits, or past the memory that is left.
    #[error(transparent)]
    Tensor(#[from] TensorError),
}

/// Refuses shapes for which `condition` does not hold.
pub(crate) fn fits(condition: bool) -> Result {
    condition.then_some(()).ok_or(KernelError::Shapes)
}

/// Refuses values for which `condition` does not hold.
pub(crate) fn require(condition: bool, requirement: &'static str) -> Result {
    let error = KernelError::Requirement(requirement);
    condition.then_some(()).ok_or(error)
}

/// `index` as a position along an axis of `size`.
pub(crate) fn position(index: i64, size: usize) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&at| at < size);
    position.ok_or(KernelError::Index { index, size })
}
