//! Recognizes activation functions that a model spells out.

use litesmith_ir::ops::*;
use litesmith_ir::{Node, Op, Value};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::matcher::{Matcher, either, is_near};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "named-clamp",
        rewrite: named_clamp,
        #[cfg(test)]
        matches: &[
            |e| e.maximum(0.0, e.input(&[9])),
            |e| e.minimum(e.relu(e.mul(e.input(&[40]), 9.0)?)?, 6.0),
            |e| e.clamp(e.input(&[9]), -1.0, 1.0),
            |e| e.relu(e.relu(e.input(&[9]))?),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.clamp(e.input(&[9]), -1.0, 1.5),
            |e| e.maximum(e.minimum(e.input(&[9]), -1.0)?, 0.5),
        ],
    },
    Rule {
        name: "hard-swish",
        rewrite: hard_swish,
        #[cfg(test)]
        matches: &[
            |e| {
                let x = e.input(&[40]);
                e.div(e.mul(x, e.op(Relu6, [e.add(x, 3.0)?])?)?, 6.0)
            },
            |e| {
                let x = e.input(&[40]);
                e.mul(e.op(Relu0To1, [e.add(e.div(x, 6.0)?, 0.5)?])?, x)
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                let x = e.input(&[40]);
                e.mul(x, e.op(Relu6, [e.add(x, 2.0)?])?)
            },
            |e| {
                let x = e.input(&[40]);
                e.mul(x, e.op(Relu0To1, [e.add(e.mul(x, 0.2)?, 0.5)?])?)
            },
            |e| {
                let x = e.input(&[40]);
                e.mul(e.input(&[40]), e.op(Relu6, [e.add(x, 3.0)?])?)
            },
        ],
    },
    Rule {
        name: "gelu",
        rewrite: gelu,
        #[cfg(test)]
        matches: &[
            |e| {
                let x = e.input(&[40]);
                e.mul(
                    x,
                    e.mul(0.5, e.add(1.0, e.op(Erf, [e.div(x, 2.0_f64.sqrt())?])?)?)?,
                )
            },
            |e| {
                let x = e.input(&[40]);
                e.mul(
                    e.mul(0.5, x)?,
                    e.op(Erfc, [e.mul(e.neg(x)?, FRAC_1_SQRT_2)?])?,
                )
            },
            |e| {
                let x = e.input(&[40]);
                let cubic = e.add(x, e.mul(0.044715, e.pow(x, 3.0)?)?)?;
                e.mul(x, e.add(e.tanh(e.mul(0.797_884_56, cubic)?)?, 1.0)?)
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                let x = e.input(&[40]);
                e.mul(x, e.add(1.0, e.op(Erf, [x])?)?)
            },
            |e| {
                let x = e.input(&[40]);
                e.mul(x, e.add(2.0, e.op(Erf, [e.mul(x, FRAC_1_SQRT_2)?])?)?)
            },
        ],
    },
    Rule {
        name: "leaky-relu",
        rewrite: leaky_relu,
        #[cfg(test)]
        matches: &[|e| {
            let x = e.input(&[40]);
            e.maximum(e.mul(x, 0.1)?, x)
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let x = e.input(&[40]);
            e.maximum(e.mul(x, 1.5)?, x)
        }],
    },
    Rule {
        name: "prelu",
        rewrite: prelu,
        #[cfg(test)]
        matches: &[|e| {
            let x = e.input(&[2, 3, 3, 4]);
            e.add(
                e.relu(x)?,
                e.mul(e.weights(&[1, 1, 4]), e.relu(e.neg(x)?)?)?,
            )
        }],
        #[cfg(test)]
        leaves: &[|e| {
            let x = e.input(&[40]);
            e.add(e.relu(x)?, e.mul(e.weights(&[2, 40]), e.relu(e.neg(x)?)?)?)
        }],
    },
];

/// A maximum, a minimum or two clamps in a row are a ReLU, where the bounds are one's.
fn named_clamp(g: Matcher, node: Node) -> Option<Patch> {
    let (mut x, [mut low, mut high]) = g.clamp(node)?;
    match g.sole(x).and_then(|inner| g.clamp(inner)) {
        Some((inner, range)) => (x, [low, high]) = (inner, range.map(|end| end.clamp(low, high))),
        None => {
            require!(matches!(g.op(node), Op::Binary(_)));
        }
    }
    let op: Op = match [low, high] {
        [0.0, f64::INFINITY] => Relu.into(),
        [0.0, 6.0] => Relu6.into(),
        [0.0, 1.0] => Relu0To1.into(),
        [-1.0, 1.0] => ReluN1To1.into(),
        _ => return None,
    };
    Patch::new(move |b| b.op(op, [x]))
}

/// Matches `k * x * gate`. `recognize` gives the operator that `x * gate` is a multiple of, and
/// that multiple.
fn gated(
    g: Matcher,
    node: Node,
    recognize: impl Fn(Value, Value) -> Option<(Op, f64)>,
) -> Option<Patch> {
    let (coefficient, factors) = g.factors(node)?;
    let found = |x, gate| Some((x, recognize(x, gate).filter(|_| g.same_shape(x, gate))?));
    let (x, (op, multiple)) = either(factors.try_into().ok()?, found)?;
    let scale = coefficient * multiple;
    require!(g.dtype(x).is_float() && scale.is_normal());
    Patch::new(move |b| match is_near(scale, 1.0) {
        true => b.op(op, [x]),
        false => b.mul(b.op(op, [x])?, scale),
    })
}

/// `x * clamp(x + 3, 0, 6) / 6`, with the 6 divided anywhere.
fn hard_swish(g: Matcher, node: Node) -> Option<Patch> {
    gated(g, node, |x, gate| {
        // A file from another converter has the clamp fused into the sum.
        if let Some(sum) = g.source(gate).filter(|&sum| {
            g.get::<Add>(sum)
                .is_some_and(|add| add.activation == Activation::Relu6)
        }) {
            let offset = either(g.operands(sum).try_into().ok()?, |own, offset| {
                g.number(offset, x).filter(|_| own == x)
            })?;
            return (offset == 3.0).then(|| (HardSwish.into(), 6.0));
        }
        let (line, [0.0, high]) = g.clamp(g.source(gate)?)? else {
            return None;
        };
        let [offset, slope, 0.0, 0.0] = g.polynomial(line, x)? else {
            return None;
        };
        require!(slope > 0.0 && is_near(offset / slope, 3.0) && is_near(high / slope, 6.0));
        Some((HardSwish.into(), high))
    })
}

/// `x * (1 + erf(x / √2)) / 2`, also by erfc, and its approximation by tanh.
fn gelu(g: Matcher, node: Node) -> Option<Patch> {
    /// `sqrt(2 / pi)`.
    const SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    gated(g, node, |x, gate| {
        // The curve is the first operator under the gate that is not arithmetic.
        let under = |&value: &Value| {
            let node = g
                .source(value)
                .filter(|&node| matches!(g.op(node), Op::Binary(_)))?;
            g.operands(node)
                .iter()
                .copied()
                .find(|&operand| g.constant(operand).is_none())
        };
        let curve = std::iter::successors(Some(gate), under).take(4).last()?;
        let ([offset, height, 0.0, 0.0], node) = (g.polynomial(gate, curve)?, g.source(curve)?)
        else {
            return None;
        };
        let (approximate, lift, wanted) = match g.op(node) {
            Op::Unary(Unary::Erf(_)) => (false, height, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]),
            Op::Unary(Unary::Erfc(_)) => (false, 0.0, [0.0, -FRAC_1_SQRT_2, 0.0, 0.0]),
            Op::Unary(Unary::Tanh(_)) => (true, height, [0.0, SLOPE, 0.0, 0.044715 * SLOPE]),
            _ => return None,
        };
        let found = g.polynomial(g.operands(node)[0], x)?;
        require!(offset == lift && found.into_iter().zip(wanted).all(|(a, b)| is_near(a, b)));
        Some((Gelu { approximate }.into(), 2.0 * height))
    })
}

/// `max(x, alpha * x)`, for `alpha` between 0 and 1.
fn leaky_relu(g: Matcher, node: Node) -> Option<Patch> {
    let (x, alpha) = either(g.bare::<Maximum, 2>(node)?, |x, scaled| {
        let pair = g.of::<Mul, 2>(scaled)?;
        either(pair, |same, alpha| {
            Some((x, g.number(alpha, x).filter(|_| same == x)? as f32))
        })
    })?;
    require!(0.0 < alpha && alpha < 1.0);
    Patch::new(move |b| b.op(LeakyRelu { alpha }, [x]))
}

/// `relu(x) - slopes * relu(-x)`, as Keras writes it, with the slopes already negated.
fn prelu(g: Matcher, node: Node) -> Option<Patch> {
    let (x, negated) = either(g.bare::<Add, 2>(node)?, |positive, negative| {
        let [x] = g.of::<Relu, 1>(positive)?;
        either(g.sole_of::<Mul, 2>(negative)?, |slopes, part| {
            let [flipped] = g.of::<Relu, 1>(part)?;
            (g.of::<Neg, 1>(flipped)? == [x] && g.floats(slopes).is_some()).then_some((x, slopes))
        })
    })?;
    require!(g.same_shape(x, g.output(node)));
    match g.uniform(negated).map(|slope| -slope as f32) {
        Some(alpha) => Patch::new(move |b| b.op(LeakyRelu { alpha }, [x])),
        None => Patch::new(move |b| b.op(Prelu, [x, b.neg(negated)?])),
    }
}
