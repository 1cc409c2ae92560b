//! Element types, tensors and their storage.
//!
//! Internal to litesmith: any release may change this crate.

mod constant;
mod dtype;
mod element;
mod error;
pub mod folder;
mod layout;
pub mod limits;
pub mod numpy;
mod storage;
mod tensor;

pub use bytes::Bytes;
pub use constant::{Constant, Fingerprint};
pub use dtype::DType;
pub use element::{Bool, Element};
pub use error::TensorError;
pub use half::{bf16, f16};
pub use layout::{element_count, footprint, strides};
pub use num_complex::{Complex32, Complex64};
pub use storage::Storage;
pub use tensor::Tensor;
