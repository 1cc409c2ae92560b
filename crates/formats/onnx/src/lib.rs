//! Reads ONNX models, and lowers their operators.
//!
//! Internal to litesmith: any release may change this crate.

mod error;
mod external;
mod import;
mod interface;
mod lower;
mod model;
mod proto;
mod tensor;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use lower::operators;
pub use model::{Survey, external_files, is_onnx, read, survey};
pub use proto::MODEL;
