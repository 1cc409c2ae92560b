//! Why a Keras file could not be read.

use litesmith_tensor::TensorError;
use litesmith_tensorflow::Flaw;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a Keras file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be opened, or something is wrong with its contents.
    #[error(transparent)]
    File(#[from] litesmith_tensorflow::Error),
    /// An HDF5 file has weights, and no layers to put them in.
    #[error("it has only a model's weights")]
    WeightsOnly,
    /// An HDF5 file is none of Keras's.
    #[error("it is an HDF5 file with no Keras model")]
    OtherData,
    /// The model is an instance of this class, and only its Python code says what it computes.
    #[error("the model is of the class {0:?}")]
    Subclassed(String),
    /// The model could not be lowered, or lacks what was asked of it.
    #[error(transparent)]
    Lower(#[from] litesmith_lower::Error),
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        Self::File(flaw.into())
    }
}

impl From<TensorError> for Error {
    fn from(error: TensorError) -> Self {
        Flaw::from(error).into()
    }
}

/// Contents that Keras would not load either.
pub(crate) fn invalid(cause: impl Into<String>) -> Error {
    Flaw::Invalid(cause.into()).into()
}

/// Valid contents that litesmith cannot represent.
pub(crate) fn unsupported(what: impl Into<String>) -> Error {
    Flaw::Unsupported(what.into()).into()
}
