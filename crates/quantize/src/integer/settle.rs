//! Lowers a plan's wishes to what can be done, and says why.

use litesmith_ir::ops::{Generation, Kept, Quantizing};
use litesmith_ir::{Graph, Node, Notice, Op, Value};
use litesmith_optimize::target::{Element, Target};
use litesmith_tensor::DType;
use rustc_hash::FxHashSet;

use super::fragile::fragile;
use super::reason::Reason;
use super::{Groups, copies, data, float_results, kernels};
use crate::joins::Tail;
use crate::{Activations, Plan, aware, carried};

/// No trained network computes with numbers this large: they stand in for an infinity.
const HUGE: f32 = 1e8;

/// Leaves integer activations only to the operators that can have them, and lists the others.
pub(crate) fn settle(graph: &Graph, plan: &mut Plan, target: &Target) {
    let mut nodes = graph.walk(graph.body());
    nodes.retain(|&node| plan.integers(node).is_some());
    if nodes.is_empty() {
        return;
    }
    let mut notices = Vec::new();
    let fragile = fragile(graph, plan, &float_joins(graph, plan, target, &mut notices));
    let mut demote = |plan: &mut Plan, node, reason: Option<Reason>| {
        plan.choices.entry(node).or_default().activations = Activations::Float;
        notices.extend(reason.map(|reason| Notice {
            message: format!("{} stays in float, since {reason}", graph.op(node)),
            location: graph.location(node).clone(),
        }));
    };
    // A kept operator's body stands for one kernel, which rounds only its results.
    for &node in nodes.iter().filter(|&&node| graph.op(node).is::<Kept>()) {
        for inner in graph
            .regions(node)
            .iter()
            .flat_map(|&body| graph.walk(body))
        {
            demote(plan, inner, None);
        }
    }
    for &node in &nodes {
        let Some(dtype) = plan
            .integers(node)
            .filter(|_| computes_with_floats(graph, node))
        else {
            demote(plan, node, None);
            continue;
        };
        let objection = kernels::objection(graph, node, plan.choice(node), dtype, target);
        let unbounded = || is_unbounded(graph, plan, node).then_some(Reason::Unbounded);
        if let Some(reason) = objection
            .or_else(|| fragile.get(&node).copied())
            .or_else(unbounded)
        {
            demote(plan, node, Some(reason));
        }
    }
    loop {
        nodes.retain(|&node| plan.integers(node).is_some());
        let groups = Groups::of(graph, plan);
        let lacking: Vec<_> = nodes
            .iter()
            .filter(|&&node| !groups.covers(graph, plan, node))
            .collect();
        if lacking.is_empty() {
            break;
        }
        plan.lacks_ranges = true;
        lacking
            .into_iter()
            .for_each(|&node| demote(plan, node, Some(Reason::NoRange)));
    }
    for node in isolated(graph, plan, &nodes) {
        demote(plan, node, Some(Reason::Isolated));
    }
    plan.notices.extend(notices);
}

/// Whether there is anything in an operator to quantize. Regions are judged by their own operators.
fn computes_with_floats(graph: &Graph, node: Node) -> bool {
    let op = graph.op(node);
    let reads_only_sizes = matches!(
        op,
        Op::Generation(Generation::ShapeOf(_) | Generation::RankOf(_))
    );
    let is_boundary =
        op.spec().quantize == Quantizing::Boundary || op.is::<litesmith_ir::ops::Cast>();
    let has_floats = data(graph, node)
        .chain(float_results(graph, node))
        .next()
        .is_some();
    let carries = !graph.regions(node).is_empty() && !op.is::<Kept>() || carried::is_access(op);
    has_floats && !reads_only_sizes && (!is_boundary || aware::rounds(op)) && !carries
}

fn is_unbounded(graph: &Graph, plan: &Plan, node: Node) -> bool {
    let is_huge = |value| {
        plan.range(graph, value)
            .is_some_and(|range| range.magnitude() >= HUGE)
    };
    let operands = super::groups::ranged_data(graph, node);
    operands.chain(float_results(graph, node)).any(is_huge)
}

/// The operators that must stay in float for outputs that join unlike ranges to keep every part.
fn float_joins(
    graph: &Graph,
    plan: &Plan,
    target: &Target,
    notices: &mut Vec<Notice>,
) -> Vec<Node> {
    let mut kept = Vec::new();
    for &output in graph.outputs() {
        let tail = Tail::of(graph, output);
        let joins = tail.unlike_joins(graph, plan);
        let Some(&join) = joins.first() else {
            continue;
        };
        let remedy = if plan.output_type.is_some() {
            "leave the outputs in float32"
        } else if !target.takes(graph.op(join), Element::plain(DType::F32), None) {
            "convert for a target that computes in float"
        } else {
            kept.extend(joins);
            continue;
        };
        notices.push(Notice {
            message: format!(
                "an output joins unlike ranges, and one scale loses the smaller; {remedy}, give the \
                 parts like ranges, or make each an output of its own with --output"
            ),
            location: graph.location(join).clone(),
        });
    }
    kept
}

/// The operators that only move elements, and that no integer arithmetic is connected to.
fn isolated(graph: &Graph, plan: &Plan, nodes: &[Node]) -> Vec<Node> {
    let tensors = |node| data(graph, node).chain(float_results(graph, node));
    let is_edge = |value: Value| {
        plan.grids.contains_key(&value)
            || plan.input_type.is_some() && graph.inputs().contains(&value)
            || plan.output_type.is_some() && graph.outputs().contains(&value)
    };
    // Picking from a table in integers makes the table smaller.
    let is_table = |value| {
        graph
            .constant(value)
            .is_some_and(|table| table.len() >= 1024)
    };
    let matters =
        |&node: &Node| !copies(graph, node) || tensors(node).any(|v| is_edge(v) || is_table(v));
    let mut pending: Vec<_> = nodes.iter().copied().filter(matters).collect();
    let mut reached: FxHashSet<_> = pending.iter().copied().collect();
    while let Some(node) = pending.pop() {
        let sources = data(graph, node).filter_map(|value| graph.producer(value));
        let users = float_results(graph, node)
            .flat_map(|value| graph.uses(value))
            .map(|at| at.node);
        let neighbours = sources
            .chain(users)
            .filter(|&other| plan.integers(other).is_some());
        pending.extend(neighbours.filter(|&other| reached.insert(other)));
    }
    nodes
        .iter()
        .copied()
        .filter(|node| !reached.contains(node))
        .collect()
}
