//! Solving and factoring matrices.

use litesmith_compose::elementary::widened;
use litesmith_compose::linear_algebra::{Triangle, cholesky, determinant_factors, inverse, qr};
use litesmith_compose::linear_algebra::{determinant, lu, solve, solve_triangular};
use litesmith_compose::spectral::{Singular, singular, symmetric_eigen};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("MatrixInverse", |cx| {
        widened(cx, oriented(cx)?, &|x| inverse(cx, x))
    }),
    Lowering::single("MatrixSolve", |cx| solve(cx, oriented(cx)?, cx.operand(1)?)),
    Lowering::single("MatrixTriangularSolve", triangular),
    Lowering::single("MatrixDeterminant", |cx| {
        widened(cx, cx.operand(0)?, &|x| determinant(cx, x))
    }),
    Lowering::multiple("LogMatrixDeterminant", log_determinant),
    Lowering::single("Cholesky", |cx| {
        widened(cx, cx.operand(0)?, &|x| cholesky(cx, x))
    }),
    Lowering::multiple("Qr", orthogonal_and_triangular),
    Lowering::multiple("Lu", lower_and_upper),
    Lowering::multiple("Svd", singular_values),
    Lowering::multiple("SelfAdjointEigV2", eigenvalues),
    Lowering::single("Cross", cross),
];

/// The first input, transposed if the attribute `adjoint` says so.
fn oriented(cx: &Context) -> Result<Value> {
    let matrices = cx.operand(0)?;
    let (batch, [_, _]) = cx.split_dims(matrices)?;
    match cx.attribute_or("adjoint", false)? {
        true => cx.swap_axes(matrices, batch.len(), batch.len() + 1),
        false => Ok(matrices),
    }
}

fn triangular(cx: &Context) -> Result<Value> {
    let is_lower = cx.attribute_or("lower", true)? != cx.attribute_or("adjoint", false)?;
    let triangle = if is_lower {
        Triangle::Lower
    } else {
        Triangle::Upper
    };
    solve_triangular(cx, oriented(cx)?, cx.operand(1)?, triangle)
}

/// Gives the sign, and the logarithm of the magnitude.
fn log_determinant(cx: &Context) -> Result<Vec<Value>> {
    let factors = determinant_factors(cx, cx.operand(0)?)?;
    let last = [cx.rank(factors) - 1];
    Ok(vec![
        cx.reduce_prod(cx.sign(factors)?, &last, false)?,
        cx.sum(cx.log(cx.abs(factors)?)?, &last, false)?,
    ])
}

fn orthogonal_and_triangular(cx: &Context) -> Result<Vec<Value>> {
    let [q, r] = qr(cx, cx.operand(0)?)?;
    if cx.attribute_or("full_matrices", false)? {
        return Ok(vec![q, r]);
    }
    let (batch, [rows, columns]) = cx.split_dims(r)?;
    let (down, kept) = (batch.len(), rows.minimum(&columns));
    Ok(vec![
        cx.slice(q, down + 1, 0, &kept)?,
        cx.slice(r, down, 0, &kept)?,
    ])
}

fn lower_and_upper(cx: &Context) -> Result<Vec<Value>> {
    let [factors, order] = lu(cx, cx.operand(0)?)?;
    Ok(vec![
        factors,
        cx.cast(order, cx.attribute_or("output_idx_type", DType::I32)?)?,
    ])
}

/// The values, and the vectors if the attribute `name` asks for them.
fn with_vectors(cx: &Context, name: &str, mut results: Vec<Value>) -> Result<Vec<Value>> {
    if !cx.attribute_or(name, true)? {
        let nothing = cx.vector(cx.dtype(results[0]), &[])?;
        results[1..].fill(nothing);
    } else if (1..results.len()).any(|position| cx.is_wanted(position)) {
        cx.notice(
            "the vectors may differ from TensorFlow's in sign, or in basis where values repeat",
        );
    }
    Ok(results)
}

fn singular_values(cx: &Context) -> Result<Vec<Value>> {
    let Singular {
        values,
        mut left,
        mut right,
    } = singular(cx, cx.operand(0)?)?;
    if !cx.attribute_or("full_matrices", false)? {
        let (batch, [count]) = cx.split_dims(values)?;
        let first = |vectors| cx.slice(vectors, batch.len() + 1, 0, &count);
        (left, right) = (first(left)?, first(right)?);
    }
    with_vectors(cx, "compute_uv", vec![values, left, right])
}

fn eigenvalues(cx: &Context) -> Result<Vec<Value>> {
    with_vectors(cx, "compute_v", symmetric_eigen(cx, cx.operand(0)?)?.into())
}

fn cross(cx: &Context) -> Result<Value> {
    let [u, v] = cx.operands()?;
    let (leading, [size]) = cx.split_dims(u)?;
    ensure!(
        !size.differs_from(&Dim::new(3)),
        "the vectors must have 3 elements"
    );
    let next = |vectors| cx.gather(vectors, cx.ints(&[1, 2, 0]), leading.len());
    next(cx.sub(cx.mul(u, next(v)?)?, cx.mul(next(u)?, v)?)?)
}
