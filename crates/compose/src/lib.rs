//! What LiteRT lacks, written once in simpler operators, for every source format.
//!
//! Internal to litesmith: any release may change this crate.

mod convolution;
mod detection;
mod einsum;
mod erf;
mod normalization;
mod pooling;
mod sliding;
mod suppression;

pub use convolution::{convolution, depthwise_filter, transposed_convolution};
pub use detection::{Detections, decode_boxes};
pub use einsum::einsum;
pub use erf::{erf, erfc, polynomial};
pub use normalization::{BatchNorm, along_axis};
pub use pooling::{Pooling, pool};
pub use sliding::{Border, Channels, Sliding};
pub use suppression::{Selected, Suppression, Ties, just_above};
