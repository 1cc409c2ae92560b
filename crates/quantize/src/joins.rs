//! Outputs that join several tensors, as a detector's joins boxes and scores.

use litesmith_ir::ops::{Concatenation, Pack};
use litesmith_ir::{Graph, Node, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashSet;

use crate::Plan;
use crate::integer::{copies, data};

/// Sharing a scale with a range this many times wider costs a part three of its eight bits.
const UNLIKE: f32 = 8.0;

/// The operators before an output that only move elements, and the tensors that they draw on.
pub(crate) struct Tail {
    /// Each comes before those that compute its operands, or after another that uses them.
    nodes: Vec<Node>,
    /// The computed tensors whose elements the output holds, in the order of the joins' operands.
    pub parts: Vec<Value>,
}

impl Tail {
    pub fn of(graph: &Graph, output: Value) -> Self {
        let (mut nodes, mut parts) = (Vec::new(), Vec::new());
        let (mut pending, mut seen) = (vec![output], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if graph.dtype(value) != DType::F32
                || graph.constant(value).is_some()
                || !seen.insert(value)
            {
                continue;
            }
            match graph.producer(value).filter(|&node| copies(graph, node)) {
                Some(node) => {
                    nodes.push(node);
                    pending.extend(Vec::from_iter(data(graph, node)).into_iter().rev());
                }
                None => parts.push(value),
            }
        }
        if !nodes.iter().any(|&node| joins(graph, node)) {
            parts = vec![output];
        }
        Self { nodes, parts }
    }

    /// All its operators, joins first, if the parts have unlike ranges and are to be int8.
    pub fn unlike_joins(&self, graph: &Graph, plan: &Plan) -> Vec<Node> {
        let spans = self
            .parts
            .iter()
            .filter_map(|&part| Some(plan.range(graph, part)?.span()));
        let spans: Vec<_> = spans.filter(|&span| span > 0.0).collect();
        let widest = spans.iter().copied().fold(0.0, f32::max);
        let is_unlike = |dtype: DType| {
            let spare_levels = 2_f32.powi(dtype.bits() as i32 - 8).sqrt();
            spans
                .iter()
                .any(|span| span * UNLIKE * spare_levels < widest)
        };
        let loses = |&node: &Node| joins(graph, node) && plan.integers(node).is_some_and(is_unlike);
        let mut nodes = self.nodes.clone();
        nodes.sort_by_key(|node| !loses(node));
        if !nodes.first().is_some_and(loses) {
            nodes.clear();
        }
        nodes
    }
}

fn joins(graph: &Graph, node: Node) -> bool {
    graph.op(node).is::<Concatenation>() || graph.op(node).is::<Pack>()
}
