//! What a graph's operators and tensors cost, with a dynamic batch at 1.

use litesmith_ir::{Dim, Graph, Node, Symbol, Value};

/// An operator's multiply-adds, unless other dynamic sizes decide them.
pub fn multiply_adds(graph: &Graph, node: Node) -> Option<u64> {
    let counted_with = |unknown: usize| {
        let shape = |&value: &Value| sizes(graph, value, unknown);
        let operands = Vec::from_iter(graph.operands(node).iter().map(shape));
        let result = graph.results(node).first().map(shape).unwrap_or_default();
        let operands = Vec::from_iter(operands.iter().map(Vec::as_slice));
        graph.op(node).multiply_adds(&operands, &result)
    };
    Some(counted_with(1)).filter(|&count| count == counted_with(2))
}

/// A tensor's bytes, unless other dynamic sizes decide them.
pub(crate) fn bytes(graph: &Graph, value: Value) -> Option<u64> {
    let count = |unknown| {
        sizes(graph, value, unknown)
            .into_iter()
            .fold(1, usize::saturating_mul)
    };
    (count(1) == count(2)).then(|| graph.dtype(value).bytes_for(count(1)) as u64)
}

fn sizes(graph: &Graph, value: Value, unknown: usize) -> Vec<usize> {
    let batch = |symbol: Symbol| {
        let mut leading = graph.inputs().iter().flat_map(|&v| graph.shape(v).first());
        leading.any(|dim| dim.symbol() == Some(symbol)).then_some(1)
    };
    let size = |dim: &Dim| dim.evaluate(&batch)?.try_into().ok();
    let dims = graph.shape(value).iter();
    dims.map(|dim| size(dim).unwrap_or(unknown)).collect()
}
