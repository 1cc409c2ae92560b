//! Why a tensor could not be made or read.

use crate::DType;

/// Why a tensor could not be made or read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TensorError {
    /// The shape is past the limits on rank or size.
    #[error("a tensor of shape {0:?} is too large")]
    TooLarge(Vec<usize>),
    /// The data does not fill the shape.
    #[error("{dtype}{shape:?} does not match the {found} {unit} of data")]
    Size {
        /// The element type asked for.
        dtype: DType,
        /// The shape asked for.
        shape: Vec<usize>,
        /// How much data there is.
        found: usize,
        /// What `found` counts.
        unit: &'static str,
    },
    /// The elements were read as another type than they have.
    #[error("expected {expected} elements, found {found}")]
    Type {
        /// What the caller can read.
        expected: &'static str,
        /// What the tensor holds.
        found: DType,
    },
    /// An axis or permutation does not fit the shape.
    #[error("axes {axes:?} do not fit shape {shape:?}")]
    Axes {
        /// The axes asked for.
        axes: Vec<usize>,
        /// The tensor's shape.
        shape: Vec<usize>,
    },
}
