//! What a file needs to run in TFLite Micro: an arena, a plan of it, and C++ source.

mod arena;
mod demands;
mod kernels;
mod lifetimes;
mod placement;
mod plan;
mod source;

pub use arena::Arena;
pub use plan::plan;
pub use source::{Embedding, SelfTest, SourceFile};

/// A model has more tensors or operators than [`limits::ARENA_TENSORS`], or tensors of over 2 GB.
///
/// [`limits::ARENA_TENSORS`]: litesmith_tensor::limits::ARENA_TENSORS
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the model is too large for TFLite Micro")]
pub struct TooLarge;

/// Each tensor in the arena, and most other things there, start at a multiple of this.
const ALIGNMENT: u64 = 16;
