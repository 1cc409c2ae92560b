//! The levels of each integer tensor, within what the kernels can rescale by.

use litesmith_ir::ops::{Binary, Matrix, Normalization};
use litesmith_ir::{Graph, Node, Op, Use, Value};
use litesmith_tensor::DType;

use super::groups::{Group, Groups};
use super::{data_uses, float_results, shares_scale};
use crate::layer::Kind;
use crate::{Grid, Plan, Range};

/// XNNPACK fails, and LiteRT's kernels overflow, where a result's step is 256 times finer than what
/// it is computed from. Such a result holds nothing but rounding errors anyway.
const MOST_MAGNIFICATION: f32 = 128.0;

/// The levels of each integer tensor of a settled plan.
pub(crate) struct Grids {
    pub groups: Groups,
    /// For each group, unless its range is unknown.
    grids: Vec<Option<Grid>>,
}

impl Grids {
    /// `weight_step` gives the largest scale of a layer's weights.
    pub fn of(graph: &Graph, plan: &Plan, weight_step: impl Fn(Node) -> f32) -> Self {
        /// Widening a group that joins several results can reach operators that came earlier.
        const MOST_SWEEPS: usize = 8;
        let groups = Groups::of(graph, plan);
        let grids = groups.all.iter().map(|group| choose(group, plan)).collect();
        let (mut this, nodes) = (Self { groups, grids }, graph.walk(graph.body()));
        for _ in 0..MOST_SWEEPS {
            let before = this.grids.clone();
            for &node in &nodes {
                this.restrain(graph, plan, node, weight_step(node));
            }
            if this.grids == before {
                break;
            }
        }
        this
    }

    /// The levels of a tensor where it is held in `dtype`.
    pub fn get(&self, value: Value, dtype: DType) -> Option<Grid> {
        self.grids[self.groups.position(value, dtype)?]
    }

    /// The levels of a result of an integer operator.
    pub fn result(&self, graph: &Graph, plan: &Plan, value: Value) -> Option<Grid> {
        self.get(value, plan.integers(graph.producer(value)?)?)
    }

    /// The levels at which an integer operator takes one of its data operands.
    pub fn operand(&self, graph: &Graph, plan: &Plan, at: Use) -> Option<Grid> {
        let (value, dtype) = (
            graph.operands(at.node)[at.position],
            plan.integers(at.node)?,
        );
        if shares_scale(graph, at.node) {
            return self.get(float_results(graph, at.node).next()?, dtype);
        }
        if graph.constant(value).is_none() {
            return self.get(value, dtype);
        }
        let range = plan.range(graph, value)?;
        let is_matrix = matches!(graph.op(at.node), Op::Matrix(Matrix::BatchMatMul(_)));
        let own = || match is_matrix {
            true => Grid::symmetric(range, dtype),
            false => Grid::covering(range, dtype),
        };
        Some(plan.given_grid(value, dtype).unwrap_or_else(own))
    }

    /// Coarsens the result of an operator until its kernel can reach it from the operands.
    fn restrain(&mut self, graph: &Graph, plan: &Plan, node: Node, weight_step: f32) -> Option<()> {
        let dtype = plan.integers(node).filter(|_| !shares_scale(graph, node))?;
        let step = |(at, _)| Some(self.operand(graph, plan, at)?.scale);
        let steps: Vec<_> = data_uses(graph, node).map(step).collect::<Option<_>>()?;
        let source = match graph.op(node) {
            op if Kind::of(op).is_some() => steps[0] * weight_step,
            Op::Binary(Binary::Mul(_)) | Op::Matrix(_) => steps.iter().product(),
            Op::Binary(Binary::SquaredDifference(_)) => steps[0].max(steps[1]).powi(2),
            Op::Binary(Binary::Prelu(_)) => steps[0] * steps[1].max(1.0),
            Op::Normalization(Normalization::Softmax(_) | Normalization::LogSoftmax(_)) => {
                // Their kernels stop the process at a step below 2^-26.
                return self.coarsen(graph.operands(node)[0], dtype, 1e-6);
            }
            op if is_table(op) => return None,
            _ => steps.iter().copied().reduce(f32::max)?,
        };
        self.coarsen(
            float_results(graph, node).next()?,
            dtype,
            source / MOST_MAGNIFICATION,
        )
    }

    fn coarsen(&mut self, value: Value, dtype: DType, least: f32) -> Option<()> {
        let position = self.groups.position(value, dtype)?;
        let is_free = self.groups.all[position].fixed.is_none();
        let grid = self.grids[position].as_mut().filter(|_| is_free)?;
        grid.scale = grid.scale.max(least);
        Some(())
    }
}

/// Whether a kernel computes in real numbers, so that any pair of scales will do.
fn is_table(op: &Op) -> bool {
    use litesmith_ir::ops::Unary::{Exp, Log, Rsqrt, Sqrt};
    matches!(op, Op::Unary(Exp(_) | Log(_) | Rsqrt(_) | Sqrt(_)))
}

fn choose(group: &Group, plan: &Plan) -> Option<Grid> {
    /// Staying in XNNPACK is worth a step that is this much coarser.
    const PRICE_OF_SYMMETRY: f32 = 1.3;
    if group.fixed.is_some() {
        return group.fixed;
    }
    let clipped = group
        .members
        .iter()
        .filter_map(|&member| plan.clipped.get(&(member, group.dtype)));
    let range = clipped.copied().reduce(Range::union).or(group.range)?;
    let (tight, even) = (
        Grid::covering(range, group.dtype),
        Grid::symmetric(range, group.dtype),
    );
    let is_even = group.prefers_symmetry && even.scale <= PRICE_OF_SYMMETRY * tight.scale;
    Some(if is_even { even } else { tight })
}
