//! What calibration has seen of one signature.

use litesmith_ir::Value;
use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use crate::Range;

/// An ordered run of calls from a fresh state, each with the signature's inputs in order. Only a
/// model with state has more than one.
#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    /// The inputs of each call.
    pub calls: Vec<Vec<Tensor>>,
}

/// The numbers that a float tensor has held.
#[derive(Debug, Clone, PartialEq)]
pub struct Spread {
    /// The least and the greatest. An end is infinite if it held an infinity or a NaN.
    pub range: Range,
    /// The same for each position along the last axis. Empty if that is unknown.
    pub channels: Vec<Range>,
}

impl From<Range> for Spread {
    fn from(range: Range) -> Self {
        let channels = Vec::new();
        Self { range, channels }
    }
}

/// What calibration has seen of one signature. The default is nothing.
#[derive(Debug, Clone, Default)]
pub struct Observed {
    /// Each float32 input, region parameter and result that any sample reached, over all samples.
    pub spreads: FxHashMap<Value, Spread>,
    /// A bounded set of the samples, in the order of their hashes.
    pub samples: Vec<Sample>,
}
