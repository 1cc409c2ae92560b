//! Source graphs, and the driver that lowers them to core operators.
//!
//! A reader turns its file into a [`source::Program`] and supplies a [`Table`] with one small
//! function for each of its operators. [`lower`] walks the program once, forwards, and builds a
//! fresh core graph, in which types are inferred and constants folded as it grows.
//!
//! Internal to litesmith: any release may change this crate.

mod branch;
mod context;
mod definitions;
mod demand;
mod driver;
mod entries;
mod error;
mod failure;
mod fallback;
mod item;
mod narrowing;
mod plain;
mod repeat;
pub mod source;
mod state;
mod table;

pub use context::Context;
pub use definitions::lower_call;
pub use entries::lower;
pub use error::{Error, Problems, Unsupported};
pub use failure::FailureId;
pub use fallback::Keep;
pub use item::{Item, Reserved};
pub use narrowing::fix_batches;
pub use plain::{Binary, Unary, binary, direct, unary};
pub use state::{TableId, VariableId};
pub use table::{Lowering, Table};
