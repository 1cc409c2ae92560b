//! Runs graphs: whole models with [`Engine`], and single operators on constants with [`fold`].
//!
//! Internal to litesmith: any release may change this crate.

mod call;
mod engine;
mod error;
mod execute;
mod fold;
mod meter;
mod operators;
mod plan;
mod program;
mod resources;
mod scaling;
mod storage;
mod strings;

pub use engine::{Engine, Kernels, Options};
pub use error::{Cause, Error};
pub use fold::fold;
pub use litesmith_kernels::Rounding;
pub use meter::{Timing, work};
