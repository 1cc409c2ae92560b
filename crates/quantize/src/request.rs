//! What a caller asks of the quantizer.

use litesmith_ir::Model;
use litesmith_tensor::DType;

use crate::{Range, Recipe, Watcher, aware};

/// How hard to work for accuracy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Effort {
    /// Ranges from the least and the greatest value, and rounding to nearest.
    Fast,
    /// Every method that measurably helps.
    #[default]
    Best,
}

/// What a caller asks of the quantizer. The default asks for nothing.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Which precision each operator is to have.
    pub recipe: Option<Recipe>,
    /// How hard to work for accuracy.
    pub effort: Effort,
    /// The ratio of signal to noise, in decibels, that each output must keep.
    pub min_sqnr: Option<f64>,
    /// The integers that float inputs become: int8, uint8 or int16.
    pub input_type: Option<DType>,
    /// The integers that float outputs become: int8, uint8 or int16.
    pub output_type: Option<DType>,
    /// Known ranges of inputs, by name. They hold whatever the samples show.
    pub input_ranges: Vec<(String, Range)>,
    /// The range of each tensor that has none.
    pub default_range: Option<Range>,
    /// Whether pruned weights are stored sparse.
    pub sparse: bool,
    /// How many threads to use; 0 for one on each core. The result does not depend on it.
    pub threads: usize,
    /// Is told how far long work has come, and may stop it.
    pub watcher: Watcher,
}

impl Request {
    /// Whether there is anything to do to a prepared model.
    pub fn applies_to(&self, model: &Model) -> bool {
        let edges = self.input_type.is_some() || self.output_type.is_some();
        self.recipe.is_some()
            || self.default_range.is_some()
            || self.sparse
            || edges
            || self.keeps_trained_ranges(model)
    }

    /// Whether the model has trained ranges, which must stay whole while it is optimized.
    pub fn keeps_trained_ranges(&self, model: &Model) -> bool {
        aware::applies(model, self)
    }
}
