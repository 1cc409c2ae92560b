//! Other spellings of float operators, which have integer kernels or better ones.

use litesmith_engine::fold;
use litesmith_ir::ops::{
    Activation, Add, AddN, AveragePool2d, DepthToSpace, MaxPool2d, Mean, Mul, Neg, PadV2, Padding,
    Square,
};
use litesmith_ir::{Builder, Dim, Graph, Node, Op, Use, Value};
use litesmith_optimize::target::{Element, Target};
use litesmith_tensor::{DType, Tensor};

use super::float_results;
use crate::{Plan, Result};

/// Respells operators that are to compute in integers.
pub(crate) fn respell(graph: &mut Graph, plan: &mut Plan, target: &Target) -> Result<()> {
    for node in graph.walk(graph.body()) {
        let is_float = graph
            .results(node)
            .first()
            .is_some_and(|&result| graph.dtype(result) == DType::F32);
        let Some(dtype) = plan.integers(node).filter(|_| is_float) else {
            continue;
        };
        if dtype == DType::I16 && graph.op(node).is::<DepthToSpace>() {
            shuffle_pixels(graph, plan, node)?;
        } else if graph.op(node).is::<PadV2>() {
            bound_border(graph, plan, node);
        } else if let Some((op, operands)) = spelling(graph, plan, node)
            && target.takes(&op, Element::quantized(dtype), None)
        {
            graph.set_op(node, op);
            graph.set_operands(node, &operands);
        }
    }
    Ok(())
}

/// The infinite border of a max pool need only be as low as the image. Left in float, it would
/// reach a QUANTIZE, whose own kernel overflows and gives the highest level.
fn bound_border(graph: &mut Graph, plan: &mut Plan, node: Node) {
    let (&[input, _, filler], result) = (graph.operands(node), graph.results(node)[0]) else {
        return;
    };
    let is_pooled = graph
        .uses(result)
        .iter()
        .all(|at| graph.op(at.node).is::<MaxPool2d>());
    let is_ignored = is_pooled && graph.uniform(filler) == Some(f64::NEG_INFINITY);
    if let Some(range) = plan.range(graph, input).filter(|_| is_ignored) {
        let lowest = graph.add_constant(Tensor::scalar(range.min).into());
        graph.set_operand(Use { node, position: 2 }, lowest);
        plan.spreads.remove(&result);
        plan.spreads.extend(
            plan.spreads
                .get(&input)
                .cloned()
                .map(|spread| (result, spread)),
        );
    }
}

/// DEPTH_TO_SPACE, which enlarges images for transposed convolutions, has no kernel for int16.
fn shuffle_pixels(graph: &mut Graph, plan: &mut Plan, node: Node) -> Result<()> {
    let (input, result) = (graph.operands(node)[0], graph.results(node)[0]);
    let block = Dim::new(
        graph
            .get::<DepthToSpace>(node)
            .map_or(1, |op| op.block_size.into()),
    );
    let (first_new, b) = (graph.node_bound(), Builder::before(graph, node, fold));
    let [images, height, width, channels] = b.dims(input)?;
    let rows = [
        images * height,
        width,
        block.clone(),
        channels.floor_div(&block),
    ];
    let shuffled = b.transpose(b.reshape(input, &rows)?, &[0, 2, 1, 3])?;
    let shuffled = b.reshape(shuffled, &b.shape(result))?;
    let (choice, range) = (plan.choice(node), plan.range(graph, result));
    let added = std::iter::successors(graph.previous(node), |&node| graph.previous(node));
    for added in added.take_while(|added| added.index() >= first_new) {
        plan.choices.insert(added, choice);
        plan.spreads
            .extend(float_results(graph, added).filter_map(|value| Some((value, range?.into()))));
    }
    plan.grids.extend(
        plan.grids
            .get(&result)
            .copied()
            .map(|grid| (shuffled, grid)),
    );
    graph.replace(result, shuffled);
    graph.erase(node);
    Ok(())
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
