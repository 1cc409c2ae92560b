//! Compares the answers of two models, on inputs that it can make up.
//!
//! A [`Trial`] is a run of calls with a reference model's answers. Another model's answers agree
//! with them if they are close, or else if rounding moves the reference's own answers as far.
//!
//! Internal to litesmith: any release may change this crate.

mod difference;
mod flow;
mod gap;
mod inputs;
mod layers;
mod noise;
mod numbers;
mod search;
mod sketch;
#[cfg(test)]
mod tests;
mod trial;
mod verdict;

pub use difference::{Difference, sqnr};
pub use gap::Gap;
pub use layers::{Divergence, Layers};
pub use numbers::{Numbers, retyped};
pub use search::sample;
pub use trial::{Call, Trial, counterpart};
pub use verdict::{Coverage, Fault, Mismatch, check};
