//! The graph that every source format meets in: its types, its operators and how to build it.
//!
//! Internal to litesmith: any release may change this crate.

mod builder;
mod definitions;
mod dim;
mod fault;
mod graph;
mod infer;
mod location;
mod model;
pub mod ops;
mod print;
mod selection;
mod sparsity;
pub mod trace;
mod types;
mod verify;

pub use builder::{Argument, Builder, Folder};
pub use definitions::{Defined, Definitions, Foreign};
pub use dim::{Atom, Dim, Symbol};
pub use fault::{Fault, Located, Result};
pub use graph::{Graph, Node, Origin, Region, Use, Value};
pub use infer::{Known, broadcast, resolve_axis};
pub use location::Location;
pub use model::{Entry, Model, Notice};
pub use ops::Op;
pub use print::names;
pub use selection::{Allowed, Selection};
pub use sparsity::{Level, Sparsity};
pub use types::{Quantization, Shape, Type};
