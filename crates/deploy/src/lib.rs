//! Describes targets, and works out what a model needs to run on one.
//!
//! Internal to litesmith: any release may change this crate.

pub mod cost;
pub mod float16;
pub mod metadata;
pub mod micro;
pub mod report;
pub mod target_file;
