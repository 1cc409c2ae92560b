//! What LiteRT lacks, written once in simpler operators, for every source format.
//!
//! Internal to litesmith: any release may change this crate.

mod einsum;
mod erf;

pub use einsum::einsum;
pub use erf::{erf, erfc, polynomial};
