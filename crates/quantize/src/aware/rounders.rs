//! The operators that round activations in training, as integer tensors.

use litesmith_ir::ops::{Activation, FakeQuant, Generation, Levels, Maximum, Minimum, Snap};
use litesmith_ir::{Builder, Graph, Node, Op, Value};
use litesmith_tensor::{DType, Tensor};

use crate::grid::levels;
use crate::{Grid, Result};

/// Whether an operator rounds floats to trained levels.
pub(crate) fn rounds(op: &Op) -> bool {
    op.is::<Snap>() || op.is::<FakeQuant>()
}

pub(super) fn reads_only_sizes(graph: &Graph, node: Node) -> bool {
    matches!(
        graph.op(node),
        Op::Generation(Generation::ShapeOf(_) | Generation::RankOf(_))
    )
}

fn single_levels(op: &Op) -> Option<Levels> {
    match Snap::of(op)?.levels()[..] {
        [levels] => Some(levels).filter(|levels| levels.step.is_normal()),
        _ => None,
    }
}

/// The integers that have all of an operator's levels. Kernels take no activations with a scale for
/// each channel, and no int16 with a zero point.
pub(super) fn grid(graph: &Graph, node: Node) -> Option<Grid> {
    let is_float = graph.dtype(graph.results(node)[0]) == DType::F32;
    let trained = single_levels(graph.op(node)).filter(|_| is_float)?;
    let (lowest, highest) = (i64::from(trained.lowest), i64::from(trained.highest));
    // Where there are fewer levels than int8 has, they end together at the top. Then saturation
    // bounds one side, and a ReLU usually the other.
    let candidates = [(DType::I8, 127 - highest), (DType::I16, 0)];
    let (dtype, zero_point) = candidates.into_iter().find(|&(dtype, zero_point)| {
        let (low, high) = levels(dtype);
        low <= lowest + zero_point && highest + zero_point <= high
    })?;
    Some(Grid {
        dtype,
        scale: trained.step,
        zero_point,
    })
}

/// Removes each rounding operator that has become integers, but for a bound that its type lacks.
pub(crate) fn dissolve(graph: &mut Graph) -> Result<()> {
    for node in graph.walk(graph.body()) {
        let Some(trained) = single_levels(graph.op(node)) else {
            continue;
        };
        let (mut value, result) = (graph.operands(node)[0], graph.results(node)[0]);
        let Some(grid) = Grid::of(graph.ty(result)) else {
            continue;
        };
        let [least, most] =
            [trained.lowest, trained.highest].map(|level| i64::from(level) + grid.zero_point);
        let (low, high) = levels(grid.dtype);
        let floor = if is_rectified(graph, value) {
            grid.zero_point
        } else {
            low
        };
        if floor < least {
            value = bound(graph, node, Maximum.into(), value, least)?;
        }
        if most < high {
            value = bound(graph, node, Minimum.into(), value, most)?;
        }
        graph.replace(result, value);
        graph.erase(node);
    }
    Ok(())
}

fn is_rectified(graph: &Graph, value: Value) -> bool {
    let activation = graph
        .producer(value)
        .and_then(|node| graph.op(node).activation());
    matches!(activation, Some(Activation::Relu | Activation::Relu6))
}

fn bound(graph: &mut Graph, before: Node, op: Op, value: Value, level: i64) -> Result<Value> {
    let ty = graph.ty(value).clone();
    let level = Tensor::from_i64s(ty.dtype, [], &[level])?;
    let level = graph.add_quantized(level.into(), ty.quantization.clone());
    let b = Builder::before(graph, before, litesmith_engine::fold);
    Ok(b.declare(op, &[value, level], &[], vec![ty])?[0])
}
