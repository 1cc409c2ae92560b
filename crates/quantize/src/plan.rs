//! Everything that is decided about a float graph before it is rewritten.

use std::sync::Arc;

use litesmith_ir::{Graph, Node, Notice, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use crate::{Choice, Effort, Error, Grid, Range, Recipe, Result, Rounded, Scheme, Spread};

/// Everything that is decided about a float graph before it is rewritten. Handles stay valid in a
/// clone of the graph, so one plan can be tried, changed and tried again.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// The precision of each operator. One that is missing is left alone.
    pub choices: FxHashMap<Node, Choice>,
    /// What each float tensor holds. An operator with a tensor that has neither this nor a grid
    /// stays in float.
    pub spreads: FxHashMap<Value, Spread>,
    /// How hard to look for good scales and levels of weights, where no samples help.
    pub effort: Effort,
    /// Levels that are given, as by training, and that nothing may tune.
    pub grids: FxHashMap<Value, Grid>,
    /// Float constants whose integers are decided, by training or by compensated rounding.
    pub rounded: FxHashMap<Value, Arc<Rounded>>,
    /// Ranges that the user has stated or that a mask needs, and that nothing may tune.
    pub given: FxHashMap<Value, Range>,
    /// Ranges that tuning has chosen for tensors in a type, in place of all that they hold.
    pub clipped: FxHashMap<(Value, DType), Range>,
    /// The integers that float inputs become.
    pub input_type: Option<DType>,
    /// The integers that float outputs become.
    pub output_type: Option<DType>,
    /// What the user should know, such as what stays in float.
    pub notices: Vec<Notice>,
    /// Whether the target lacks the kernels by which a float layer reads integer weights.
    pub(crate) needs_float_weights: bool,
    /// Whether samples, training or a default gave any range.
    pub(crate) has_data: bool,
    /// Whether an operator stays in float for want of a range.
    pub(crate) lacks_ranges: bool,
}

impl Plan {
    pub(crate) fn new(
        graph: &Graph,
        recipe: Option<&Recipe>,
        spreads: FxHashMap<Value, Spread>,
    ) -> Self {
        let choose = |node| Some((node, recipe?.choice(graph, node)));
        let choices = graph.walk(graph.body()).into_iter().filter_map(choose);
        Self {
            choices: choices.collect(),
            spreads,
            ..Self::default()
        }
    }

    /// The precision of an operator.
    pub fn choice(&self, node: Node) -> Choice {
        self.choices.get(&node).copied().unwrap_or_default()
    }

    /// The type that an operator computes in, unless that is float.
    pub fn integers(&self, node: Node) -> Option<DType> {
        self.choice(node).activations.integers()
    }

    /// What a float tensor holds, if that is known. NaNs count as infinities.
    pub fn range(&self, graph: &Graph, value: Value) -> Option<Range> {
        let of_constant = || {
            let tensor = graph.constant(value)?.tensor();
            let values = tensor.values::<f32>().ok()?;
            let is_defined = !values.iter().any(|value| value.is_nan());
            Some(if is_defined {
                Range::of(&values)
            } else {
                Range::new(f32::NEG_INFINITY, f32::INFINITY)
            })
        };
        (self.given.get(&value).copied())
            .or_else(|| Some(self.spreads.get(&value)?.range))
            .or_else(|| Some(self.grids.get(&value)?.range()))
            .or_else(of_constant)
    }

    /// The levels that a tensor must have where it is held in `dtype`.
    pub(crate) fn given_grid(&self, value: Value, dtype: DType) -> Option<Grid> {
        let trained = self
            .grids
            .get(&value)
            .copied()
            .filter(|grid| grid.dtype == dtype);
        trained.or_else(|| Some(Grid::covering(*self.given.get(&value)?, dtype)))
    }

    /// The integers of a float constant: those that are decided, if they are of this scheme, or
    /// else the nearest.
    pub fn round(&self, graph: &Graph, value: Value, scheme: Scheme) -> Result<Arc<Rounded>> {
        if let Some(rounded) = self.rounded.get(&value).filter(|r| r.scheme == scheme) {
            return Ok(rounded.clone());
        }
        let missing = || Error::Internal("weights are not constant".into());
        let constant = graph.constant(value).ok_or_else(missing)?;
        let rounded = Rounded::nearest(&constant.tensor(), scheme)?;
        constant.release();
        Ok(Arc::new(rounded))
    }
}
