//! Keeps 0 from XNNPACK's RSQRT, which makes NaN of it.

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Op, Value};
use litesmith_tensor::DType;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[Rule {
    name: "divide-by-root",
    rewrite: divide_by_root,
    #[cfg(test)]
    matches: &[
        |e| e.rsqrt(e.relu(e.input(&[9]))?),
        |e| e.rsqrt(e.maximum(e.input(&[9]), 0.0)?),
    ],
    #[cfg(test)]
    leaves: &[
        |e| e.rsqrt(e.add(e.square(e.input(&[9]))?, 1e-12)?),
        |e| e.rsqrt(e.view(e.maximum(e.input(&[9]), 1e-12)?, &[3, 3])?),
    ],
}];

/// Whether a value has had an epsilon added to it, or has one as its floor.
fn has_epsilon(g: Matcher, value: Value) -> bool {
    let earlier = |&value: &Value| Some(g.view(g.source(value)?)?.source);
    let value = std::iter::successors(Some(value), earlier).take(4).last();
    let is_epsilon = |&operand: &Value| {
        let is_positive = |numbers: &[f32]| numbers.iter().all(|&x| x >= f32::MIN_POSITIVE);
        let numbers = g.floats(operand).map(|constant| constant.tensor());
        numbers.is_some_and(|numbers| numbers.values().is_ok_and(|all| is_positive(&all)))
    };
    value.and_then(|value| g.source(value)).is_some_and(|node| {
        matches!(g.op(node), Op::Binary(Binary::Add(_) | Binary::Maximum(_)))
            && g.operands(node).iter().any(is_epsilon)
    })
}

/// A quotient gives infinity, as a graph network expects for the degree of a lone node.
fn divide_by_root(g: Matcher, node: Node) -> Option<Patch> {
    let [x] = g.bare::<Rsqrt, 1>(node).filter(|_| g.is_plain(node))?;
    // Nothing is legalized after this.
    require!(g.dtype(x) == DType::F32 && g.rank(x) <= 5 && !has_epsilon(g, x));
    Patch::new(move |b| b.div(1.0, b.sqrt(x)?))
}
