//! Computes with complex64 numbers by their real and imaginary parts.

use litesmith_ir::ops::*;
use litesmith_ir::{Builder, Node, Result, Value};
use litesmith_tensor::DType;

use super::site::Site;
use super::types::bitcast;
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
        |e| shown(e, e.mean(sample(e, &[3, 4])?, &[1], false)?),
        |e| shown(e, e.matmul(sample(e, &[3, 4])?, sample(e, &[4, 2])?)?),
    ],
    #[cfg(test)]
    leaves: &[|e| shown(e, e.mul(sample(e, &[4])?, sample(e, &[4])?)?)],
}];

#[cfg(test)]
fn sample(e: &crate::rule::example::Example, sizes: &[i64]) -> Result<Value> {
    join(e, [e.input(sizes), e.input(sizes)])
}

#[cfg(test)]
fn shown(b: &Builder, value: Value) -> Result<Value> {
    bitcast(b, value, DType::F32)
}

fn parts(b: &Builder, value: Value) -> Result<[Value; 2]> {
    Ok([b.op(Real, [value])?, b.op(Imag, [value])?])
}

fn join(b: &Builder, parts: [Value; 2]) -> Result<Value> {
    bitcast(b, b.pack(&parts, b.rank(parts[0]))?, DType::C64)
}

fn polar(b: &Builder, magnitude: Value, angle: Value) -> Result<Value> {
    join(
        b,
        [
            b.mul(magnitude, b.cos(angle)?)?,
            b.mul(magnitude, b.sin(angle)?)?,
        ],
    )
}

fn angle(b: &Builder, value: Value) -> Result<Value> {
    let [real, imaginary] = parts(b, value)?;
    b.atan2(imaginary, real)
}

/// An operator that treats both parts alike, with no product of two of its operands.
fn linear(b: &Builder, site: &Site) -> Result<Vec<Value>> {
    let [real, imaginary] = [Op::from(Real), Imag.into()].map(|part| {
        b.multi(
            site.op.clone(),
            site.map_data(|value| b.op(part.clone(), [value]))?,
        )
    });
    real?
        .into_iter()
        .zip(imaginary?)
        .map(|(real, imaginary)| join(b, [real, imaginary]))
        .collect()
}

fn product_of_matrices(b: &Builder, site: &Site) -> Result<Value> {
    let ([p, q], [r, s]) = (parts(b, site.operands[0])?, parts(b, site.operands[1])?);
    let rest = vec![Value::ABSENT; site.operands.len() - 2];
    let times = |left, right| b.op(site.op.clone(), [&[left, right], &rest[..]].concat());
    let product = join(
        b,
        [
            b.sub(times(p, r)?, times(q, s)?)?,
            b.add(times(p, s)?, times(q, r)?)?,
        ],
    )?;
    let bias = site.operands.get(2).and_then(|bias| bias.present());
    bias.map_or(Ok(product), |bias| b.add(product, bias))
}

/// The divisor is scaled to magnitude 1 first, so that no square overflows.
fn quotient(b: &Builder, x: Value, y: Value) -> Result<Value> {
    let (magnitude, [p, q], [r, s]) = (b.op(ComplexAbs, [y])?, parts(b, x)?, parts(b, y)?);
    let (r, s) = (b.div(r, magnitude)?, b.div(s, magnitude)?);
    let real = b.add(b.mul(p, r)?, b.mul(q, s)?)?;
    let imaginary = b.sub(b.mul(q, r)?, b.mul(p, s)?)?;
    join(b, [b.div(real, magnitude)?, b.div(imaginary, magnitude)?])
}

fn equal(b: &Builder, x: Value, y: Value) -> Result<Value> {
    let ([p, q], [r, s]) = (parts(b, x)?, parts(b, y)?);
    b.and(b.equal(p, r)?, b.equal(q, s)?)
}

fn split_complex(g: Matcher, node: Node) -> Option<Patch> {
    let (site, DType::C64) = Site::mistyped(g, node)? else {
        return None;
    };
    require!(g.is_bare(node));
    let (x, y) = (site.operands[0], site.operands[site.operands.len() - 1]);
    let magnitude = move |b: &Builder| b.op(ComplexAbs, [x]);
    match &site.op {
        Op::Unary(Unary::Square(_)) => Patch::new(move |b| b.mul(x, x)),
        Op::Unary(Unary::Exp(_)) => Patch::new(move |b| {
            let [real, imaginary] = parts(b, x)?;
            polar(b, b.exp(real)?, imaginary)
        }),
        Op::Unary(Unary::Log(_)) => {
            Patch::new(move |b| join(b, [b.log(magnitude(b)?)?, angle(b, x)?]))
        }
        Op::Unary(Unary::Sqrt(_)) => {
            Patch::new(move |b| polar(b, b.sqrt(magnitude(b)?)?, b.mul(angle(b, x)?, 0.5)?))
        }
        Op::Unary(Unary::Rsqrt(_)) => {
            Patch::new(move |b| polar(b, b.rsqrt(magnitude(b)?)?, b.mul(angle(b, x)?, -0.5)?))
        }
        Op::Unary(Unary::Sign(_)) => {
            Patch::new(move |b| polar(b, b.sign(magnitude(b)?)?, angle(b, x)?))
        }
        Op::Unary(Unary::Sin(_) | Unary::Cos(_)) => Patch::new(move |b| {
            let [real, imaginary] = parts(b, x)?;
            let cosh = b.mul(b.add(b.exp(imaginary)?, b.exp(b.neg(imaginary)?)?)?, 0.5)?;
            let (sinh, sin, cos) = (b.mul(b.tanh(imaginary)?, cosh)?, b.sin(real)?, b.cos(real)?);
            match site.op.is::<Sin>() {
                true => join(b, [b.mul(sin, cosh)?, b.mul(cos, sinh)?]),
                false => join(b, [b.mul(cos, cosh)?, b.neg(b.mul(sin, sinh)?)?]),
            }
        }),
        Op::Binary(Binary::Div(_)) => Patch::new(move |b| quotient(b, x, y)),
        Op::Binary(Binary::Equal(_)) => Patch::new(move |b| equal(b, x, y)),
        Op::Binary(Binary::NotEqual(_)) => Patch::new(move |b| b.not(equal(b, x, y)?)),
        Op::Indexing(Indexing::Where(_)) => Patch::new(move |b| b.op(Where, [magnitude(b)?])),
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
        ) => Patch::multi(move |b| linear(b, &site)),
        _ => None,
    }
}
