//! Attention masks, which hide scores from a softmax under huge negative numbers.
//!
//! Levels that reached down to -10000 or -3e38 would leave none for the scores. So the ranges along
//! a mask are cut to just deep enough, and what lies beyond them saturates.

use litesmith_ir::ops::{Activation, Binary, Softmax};
use litesmith_ir::{Graph, Node, Op, Value};
use rustc_hash::FxHashMap;

use super::{copies, data, data_uses};
use crate::{Plan, Range};

/// A number this far from 0 is part of a mask.
const MASKING: f32 = 1000.0;

/// A score this far below the others has a weight that rounds to 0 in 16 bits.
const MARGIN: f32 = 12.0;

/// No mask passes through more operators.
const MOST_STEPS: usize = 32;

/// A tensor that holds a mask.
struct Masked {
    value: Value,
    /// What it holds where nothing is masked.
    ordinary: Range,
    /// Whether it is added to the scores, and not put in their place.
    is_term: bool,
}

/// Cuts the ranges of the masks before each integer softmax.
pub(crate) fn limit_masks(graph: &mut Graph, plan: &mut Plan) {
    let mut limited = FxHashMap::<Value, Range>::default();
    for node in graph.walk(graph.body()) {
        let softmax = graph
            .get::<Softmax>(node)
            .filter(|op| op.beta > 0.0 && plan.integers(node).is_some());
        let Some(margin) = softmax.map(|op| MARGIN / op.beta) else {
            continue;
        };
        let (scores, mut chain) = (graph.operands(node)[0], Vec::new());
        let Some(ordinary) = trace(graph, plan, scores, false, 0, &mut chain) else {
            continue;
        };
        for Masked {
            value,
            ordinary: own,
            is_term,
        } in chain
        {
            let (held, depth) = (
                plan.range(graph, value).unwrap_or(own),
                ordinary.max - ordinary.min + margin,
            );
            let min = if is_term {
                own.min - depth
            } else {
                ordinary.min - margin
            };
            let cut = Range::new(
                if held.min <= -MASKING { min } else { own.min },
                if held.max >= MASKING {
                    own.max + depth
                } else {
                    own.max
                },
            );
            let range = limited.entry(value).or_insert(cut);
            *range = range.union(cut);
        }
    }
    let is_inside = |node: Node| {
        let is_sink =
            graph.op(node).is::<Softmax>() || graph.op(node).is::<litesmith_ir::ops::ShapeOf>();
        is_sink
            || graph
                .results(node)
                .iter()
                .any(|result| limited.contains_key(result))
    };
    let escapes = |&value: &Value| {
        graph.constant(value).is_none() && !graph.uses(value).iter().all(|at| is_inside(at.node))
    };
    if limited.keys().any(escapes) {
        return;
    }
    for node in graph.walk(graph.body()) {
        if !graph
            .results(node)
            .iter()
            .any(|result| limited.contains_key(result))
        {
            continue;
        }
        // A constant may have other uses, which must not see the cut.
        for (at, value) in data_uses(graph, node).collect::<Vec<_>>() {
            if let (Some(constant), Some(&range)) = (graph.constant(value), limited.get(&value)) {
                let own = graph.add_quantized(constant.clone(), None);
                graph.set_operand(at, own);
                plan.spreads.insert(own, range.into());
            }
        }
    }
    limited.retain(|&value, _| graph.constant(value).is_none());
    plan.spreads.extend(
        limited
            .into_iter()
            .map(|(value, range)| (value, range.into())),
    );
}

/// What a tensor holds where nothing is masked, if its huge numbers all come from a mask. Adds the
/// tensors that carry them to `chain`.
fn trace(
    graph: &Graph,
    plan: &Plan,
    value: Value,
    is_term: bool,
    steps: usize,
    chain: &mut Vec<Masked>,
) -> Option<Range> {
    let held = plan
        .range(graph, value)
        .filter(|_| steps < MOST_STEPS && chain.len() < 4 * MOST_STEPS)?;
    let is_huge = |value| {
        plan.range(graph, value)
            .is_some_and(|range| range.magnitude() >= MASKING)
    };
    if !is_huge(value) {
        return Some(held);
    }
    let mut follow = |operand, is_term| trace(graph, plan, operand, is_term, steps + 1, chain);
    let ordinary = match graph
        .producer(value)
        .map(|node| (node, graph.op(node), graph.operands(node)))
    {
        None => match graph.constant(value) {
            Some(constant) => {
                let mut elements = constant.tensor().values::<f32>().ok()?.into_owned();
                elements.retain(|element| element.abs() < MASKING);
                Range::of(&elements).with_zero()
            }
            None if is_term && held.max <= 0.0 => Range::new(0.0, 0.0),
            None => return None,
        },
        Some((_, op, _))
            if op
                .activation()
                .is_some_and(|activation| activation != Activation::None) =>
        {
            return None;
        }
        Some((node, ..)) if copies(graph, node) => {
            let parts = data(graph, node).map(|part| follow(part, is_term));
            parts.reduce(|a, b| Some(a?.union(b?)))??
        }
        Some((_, Op::Binary(Binary::Add(_)), &[left, right])) => {
            let (left, right) = (follow(left, true)?, follow(right, true)?);
            Range::new(left.min + right.min, left.max + right.max)
        }
        Some((_, Op::Binary(Binary::Sub(_)), &[left, right])) => {
            let (left, right) = (follow(left, true)?, follow(right, true)?);
            Range::new(left.min - right.max, left.max - right.min)
        }
        Some((_, Op::Binary(Binary::Mul(_)), &[left, right])) if is_term => {
            let (switch, depth) = if is_huge(left) {
                (right, left)
            } else {
                (left, right)
            };
            let is_switch = plan.range(graph, switch)?.magnitude() == 1.0;
            follow(
                graph.uniform(depth).filter(|_| is_switch).map(|_| depth)?,
                true,
            )?
        }
        _ => return None,
    };
    chain.push(Masked {
        value,
        ordinary,
        is_term,
    });
    Some(ordinary)
}
