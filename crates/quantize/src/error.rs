//! Why a model could not be quantized.

use litesmith_ir::Fault;
use litesmith_tensor::TensorError;

use crate::Fidelity;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be quantized.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// What was asked for does not fit the model, or leaves out something that it needs.
    #[error("{message}")]
    Request {
        /// What is wrong.
        message: String,
        /// What to do about it, by the names of the command's flags.
        help: String,
    },
    /// The model failed on a sample.
    #[error(transparent)]
    Run(#[from] litesmith_engine::Error),
    /// No precision keeps the fidelity that was asked for.
    #[error("the model keeps {reached:.1} dB at best, short of the {wanted} dB asked for")]
    Unreached {
        /// What was asked for, in decibels.
        wanted: f64,
        /// What the worst output kept.
        reached: f64,
        /// What each output kept.
        fidelity: Vec<Fidelity>,
    },
    /// The caller asked to stop.
    #[error("the work was cancelled")]
    Cancelled,
    /// A fault of ours.
    #[error("quantizing failed: {0}")]
    Internal(String),
}

impl Error {
    /// An [`Error::Request`].
    pub fn request(message: impl Into<String>, help: impl Into<String>) -> Self {
        let (message, help) = (message.into(), help.into());
        Self::Request { message, help }
    }
}

impl From<TensorError> for Error {
    fn from(error: TensorError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Internal(fault.to_string())
    }
}
