//! Writes float functions out in simpler ones.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use litesmith_compose::erf;
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Op, Result, Value, fault};
use litesmith_tensor::DType;

use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};
use crate::target::Refusal;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "leaky-relu-as-prelu",
        rewrite: leaky_relu_as_prelu,
        #[cfg(test)]
        matches: &[|e| e.op(LeakyRelu { alpha: 0.2 }, [e.input(&[-1, 2, 2, 3])])],
        #[cfg(test)]
        leaves: &[|e| e.op(LeakyRelu { alpha: 0.2 }, [e.input(&[2, -1])])],
    },
    Rule {
        name: "spell-out-function",
        rewrite: spell_out_function,
        #[cfg(test)]
        matches: &[
            |e| e.square(e.input(&[40])),
            |e| e.neg(e.input(&[40])),
            |e| e.abs(e.input(&[40])),
            |e| e.ceil(e.input(&[40])),
            |e| e.rsqrt(e.add(e.input(&[40]), 3.0)?),
            |e| e.relu(e.input(&[40])),
            |e| e.op(Relu6, [e.mul(e.input(&[40]), 5.0)?]),
            |e| e.op(Relu0To1, [e.input(&[40])]),
            |e| e.op(ReluN1To1, [e.input(&[40])]),
            |e| e.op(LeakyRelu { alpha: 0.2 }, [e.input(&[40])]),
            |e| e.op(LeakyRelu { alpha: 1.5 }, [e.input(&[40])]),
            |e| e.op(Elu, [e.input(&[40])]),
            |e| e.op(HardSwish, [e.mul(e.input(&[40]), 3.0)?]),
            |e| e.op(Gelu { approximate: true }, [e.input(&[40])]),
            |e| e.op(Gelu { approximate: false }, [e.input(&[40])]),
            |e| e.squared_difference(e.input(&[4, 3]), e.input(&[3])),
            |e| e.div(e.input(&[4, 3]), 3.0),
            |e| e.op(Prelu, [e.input(&[4, 3]), e.weights(&[3])]),
            |e| e.op(AddN, [e.input(&[4]), e.input(&[4]), e.input(&[4])]),
        ],
        #[cfg(test)]
        leaves: &[
            |e| e.sin(e.input(&[4])),
            |e| e.floor(e.div(e.input(&[4]), 49.0)?),
            |e| e.neg(e.typed(DType::I32, &[4])),
        ],
    },
    Rule {
        name: "spell-out-reduction",
        rewrite: spell_out_reduction,
        #[cfg(test)]
        matches: &[
            |e| e.sum(e.input(&[-1, 3, 4]), &[1, 2], false),
            |e| e.mean(e.input(&[-1, 3, 4]), &[1], true),
            |e| e.reduce_min(e.input(&[-1, 3, 4]), &[1], true),
            |e| e.op(LogSoftmax, [e.input(&[-1, 5])]),
            |e| e.op(Softmax { beta: 0.5 }, [e.input(&[-1, 5])]),
            |e| e.op(Softmax { beta: -2.0 }, [e.input(&[-1, 5])]),
            |e| e.op(L2Normalization::default(), [e.input(&[-1, 5])]),
        ],
        #[cfg(test)]
        leaves: &[|e| e.mean(e.input(&[-1, 3]), &[0], true)],
    },
    Rule {
        name: "beta-as-product",
        rewrite: beta_as_product,
        #[cfg(test)]
        matches: &[|e| e.op(Softmax { beta: 0.5 }, [e.input(&[2, 2, 2, 2, 5])])],
        #[cfg(test)]
        leaves: &[|e| e.op(Softmax { beta: 1.0 }, [e.input(&[-1, 5])])],
    },
];

/// The operands of a float32 operator with no activation.
fn floats(g: Matcher, node: Node) -> Option<Vec<Value>> {
    require!(g.is_plain(node) && g.is_bare(node) && g.dtype(g.subject(node)?) == DType::F32);
    Some(g.operands(node).to_vec())
}

fn leaky_relu_as_prelu(g: Matcher, node: Node) -> Option<Patch> {
    let (alpha, x) = (g.get::<LeakyRelu>(node)?.alpha, floats(g, node)?[0]);
    let slopes = vec![f64::from(alpha); g.shape(x).last()?.size()?];
    Patch::new(move |b| b.op(Prelu, [x, b.vector(DType::F32, &slopes)?]))
}

fn spell_out_function(g: Matcher, node: Node) -> Option<Patch> {
    let operands = floats(g, node)?;
    let x = operands[0];
    match g.op(node).clone() {
        Op::Unary(op) => Patch::new(move |b| unary(b, &op, x)),
        Op::Binary(Binary::SquaredDifference(_)) => Patch::new(move |b| {
            let difference = b.sub(x, operands[1])?;
            b.mul(difference, difference)
        }),
        Op::Binary(Binary::Prelu(_)) => {
            Patch::new(move |b| b.add(b.relu(x)?, b.mul(b.minimum(x, 0.0)?, operands[1])?))
        }
        Op::Binary(Binary::Div(_)) => {
            let divisors = g.floats(operands[1])?.tensor().to_f64s().ok()?;
            let inverts = |&divisor: &f64| ((1.0 / divisor) as f32).is_normal();
            require!(divisors.iter().all(inverts) && g.tolerates_rounding(g.output(node)));
            Patch::new(move |b| b.mul(x, b.div(1.0, operands[1])?))
        }
        Op::Reduction(Reduction::AddN(_)) => Patch::new(move |b| {
            operands[1..]
                .iter()
                .try_fold(x, |sum, &term| b.add(sum, term))
        }),
        _ => None,
    }
}

fn unary(b: &Builder, op: &Unary, x: Value) -> Result<Value> {
    match op {
        Unary::Square(_) => b.mul(x, x),
        Unary::Neg(_) => b.mul(x, -1.0),
        Unary::Abs(_) => b.add(b.relu(x)?, b.relu(b.mul(x, -1.0)?)?),
        Unary::Ceil(_) => b.mul(b.floor(b.mul(x, -1.0)?)?, -1.0),
        Unary::Rsqrt(_) => b.div(1.0, b.sqrt(x)?),
        Unary::Relu(_) => b.maximum(x, 0.0),
        Unary::Relu6(_) => b.clamp(x, 0.0, 6.0),
        Unary::Relu0To1(_) => b.clamp(x, 0.0, 1.0),
        Unary::ReluN1To1(_) => b.clamp(x, -1.0, 1.0),
        Unary::LeakyRelu(op) => b.add(b.relu(x)?, b.mul(b.minimum(x, 0.0)?, f64::from(op.alpha))?),
        Unary::Elu(_) => b.add(b.relu(x)?, b.sub(b.exp(b.minimum(x, 0.0)?)?, 1.0)?),
        Unary::HardSwish(_) => {
            let activation = Activation::Relu6;
            let three = b.scalar(DType::F32, 3.0)?;
            let gate = b.op(
                Add {
                    activation,
                    ..Add::default()
                },
                [x, three],
            )?;
            b.mul(x, b.mul(gate, 1.0 / 6.0)?)
        }
        // `(1 + tanh(u)) / 2` is `logistic(2 u)`.
        Unary::Gelu(op) if op.approximate => {
            let factor = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
            let slope = b.add(b.mul(b.mul(x, x)?, 0.044715 * factor)?, factor)?;
            b.mul(x, b.logistic(b.mul(x, slope)?)?)
        }
        Unary::Gelu(_) => b.mul(
            b.mul(x, 0.5)?,
            b.add(erf(b, b.mul(x, FRAC_1_SQRT_2)?)?, 1.0)?,
        ),
        _ => Err(fault!("it has no simpler spelling")),
    }
}

fn spell_out_reduction(g: Matcher, node: Node) -> Option<Patch> {
    let x = floats(g, node)?[0];
    if let Op::Normalization(op) = g.op(node).clone() {
        // A product is all that a target lacks which has the plain softmax.
        require!(!matches!(g.refusal(node)?, Refusal::Needs(_)));
        let last = [g.rank(x).checked_sub(1)?];
        return Patch::new(move |b| normalized(b, &op, x, &last));
    }
    let reduce = g.reduce(node)?;
    let count: Dim = (reduce.axes.iter())
        .map(|&axis| g.shape(x)[axis].clone())
        .product();
    let count = count.size().filter(|&count| count > 0)? as f64;
    let (axes, keep) = (reduce.axes, reduce.keep_dims);
    match reduce.op {
        Reduction::Sum(_) => Patch::new(move |b| b.mul(b.mean(x, &axes, keep)?, count)),
        Reduction::Mean(_) => Patch::new(move |b| b.mul(b.sum(x, &axes, keep)?, 1.0 / count)),
        Reduction::ReduceMin(_) => {
            Patch::new(move |b| b.mul(b.reduce_max(b.mul(x, -1.0)?, &axes, keep)?, -1.0))
        }
        _ => None,
    }
}

fn normalized(b: &Builder, op: &Normalization, x: Value, axes: &[usize]) -> Result<Value> {
    let lowered = |x| b.sub(x, b.reduce_max(x, axes, true)?);
    match op {
        Normalization::Softmax(op) => {
            let scaled = if op.beta == 1.0 {
                x
            } else {
                b.mul(x, f64::from(op.beta))?
            };
            let powers = b.exp(lowered(scaled)?)?;
            b.div(powers, b.sum(powers, axes, true)?)
        }
        Normalization::LogSoftmax(_) => {
            let x = lowered(x)?;
            b.sub(x, b.log(b.sum(b.exp(x)?, axes, true)?)?)
        }
        // LiteRT's kernel divides by 1e-6 at least.
        Normalization::L2Normalization(op) if op.activation == Activation::None => b.div(
            x,
            b.maximum(b.sqrt(b.sum(b.mul(x, x)?, axes, true)?)?, 1e-6)?,
        ),
        _ => Err(fault!("it has no simpler spelling")),
    }
}

fn beta_as_product(g: Matcher, node: Node) -> Option<Patch> {
    let (beta, x) = (g.get::<Softmax>(node)?.beta, floats(g, node)?[0]);
    require!(beta != 1.0);
    Patch::new(move |b| b.op(Softmax { beta: 1.0 }, [b.mul(x, f64::from(beta))?]))
}
