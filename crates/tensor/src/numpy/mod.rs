//! NumPy's array files: `.npy` for one array, and `.npz` for several under their names.

mod archive;
mod array;
mod header;
mod rows;

pub use archive::{read_npz, write_npz};
pub use array::{read_npy, write_npy};
pub use header::MAGIC;
pub use rows::Rows;

use crate::TensorError;

/// Why an array file could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NumpyError {
    /// The bytes do not start as an array does.
    #[error("it is not a NumPy array")]
    NotAnArray,
    /// The header is cut short, or is not what NumPy writes.
    #[error("the array's header is damaged")]
    Header,
    /// The elements are pickled Python objects, which only running their code could read.
    #[error("it holds pickled Python objects")]
    Pickled,
    /// No tensor has elements of this type.
    #[error("no model takes {0}")]
    Unsupported(String),
    /// There is more or less data than the header declares.
    #[error("the header declares {declared} bytes of data, but there are {found}")]
    Size {
        /// What the type and shape come to.
        declared: u128,
        /// What follows the header.
        found: u64,
    },
    /// A string holds a code point that is no character.
    #[error("a string is not valid Unicode")]
    Unicode,
    /// The shape is past the limits.
    #[error(transparent)]
    Tensor(#[from] TensorError),
    /// The zip archive is damaged, or uses a feature that NumPy does not.
    #[error("the archive cannot be read: {0}")]
    Archive(String),
    /// The archive would unpack to more than [`limits::UNPACKED`](crate::limits::UNPACKED).
    #[error("the archive would unpack to more than {} GiB", crate::limits::UNPACKED >> 30)]
    TooLarge,
    /// The system could not give the bytes, or they end early.
    #[error("{0}")]
    Read(String),
    /// One array of an archive is at fault.
    #[error("in array \"{0}\": {1}")]
    Member(String, Box<Self>),
}
