//! What the readers of binary formats share: declarations of protobuf messages, and dumps that
//! show a file field by field, as far as it is whole.
//!
//! Internal to litesmith: any release may change this crate.

mod dump;
pub mod protobuf;
mod schema;

pub use dump::{Break, Dump, Row, show_bytes, show_list};
pub use schema::{Described, Field, Kind};
