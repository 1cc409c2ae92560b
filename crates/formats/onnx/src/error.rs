//! Why an ONNX model could not be read.

use std::io;
use std::path::PathBuf;

use litesmith_lower::source::Cycle;
use litesmith_tensor::TensorError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an ONNX model could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file of weights could not be opened.
    #[error("its weights are in {path:?}: {cause}; put that file beside the model")]
    Weights {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file ends too soon.
    #[error("the file is truncated; copy or download it again")]
    Truncated,
    /// Contents that ONNX Runtime would not load either.
    #[error("{0}")]
    Invalid(String),
    /// Valid contents that litesmith cannot represent.
    #[error("{0}")]
    Unsupported(String),
    /// The model could not be lowered, or lacks what was asked of it.
    #[error(transparent)]
    Lower(#[from] litesmith_lower::Error),
}

impl From<TensorError> for Error {
    fn from(error: TensorError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Cycle> for Error {
    fn from(error: Cycle) -> Self {
        Self::Invalid(error.to_string())
    }
}
