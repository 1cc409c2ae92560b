//! What LiteRT lacks, written once in simpler operators, for every source format.
//!
//! Internal to litesmith: any release may change this crate.

pub mod activations;
mod axes;
pub mod bits;
mod blocks;
pub mod colour;
mod complex;
mod convolution;
mod detection;
pub mod diagonals;
mod einsum;
pub mod elementary;
mod erf;
mod fake_quant;
pub mod fourier;
pub mod grid;
mod guard;
mod incomplete;
mod iteration;
pub mod linear_algebra;
mod normalization;
mod philox;
mod pooling;
pub mod resampling;
pub mod sampling;
mod search;
pub mod segments;
mod sliding;
mod soft_suppression;
pub mod special;
pub mod spectral;
pub mod speech;
mod suppression;
mod windows;

pub use axes::{Extreme, as_last_axis, move_axis};
pub use blocks::{Spacing, as_int32, gather_blocks};
pub use complex::{Complex, conjugate};
pub use convolution::{convolution, depthwise_filter, frames, transposed_convolution};
pub use detection::{Detections, decode_boxes};
pub use einsum::{einsum, project};
pub use erf::{erf, erfc};
pub use fake_quant::{fake_quant, snap};
pub use guard::guarded;
pub use incomplete::{incomplete_beta, incomplete_gamma};
pub use iteration::{Scan, in_loop, recur};
pub use normalization::{BatchNorm, along_axis, moments};
pub use philox::Philox;
pub use pooling::{Pooling, padded_pool, pool};
pub use search::{Side, search_sorted, true_positions};
pub use sliding::{Border, Channels, Sliding};
pub use soft_suppression::{SoftSuppression, overlaps};
pub use suppression::{Selected, Suppression, Ties, just_above};
pub use windows::windows;
