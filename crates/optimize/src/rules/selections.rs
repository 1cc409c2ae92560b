//! Recognizes what a model spells as a choice, and logic that constants decide.

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Value};
use litesmith_tensor::DType;

use crate::matcher::{Matcher, either};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "select-as-activation",
        rewrite: select_as_activation,
        #[cfg(test)]
        matches: &[
            |e| {
                let x = e.input(&[40]);
                e.select(e.greater_equal(x, 0.0)?, x, e.mul(1.5, x)?)
            },
            |e| {
                let x = e.input(&[40]);
                e.select(e.less(x, 0.0)?, 0.0, x)
            },
            |e| {
                let x = e.input(&[40]);
                e.select(e.greater(x, 0.0)?, x, e.sub(e.exp(x)?, 1.0)?)
            },
            |e| {
                let x = e.input(&[40]);
                let positive = e.greater(x, 0.0)?;
                let tail = litesmith_compose::elementary::expm1(e, e.select(positive, 0.0, x)?)?;
                e.select(positive, x, tail)
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                let x = e.input(&[40]);
                e.select(e.greater(x, 0.5)?, x, 0.0)
            },
            |e| {
                let x = e.input(&[40]);
                e.select(e.greater(x, 0.0)?, x, e.mul(e.weights(&[40]), x)?)
            },
            |e| {
                let x = e.input(&[40]);
                e.select(e.greater(x, 0.0)?, x, e.sub(e.exp(x)?, 2.0)?)
            },
        ],
    },
    Rule {
        name: "select-as-condition",
        rewrite: select_as_condition,
        #[cfg(test)]
        matches: &[|e| {
            let condition = e.less(e.input(&[9]), 0.0)?;
            e.select(condition, e.scalar(DType::Bool, 0.0)?, 1.0)
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let condition = e.less(e.input(&[9]), 0.0)?;
            e.select(condition, e.scalar(DType::F32, 1.0)?, 0.0)
        }],
    },
    Rule {
        name: "decided-logic",
        rewrite: decided_logic,
        #[cfg(test)]
        matches: &[|e| e.and(e.less(e.input(&[9]), 0.0)?, 0.0)],
        #[cfg(test)]
        leaves: &[|e| e.or(e.less(e.input(&[9]), 0.0)?, 0.0)],
    },
];

/// A choice whose condition has the shape of its result.
fn choice(g: Matcher, node: Node) -> Option<[Value; 3]> {
    let operands = g.bare::<SelectV2, 3>(node).or(g.bare::<Select, 3>(node))?;
    g.same_shape(operands[0], g.output(node))
        .then_some(operands)
}

/// A choice by the sign of a float: that float, and what is picked above 0 and below it.
fn by_sign(g: Matcher, node: Node) -> Option<[Value; 3]> {
    let [condition, then, otherwise] = choice(g, node)?;
    let above = g
        .of::<Greater, 2>(condition)
        .or(g.of::<GreaterEqual, 2>(condition));
    let below = g
        .of::<Less, 2>(condition)
        .or(g.of::<LessEqual, 2>(condition));
    let [x, bound] = above.or(below)?;
    require!(g.number(bound, x)? == 0.0);
    Some(if above.is_some() {
        [x, then, otherwise]
    } else {
        [x, otherwise, then]
    })
}

/// `x` above 0, and below it 0, a multiple of `x`, or `exp(x) - 1`.
fn select_as_activation(g: Matcher, node: Node) -> Option<Patch> {
    let [x, above, below] = by_sign(g, node)?;
    require!(above == x && g.dtype(x) == DType::F32);
    let op: Op = match g.polynomial(below, x) {
        Some([0.0, 0.0, 0.0, 0.0]) => Relu.into(),
        Some([0.0, slope, 0.0, 0.0]) if (slope as f32).is_normal() => LeakyRelu {
            alpha: slope as f32,
        }
        .into(),
        Some(_) => return None,
        None => {
            // What is not picked is often kept from overflowing.
            let exponent = exponent_of_expm1(g, below)?;
            let is_guarded = |guard| {
                let chosen =
                    by_sign(g, guard).is_some_and(|[own, _, below]| [own, below] == [x, x]);
                chosen || g.clamp(guard) == Some((x, [f64::NEG_INFINITY, 0.0]))
            };
            require!(exponent == x || is_guarded(g.source(exponent)?));
            Elu.into()
        }
    };
    Patch::new(move |b| b.op(op, [x]))
}

/// The `z` in `exp(z) - 1`, or in `tanh(z / 2) * (exp(z) + 1)`, which is the same.
fn exponent_of_expm1(g: Matcher, value: Value) -> Option<Value> {
    let shifted = |value, by: f64| {
        let node = g.source(value)?;
        let power = g
            .operands(node)
            .iter()
            .copied()
            .find(|&operand| g.of::<Exp, 1>(operand).is_some())?;
        (g.polynomial(value, power)? == [by, 1.0, 0.0, 0.0]).then_some(g.of::<Exp, 1>(power)?[0])
    };
    shifted(value, -1.0).or_else(|| {
        either(g.of::<Mul, 2>(value)?, |tangent, sum| {
            let (z, [half]) = (shifted(sum, 1.0)?, g.of::<Tanh, 1>(tangent)?);
            (g.polynomial(half, z)? == [0.0, 0.5, 0.0, 0.0]).then_some(z)
        })
    })
}

/// A choice between true and false is its condition, or the opposite.
fn select_as_condition(g: Matcher, node: Node) -> Option<Patch> {
    let [condition, then, otherwise] = choice(g, node)?;
    require!(g.dtype(then) == DType::Bool);
    match [g.uniform(then)?, g.uniform(otherwise)?] {
        [1.0, 0.0] => Patch::forward(condition),
        [0.0, 1.0] => Patch::new(move |b| b.not(condition)),
        _ => None,
    }
}

/// Anything and false is false, and anything or true is true.
fn decided_logic(g: Matcher, node: Node) -> Option<Patch> {
    let (operands, truth) = match g.bare::<LogicalAnd, 2>(node) {
        Some(operands) => (operands, 0.0),
        None => (g.bare::<LogicalOr, 2>(node)?, 1.0),
    };
    let shape = g.shape(g.output(node)).clone();
    // The file holds every element of a constant.
    require!(
        shape.count().size()? <= 1 << 12
            && operands
                .iter()
                .any(|&operand| g.uniform(operand) == Some(truth))
    );
    Patch::new(move |b| b.broadcast_to(b.scalar(DType::Bool, truth)?, &shape, &[]))
}
