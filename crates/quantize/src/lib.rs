//! Turns a float model into one that stores or computes in fewer bits.
//!
//! Internal to litesmith: any release may change this crate.

mod aware;
mod carried;
mod choice;
mod draft;
mod error;
mod fidelity;
mod grid;
mod integer;
mod joins;
mod layer;
mod observed;
mod parallel;
mod pipeline;
mod plan;
mod progress;
mod recipe;
mod recurrent;
mod report;
mod request;
mod rounding;
mod runner;
mod samples;
mod sparse;
mod statistics;
mod tuning;
mod weights;

pub use choice::{Activations, Choice, Granularity, Weights};
pub use error::{Error, Result};
pub(crate) use grid::Grid;
pub use grid::Range;
pub use observed::{Observed, Sample, Spread};
pub use pipeline::{Quantized, quantize};
pub(crate) use plan::Plan;
pub use progress::Watcher;
pub use recipe::{Flaw, Precision, Recipe};
pub use report::{Fidelity, Report};
pub use request::{Effort, Request};
pub(crate) use rounding::{Rounded, Scheme};
pub use samples::{first_non_finite, has_state};
pub use statistics::{Fed, Rejected, Section, Statistics, Unreadable};
