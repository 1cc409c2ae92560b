//! Everything that is decided about a float graph before it is rewritten.

use std::sync::Arc;

use litesmith_ir::{Graph, Node, Value};
use rustc_hash::FxHashMap;

use crate::{Choice, Error, Grid, Recipe, Result, Rounded, Scheme, Spread};

/// Everything that is decided about a float graph before it is rewritten. Handles stay valid in a
/// clone of the graph, so one plan can be tried, changed and tried again.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// The precision of each operator. One that is missing is left alone.
    pub choices: FxHashMap<Node, Choice>,
    /// What each float tensor holds. An operator with a tensor that has neither this nor a grid
    /// stays in float.
    pub spreads: FxHashMap<Value, Spread>,
    /// Levels that are given, as by training, and that nothing may tune.
    pub grids: FxHashMap<Value, Grid>,
    /// Float constants whose integers are decided, by training or by compensated rounding.
    pub rounded: FxHashMap<Value, Arc<Rounded>>,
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
