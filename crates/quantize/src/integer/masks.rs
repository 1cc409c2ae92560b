//! Attention masks, which hide scores from a softmax under huge negative numbers.
//!
//! Levels that reached down to -10000 or -3e38 would leave none for the scores. So the ranges along
//! a mask are cut to just deep enough, and what lies beyond them saturates.

use litesmith_ir::ops::{Activation, Add, Binary, Mul, ShapeOf, Softmax, Sub};
use litesmith_ir::{Graph, Node, Op, Value};
use rustc_hash::FxHashMap;

use super::{copies, data, data_uses, float_results};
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

/// The product of a huge constant and a tensor that turns it on or off.
struct Switched {
    switch: Value,
    /// The range of the switch when it is both.
    positions: Range,
    depth: Value,
}

/// What tensors can hold, including masks that hid nothing in any sample.
struct Reach<'a> {
    graph: &'a Graph,
    plan: &'a Plan,
    huge: FxHashMap<Value, Range>,
}

impl<'a> Reach<'a> {
    fn of(graph: &'a Graph, plan: &'a Plan) -> Self {
        let mut this = Self {
            graph,
            plan,
            huge: FxHashMap::default(),
        };
        for node in graph.walk(graph.body()) {
            if let Some(range) = this.result(node) {
                this.huge
                    .extend(float_results(graph, node).map(|result| (result, range)));
            }
        }
        this
    }

    fn range(&self, value: Value) -> Option<Range> {
        (self.huge.get(&value).copied()).or_else(|| self.plan.range(self.graph, value))
    }

    fn is_huge(&self, value: Value) -> bool {
        self.range(value)
            .is_some_and(|range| range.magnitude() >= MASKING)
    }

    fn switched(&self, node: Node) -> Option<Switched> {
        let [left, right] = self
            .graph
            .get::<Mul>(node)
            .and(self.graph.operands(node).try_into().ok())?;
        let (switch, depth) = if self.is_huge(left) {
            (right, left)
        } else {
            (left, right)
        };
        self.graph.uniform(depth).filter(|_| self.is_huge(depth))?;
        let seen = self.range(switch)?.with_zero();
        let positions = if seen.span() == 0.0 {
            Range::new(0.0, 1.0)
        } else {
            seen
        };
        (positions.span() == 1.0 && positions.magnitude() == 1.0).then_some(Switched {
            switch,
            positions,
            depth,
        })
    }

    /// The range of the result of an operator that passes a mask on.
    fn result(&self, node: Node) -> Option<Range> {
        let graph = self.graph;
        if let Some(Switched {
            positions, depth, ..
        }) = self.switched(node)
        {
            let depth = graph.uniform(depth)? as f32;
            return Some(Range::of(&[positions.min * depth, positions.max * depth]));
        }
        let is_sum = graph.op(node).is::<Add>() || graph.op(node).is::<Sub>();
        if !(is_sum || copies(graph, node)) || !data(graph, node).any(|value| self.is_huge(value)) {
            return None;
        }
        let ranges = data(graph, node).map(|value| self.range(value));
        combine(graph.op(node), ranges.collect::<Option<Vec<_>>>()?)
    }
}

/// The range of a sum or a difference, or of copies, of operands with these ranges.
fn combine(op: &Op, ranges: Vec<Range>) -> Option<Range> {
    match (op, &ranges[..]) {
        (Op::Binary(Binary::Add(_)), [left, right]) => {
            Some(Range::new(left.min + right.min, left.max + right.max))
        }
        (Op::Binary(Binary::Sub(_)), [left, right]) => {
            Some(Range::new(left.min - right.max, left.max - right.min))
        }
        _ => ranges.into_iter().reduce(Range::union),
    }
}

/// Cuts the ranges of the masks before each integer softmax.
pub(crate) fn limit_masks(graph: &mut Graph, plan: &mut Plan) {
    let is_integer_softmax =
        |&node: &Node| graph.op(node).is::<Softmax>() && plan.integers(node).is_some();
    if !graph.walk(graph.body()).iter().any(is_integer_softmax) {
        return;
    }
    let reach = Reach::of(graph, plan);
    let mut limited = FxHashMap::<Value, Range>::default();
    for node in graph.walk(graph.body()) {
        let softmax = graph
            .get::<Softmax>(node)
            .filter(|op| op.beta > 0.0 && plan.integers(node).is_some());
        let Some(margin) = softmax.map(|op| MARGIN / op.beta) else {
            continue;
        };
        let (scores, mut chain) = (graph.operands(node)[0], Vec::new());
        let Some(ordinary) = trace(graph, &reach, scores, false, 0, &mut chain) else {
            continue;
        };
        for Masked {
            value,
            ordinary: own,
            is_term,
        } in chain
        {
            let (held, depth) = (
                reach.range(value).unwrap_or(own),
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
        let is_sink = graph.op(node).is::<Softmax>() || graph.op(node).is::<ShapeOf>();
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
    let products = limited
        .keys()
        .filter_map(|&value| reach.switched(graph.producer(value)?));
    let switches: Vec<_> = products
        .map(|product| (product.switch, product.positions.into()))
        .collect();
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
    plan.spreads.extend(switches);
    plan.given.extend(limited);
}

/// What a tensor holds where nothing is masked, if its huge numbers all come from a mask. Adds the
/// tensors that carry them to `chain`.
fn trace(
    graph: &Graph,
    reach: &Reach,
    value: Value,
    is_term: bool,
    steps: usize,
    chain: &mut Vec<Masked>,
) -> Option<Range> {
    let held = reach
        .range(value)
        .filter(|_| steps < MOST_STEPS && chain.len() < 4 * MOST_STEPS)?;
    if !reach.is_huge(value) {
        return Some(held);
    }
    let mut follow = |operand, is_term| trace(graph, reach, operand, is_term, steps + 1, chain);
    let ordinary = match graph.producer(value).map(|node| (node, graph.op(node))) {
        None => match graph.constant(value) {
            Some(constant) => {
                let mut elements = constant.tensor().values::<f32>().ok()?.into_owned();
                elements.retain(|element| element.abs() < MASKING);
                Range::of(&elements).with_zero()
            }
            None if is_term && held.max <= 0.0 => Range::new(0.0, 0.0),
            None => return None,
        },
        Some((_, op))
            if op
                .activation()
                .is_some_and(|activation| activation != Activation::None) =>
        {
            return None;
        }
        Some((node, op)) if copies(graph, node) || op.is::<Add>() || op.is::<Sub>() => {
            let parts = data(graph, node).map(|part| follow(part, is_term || !copies(graph, node)));
            combine(op, parts.collect::<Option<_>>()?)?
        }
        Some((node, ..)) if is_term => follow(reach.switched(node)?.depth, true)?,
        _ => return None,
    };
    chain.push(Masked {
        value,
        ordinary,
        is_term,
    });
    Some(ordinary)
}
