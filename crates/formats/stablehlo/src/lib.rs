//! Turns MLIR's functions into source functions, and lowers StableHLO and the dialects beside it.
//!
//! Internal to litesmith: any release may change this crate.

mod import;
mod lower;

pub use import::{Dialects, Importer, OPERANDS, Plain, REGIONS, RESULTS};
pub use import::{declared, plain_attribute};
pub use lower::{Convolution, Gathering, Product};
pub use lower::{add_lowerings, branch, dynamic_slice, operators, repeat};
