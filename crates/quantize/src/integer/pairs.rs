//! The conversions that a partly quantized source already has.

use litesmith_ir::ops::{Cast, Densify, Dequantize, Quantize};
use litesmith_ir::{Graph, Node, Value};
use litesmith_tensor::{Constant, DType, Tensor};

use super::emit::can_requantize;
use super::groups::signed;
use crate::{Grid, Plan, Result};

/// Gives the floats beside each conversion its levels, so that the pairs that quantizing adds will
/// cancel. Where integers are asked for, narrow or sparse float weights become plain again.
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
        if graph.op(node).is::<Dequantize>() {
            plan.grids
                .extend(computable(source).map(|grid| (result, grid)));
        }
        if let Some(plain) = unpacked(graph, node).filter(|_| wants_integers(graph, plan, result)) {
            let plain = graph.add_constant(plain);
            replace(graph, node, plain);
            plan.choices.remove(&node);
        }
    }
    Ok(())
}

/// What an operator gives, if it only unpacks float weights that are stored narrow or sparse.
fn unpacked(graph: &Graph, node: Node) -> Option<Constant> {
    let (op, stored) = (graph.op(node), graph.constant(graph.operands(node)[0])?);
    let widen = |halves: &Tensor| Tensor::from_f64s(DType::F32, halves.shape(), &halves.to_f64s()?);
    let widens = op.is::<Dequantize>() || op.get() == Some(&Cast { to: DType::F32 });
    match stored.dtype() {
        DType::F32 | DType::F16 if op.is::<Densify>() => Some(stored.clone()),
        DType::F16 | DType::BF16 if widens => {
            Some(stored.derived(DType::F32, stored.shape(), "widened", widen))
        }
        _ => None,
    }
}

/// Whether a layer that reads some weights, perhaps through a DEQUANTIZE, is to have integer ones.
fn wants_integers(graph: &Graph, plan: &Plan, weights: Value) -> bool {
    graph
        .uses(weights)
        .iter()
        .any(|at| match graph.op(at.node).is::<Dequantize>() {
            true => wants_integers(graph, plan, graph.results(at.node)[0]),
            false => plan.choice(at.node).weights.integers().is_some(),
        })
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
