//! Reads and writes `.tflite` files.
//!
//! Internal to litesmith: any release may change this crate.

mod archive;
mod error;
mod schema;
mod strings;
mod write;

pub use error::Error;
pub use write::write;
