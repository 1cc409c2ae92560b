//! Reads Keras's `.keras` and `.h5` files, and lowers their layers.
//!
//! `file` opens the container, `model` turns its configuration into a tree of layers, `weights`
//! gives each layer its own, `import` makes a source program of the tree, and `lower` has a
//! function for each layer and operation.
//!
//! Internal to litesmith: any release may change this crate.

mod error;
mod file;
mod import;
mod interface;
mod lower;
mod model;
mod version;
mod weights;

pub use error::Error;
pub use file::{CONFIGURATION, is_keras_folder};
pub use interface::{Survey, read, survey};
pub use lower::{functions, layers, operations};
