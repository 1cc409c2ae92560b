//! Finds the inputs that are indices, and how many elements they choose among.

use litesmith_ir::ops::{Conversion, Indexing, Quantizing, Role};
use litesmith_ir::{Dim, Graph, Op, Use, Value, resolve_axis};
use rustc_hash::FxHashSet;

/// The fewest elements that any operator picks from with the elements of `input`, or with copies
/// of them.
pub(super) fn indexed_count(
    graph: &Graph,
    input: Value,
    size: &dyn Fn(&Dim) -> Option<i64>,
) -> Option<i64> {
    let (mut pending, mut seen, mut counts) = (vec![input], FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        for &at in graph.uses(value) {
            counts.extend(choices(graph, at).iter().filter_map(size));
            let copies = copies(graph, at).into_iter();
            pending.extend(copies.filter(|&copy| seen.insert(copy)));
        }
    }
    counts.into_iter().min().map(|count| count.max(1))
}

/// The sizes of the axes that an operand indexes.
fn choices(graph: &Graph, at: Use) -> Vec<Dim> {
    let Op::Indexing(op) = graph.op(at.node).inner() else {
        return Vec::new();
    };
    let operand = |position: usize| graph.operands(at.node).get(position).copied();
    let shape = |position| Some(&graph.shape(operand(position)?)[..]);
    let leading = |dims: &[Dim]| {
        let depth = shape(at.position)?.last()?.size()?;
        Some(dims.get(..depth)?.to_vec())
    };
    let sizes = || match (op, at.position) {
        (Indexing::Gather(gather), 1) => {
            let dims = shape(0)?;
            Some(vec![
                dims[resolve_axis(gather.axis, dims.len()).ok()?].clone(),
            ])
        }
        (Indexing::GatherNd(_), 1) => leading(shape(0)?),
        (Indexing::EmbeddingLookup(_), 0) => Some(vec![shape(1)?.first()?.clone()]),
        (Indexing::ScatterNd(_), 0) => leading(&graph.dims_in(operand(2)?)?),
        (Indexing::SparseToDense(_) | Indexing::OneHot(_), 0) => graph.dims_in(operand(1)?),
        _ => None,
    };
    sizes().unwrap_or_default()
}

/// The values that hold an operand's elements as they are.
fn copies(graph: &Graph, at: Use) -> Vec<Value> {
    let op = graph.op(at.node).inner();
    let role = op.spec().operand(at.position).map(|operand| operand.role);
    let is_copy = op.spec().quantize == Quantizing::Copies && role == Some(Role::Data);
    if is_copy || matches!(op, Op::Conversion(Conversion::Cast(_))) {
        return graph.results(at.node).to_vec();
    }
    // A region's parameters are the last of its owner's operands.
    let from_the_end = graph.operands(at.node).len() - 1 - at.position;
    let regions = graph.regions(at.node).iter();
    let parameter = |&region| {
        graph
            .parameters(region)
            .iter()
            .nth_back(from_the_end)
            .copied()
    };
    regions.filter_map(parameter).collect()
}
