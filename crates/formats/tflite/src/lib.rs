//! Reads and writes `.tflite` files.
//!
//! Internal to litesmith: any release may change this crate.

mod archive;
mod dump;
mod error;
mod flatbuffer;
mod names;
mod read;
mod schema;
mod strings;
#[cfg(test)]
mod tests;
mod write;

pub use dump::dump;
pub use error::Error;
pub use read::{is_tflite, outline, read};
pub use write::{INITIALIZER_CALL, Written, refusals, write};
