//! Spells arithmetic that LiteRT lacks for int32 or int64 in operators that it has, exactly.

use litesmith_compose::bits;
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Dim, Node, Result, Value};
use litesmith_tensor::DType;

use super::site::Site;
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "respell-integers",
        rewrite: respell_integers,
        #[cfg(test)]
        matches: &[
            |e| e.abs(large(e, 1)?),
            |e| e.sign(large(e, 1)?),
            |e| e.square(e.typed(DType::I32, &[9])),
            |e| e.op(Relu6, [e.sub(e.mul(e.typed(DType::I32, &[9]), 5.0)?, 3.0)?]),
            |e| {
                e.op(
                    ArgMin {
                        output_type: DType::I32,
                    },
                    [large(e, 1)?, e.int(0)],
                )
            },
            |e| {
                e.matmul(
                    e.typed(DType::I32, &[-1, 2, 3]),
                    e.typed(DType::I32, &[3, 4]),
                )
            },
            |e| e.floor_mod(e.pow(large(e, 20)?, 3.0)?, 1001.0),
            |e| e.floor_mod(e.op(BitwiseXor, [large(e, 60)?, large(e, 50)?])?, 1001.0),
            |e| {
                e.floor_mod(
                    e.op(RightShift, [large(e, 60)?, e.typed(DType::I64, &[40])])?,
                    1001.0,
                )
            },
        ],
        #[cfg(test)]
        leaves: &[|e| e.abs(e.typed(DType::I32, &[9]))],
    },
    Rule {
        name: "divide-int64",
        rewrite: divide_int64,
        #[cfg(test)]
        matches: &[
            |e| e.floor_mod(e.floor_div(large(e, 61)?, 3.0)?, 1001.0),
            |e| e.floor_mod(e.div(large(e, 61)?, large(e, 9)?)?, 1001.0),
            |e| e.floor_div(large(e, 40)?, large(e, 39)?),
            |e| e.floor_div(e.cast(e.shape_of(e.input(&[-1, 6]))?, DType::I64)?, 2.0),
        ],
        #[cfg(test)]
        leaves: &[|e| e.floor_div(e.typed(DType::I32, &[9]), 2.0)],
    },
];

/// Odd numbers of either sign, up to `2^(bits + 1)`.
#[cfg(test)]
fn large(e: &crate::rule::example::Example, bits: i32) -> Result<Value> {
    let even = e.cast(e.mul(e.input(&[40]), 2_f64.powi(bits - 1))?, DType::I64)?;
    e.add(e.mul(even, 2.0)?, 1.0)
}

/// Whether a rule here takes the operator at any width that its kernel lacks.
pub(super) fn is_respelled(op: &Op) -> bool {
    spelling(op).is_some() || op.is::<Div>() || op.is::<FloorDiv>()
}

type Spelling = fn(&Builder, &Op, &[Value]) -> Result<Value>;

fn spelling(op: &Op) -> Option<Spelling> {
    Some(match op {
        Op::Unary(Unary::Floor(_) | Unary::Ceil(_) | Unary::Round(_)) => |_, _, x| Ok(x[0]),
        Op::Unary(Unary::Abs(_)) => |b, _, x| b.maximum(x[0], b.neg(x[0])?),
        Op::Unary(Unary::Sign(_) | Unary::ReluN1To1(_)) => |b, _, x| b.clamp(x[0], -1.0, 1.0),
        Op::Unary(Unary::Relu(_)) => |b, _, x| b.maximum(x[0], 0.0),
        Op::Unary(Unary::Relu6(_)) => |b, _, x| b.clamp(x[0], 0.0, 6.0),
        Op::Unary(Unary::Relu0To1(_)) => |b, _, x| b.clamp(x[0], 0.0, 1.0),
        Op::Unary(Unary::Square(_)) => |b, _, x| b.mul(x[0], x[0]),
        Op::Binary(Binary::SquaredDifference(_)) => |b, _, x| b.square(b.sub(x[0], x[1])?),
        Op::Binary(Binary::BitwiseXor(_)) => |b, _, x| bits::xor(b, x[0], x[1]),
        Op::Binary(Binary::RightShift(_)) => |b, _, x| bits::right_shift(b, x[0], x[1]),
        Op::Reduction(Reduction::AddN(_)) => {
            |b, _, x| x[1..].iter().try_fold(x[0], |sum, &term| b.add(sum, term))
        }
        Op::Reduction(Reduction::ArgMax(_) | Reduction::ArgMin(_)) => position_of_extreme,
        Op::Matrix(Matrix::BatchMatMul(_)) => product_of_matrices,
        Op::Matrix(Matrix::FullyConnected(_)) => dense,
        _ => return None,
    })
}

fn respell_integers(g: Matcher, node: Node) -> Option<Patch> {
    let (site, dtype) = Site::mistyped(g, node)?;
    require!(matches!(dtype, DType::I32 | DType::I64) && g.is_bare(node));
    if site.op.is::<Pow>() {
        let (base, exponents) = (site.operands[0], site.operands[1]);
        let is_small =
            |exponent: &f64| (1.0..=64.0).contains(exponent) && g.same_shape(base, g.output(node));
        return match g.uniform(exponents).filter(is_small) {
            Some(exponent) => Patch::new(move |b| power(b, base, exponent as u32)),
            None => Patch::new(move |b| powers(b, base, exponents)),
        };
    }
    let spelling = spelling(&site.op)?;
    Patch::new(move |b| spelling(b, &site.op, &site.operands))
}

fn power(b: &Builder, base: Value, exponent: u32) -> Result<Value> {
    (0..exponent.ilog2()).rev().try_fold(base, |result, bit| {
        let squared = b.mul(result, result)?;
        match exponent >> bit & 1 {
            0 => Ok(squared),
            _ => b.mul(squared, base),
        }
    })
}

/// The product of a square for each bit of an exponent. From 64 on, only the powers of 0, 1 and -1
/// fit, and an exponent's parity decides those.
fn powers(b: &Builder, base: Value, exponents: Value) -> Result<Value> {
    let exponents = b.minimum(exponents, b.add(b.floor_mod(exponents, 2.0)?, 62.0)?)?;
    let factor = |square: Value, bit: f64| {
        let is_set = b.greater_equal(b.floor_mod(exponents, 2.0 * bit)?, bit)?;
        b.select(is_set, square, 1.0)
    };
    let (mut square, mut product) = (base, factor(base, 1.0)?);
    for bit in [2.0, 4.0, 8.0, 16.0, 32.0] {
        square = b.mul(square, square)?;
        product = b.mul(product, factor(square, bit)?)?;
    }
    Ok(product)
}

fn position_of_extreme(b: &Builder, op: &Op, x: &[Value]) -> Result<Value> {
    let (keep_dims, output_type) = (true, DType::I32);
    let (reduction, to): (Op, _) = match (op.get::<ArgMax>(), op.get::<ArgMin>()) {
        (Some(op), _) => (ReduceMax { keep_dims }.into(), op.output_type),
        (_, op) => (
            ReduceMin { keep_dims }.into(),
            op.map_or(output_type, |op| op.output_type),
        ),
    };
    let is_extreme = b.equal(x[0], b.op(reduction, x)?)?;
    b.op(ArgMax { output_type: to }, [is_extreme, x[1]])
}

/// Forms every product, and sums them.
fn product_of_matrices(b: &Builder, op: &Op, x: &[Value]) -> Result<Value> {
    let op = op.get::<BatchMatMul>().cloned().unwrap_or_default();
    let rows = |matrices: Value, transposed: bool, new_axis: usize| {
        let rank = b.rank(matrices);
        let mut order: Vec<_> = (0..rank).collect();
        order[rank - 2..].rotate_left(transposed.into());
        b.expand_dims(b.transpose(matrices, &order)?, &[rank - 2 + new_axis])
    };
    let products = b.mul(rows(x[0], op.adj_x, 1)?, rows(x[1], !op.adj_y, 0)?)?;
    b.sum(products, &[b.rank(products) - 1], false)
}

fn dense(b: &Builder, op: &Op, x: &[Value]) -> Result<Value> {
    let result = b.infer(op, x)?.unwrap_or_default().remove(0).shape;
    let depth = b.shape(x[1])[1].clone();
    let rows: Dim = result[..result.len() - 1].iter().product();
    let op = BatchMatMul {
        adj_y: true,
        ..Default::default()
    };
    let product = b.reshape(b.op(op, [b.reshape(x[0], &[rows, depth])?, x[1]])?, &result)?;
    x[2].present()
        .map_or(Ok(product), |bias| b.add(product, bias))
}

/// LiteRT has the remainder of int64 but no quotient. Once the remainder is subtracted the
/// division is exact, and each estimate in float32 gets 21 more bits of it right.
fn divide_int64(g: Matcher, node: Node) -> Option<Patch> {
    const ESTIMATES: usize = 4;
    let (site, DType::I64) = Site::mistyped(g, node)? else {
        return None;
    };
    let truncates = site.op.is::<Div>();
    require!((truncates || site.op.is::<FloorDiv>()) && g.is_bare(node));
    let (x, y) = (site.operands[0], site.operands[1]);
    let is_small = |value| {
        let fits = |dim: &Dim| {
            i32::try_from(dim.offset()).is_ok()
                && dim
                    .terms()
                    .iter()
                    .all(|(_, factor)| factor.abs() <= 1 << 16)
        };
        g.dims_in(value).is_some_and(|dims| dims.iter().all(fits))
    };
    if is_small(x) && is_small(y) {
        return Patch::new(move |b| {
            let narrow = site.map_data(|value| b.cast(value, DType::I32))?;
            b.cast(site.once(b, &narrow)?, DType::I64)
        });
    }
    Patch::new(move |b| {
        // A remainder with the dividend's sign leaves a multiple that cannot overflow.
        let remainder = b.floor_mod(x, y)?;
        let opposed = b.not_equal(b.less(x, 0.0)?, b.less(y, 0.0)?)?;
        let overshoots = b.and(opposed, b.not_equal(remainder, 0.0)?)?;
        let remainder = b.select(overshoots, b.sub(remainder, y)?, remainder)?;
        let divisor = b.cast(y, DType::F32)?;
        // The largest float32 below 2^63, which a quotient may round up to.
        let most = 2_f64.powi(63) - 2_f64.powi(39);
        let estimate = |rest| b.round(b.div(b.cast(rest, DType::F32)?, divisor)?);
        let multiple = b.sub(x, remainder)?;
        let first = b.cast(b.minimum(estimate(multiple)?, most)?, DType::I64)?;
        let truncated = (1..ESTIMATES).try_fold(first, |quotient, _| {
            let rest = b.sub(multiple, b.mul(quotient, y)?)?;
            b.add(quotient, b.cast(estimate(rest)?, DType::I64)?)
        })?;
        match truncates {
            true => Ok(truncated),
            false => b.sub(truncated, b.cast(overshoots, DType::I64)?),
        }
    })
}
