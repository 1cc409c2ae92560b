//! Operators that have integer kernels, but whose rounding would ruin the answer.

use litesmith_ir::ops::{Activation, BatchMatMul, Binary, Cast, Generation, Image, Unary};
use litesmith_ir::{Graph, Node, Op, Value};
use litesmith_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::reason::Reason;
use super::{data, float_results};
use crate::Plan;
use crate::layer::Kind;

/// The operators to keep in float. `joins` are outputs' joins that must be.
pub(super) fn fragile(graph: &Graph, plan: &Plan, joins: &[Node]) -> FxHashMap<Node, Reason> {
    let nodes = graph.walk(graph.body());
    let mut found = FxHashMap::default();
    keep_sizes(graph, &nodes, &mut found);
    keep_steep(graph, plan, &nodes, &mut found);
    let deciding = nodes.iter().copied().filter(|&node| decides(graph, node));
    keep_feeders(
        graph,
        &nodes,
        deciding.collect(),
        Reason::Decides,
        &mut found,
    );
    keep_feeders(
        graph,
        &nodes,
        joins.iter().copied().collect(),
        Reason::Joined,
        &mut found,
    );
    found.extend(joins.iter().map(|&join| (join, Reason::Joined)));
    found
}

/// Samples of one size say nothing about the range of arithmetic on sizes.
fn keep_sizes(graph: &Graph, nodes: &[Node], found: &mut FxHashMap<Node, Reason>) {
    let mut sizes = FxHashSet::<Value>::default();
    for &node in nodes {
        let operands = graph
            .operands(node)
            .iter()
            .filter_map(|value| value.present());
        let mut variables = operands
            .filter(|&value| graph.constant(value).is_none())
            .peekable();
        let is_derived =
            variables.peek().is_some() && variables.all(|value| sizes.contains(&value));
        if is_derived || matches!(graph.op(node), Op::Generation(Generation::ShapeOf(_))) {
            sizes.extend(graph.results(node));
            // A constant that is only cut or spread to a size keeps its range.
            if data(graph, node).any(|value| sizes.contains(&value)) && !super::copies(graph, node)
            {
                found.insert(node, Reason::Sizes);
            }
        }
        if super::copies(graph, node)
            && data(graph, node).all(|value| graph.constant(value).is_some())
        {
            for result in float_results(graph, node) {
                sizes.remove(&result);
            }
        }
    }
}

/// Whether an operator makes whole numbers or choices of floats, so that a small error is a large.
fn decides(graph: &Graph, node: Node) -> bool {
    match graph.op(node) {
        Op::Unary(op) => matches!(
            op,
            Unary::Floor(_) | Unary::Ceil(_) | Unary::Round(_) | Unary::Bucketize(_)
        ),
        Op::Binary(op) => matches!(
            op,
            Binary::FloorMod(_) | Binary::Equal(_) | Binary::NotEqual(_)
        ),
        Op::Image(op) => matches!(
            op,
            Image::NonMaxSuppressionV4(_) | Image::NonMaxSuppressionV5(_)
        ),
        Op::Generation(op) => matches!(op, Generation::Range(_)),
        op => op.get::<Cast>().is_some_and(|cast| !cast.to.is_float()),
    }
}

/// Adds the light operators whose results only `ends` use, directly or through one another.
fn keep_feeders(
    graph: &Graph,
    nodes: &[Node],
    mut ends: FxHashSet<Node>,
    reason: Reason,
    found: &mut FxHashMap<Node, Reason>,
) {
    for &node in nodes.iter().rev() {
        let users = float_results(graph, node).flat_map(|result| graph.uses(result));
        let reads_elements =
            |user: &Node| !matches!(graph.op(*user), Op::Generation(Generation::ShapeOf(_)));
        let mut users = users.map(|at| at.node).filter(reads_elements).peekable();
        let is_heavy = Kind::of(graph.op(node)).is_some() || graph.op(node).is::<BatchMatMul>();
        if !is_heavy && users.peek().is_some() && users.all(|user| ends.contains(&user)) {
            ends.insert(node);
            found.entry(node).or_insert(reason);
        }
    }
}

/// Keeps in float what computes the operand of a function that is steep near 0, where that operand
/// comes nearer to 0 than integers can tell, as a spectrum before its logarithm does.
fn keep_steep(graph: &Graph, plan: &Plan, nodes: &[Node], found: &mut FxHashMap<Node, Reason>) {
    let mut pending = Vec::new();
    for &node in nodes {
        // A divisor needs a margin, since one that rounds to 0 gives an infinity.
        let (operand, widest_ratio) = match graph.op(node) {
            Op::Unary(Unary::Log(_) | Unary::Rsqrt(_)) => (graph.operands(node)[0], 255.0),
            Op::Binary(Binary::Div(_)) => (graph.operands(node)[1], 32.0),
            _ => continue,
        };
        // The kernels for int16 interpolate in a table with as many entries as int8 has levels.
        let is_coarse = |value| {
            plan.range(graph, value)
                .is_some_and(|range| range.min.max(-range.max) < range.magnitude() / widest_ratio)
        };
        if graph.dtype(operand) == DType::F32 && is_coarse(operand) {
            found.entry(node).or_insert(Reason::Steep);
            pending.push(operand);
        }
    }
    let mut seen = FxHashSet::default();
    let is_magnitude = |value: &Value| {
        plan.range(graph, *value)
            .is_some_and(|range| range.min >= 0.0)
    };
    while let Some(value) = pending.pop() {
        let Some(node) = graph.producer(value).filter(|&node| seen.insert(node)) else {
            continue;
        };
        found.entry(node).or_insert(Reason::Steep);
        let is_clamped = |value: &Value| {
            graph
                .producer(*value)
                .is_some_and(|source| clamps(graph.op(source)))
        };
        pending.extend(
            data(graph, node)
                .filter(is_magnitude)
                .filter(|value| !is_clamped(value)),
        );
    }
}

/// A clamp's result is never negative, but its small values are no more exact than its large.
fn clamps(op: &Op) -> bool {
    op.activation()
        .is_some_and(|activation| activation != Activation::None)
        || matches!(
            op,
            Op::Unary(Unary::Relu(_) | Unary::Relu6(_) | Unary::Relu0To1(_))
        )
}
