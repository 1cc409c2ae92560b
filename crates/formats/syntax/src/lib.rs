//! Parses MLIR's text, and the bytecode of versioned StableHLO, into one tree of operations.
//!
//! Internal to litesmith: any release may change this crate.

mod bytecode;
mod raw;
mod text;
mod tree;

use litesmith_tensor::Storage;

pub use text::is_text;
pub use tree::*;

/// Whether `bytes` start as MLIR's bytecode does.
pub fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(bytecode::MAGIC)
}

/// Parses either form. Constants in bytecode are views of `contents`.
pub fn parse(contents: &Storage) -> Result<Module> {
    match is_bytecode(contents) {
        true => bytecode::parse(contents),
        false => text::parse(contents),
    }
}
