//! Discrete Fourier transforms of any length.
//!
//! A short one is a matrix product. A long one is split into short ones by Cooley and Tukey's
//! method, or, if its length is prime, made a convolution by Bluestein's.

use std::f64::consts::TAU;

use litesmith_ir::ops::Rfft2d;
use litesmith_ir::{Builder, Dim, Result, Value, ensure};
use litesmith_tensor::{DType, Tensor, limits};

use crate::{Complex, project};

/// The most entries in the matrix of a transform that is not split. Speech's 400 points fit.
const DIRECT_ENTRIES: usize = 100_000;

/// Which way a transform goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From a signal to its spectrum.
    Forward,
    /// Back, which divides by the length.
    Inverse,
}

/// Transforms the last axes of complex numbers, one for each of `lengths`, to which they are cut
/// or padded.
pub fn transform(
    b: &Builder,
    mut z: Complex,
    lengths: &[Dim],
    direction: Direction,
) -> Result<Complex> {
    let first = first_axis(b, z.re, lengths)?;
    for (axis, length) in (first..).zip(lengths) {
        z = along(b, z, axis, length, direction)?;
    }
    Ok(z)
}

/// Transforms the last axes of real numbers, and keeps the half of the last that has all it takes.
pub fn real_transform(b: &Builder, x: Value, lengths: &[Dim]) -> Result<Value> {
    let (first, last) = (first_axis(b, x, lengths)?, b.rank(x) - 1);
    let is_builtin = |length: &Dim| {
        b.dtype(x) == DType::F32 && length.size().is_some_and(|n| n > 1 && n.is_power_of_two())
    };
    let length = &lengths[last - first];
    let (spectrum, done) = match lengths {
        [.., height, width] if is_builtin(height) && is_builtin(width) => {
            let sizes = b.dims_value(&[height.clone(), width.clone()], &[])?;
            (b.op(Rfft2d, [x, sizes])?, 2)
        }
        _ if is_builtin(length) => {
            let sizes = b.dims_value(&[Dim::new(1), length.clone()], &[])?;
            let rows = b.op(Rfft2d, [b.expand_dims(x, &[last])?, sizes])?;
            (b.squeeze(rows, &[last])?, 1)
        }
        _ => (
            half_spectrum(b, fitted(b, x, last, length)?, length)?.join(b)?,
            1,
        ),
    };
    if done == lengths.len() {
        return Ok(spectrum);
    }
    let mut z = Complex::of(b, spectrum)?;
    for (axis, length) in (first..).zip(&lengths[..lengths.len() - done]) {
        z = along(b, z, axis, length, Direction::Forward)?;
    }
    z.join(b)
}

/// The real signal with these `lengths` whose [`real_transform`] is `z`.
pub fn inverse_real_transform(b: &Builder, mut z: Complex, lengths: &[Dim]) -> Result<Value> {
    let (first, last) = (first_axis(b, z.re, lengths)?, b.rank(z.re) - 1);
    let (length, dtype) = (&lengths[last - first], b.dtype(z.re));
    let bins = length.floor_div(2) + 1;
    z = z.map(&|part| fitted(b, part, last, &bins))?;
    for (axis, length) in (first..last).zip(lengths) {
        z = along(b, z, axis, length, Direction::Inverse)?;
    }
    // Each bin stands for its mirror image too, unless it is its own.
    let doubled = b.mul(b.iota(&bins, &[z.re])?, 2.0)?;
    let is_single = b.equal(b.floor_mod(doubled, b.dim_value(length, &[])?)?, 0.0)?;
    let count = b.select(is_single, b.scalar(dtype, 1.0)?, 2.0)?;
    let weights = b.div(count, b.dim_as(dtype, length, &[])?)?;
    let weighted = z.map(&|part| b.mul(part, weights))?.conjugate(b)?;
    Ok(forward(b, weighted, length, length)?.re)
}

fn first_axis(b: &Builder, x: Value, lengths: &[Dim]) -> Result<usize> {
    ensure!(
        (1..=b.rank(x)).contains(&lengths.len()),
        "{} cannot be transformed along {} axes",
        b.ty(x),
        lengths.len()
    );
    for length in lengths.iter().filter_map(Dim::size) {
        ensure!(
            (1..=limits::TABLE / 4).contains(&length),
            "a transform of length {length} is not supported"
        );
    }
    Ok(b.rank(x) - lengths.len())
}

/// Cuts an axis to a length, or pads it with zeros.
fn fitted(b: &Builder, x: Value, axis: usize, length: &Dim) -> Result<Value> {
    let kept = b.dim(x, axis)?.minimum(length);
    let margins = (Dim::new(0), length - &kept);
    let padded = b.pad_axis(b.slice(x, axis, 0, kept)?, axis, margins, 0.0)?;
    let mut dims = b.shape(x).to_vec();
    dims[axis] = length.clone();
    b.reshape(padded, &dims)
}

fn along(
    b: &Builder,
    z: Complex,
    axis: usize,
    length: &Dim,
    direction: Direction,
) -> Result<Complex> {
    let last = b.rank(z.re) - 1;
    let z = z.map(&|part| b.swap_axes(fitted(b, part, axis, length)?, axis, last))?;
    let result = match direction {
        Direction::Forward => forward(b, z, length, length)?,
        Direction::Inverse => inverse(b, z, length)?,
    };
    result.map(&|part| b.swap_axes(part, axis, last))
}

/// With its parts exchanged before and after, the forward transform goes back.
fn inverse(b: &Builder, z: Complex, length: &Dim) -> Result<Complex> {
    let exchanged = |Complex { re, im }| Complex { re: im, im: re };
    let count = b.dim_as(b.dtype(z.re), length, &[z.re])?;
    exchanged(forward(b, exchanged(z), length, length)?).map(&|part| b.div(part, count))
}

fn half_spectrum(b: &Builder, x: Value, length: &Dim) -> Result<Complex> {
    let bins = length.floor_div(2) + 1;
    match split_length(length, length, &bins) {
        Some(_) => forward(b, Complex::of(b, x)?, length, &bins),
        None => matrix(b, x, length, [length, &bins])?.map(&|roots| project(b, x, roots)),
    }
}

/// The length of a transform whose matrix would be too large.
fn split_length(length: &Dim, inputs: &Dim, outputs: &Dim) -> Option<usize> {
    length
        .size()
        .filter(|_| (inputs * outputs).size() > Some(DIRECT_ENTRIES))
}

/// The first `outputs` bins of the transform along the last axis, which is taken as padded.
fn forward(b: &Builder, z: Complex, length: &Dim, outputs: &Dim) -> Result<Complex> {
    let (batch, [inputs]) = b.split_dims(z.re)?;
    let Some(n) = split_length(length, &inputs, outputs) else {
        let roots = matrix(b, z.re, length, [&inputs, outputs])?;
        return z.product(b, roots, &|rows, roots| project(b, rows, roots));
    };
    let rows = z.map(&|part| fitted(b, b.merge_leading(part, batch.len())?, 1, length))?;
    let spectrum = match (2..=n.isqrt()).rfind(|factor| n % factor == 0) {
        Some(factor) => factored(b, rows, factor.into(), (n / factor).into())?,
        None => convolved(b, rows, n)?,
    };
    let dims = [batch, vec![outputs.clone()]].concat();
    spectrum.map(&|part| b.reshape(b.slice(part, 1, 0, outputs)?, &dims))
}

/// Sees each row as a `height` by `width` matrix, and transforms its columns and then its rows.
fn factored(b: &Builder, rows: Complex, height: Dim, width: Dim) -> Result<Complex> {
    let [count, length] = b.dims(rows.re)?;
    let turned = |z: Complex| z.map(&|part| b.swap_axes(part, 1, 2));
    let dims = [count.clone(), height.clone(), width.clone()];
    let columns = turned(rows.map(&|part| b.reshape(part, &dims))?)?;
    let twiddles = matrix(b, rows.re, &length, [&width, &height])?;
    let columns = forward(b, columns, &height, &height)?.times(b, twiddles)?;
    let spectrum = turned(forward(b, turned(columns)?, &width, &width)?)?;
    spectrum.map(&|part| b.reshape(part, &[count.clone(), length.clone()]))
}

/// `2 j k = j * j + k * k - (k - j) ^ 2` makes the transform a convolution with a chirp, which a
/// longer transform computes.
fn convolved(b: &Builder, rows: Complex, n: usize) -> Result<Complex> {
    let (dtype, size) = (b.dtype(rows.re), (2 * n - 1).next_power_of_two());
    let phase = |j: usize| (j as u64).pow(2) % (2 * n as u64);
    let chirp = roots(b, dtype, 2 * n, &[n], (0..n).map(phase))?;
    let circular = (0..size).map(|j| phase(j.min(size - j)));
    let filter = roots(b, dtype, 2 * n, &[size], circular)?.conjugate(b)?;
    let size = Dim::from(size);
    let spectrum = forward(b, rows.times(b, chirp)?, &size, &size)?;
    let filtered = inverse(
        b,
        spectrum.times(b, forward(b, filter, &size, &size)?)?,
        &size,
    )?;
    filtered
        .map(&|part| b.slice(part, 1, 0, n))?
        .times(b, chirp)
}

/// The matrix of `exp(-2 pi i j k / length)`, in the type of `near`.
fn matrix(b: &Builder, near: Value, length: &Dim, [rows, columns]: [&Dim; 2]) -> Result<Complex> {
    let dtype = b.dtype(near);
    if let (Some(length), Some(rows), Some(columns)) = (length.size(), rows.size(), columns.size())
    {
        let products = (0..rows * columns).map(|at| (at / columns * (at % columns)) as u64);
        return roots(b, dtype, length, &[rows, columns], products);
    }
    let (rows, columns) = (b.iota(rows, &[near])?, b.iota(columns, &[near])?);
    let length = b.dim_value(length, &[near])?;
    let steps = b.floor_mod(b.mul(b.append_axes(rows, 1)?, columns)?, length)?;
    let angles = b.mul(b.div(b.cast(steps, dtype)?, b.cast(length, dtype)?)?, -TAU)?;
    Ok(Complex {
        re: b.cos(angles)?,
        im: b.sin(angles)?,
    })
}

/// Constants of `exp(-2 pi i step / length)`.
fn roots(
    b: &Builder,
    dtype: DType,
    length: usize,
    shape: &[usize],
    steps: impl Iterator<Item = u64>,
) -> Result<Complex> {
    // Zeros are exact, so that the bins of a real signal that must be real have an exact angle.
    let snapped = |part: f64| if part.abs() < 1e-15 { 0.0 } else { part };
    let root = |step: u64| {
        let (sin, cos) = (-TAU * (step % length as u64) as f64 / length as f64).sin_cos();
        (snapped(cos), snapped(sin))
    };
    let (re, im): (Vec<_>, Vec<_>) = steps.map(root).unzip();
    let constant = |parts: &[f64]| Tensor::from_f64s(dtype, shape, parts).map(|t| b.constant(t));
    Ok(Complex {
        re: constant(&re)?,
        im: constant(&im)?,
    })
}
