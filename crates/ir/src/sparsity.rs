//! The compressed form in which a `.tflite` file stores a constant that is mostly zeros.

use litesmith_tensor::Constant;

/// How a constant is stored without its zeros. The graph holds the dense constant too.
#[derive(Debug, Clone, PartialEq)]
pub struct Sparsity {
    /// The axis of each level, outermost first. Those past the tensor's rank lie inside a block.
    pub traversal_order: Vec<i32>,
    /// For each axis of a block, the axis of the tensor that it divides.
    pub block_map: Vec<i32>,
    /// Which positions are stored at each level.
    pub levels: Vec<Level>,
    /// The stored elements, in the order of traversal.
    pub values: Constant,
}

/// Which positions along one axis are stored.
#[derive(Debug, Clone, PartialEq)]
pub enum Level {
    /// All, and there are this many.
    Dense(usize),
    /// For the `i`th position of the levels outside, `indices[segments[i]..segments[i + 1]]`.
    Compressed {
        /// Where each run of indices starts, and where the last ends.
        segments: Vec<u32>,
        /// The positions.
        indices: Vec<u32>,
    },
}
