//! Sums of products, linear algebra and Fourier transforms.

use litesmith_compose::fourier::{Direction, inverse_real_transform, real_transform, transform};
use litesmith_compose::{Complex, einsum};

use super::elementwise::{operand, pair, real_operand, real_pair};
use crate::lower::part::tensorflow_all;
use crate::lower::prelude::*;
use crate::lower::spectrograms::{frames, short_time, tensorflow_short_time};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Matmul", multiply_matrices).ignoring(&[
        "a_is_sparse",
        "b_is_sparse",
        "grad_a",
        "grad_b",
    ]),
    Lowering::single("Einsum", by_equation).ignoring(&["optimize"]),
    Lowering::single("Tensordot", by_axes),
    Lowering::single("Dot", |cx| along_last(cx, 2)),
    Lowering::single("Inner", |cx| along_last(cx, 1)),
    Lowering::single("Outer", |cx| of_vectors(cx, "i,j->ij")),
    Lowering::single("Vdot", |cx| of_vectors(cx, "i,i->")),
    Lowering::single("Kron", kronecker),
    Lowering::single("Cross", cross),
    Lowering::single("CDist", |cx| {
        let [x, y] = real_pair(cx)?;
        let (rows, others) = (resolve_axis(-1, cx.rank(x))?, resolve_axis(-2, cx.rank(y))?);
        let squares =
            cx.squared_difference(cx.expand_dims(x, &[rows])?, cx.expand_dims(y, &[others])?)?;
        cx.sqrt(cx.sum(squares, &[cx.rank(squares) - 1], false)?)
    }),
    Lowering::single("Det", |cx| of_matrices(cx, "MatrixDeterminant")),
    Lowering::single("Inv", |cx| of_matrices(cx, "MatrixInverse")),
    Lowering::single("Cholesky", |cx| {
        let lower = of_matrices(cx, "Cholesky")?;
        let last = cx.rank(lower) - 1;
        cx.swap_axes(lower, last, last - usize::from(flag(cx, "upper", false)?))
    }),
    Lowering::multiple("Slogdet", |cx| {
        tensorflow_all(cx, "LogMatrixDeterminant", &[real_operand(cx)?], &[])
    }),
    Lowering::single("Logdet", |cx| {
        Ok(tensorflow_all(cx, "LogMatrixDeterminant", &[real_operand(cx)?], &[])?[1])
    }),
    Lowering::single("Solve", |cx| solve(cx, "MatrixSolve", &[])),
    Lowering::single("SolveTriangular", |cx| {
        solve(
            cx,
            "MatrixTriangularSolve",
            &[("lower", Attribute::Bool(flag(cx, "lower", false)?))],
        )
    }),
    Lowering::multiple("Qr", |cx| {
        let is_full = choice(cx, "mode", &[("reduced", false), ("complete", true)])?;
        tensorflow_all(
            cx,
            "Qr",
            &[real_operand(cx)?],
            &[("full_matrices", Attribute::Bool(is_full))],
        )
    }),
    Lowering::multiple("Eigh", |cx| {
        tensorflow_all(cx, "SelfAdjointEigV2", &[real_operand(cx)?], &[])
    }),
    Lowering::multiple("FFT", |cx| fourier(cx, 1, Direction::Forward)),
    Lowering::multiple("FFT2", |cx| fourier(cx, 2, Direction::Forward)),
    Lowering::multiple("IFFT2", |cx| fourier(cx, 2, Direction::Inverse)),
    Lowering::multiple("RFFT", |cx| Ok(parts(Complex::of(cx, from_real(cx)?)?))),
    Lowering::single("IRFFT", |cx| to_real(cx, complex_pair(cx)?)),
    Lowering::multiple("STFT", |cx| Ok(parts(short_time(cx, real_operand(cx)?)?))),
    Lowering::single("ExtractSequences", |cx| {
        frames(
            cx,
            operand(cx)?,
            cx.attribute("sequence_length")?,
            cx.attribute("sequence_stride")?,
        )
    }),
    Lowering::single("signal.rfft", from_real),
    Lowering::single("signal.irfft", |cx| {
        to_real(cx, Complex::of(cx, operand(cx)?)?)
    }),
    Lowering::single("signal.fft", |cx| {
        tensorflow(cx, "FFT", &[operand(cx)?], &[])
    }),
    Lowering::single("signal.ifft", |cx| {
        tensorflow(cx, "IFFT", &[operand(cx)?], &[])
    }),
    Lowering::single("signal.stft", tensorflow_short_time),
];

/// A vector counts as one row on the left, and as one column on the right.
fn multiply_matrices(cx: &Context) -> Result<Value> {
    let [x, y] = pair(cx)?;
    let turned = |side| {
        Result::<_>::Ok(
            flag(cx, &format!("transpose_{side}"), false)?
                | flag(cx, &format!("adjoint_{side}"), false)?,
        )
    };
    ensure!(
        !cx.dtype(x).is_complex(),
        "complex numbers are not supported here"
    );
    // The sums are made in the wider type. For int8, Keras 3 always takes int32.
    let is_widened = !is_keras_2(cx) && cx.dtype(x) == DType::I8;
    let result = dtype(cx, "output_type")?.or(is_widened.then_some(DType::I32));
    let result = result.unwrap_or(cx.dtype(x));
    let (x, y) = (cx.cast(x, result)?, cx.cast(y, result)?);
    match (cx.rank(x), cx.rank(y)) {
        (1, 1) => einsum(cx, "i,i->", &[x, y]),
        (1, _) => einsum(cx, "i,...ij->...j", &[x, y]),
        (_, 1) => einsum(cx, "...i,i->...", &[x, y]),
        _ => cx.op(
            ops::BatchMatMul {
                adj_x: turned("a")?,
                adj_y: turned("b")?,
                ..Default::default()
            },
            [x, y],
        ),
    }
}

fn by_equation(cx: &Context) -> Result<Value> {
    let (operands, equation) = (positional(cx)?, cx.attribute::<String>("subscripts")?);
    einsum(cx, &equation, &promoted(cx, &Vec::from_iter(&operands))?)
}

/// Sums products along pairs of axes. The result has the others of `x`, and then those of `y`.
fn contract(b: &Builder, [x, y]: [Value; 2], left: &[i64], right: &[i64]) -> Result<Value> {
    ensure!(
        left.len() == right.len() && b.rank(x).max(b.rank(y)) <= 26,
        "its axes do not pair up"
    );
    let own: Vec<_> = ('a'..='z').take(b.rank(x)).collect();
    let mut other: Vec<_> = ('A'..='Z').take(b.rank(y)).collect();
    for (&left, &right) in left.iter().zip(right) {
        other[resolve_axis(right, b.rank(y))?] = own[resolve_axis(left, b.rank(x))?];
    }
    let kept = own
        .iter()
        .chain(&other)
        .filter(|label| own.contains(label) != other.contains(label));
    let [kept, own, other] = [
        String::from_iter(kept),
        String::from_iter(&own),
        String::from_iter(&other),
    ];
    einsum(b, &format!("{own},{other}->{kept}"), &[x, y])
}

fn by_axes(cx: &Context) -> Result<Value> {
    match cx.attribute_or("axes", Attribute::Int(2))? {
        Attribute::Int(count @ 0..32) => contract(
            cx,
            pair(cx)?,
            &Vec::from_iter(-count..0),
            &Vec::from_iter(0..count),
        ),
        _ => match &cx.attribute::<Vec<Several<i64>>>("axes")?[..] {
            [left, right] => contract(cx, pair(cx)?, &left.0, &right.0),
            _ => Err(fault!("it takes axes of both operands")),
        },
    }
}

/// Pairs the last axis with the one that is `back` from the second operand's end.
fn along_last(cx: &Context, back: usize) -> Result<Value> {
    match pair(cx)? {
        [x, y] if cx.rank(x) == 0 || cx.rank(y) == 0 => cx.mul(x, y),
        [x, y] => contract(cx, [x, y], &[-1], &[cx.rank(y).saturating_sub(back) as i64]),
    }
}

fn of_vectors(cx: &Context, equation: &str) -> Result<Value> {
    let [x, y] = pair(cx)?;
    einsum(cx, equation, &[cx.flatten(x)?, cx.flatten(y)?])
}

fn kronecker(cx: &Context) -> Result<Value> {
    let [x, y] = pair(cx)?;
    let rank = cx.rank(x).max(cx.rank(y));
    let spaced = |value, first: usize| {
        let value = cx.expand_dims(value, &vec![0; rank - cx.rank(value)])?;
        cx.expand_dims(value, &Vec::from_iter((first..2 * rank).step_by(2)))
    };
    let product = cx.mul(spaced(x, 1)?, spaced(y, 0)?)?;
    cx.reshape(
        product,
        &Vec::from_iter(
            cx.shape(product)
                .chunks(2)
                .map(|sizes| sizes.iter().product()),
        ),
    )
}

fn cross(cx: &Context) -> Result<Value> {
    for name in ["axisa", "axisb", "axisc", "axis"] {
        ensure!(
            integer(cx, name, -1)? == -1,
            "only vectors along the last axis are supported"
        );
    }
    tensorflow(cx, "Cross", &pair(cx)?, &[])
}

fn of_matrices(cx: &Context, operator: &str) -> Result<Value> {
    require_off(cx, "adjoint")?;
    tensorflow(cx, operator, &[real_operand(cx)?], &[])
}

fn solve(cx: &Context, operator: &str, settings: &[(&str, Attribute)]) -> Result<Value> {
    let [matrices, right] = real_pair(cx)?;
    require_off(cx, "adjoint")?;
    let added = Vec::from_iter((cx.rank(right) < cx.rank(matrices)).then(|| cx.rank(right)));
    cx.squeeze(
        tensorflow(
            cx,
            operator,
            &[matrices, cx.expand_dims(right, &added)?],
            settings,
        )?,
        &added,
    )
}

/// Keras 3 passes complex numbers as a pair of real tensors.
fn complex_pair(cx: &Context) -> Result<Complex> {
    match super::elementwise::several(cx)?[..] {
        [re, im] => Ok(Complex { re, im }),
        _ => Err(fault!("it takes a real and an imaginary part")),
    }
}

fn parts(z: Complex) -> Vec<Value> {
    vec![z.re, z.im]
}

fn fourier(cx: &Context, axes: usize, direction: Direction) -> Result<Vec<Value>> {
    let z = complex_pair(cx)?;
    let first = resolve_axis(-(axes as i64), cx.rank(z.re))?;
    Ok(parts(transform(
        cx,
        z,
        &cx.shape(z.re)[first..],
        direction,
    )?))
}

fn stated_length(cx: &Context) -> Result<Option<Dim>> {
    Ok(optional_sizes(cx, "fft_length", 1)?.map(|lengths| lengths[0].into()))
}

fn from_real(cx: &Context) -> Result<Value> {
    let x = real_operand(cx)?;
    let (_, [own]) = cx.split_dims(x)?;
    real_transform(cx, x, &[stated_length(cx)?.unwrap_or(own)])
}

fn to_real(cx: &Context, z: Complex) -> Result<Value> {
    let (_, [bins]) = cx.split_dims(z.re)?;
    inverse_real_transform(cx, z, &[stated_length(cx)?.unwrap_or((bins - 1) * 2)])
}
