//! Other spellings of float operators, which have integer kernels or better ones.

use litesmith_ir::ops::{Activation, Add, AddN, AveragePool2d, Mean, Mul, Neg, Padding, Square};
use litesmith_ir::{Graph, Node, Op, Value};
use litesmith_optimize::target::{Element, Target};
use litesmith_tensor::{DType, Tensor};

use crate::Plan;

/// Respells operators that are to compute in integers. Each keeps its handle and its result.
pub(crate) fn respell(graph: &mut Graph, plan: &Plan, target: &Target) {
    for node in graph.walk(graph.body()) {
        let is_float = graph
            .results(node)
            .first()
            .is_some_and(|&result| graph.dtype(result) == DType::F32);
        let Some(dtype) = plan.integers(node).filter(|_| is_float) else {
            continue;
        };
        if let Some((op, operands)) = spelling(graph, plan, node)
            && target.takes(&op, Element::quantized(dtype), None)
        {
            graph.set_op(node, op);
            graph.set_operands(node, &operands);
        }
    }
}

fn spelling(graph: &mut Graph, plan: &Plan, node: Node) -> Option<(Op, [Value; 2])> {
    let (op, input) = (graph.op(node), *graph.operands(node).first()?);
    if op.is::<Square>() {
        return Some((Mul::default().into(), [input, input]));
    }
    if op.is::<Neg>() {
        let minus_one = graph.add_constant(Tensor::scalar(-1.0_f32).into());
        return Some((Mul::default().into(), [input, minus_one]));
    }
    if op.is::<AddN>() {
        return Some((Add::default().into(), graph.operands(node).try_into().ok()?));
    }
    // An average has the scale of its input, which is far too coarse for that of a whole image. A
    // mean has its own, and XNNPACK takes it.
    let (pool, result) = (op.get::<AveragePool2d>()?, graph.results(node)[0]);
    let covers = |axis: usize, size: i32| {
        let is_whole =
            pool.padding == Padding::Valid && graph.shape(input)[axis] == i64::from(size);
        is_whole && graph.shape(result)[axis] == 1
    };
    let is_global = covers(1, pool.filter_h) && covers(2, pool.filter_w);
    if !is_global || pool.activation != Activation::None || plan.range(graph, result).is_none() {
        return None;
    }
    let axes = graph.add_constant(Tensor::vector(vec![1, 2]).into());
    Some((Mean { keep_dims: true }.into(), [input, axes]))
}
