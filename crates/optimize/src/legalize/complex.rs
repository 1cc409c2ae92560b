//! Computes with complex64 numbers by their real and imaginary parts.

use litesmith_compose::Complex;
use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Node, Result, Value};
use litesmith_tensor::DType;

use super::site::Site;
use crate::matcher::Matcher;
use crate::rule::{Patch, Rule};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "split-complex",
    rewrite: split_complex,
    #[cfg(test)]
    matches: &[
        |e| shown(e, e.sub(sample(e, &[3, 4])?, sample(e, &[4])?)?),
        |e| shown(e, e.div(sample(e, &[9])?, sample(e, &[9])?)?),
        |e| shown(e, e.exp(sample(e, &[9])?)?),
        |e| shown(e, e.pow(sample(e, &[9])?, sample(e, &[9])?)?),
        |e| shown(e, e.tanh(e.rsqrt(sample(e, &[9])?)?)?),
        |e| shown(e, e.sin(e.cos(e.sign(sample(e, &[9])?)?)?)?),
        |e| shown(e, e.mean(sample(e, &[3, 4])?, &[1], false)?),
        |e| shown(e, e.matmul(sample(e, &[3, 4])?, sample(e, &[4, 2])?)?),
    ],
    #[cfg(test)]
    leaves: &[|e| shown(e, e.mul(sample(e, &[4])?, sample(e, &[4])?)?)],
}];

#[cfg(test)]
fn sample(e: &crate::rule::example::Example, sizes: &[i64]) -> Result<Value> {
    Complex {
        re: e.input(sizes),
        im: e.input(sizes),
    }
    .join(e)
}

#[cfg(test)]
fn shown(b: &Builder, value: Value) -> Result<Value> {
    b.bitcast(value, DType::F32)
}

/// An operator that treats both parts alike, with no product of two of its operands.
fn linear(b: &Builder, site: &Site) -> Result<Value> {
    let on = |part: fn(Complex) -> Value| {
        b.op(
            site.op.clone(),
            site.map_data(|value| Complex::of(b, value).map(part))?,
        )
    };
    Complex {
        re: on(|z| z.re)?,
        im: on(|z| z.im)?,
    }
    .join(b)
}

fn product_of_matrices(b: &Builder, site: &Site) -> Result<Value> {
    let (left, right) = (
        Complex::of(b, site.operands[0])?,
        Complex::of(b, site.operands[1])?,
    );
    let rest = vec![Value::ABSENT; site.operands.len() - 2];
    let times = |left, right| b.op(site.op.clone(), [&[left, right], &rest[..]].concat());
    let product = left.product(b, right, &times)?.join(b)?;
    let bias = site.operands.get(2).and_then(|bias| bias.present());
    bias.map_or(Ok(product), |bias| b.add(product, bias))
}

fn equal(b: &Builder, x: Value, y: Value) -> Result<Value> {
    let same = Complex::of(b, x)?.zip(Complex::of(b, y)?, &|x, y| b.equal(x, y))?;
    b.and(same.re, same.im)
}

fn split_complex(g: Matcher, node: Node) -> Option<Patch> {
    let (site, DType::C64) = Site::mistyped(g, node)? else {
        return None;
    };
    require!(g.is_bare(node));
    let (x, y) = (site.operands[0], site.operands[site.operands.len() - 1]);
    let unary = |function: fn(Complex, &Builder) -> Result<Complex>| {
        Patch::new(move |b| function(Complex::of(b, x)?, b)?.join(b))
    };
    let binary = |function: fn(Complex, &Builder, Complex) -> Result<Complex>| {
        Patch::new(move |b| function(Complex::of(b, x)?, b, Complex::of(b, y)?)?.join(b))
    };
    match &site.op {
        Op::Unary(Unary::Square(_)) => Patch::new(move |b| b.mul(x, x)),
        Op::Unary(Unary::Sign(_)) => unary(Complex::sign),
        Op::Unary(Unary::Exp(_)) => unary(Complex::exp),
        Op::Unary(Unary::Log(_)) => unary(Complex::log),
        Op::Unary(Unary::Sqrt(_)) => unary(Complex::sqrt),
        Op::Unary(Unary::Sin(_)) => unary(Complex::sin),
        Op::Unary(Unary::Cos(_)) => unary(Complex::cos),
        Op::Unary(Unary::Tanh(_)) => unary(Complex::tanh),
        Op::Unary(Unary::Rsqrt(_)) => Patch::new(move |b| b.div(1.0, b.sqrt(x)?)),
        Op::Unary(Unary::Logistic(_)) => {
            Patch::new(move |b| b.div(1.0, b.add(b.exp(b.neg(x)?)?, 1.0)?))
        }
        Op::Binary(Binary::Div(_)) => binary(Complex::over),
        Op::Binary(Binary::Pow(_)) => binary(Complex::pow),
        Op::Binary(Binary::SquaredDifference(_)) => {
            Patch::new(move |b| b.cast(b.square(b.op(ComplexAbs, [b.sub(x, y)?])?)?, DType::C64))
        }
        Op::Binary(Binary::Equal(_)) => Patch::new(move |b| equal(b, x, y)),
        Op::Binary(Binary::NotEqual(_)) => Patch::new(move |b| b.not(equal(b, x, y)?)),
        Op::Indexing(Indexing::Where(_)) => {
            Patch::new(move |b| b.op(Where, [b.op(ComplexAbs, [x])?]))
        }
        Op::Matrix(Matrix::BatchMatMul(_) | Matrix::FullyConnected(_)) => {
            Patch::new(move |b| product_of_matrices(b, &site))
        }
        Op::Unary(Unary::Neg(_))
        | Op::Binary(Binary::Add(_) | Binary::Sub(_))
        | Op::Indexing(Indexing::ScatterNd(_))
        | Op::Reduction(
            Reduction::Sum(_)
            | Reduction::Mean(_)
            | Reduction::Cumsum(_)
            | Reduction::AddN(_)
            | Reduction::SegmentSum(_)
            | Reduction::UnsortedSegmentSum(_),
        ) => Patch::new(move |b| linear(b, &site)),
        _ => None,
    }
}
