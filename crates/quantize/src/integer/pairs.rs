//! The conversions that a partly quantized source already has.

use litesmith_ir::ops::{Dequantize, Quantize};
use litesmith_ir::{Graph, Node, Value};
use litesmith_tensor::{DType, Tensor};

use super::emit::can_requantize;
use super::groups::signed;
use crate::{Grid, Plan, Result};

/// Gives the floats beside each conversion its levels, so that the pairs that quantizing adds will
/// cancel. Where a new precision is asked for, float16 weights become float32 again.
pub(crate) fn adopt_boundaries(graph: &mut Graph, plan: &mut Plan) -> Result<()> {
    for node in graph.walk(graph.body()) {
        let (&[source], &[result]) = (graph.operands(node), graph.results(node)) else {
            continue;
        };
        let computable = |value| {
            let grid = Grid::of(graph.ty(value))
                .filter(|grid| matches!(grid.dtype, DType::I8 | DType::U8 | DType::I16))?;
            Some(grid.stored_as(signed(grid.dtype)))
        };
        if graph.op(node).is::<Quantize>()
            && graph.dtype(source) == DType::F32
            && graph.uses(source).len() == 1
        {
            plan.grids
                .extend(computable(result).map(|grid| (source, grid)));
        }
        if !graph.op(node).is::<Dequantize>() {
            continue;
        }
        plan.grids
            .extend(computable(source).map(|grid| (result, grid)));
        let is_wanted = graph
            .uses(result)
            .iter()
            .any(|at| plan.choice(at.node).weights.integers().is_some());
        if let Some(halves) = graph
            .constant(source)
            .filter(|c| c.dtype() == DType::F16 && is_wanted)
        {
            let floats =
                Tensor::from_f64s(DType::F32, halves.shape(), &halves.tensor().to_f64s()?)?;
            let floats = graph.add_constant(floats.into());
            replace(graph, node, floats);
            plan.choices.remove(&node);
        }
    }
    Ok(())
}

/// Takes integers straight to each QUANTIZE that follows their DEQUANTIZE.
pub(crate) fn cancel_pairs(graph: &mut Graph) {
    for node in graph.walk(graph.body()) {
        if graph.parent(node).is_none() || !graph.op(node).is::<Quantize>() {
            continue;
        }
        let Some(widening) = graph.producer(graph.operands(node)[0]) else {
            continue;
        };
        if !graph.op(widening).is::<Dequantize>() {
            continue;
        }
        let (source, result) = (graph.operands(widening)[0], graph.results(node)[0]);
        match Grid::of(graph.ty(source)).zip(Grid::of(graph.ty(result))) {
            Some((from, to)) if from == to => replace(graph, node, source),
            Some((from, to)) if can_requantize(from, to) => graph.set_operands(node, &[source]),
            _ => {}
        }
        graph.erase_if_dead(widening);
    }
}

fn replace(graph: &mut Graph, node: Node, value: Value) {
    graph.replace(graph.results(node)[0], value);
    graph.erase(node);
}
