//! What a graph's operators and tensors cost, with a dynamic batch at 1.

use std::collections::HashMap;

use litesmith_engine::{Engine, Options};
use litesmith_ir::{Dim, Graph, Model, Node, Symbol, Value};
use litesmith_tensor::{Tensor, limits};

/// A graph, and what is known of its dynamic sizes.
pub struct Costs<'a> {
    graph: &'a Graph,
    sizes: HashMap<Symbol, usize>,
}

impl<'a> Costs<'a> {
    /// Knows the sizes that follow from the batch.
    pub fn new(graph: &'a Graph) -> Self {
        let leading = graph
            .inputs()
            .iter()
            .flat_map(|&input| graph.shape(input).first());
        let sizes = leading.filter_map(|dim| Some((dim.symbol()?, 1))).collect();
        Self { graph, sizes }
    }

    /// Also knows the sizes that a call shows, if nothing but the batch of its inputs is dynamic. A
    /// `.tflite` file does not say that the batch is still the batch after a reshape.
    pub(crate) fn observed(model: &'a Model, entry: usize) -> Self {
        let graph = &model.entries[entry].graph;
        let mut costs = Self::new(graph);
        let is_known = |&value: &Value| costs.bytes(value).is_some();
        let mut results = graph
            .nodes(graph.body())
            .flat_map(|node| graph.results(node));
        if !graph.inputs().iter().all(is_known) || results.all(is_known) {
            return costs;
        }
        let options = Options {
            budget: Some(limits::CHECKED_WORK),
            ..Options::default()
        };
        let mut note = |value: Value, tensor: &mut Tensor| {
            let pairs = graph.shape(value).iter().zip(tensor.shape());
            (costs.sizes).extend(pairs.filter_map(|(dim, &size)| Some((dim.symbol()?, size))));
        };
        // The sizes of a model that cannot be run stay unknown.
        if let Ok(inputs) = litesmith_check::sample(model, entry, &options)
            && let Ok(mut engine) = Engine::with_options(model, &options)
        {
            let _ = engine.observe(entry, &inputs, &mut note);
        }
        costs
    }

    /// An operator's multiply-adds, unless unknown sizes decide them.
    pub fn multiply_adds(&self, node: Node) -> Option<u64> {
        let graph = self.graph;
        let counted_with = |unknown: usize| {
            let shape = |&value: &Value| self.shape(value, unknown);
            let operands = Vec::from_iter(graph.operands(node).iter().map(shape));
            let result = graph.results(node).first().map(shape).unwrap_or_default();
            let operands = Vec::from_iter(operands.iter().map(Vec::as_slice));
            graph.op(node).multiply_adds(&operands, &result)
        };
        Some(counted_with(1)).filter(|&count| count == counted_with(2))
    }

    /// A tensor's bytes, unless unknown sizes decide them.
    pub(crate) fn bytes(&self, value: Value) -> Option<u64> {
        let count = |unknown| {
            self.shape(value, unknown)
                .into_iter()
                .fold(1, usize::saturating_mul)
        };
        (count(1) == count(2)).then(|| self.graph.dtype(value).bytes_for(count(1)) as u64)
    }

    fn shape(&self, value: Value, unknown: usize) -> Vec<usize> {
        let known = |symbol| Some(*self.sizes.get(&symbol)? as i64);
        let size = |dim: &Dim| dim.evaluate(&known)?.try_into().ok();
        let dims = self.graph.shape(value).iter();
        dims.map(|dim| size(dim).unwrap_or(unknown)).collect()
    }
}
