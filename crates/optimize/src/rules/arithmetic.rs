//! Simplifies elementwise arithmetic.

use litesmith_ir::ops::*;
use litesmith_ir::{Dim, Node, Op, Value, broadcast};
use litesmith_tensor::DType;

use crate::matcher::{Matcher, either};
use crate::rule::{Patch, Rule};

pub(crate) const RULES: &[Rule] = &[
    Rule {
        name: "neutral-operand",
        rewrite: neutral_operand,
        #[cfg(test)]
        matches: &[
            |e| e.mul(1.0, e.input(&[3])),
            |e| e.sub(e.typed(DType::I32, &[3]), 0.0),
            |e| e.pow(e.input(&[3]), 1.0),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.sub(0.0, e.input(&[3])),
            |e| e.add(e.input(&[3]), e.view(e.scalar(DType::F32, 0.0)?, &[1, 1])?),
        ],
    },
    Rule {
        name: "implicit-broadcast",
        rewrite: implicit_broadcast,
        #[cfg(test)]
        matches: &[
            |e| {
                let x = e.input(&[-1, 4]);
                e.add(x, e.broadcast_to(e.input(&[4]), &e.shape(x), &[])?)
            },
            |e| {
                let x = e.input(&[-1, 4]);
                e.maximum(e.full_like(x, 0.5)?, x)
            },
            |e| {
                let x = e.input(&[3, 4]);
                e.select(e.less(x, 0.0)?, e.full_like(x, 0.5)?, x)
            },
            |e| {
                let column = e.op(Tile, [e.input(&[3, 1]), e.ints(&[1, 4])])?;
                e.mul(e.input(&[3, 4]), column)
            },
        ],
        #[cfg(test)]
        leaves: &[
            |e| {
                e.add(
                    e.input(&[4]),
                    e.broadcast_to(e.input(&[4]), &e.dims(&[3, 4]), &[])?,
                )
            },
            |e| e.mul(e.input(&[4]), e.op(Tile, [e.input(&[2]), e.ints(&[2])])?),
        ],
    },
    Rule {
        name: "small-power",
        rewrite: small_power,
        #[cfg(test)]
        matches: &[
            |e| e.pow(e.input(&[5]), 2.0),
            |e| e.pow(e.input(&[5]), 3.0),
            |e| e.pow(e.input(&[5]), -1.0),
            |e| e.pow(e.abs(e.input(&[5]))?, 0.5),
            |e| e.pow(e.abs(e.input(&[5]))?, -0.5),
        ],
        #[cfg(test)]
        leaves: &[|e| e.pow(e.abs(e.input(&[5]))?, 2.5)],
    },
    Rule {
        name: "square",
        rewrite: square,
        #[cfg(test)]
        matches: &[|e| {
            let x = e.input(&[5]);
            e.mul(x, x)
        }],
        #[cfg(test)]
        leaves: &[|e| e.mul(e.input(&[5]), e.input(&[5]))],
    },
    Rule {
        name: "squared-difference",
        rewrite: squared_difference,
        #[cfg(test)]
        matches: &[|e| e.square(e.sub(e.input(&[2, 5]), e.input(&[5]))?)],
        #[cfg(test)]
        leaves: &[|e| e.square(e.keep(e.sub(e.input(&[5]), e.input(&[5]))?))],
    },
    Rule {
        name: "reciprocal-root",
        rewrite: reciprocal_root,
        #[cfg(test)]
        matches: &[|e| e.div(1.0, e.sqrt(e.abs(e.input(&[5]))?)?)],
        #[cfg(test)]
        leaves: &[|e| e.div(2.0, e.sqrt(e.abs(e.input(&[5]))?)?)],
    },
    Rule {
        name: "double-negation",
        rewrite: double_negation,
        #[cfg(test)]
        matches: &[
            |e| e.neg(e.neg(e.input(&[5]))?),
            |e| e.not(e.not(e.typed(DType::Bool, &[5]))?),
        ],
        #[cfg(test)]
        leaves: &[|e| e.neg(e.abs(e.input(&[5]))?)],
    },
    Rule {
        name: "subtraction",
        rewrite: subtraction,
        #[cfg(test)]
        matches: &[|e| e.add(e.neg(e.input(&[5]))?, e.input(&[2, 5]))],
        #[cfg(test)]
        leaves: &[|e| e.sub(e.neg(e.input(&[5]))?, e.input(&[5]))],
    },
    Rule {
        name: "sum-in-pairs",
        rewrite: sum_in_pairs,
        #[cfg(test)]
        matches: &[|e| e.op(AddN, [(); 3].map(|()| e.input(&[-1, 2])))],
        #[cfg(test)]
        leaves: &[|e| e.add(e.input(&[5]), e.input(&[5]))],
    },
    Rule {
        name: "needless-cast",
        rewrite: needless_cast,
        #[cfg(test)]
        matches: &[
            |e| e.op(Cast { to: DType::F32 }, [e.input(&[5])]),
            |e| e.cast(e.cast(e.typed(DType::I32, &[5]), DType::I64)?, DType::I32),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.cast(e.cast(e.input(&[5]), DType::I32)?, DType::F32),
            |e| e.cast(e.cast(e.input(&[5]), DType::F16)?, DType::F32),
        ],
    },
    Rule {
        name: "decided-select",
        rewrite: decided_select,
        #[cfg(test)]
        matches: &[|e| e.select(e.scalar(DType::Bool, 0.0)?, e.input(&[5]), e.input(&[5]))],
        #[cfg(test)]
        leaves: &[|e| e.select(e.scalar(DType::Bool, 1.0)?, e.input(&[5]), e.input(&[2, 5]))],
    },
    Rule {
        name: "negated-select",
        rewrite: negated_select,
        #[cfg(test)]
        matches: &[|e| e.select(e.not(e.typed(DType::Bool, &[5]))?, e.input(&[5]), 2.0)],
        #[cfg(test)]
        leaves: &[|e| e.select(e.typed(DType::Bool, &[5]), e.input(&[5]), 2.0)],
    },
];

/// `x + 0`, `x * 1` and the like are `x`.
fn neutral_operand(g: Matcher, node: Node) -> Option<Patch> {
    let (neutral, commutes) = match g.op(node) {
        Op::Binary(Binary::Add(_) | Binary::LogicalOr(_)) => (0.0, true),
        Op::Binary(Binary::Sub(_)) => (0.0, false),
        Op::Binary(Binary::Mul(_) | Binary::LogicalAnd(_)) => (1.0, true),
        Op::Binary(Binary::Div(_) | Binary::Pow(_)) => (1.0, false),
        _ => return None,
    };
    let [left, right] = g.operands(node).try_into().ok()?;
    let kept = |x, other| {
        (g.uniform(other) == Some(neutral) && g.same_shape(x, g.output(node))).then_some(x)
    };
    let x = kept(left, right).or_else(|| kept(right, left).filter(|_| commutes))?;
    require!(g.is_bare(node));
    Patch::forward(x)
}

/// An operand need not be repeated where the operator broadcasts it to the same shape.
fn implicit_broadcast(g: Matcher, node: Node) -> Option<Patch> {
    require!(matches!(g.op(node), Op::Binary(_)) || g.op(node).is::<SelectV2>());
    // PRELU's kernel does not broadcast its input, and its slopes are weights.
    require!(!g.op(node).is::<Prelu>());
    let (op, mut operands) = (g.op(node).clone(), g.operands(node).to_vec());
    let keeps_shape = |position: usize, smaller: &[Dim]| {
        let mut others = (0..operands.len()).filter(|&other| other != position);
        let shape = others.try_fold(smaller.to_vec(), |shape, other| {
            broadcast(&shape, g.shape(operands[other]))
        });
        shape.is_ok_and(|shape| shape == **g.shape(g.output(node)))
    };
    for (position, &operand) in operands.iter().enumerate() {
        if let Some(element) = g
            .constant(operand)
            .filter(|c| c.len() > 1)
            .and_then(|c| c.uniform())
            && keeps_shape(position, &[])
        {
            return Patch::new(move |b| {
                operands[position] = b.constant(element);
                b.op(op, operands)
            });
        }
        if let Some(smaller) = repeated(g, operand)
            && keeps_shape(position, g.shape(smaller))
        {
            operands[position] = smaller;
            return Patch::new(move |b| b.op(op, operands));
        }
    }
    None
}

/// The value that `value` is a broadcast of.
fn repeated(g: Matcher, value: Value) -> Option<Value> {
    let node = g.source(value)?;
    match g.op(node) {
        Op::Layout(Layout::BroadcastTo(_)) => Some(g.operands(node)[0]),
        Op::Generation(Generation::Fill(_)) => Some(g.operands(node)[1]),
        Op::Layout(Layout::Tile(_)) => {
            let input = g.operands(node)[0];
            let mut sizes = g.shape(input).iter().zip(g.shape(value).iter());
            sizes
                .all(|(from, to)| from == to || *from == 1)
                .then_some(input)
        }
        _ => None,
    }
}

/// Small powers are products and roots, which are faster and which XNNPACK takes.
fn small_power(g: Matcher, node: Node) -> Option<Patch> {
    let [x, exponent] = g.bare::<Pow, 2>(node)?;
    match g.number(exponent, x)? {
        2.0 => Patch::new(move |b| b.square(x)),
        3.0 => Patch::new(move |b| b.mul(b.square(x)?, x)),
        -1.0 => Patch::new(move |b| b.div(1.0, x)),
        0.5 => Patch::new(move |b| b.sqrt(x)),
        -0.5 => Patch::new(move |b| b.rsqrt(x)),
        _ => None,
    }
}

/// `x * x` is `square(x)`.
fn square(g: Matcher, node: Node) -> Option<Patch> {
    let [x, y] = g.bare::<Mul, 2>(node)?;
    require!(x == y && g.dtype(x).is_float());
    Patch::new(move |b| b.square(x))
}

/// `square(x - y)` is one operator.
fn squared_difference(g: Matcher, node: Node) -> Option<Patch> {
    let [difference] = g.bare::<Square, 1>(node)?;
    let [x, y] = g.sole_of::<Sub, 2>(difference)?;
    require!(g.dtype(x).is_float());
    Patch::new(move |b| b.squared_difference(x, y))
}

/// `1 / sqrt(x)` is `rsqrt(x)`.
fn reciprocal_root(g: Matcher, node: Node) -> Option<Patch> {
    let [one, root] = g.bare::<Div, 2>(node)?;
    let [x] = g.sole_of::<Sqrt, 1>(root)?;
    require!(g.number(one, x) == Some(1.0));
    Patch::new(move |b| b.rsqrt(x))
}

/// `-(-x)` and `!(!x)` are `x`.
fn double_negation(g: Matcher, node: Node) -> Option<Patch> {
    require!(g.op(node).is::<Neg>() || g.op(node).is::<LogicalNot>());
    let inner = g.source(g.operands(node)[0])?;
    require!(g.op(inner) == g.op(node));
    Patch::forward(g.operands(inner)[0])
}

/// `x + (-y)` is `x - y`.
fn subtraction(g: Matcher, node: Node) -> Option<Patch> {
    let pair = g.bare::<Add, 2>(node)?;
    let (x, [y]) = either(pair, |x, negated| Some((x, g.sole_of::<Neg, 1>(negated)?)))?;
    Patch::new(move |b| b.sub(x, y))
}

/// A sum of many is a chain of additions, which accelerators take and ADD_N is not.
fn sum_in_pairs(g: Matcher, node: Node) -> Option<Patch> {
    g.get::<AddN>(node)?;
    let terms = g.operands(node).to_vec();
    Patch::new(move |b| {
        terms[1..]
            .iter()
            .try_fold(terms[0], |sum, &term| b.add(sum, term))
    })
}

/// A cast to the same type, or through one that holds every value, changes nothing.
fn needless_cast(g: Matcher, node: Node) -> Option<Patch> {
    let (to, x) = (g.get::<Cast>(node)?.to, g.operands(node)[0]);
    if g.dtype(x) == to {
        return Patch::forward(x);
    }
    let [first] = g.of::<Cast, 1>(x)?;
    let (from, via) = (g.dtype(first), g.dtype(x));
    let wider = via.bits() > from.bits();
    let exact = from == DType::Bool
        || (wider && from.is_float() && via.is_float())
        || (wider
            && from.is_integer()
            && (via.is_signed() || (via.is_unsigned() && from.is_unsigned())));
    require!(exact);
    Patch::new(move |b| b.cast(first, to))
}

/// A constant condition picks one side.
fn decided_select(g: Matcher, node: Node) -> Option<Patch> {
    let [condition, then, otherwise] = g.bare::<SelectV2, 3>(node).or(g.bare::<Select, 3>(node))?;
    let picked = if g.uniform(condition)? == 0.0 {
        otherwise
    } else {
        then
    };
    require!(g.same_shape(picked, g.output(node)));
    Patch::forward(picked)
}

/// `select(!c, x, y)` is `select(c, y, x)`.
fn negated_select(g: Matcher, node: Node) -> Option<Patch> {
    let [negated, then, otherwise] = g.bare::<SelectV2, 3>(node).or(g.bare::<Select, 3>(node))?;
    let ([condition], op) = (g.of::<LogicalNot, 1>(negated)?, g.op(node).clone());
    Patch::new(move |b| b.op(op, [condition, otherwise, then]))
}
