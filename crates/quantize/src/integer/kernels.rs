//! Whether a runtime has an integer kernel that suits an operator.

use litesmith_ir::ops::{
    AveragePool2d, BatchMatMul, Div, Effect, Kept, Mean, Quantizing, ReduceProd, Role, Sum,
};
use litesmith_ir::{Graph, Node, Op};
use litesmith_optimize::target::{Element, Target};
use litesmith_tensor::DType;

use super::float_results;
use super::reason::Reason;
use crate::layer::{Kind, Layer};
use crate::{Choice, aware, recurrent};

/// Why an operator cannot compute in `dtype`, whatever its tensors hold.
pub(super) fn objection(
    graph: &Graph,
    node: Node,
    choice: Choice,
    dtype: DType,
    target: &Target,
) -> Option<Reason> {
    let (op, layer) = (graph.op(node), Layer::of(graph, node));
    if aware::rounds(op) {
        return None;
    }
    if let Some(kept) = op.get::<Kept>() {
        return (!kept.integers.contains(&(dtype.bits() as i32))).then_some(Reason::NoKernel);
    }
    if dtype == DType::I8 && recurrent::has_integer_form(graph, node) {
        let int8 = Element::quantized(dtype);
        let takes = |target: &Target| target.takes(op, int8, Some(int8));
        return (!target.chain().any(takes)).then_some(Reason::Target);
    }
    let has_kernel = op
        .spec()
        .kernel
        .is_some_and(|kernel| kernel.takes_quantized(dtype));
    let is_plain = !matches!(op, Op::Opaque(_)) && graph.effect(node) == Effect::None;
    // LiteRT's product rescales by a root of the output's scale at each factor, and drifts far.
    if !has_kernel || !is_plain || op.spec().quantize == Quantizing::Never || op.is::<ReduceProd>()
    {
        return Some(Reason::NoKernel);
    }
    let has_weights = graph.operands_in_role(node, Role::Weights).next().is_some();
    let is_quantized = |&value: &_| graph.ty(value).is_quantized();
    if has_weights && layer.is_none() || graph.operands(node).iter().any(is_quantized) {
        return Some(match Kind::of(op).is_some() || op.is::<BatchMatMul>() {
            true => Reason::ComputedWeights,
            false => Reason::NoKernel,
        });
    }
    if op.is::<Div>() {
        return Some(Reason::Division);
    }
    if graph
        .results(node)
        .iter()
        .any(|&result| graph.dtype(result) == DType::Bool)
    {
        return Some(Reason::Comparison);
    }
    if terms(graph, node).is_some_and(|terms| terms >= 1 << (31 - dtype.bits())) {
        return Some(Reason::Overflow);
    }
    let reduces = matches!(op, Op::Reduction(_)) && float_results(graph, node).next().is_some();
    if reduces && graph.is_sized_by_data(graph.operands(node)[0]) {
        return Some(Reason::MayBeEmpty);
    }
    let weights = layer.map(|layer| Element::quantized(layer.integer_scheme(choice).dtype));
    let takes = |target: &Target| target.takes(op, Element::quantized(dtype), weights);
    // Floats keep an operator on a target that has no integer kernel for it.
    let keeps =
        |target: &&Target| takes(target) || target.takes(op, Element::plain(DType::F32), None);
    (!target.chain().find(keeps).is_some_and(takes)).then_some(Reason::Target)
}

/// How many elements a kernel adds up in an int32, if that is known.
fn terms(graph: &Graph, node: Node) -> Option<usize> {
    let op = graph.op(node);
    if let Some(pool) = op.get::<AveragePool2d>() {
        return Some(pool.filter_h as usize * pool.filter_w as usize);
    }
    if !op.is::<Mean>() && !op.is::<Sum>() {
        return None;
    }
    let count = |value| graph.shape(value).count();
    let (input, result) = (graph.operands(node)[0], graph.results(node)[0]);
    count(input).floor_div(count(result)).size()
}
