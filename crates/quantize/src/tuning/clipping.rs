//! Chooses each range by what its rounding and its clipping cost the outputs.

use litesmith_ir::ops::{AveragePool2d, Binary, Logistic, ResizeBilinear, Softmax, Unary};
use litesmith_ir::{Graph, Node, Op, Value};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use super::matrix::add_multiple;
use super::sensitivity::{CUTS, FIRST_CUT, LAST_CUT, Sensitivities};
use crate::integer::{Group, Groups, data, shares_scale};
use crate::{Grid, Plan, Range, Sample};

/// The members of a group at which real numbers are rounded. The rest are copies of those.
pub(super) fn rounded_members(graph: &Graph, plan: &Plan, group: &Group) -> Vec<Value> {
    let is_copy = |value: &Value| {
        graph.producer(*value).is_some_and(|node| {
            let averages =
                graph.op(node).is::<AveragePool2d>() || graph.op(node).is::<ResizeBilinear>();
            let is_inside = data(graph, node).any(|operand| group.members.contains(&operand));
            plan.integers(node) == Some(group.dtype)
                && shares_scale(graph, node)
                && !averages
                && is_inside
        })
    };
    group
        .members
        .iter()
        .copied()
        .filter(|value| !is_copy(value))
        .collect()
}

/// The groups whose range may be chosen, with all that they hold.
fn free(groups: &Groups, dtype: DType) -> impl Iterator<Item = (&Group, Range)> {
    let free = groups
        .all
        .iter()
        .filter(move |group| group.dtype == dtype && group.fixed.is_none());
    free.filter_map(|group| Some((group, group.range?.with_zero())))
}

/// The range of the group of each tensor that could be clipped.
pub(super) fn candidates(
    graph: &Graph,
    plan: &Plan,
    samples: &[Sample],
) -> FxHashMap<Value, Range> {
    let groups = Groups::of(graph, plan);
    // Callers scale integer inputs by the range that they know, and pixels have no error to lower.
    let kept = |&(position, _): &(usize, &Value)| {
        plan.input_type.is_some() || lies_on_levels(graph, plan, samples, position)
    };
    let kept: Vec<_> = graph
        .inputs()
        .iter()
        .enumerate()
        .filter(kept)
        .map(|(_, input)| input)
        .collect();
    let is_inner =
        |(group, _): &(&Group, Range)| !group.members.iter().any(|member| kept.contains(&member));
    let holds_constants = |group: &Group| {
        let mut producers = group
            .members
            .iter()
            .filter_map(|&member| graph.producer(member));
        producers.any(|node| {
            shares_scale(graph, node)
                && data(graph, node).any(|value| graph.constant(value).is_some())
        })
    };
    let members = |(group, range)| {
        rounded_members(graph, plan, group)
            .into_iter()
            .map(move |member| (member, range))
    };
    free(&groups, DType::I8)
        .filter(is_inner)
        .filter(|(group, _)| !holds_constants(group))
        .flat_map(members)
        .collect()
}

/// Whether an input's own levels hold its samples far better than chance would.
fn lies_on_levels(graph: &Graph, plan: &Plan, samples: &[Sample], position: usize) -> bool {
    const ENOUGH: usize = 1 << 16;
    let Some(range) = plan.range(graph, graph.inputs()[position]) else {
        return true;
    };
    let step = Grid::covering(range, DType::I8).scale;
    let calls = samples.iter().flat_map(|sample| &sample.calls);
    let values = calls.flat_map(|inputs| {
        inputs[position]
            .values::<f32>()
            .unwrap_or_default()
            .into_owned()
    });
    let errors: Vec<_> = values
        .take(ENOUGH)
        .map(|x| (x / step - (x / step).round()).powi(2))
        .collect();
    errors.iter().sum::<f32>() < 0.5 * rounding_variance(1.0) * errors.len() as f32
}

/// Cuts each int8 range to the part in which some function that uses the tensor still varies.
pub(super) fn drop_flat_ends(graph: &Graph, plan: &mut Plan) {
    for node in graph.walk(graph.body()) {
        let Some(&result) = graph
            .results(node)
            .first()
            .filter(|_| plan.integers(node) == Some(DType::I8))
        else {
            continue;
        };
        let needed = graph
            .uses(result)
            .iter()
            .map(|at| varying_part(graph, at.node, result));
        if let (Some(needed), Some(spread)) =
            (needed.reduce(Range::union), plan.spreads.get_mut(&result))
        {
            let limit = |end: f32| end.clamp(needed.min, needed.max);
            spread.range = Range::new(limit(spread.range.min), limit(spread.range.max));
        }
    }
}

/// Beyond this range of an operand, a result changes by far less than its own step.
fn varying_part(graph: &Graph, node: Node, operand: Value) -> Range {
    let is_own_gate = |&value: &Value| {
        graph.producer(value).is_some_and(|gate| {
            graph.op(gate).is::<Logistic>() && graph.operands(gate) == [operand]
        })
    };
    let (min, max) = match graph.op(node) {
        Op::Unary(Unary::Relu(_)) => (0.0, f32::INFINITY),
        Op::Unary(Unary::Relu6(_)) => (0.0, 6.0),
        Op::Unary(Unary::Relu0To1(_)) => (0.0, 1.0),
        Op::Unary(Unary::ReluN1To1(_)) => (-1.0, 1.0),
        Op::Unary(Unary::HardSwish(_)) => (-3.1, f32::INFINITY),
        Op::Unary(Unary::Gelu(_)) => (-4.5, f32::INFINITY),
        Op::Unary(Unary::Elu(_)) => (-8.0, f32::INFINITY),
        Op::Unary(Unary::Tanh(_)) => (-4.5, 4.5),
        // A float result shows how small a probability is, too.
        Op::Unary(Unary::Logistic(_)) => (-12.0, 12.0),
        Op::Binary(Binary::Mul(_)) if graph.operands(node).iter().any(is_own_gate) => {
            (-10.0, f32::INFINITY)
        }
        _ => (f32::NEG_INFINITY, f32::INFINITY),
    };
    Range::new(min, max)
}

/// Gives each int8 group the range that costs least.
pub(super) fn clip(graph: &Graph, plan: &mut Plan, sensitivities: &Sensitivities) {
    let groups = Groups::of(graph, plan);
    for (group, range) in free(&groups, DType::I8) {
        let members = rounded_members(graph, plan, group);
        let known: Option<Vec<_>> = members
            .iter()
            .map(|member| sensitivities.get(member))
            .collect();
        let (mut weight, mut costs) = (0.0, [[0.0; LAST_CUT + 1]; 2]);
        for sensitivity in known.iter().flatten() {
            weight += sensitivity.weight();
            costs
                .iter_mut()
                .zip(&sensitivity.clipping)
                .for_each(|(sums, costs)| add_multiple(sums, 1.0, costs));
        }
        let is_measured = known
            .iter()
            .flatten()
            .all(|known| known.clipping.iter().any(|costs| !costs.is_empty()));
        if weight == 0.0 || !is_measured {
            continue;
        }

        let cut = |(low, high): (usize, usize)| {
            Range::new(
                range.min * low as f32 / CUTS as f32,
                range.max * high as f32 / CUTS as f32,
            )
        };
        let cost = |&(low, high): &(usize, usize)| {
            weight * rounding_variance(cut((low, high)).span() / 255.0)
                + costs[0][low]
                + costs[1][high]
        };
        let cuts = (FIRST_CUT..=LAST_CUT).rev();
        let pairs = cuts
            .clone()
            .flat_map(|low| cuts.clone().map(move |high| (low, high)));
        let best = pairs.min_by(|a, b| cost(a).total_cmp(&cost(b)));
        let best = best
            .filter(|best| cost(best) < cost(&(CUTS, CUTS)))
            .map(cut);
        plan.clipped.extend(
            group
                .members
                .iter()
                .filter_map(|&member| Some(((member, DType::I8), best?))),
        );
    }
}

/// The variance of the error of rounding to multiples of `step`.
pub(super) fn rounding_variance(step: f32) -> f32 {
    step * step / 12.0
}

/// Gives int16 tensors room for larger numbers than any sample had. Their lowest bit matters far
/// less than clipping does, except before a table, whose entries would lie further apart.
pub(super) fn leave_room(graph: &Graph, plan: &mut Plan) {
    let groups = Groups::of(graph, plan);
    for (group, range) in free(&groups, DType::I16) {
        let mut users = group
            .members
            .iter()
            .flat_map(|&member| graph.uses(member))
            .map(|at| graph.op(at.node));
        if !users.any(|op| matches!(op, Op::Unary(_)) || op.is::<Softmax>()) {
            let roomy = Range::new(2.0 * range.min, 2.0 * range.max);
            plan.clipped.extend(
                group
                    .members
                    .iter()
                    .map(|&member| ((member, DType::I16), roomy)),
            );
        }
    }
}
