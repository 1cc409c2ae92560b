//! The operators that can work in any order of axes, and how each is told that order.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Op, Result, Shape, Value, resolve_axis};

use crate::matcher::Matcher;

/// What an operand is to its operator.
#[derive(Clone)]
enum Part {
    /// It is transposed.
    Data,
    /// It has a row for each axis.
    PerAxis,
    /// It names these axes.
    Axes(Vec<usize>),
    Other,
}

/// An operator that can work on transposed operands.
pub(super) struct Turnable {
    pub rank: usize,
    op: Op,
    operands: Vec<(Value, Part)>,
    results: Vec<(Value, Shape)>,
    /// The axes that it reduces or normalizes.
    combined: Vec<usize>,
}

/// The order that undoes `order`.
pub(super) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse: Vec<_> = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    inverse
}

/// Transposes a value, by changing the transpose that gives it if there is one.
pub(super) fn transposed(b: &Builder, value: Value, order: &[usize]) -> Result<Value> {
    let earlier = {
        let graph = b.graph();
        let g = Matcher(&graph, None);
        g.source(value)
            .and_then(|node| g.view(node))
            .and_then(|view| Some((view.source, view.order?)))
    };
    match earlier {
        Some((source, first)) => b.transpose(
            source,
            &Vec::from_iter(order.iter().map(|&axis| first[axis])),
        ),
        None => b.transpose(value, order),
    }
}

impl Turnable {
    pub(super) fn of(g: Matcher, node: Node) -> Option<Self> {
        use Part::{Axes, Data, Other, PerAxis};
        require!(g.is_plain(node));
        let (op, operands, result) = (g.op(node), g.operands(node), g.output(node));
        let rank = match op {
            Op::Reduction(_) => g.rank(operands[0]),
            _ => g.rank(result),
        };
        require!(rank > 1 && g.dims_in(result).is_none());
        let axes = |position: usize| g.axes(operands[position], rank).map(Axes);
        let is_pointwise = g.is_elementwise(node)
            || op.is::<SelectV2>()
            || op.is::<Snap>()
            || op.is::<FakeQuant>();
        let roles = match op {
            _ if is_pointwise || op.is::<Concatenation>() || op.is::<LayerNorm>() => {
                vec![Data; operands.len()]
            }
            Op::Bordering(_) | Op::Layout(Layout::Tile(_) | Layout::BroadcastTo(_)) => {
                vec![Data, PerAxis, Other]
            }
            Op::Layout(Layout::Reverse(_)) => vec![Data, axes(1)?],
            Op::Slicing(Slicing::Slice(_)) => vec![Data, PerAxis, PerAxis],
            Op::Slicing(Slicing::StridedSlice(slice)) => {
                require!(slice.ellipsis_mask | slice.new_axis_mask | slice.shrink_axis_mask == 0);
                require!(g.shape(operands[1]).count().size() == Some(rank));
                vec![Data, PerAxis, PerAxis, PerAxis]
            }
            Op::Slicing(Slicing::Split(_)) => vec![axes(0)?, Data],
            Op::Slicing(Slicing::SplitV(_)) => vec![Data, Other, axes(2)?],
            Op::Indexing(Indexing::Gather(gather))
                if gather.batch_dims == 0 && g.rank(operands[1]) == 1 =>
            {
                vec![Data, Other]
            }
            Op::Reduction(Reduction::ArgMax(_) | Reduction::ArgMin(_) | Reduction::Cumsum(_)) => {
                vec![Data, axes(1)?]
            }
            Op::Reduction(reduction) if reduction.keep_dims().is_some() => vec![Data, axes(1)?],
            _ => return None,
        };
        // A size that is read from a result must stay readable there.
        let is_read_here = |dim: &Dim| {
            dim.symbol()
                .and_then(|symbol| g.producer(g.carrier(symbol)?.0))
                == Some(node)
        };
        require!(
            !g.results(node)
                .iter()
                .any(|&result| g.shape(result).iter().any(is_read_here))
        );
        let combined = match (op, roles.last()?) {
            (Op::Normalization(Normalization::LayerNorm(norm)), _) => {
                norm.axes.iter().map(|&axis| axis as usize).collect()
            }
            (Op::Reduction(_), Axes(axes)) => axes.clone(),
            _ => Vec::new(),
        };
        // One element broadcasts in any layout.
        let role = |(&operand, role)| match is_pointwise
            && g.rank(operand) < rank
            && g.shape(operand).count() == 1
        {
            true => (operand, Other),
            false => (operand, role),
        };
        Some(Self {
            rank,
            op: op.clone(),
            operands: operands.iter().zip(roles).map(role).collect(),
            results: g
                .results(node)
                .iter()
                .map(|&result| (result, g.shape(result).clone()))
                .collect(),
            combined,
        })
    }

    /// The operands and results that change with the layout, but for constants.
    pub(super) fn values(&self, g: Matcher) -> Vec<Value> {
        let operands = self
            .operands
            .iter()
            .filter(|(value, role)| matches!(role, Part::Data) && g.constant(*value).is_none());
        let results = self
            .results
            .iter()
            .filter(|(_, shape)| shape.len() == self.rank);
        operands
            .map(|(value, _)| *value)
            .chain(results.map(|(value, _)| *value))
            .collect()
    }

    /// The axes, of those that `order` lists, that the result has.
    fn remaining(&self, order: &[usize]) -> Vec<usize> {
        let drops = self.results[0].1.len() < self.rank;
        order
            .iter()
            .copied()
            .filter(|axis| !(drops && self.combined.contains(axis)))
            .collect()
    }

    /// A value that takes another pass in this order: kernels reduce fastest along the last axis,
    /// and a result with fewer axes may need a transpose of its own.
    pub(super) fn slowed(&self, g: Matcher, order: &[usize]) -> Option<Value> {
        let (last, input) = (self.rank - 1, self.operands[0].0);
        if self.combined == [last] && order[last] != last && g.shape(input)[last] != 1 {
            return Some(input);
        }
        let (result, shape) = &self.results[0];
        (shape.len() < self.rank && !self.remaining(order).is_sorted()).then_some(*result)
    }

    /// The same results, from the operator in another order.
    pub(super) fn build(&self, b: &Builder, order: &[usize]) -> Result<Vec<Value>> {
        let places = inverse(order);
        let operand = |(value, role): &(Value, Part)| match role {
            Part::Data => transposed(
                b,
                b.expand_dims(*value, &Vec::from_iter(0..self.rank - b.rank(*value)))?,
                order,
            ),
            Part::PerAxis => reordered(b, *value, order),
            Part::Axes(axes) => {
                let mut axes: Vec<_> = axes.iter().map(|&axis| places[axis]).collect();
                axes.sort_unstable();
                b.reshape(b.axes(&axes), &b.shape(*value))
            }
            Part::Other => Ok(*value),
        };
        let operands = self
            .operands
            .iter()
            .map(operand)
            .collect::<Result<Vec<_>>>()?;
        let results = b.multi(self.op_in(&places)?, operands)?;
        let back = inverse(&self.remaining(order));
        let restore = |(turned, (_, shape)): (Value, &(Value, Shape))| {
            // Later operators were inferred from the old sizes.
            if b.graph().producer(turned).is_some() {
                b.graph_mut().set_shape(
                    turned,
                    inverse(&back)
                        .iter()
                        .map(|&axis| shape[axis].clone())
                        .collect(),
                );
            }
            b.transpose(turned, &back)
        };
        results
            .into_iter()
            .zip(&self.results)
            .map(restore)
            .collect()
    }

    /// The operator with each axis in its attributes at its new place.
    fn op_in(&self, places: &[usize]) -> Result<Op> {
        let moved = |axis: i32| resolve_axis(axis, self.rank).map(|axis| places[axis] as i32);
        let mask = |mask: i32| {
            (0..self.rank)
                .map(|axis| (mask >> axis & 1) << places[axis])
                .sum()
        };
        let mut op = self.op.clone();
        match &mut op {
            Op::Layout(Layout::Concatenation(Concatenation { axis, .. }))
            | Op::Indexing(Indexing::Gather(Gather { axis, .. })) => *axis = moved(*axis)?,
            Op::Conversion(Conversion::Snap(snap)) if snap.steps.len() > 1 => {
                snap.axis = moved(snap.axis)?
            }
            Op::Normalization(Normalization::LayerNorm(norm)) => {
                norm.axes = norm
                    .axes
                    .iter()
                    .map(|&axis| moved(axis))
                    .collect::<Result<_>>()?;
                norm.axes.sort_unstable();
            }
            Op::Slicing(Slicing::StridedSlice(slice)) => {
                (slice.begin_mask, slice.end_mask) = (mask(slice.begin_mask), mask(slice.end_mask))
            }
            _ => {}
        }
        Ok(op)
    }
}

/// The rows of a list in another order.
fn reordered(b: &Builder, list: Value, order: &[usize]) -> Result<Value> {
    let packed = {
        let graph = b.graph();
        let node = graph
            .producer(list)
            .filter(|&node| graph.get::<Pack>(node).is_some_and(|pack| pack.axis == 0));
        node.map(|node| graph.operands(node).to_vec())
    };
    match packed {
        Some(rows) => b.pack(&Vec::from_iter(order.iter().map(|&axis| rows[axis])), 0),
        None => b.gather(list, b.axes(order), 0),
    }
}
