//! Why a TensorFlow model could not be read.

use std::io;
use std::path::{Path, PathBuf};

use litesmith_lower::source::Cycle;
use litesmith_tensor::TensorError;

/// Why a TensorFlow model could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file of the model could not be opened.
    #[error("cannot read {path:?}: {cause}")]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Something is wrong with one file of a SavedModel.
    #[error("{path:?}: {flaw}")]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        flaw: Flaw,
    },
    /// Something is wrong with the graph.
    #[error(transparent)]
    Graph(#[from] Flaw),
    /// The model could not be lowered, or lacks what was asked of it.
    #[error(transparent)]
    Lower(#[from] litesmith_lower::Error),
}

/// What is wrong with a file's contents.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// The file ends too soon.
    #[error("the file is truncated; copy or download it again")]
    Truncated,
    /// The part that is named does not match its checksum.
    #[error("{0} does not match its checksum; the file is damaged, so copy or download it again")]
    Checksum(String),
    /// The file only stands for the real one.
    #[error("this is a Git LFS pointer; run `git lfs pull` to fetch the file itself")]
    Pointer,
    /// A path or link leads out of the model's folder.
    #[error("it lies outside the model's folder; copy it into the folder")]
    Outside,
    /// Text that is not protobuf text.
    #[error("line {line}, column {column}: {message}")]
    Syntax {
        /// Counted from 1.
        line: usize,
        /// Counted in characters, from 1.
        column: usize,
        /// What was expected there.
        message: String,
    },
    /// Contents that TensorFlow would not load either.
    #[error("{0}")]
    Invalid(String),
    /// Valid contents that litesmith cannot represent.
    #[error("{0} is not supported")]
    Unsupported(String),
}

impl Flaw {
    pub(crate) fn in_file(self, path: impl AsRef<Path>) -> Error {
        let path = path.as_ref().to_owned();
        Error::File { path, flaw: self }
    }
}

impl From<TensorError> for Flaw {
    fn from(error: TensorError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Cycle> for Flaw {
    fn from(error: Cycle) -> Self {
        Self::Invalid(error.to_string())
    }
}
