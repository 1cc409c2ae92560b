//! Operators that compute in integers: which can, at what scales, and the graph that results.

mod emit;
mod fragile;
mod groups;
mod kernels;
mod layers;
mod masks;
mod pairs;
mod reason;
mod respell;
mod scales;
mod settle;

use litesmith_ir::ops::{Quantizing, Relu6, Role};
use litesmith_ir::{Graph, Node, Use, Value};
use litesmith_tensor::DType;

use crate::aware;

pub(crate) use emit::emit;
pub(crate) use groups::{Group, Groups};
pub(crate) use layers::least_scales;
pub(crate) use masks::limit_masks;
pub(crate) use pairs::{adopt_boundaries, cancel_pairs};
pub(crate) use respell::respell;
pub(crate) use scales::Grids;
pub(crate) use settle::settle;

/// The float32 operands that an integer kernel takes as integers with one scale.
pub(crate) fn data_uses(graph: &Graph, node: Node) -> impl Iterator<Item = (Use, Value)> {
    let spec = graph.op(node).spec();
    let operands = graph.operands(node).iter().enumerate();
    operands.filter_map(move |(position, value)| {
        let value = value.present().filter(|&v| graph.dtype(v) == DType::F32)?;
        (spec.operand(position)?.role == Role::Data).then_some((Use { node, position }, value))
    })
}

/// The values of [`data_uses`].
pub(crate) fn data(graph: &Graph, node: Node) -> impl Iterator<Item = Value> {
    data_uses(graph, node).map(|(_, value)| value)
}

/// An operator's float32 results.
pub(crate) fn float_results(graph: &Graph, node: Node) -> impl Iterator<Item = Value> {
    let results = graph.results(node).iter().copied();
    results.filter(|&value| graph.dtype(value) == DType::F32)
}

/// Whether an operator's data and results must share one scale.
pub(crate) fn shares_scale(graph: &Graph, node: Node) -> bool {
    let quantizing = graph.op(node).spec().quantize;
    // TFLite Micro's RELU6 does not rescale.
    matches!(quantizing, Quantizing::SameScale | Quantizing::Copies)
        || graph.op(node).is::<Relu6>()
        || aware::rounds(graph.op(node))
}

/// Whether an operator only moves elements.
pub(crate) fn copies(graph: &Graph, node: Node) -> bool {
    graph.op(node).spec().quantize == Quantizing::Copies
}
