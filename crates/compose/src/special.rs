//! Gamma functions, normal quantiles and Bessel functions, to float32 accuracy.
//!
//! The coefficients are minimax fits, highest power first.

use std::f64::consts::{PI, SQRT_2};

use litesmith_ir::{Builder, Result, Value};

use crate::elementary::{finite_log1p, is_infinite, polynomial};

/// `lgamma(w) - (w - 1/2) (log(w) - 1)` as a polynomial in `1 / w`, from `w = 1` up.
const STIRLING_REST: [f64; 7] = [
    -1.528_160_8e-4,
    3.935_575e-4,
    3.899_013_7e-4,
    -2.926_092_4e-3,
    2.511_168_3e-5,
    0.083_331_77,
    0.418_938_55,
];

/// `digamma(w) - log(w)` as a polynomial in `1 / w`, from `w = 1` up.
const DIGAMMA_REST: [f64; 8] = [
    1.931_673_6e-4,
    2.050_646_3e-4,
    -4.069_484_3e-3,
    0.010_178_933,
    -4.386_030_2e-4,
    -0.083_282_5,
    -0.500_002_26,
    1.625_855_7e-8,
];

/// `erfinv(x) / x` as a polynomial in `w - 5/2`, where `w = -log(1 - x * x)` is below 5.
const CENTRAL_ERFINV: [f64; 9] = [
    2.853_445_5e-8,
    3.437_266e-7,
    -3.528_855_6e-6,
    -4.396_776_6e-6,
    2.186_021_7e-4,
    -1.253_707_6e-3,
    -4.177_707_7e-3,
    0.246_640_73,
    1.501_409_4,
];

/// `erfinv(x) / (x sqrt(w))` as a polynomial in `1 / sqrt(w)`, for `w` from 5 to 106.
const OUTER_ERFINV: [f64; 9] = [
    -219.518_59,
    399.698_73,
    -296.229_58,
    119.506_775,
    -30.590_927,
    6.382_426,
    -1.247_506_6,
    -0.033_469_208,
    1.000_623_1,
];

/// `i0(x) exp(-x) sqrt(x + 4)` as a polynomial in `(x - 4) / (x + 4)`.
const SCALED_I0: [f64; 15] = [
    7.246_053_4e-4,
    -7.905_154_5e-3,
    -1.926_128e-3,
    0.036_851_328,
    1.363_571_8e-3,
    -0.083_334_334,
    7.080_011_5e-3,
    0.137_250_2,
    -0.063_559_27,
    -0.179_627_08,
    0.340_263_04,
    -0.357_262_85,
    0.330_036_07,
    -0.346_501_53,
    0.585_489_63,
];

/// `i1(x) exp(-x) sqrt(x + 4) (x + 4) / x` as a polynomial in `(x - 4) / (x + 4)`.
const SCALED_I1: [f64; 15] = [
    -6.635_522e-3,
    7.908_52e-3,
    0.031_228_86,
    -0.034_316_48,
    -0.071_642_04,
    0.070_572_62,
    0.117_841_154,
    -0.114_451_654,
    -0.168_917_61,
    0.246_208_67,
    0.146_071_66,
    -0.727_025_75,
    1.140_356_4,
    -1.249_424_2,
    1.011_167_6,
];

/// The even Bernoulli numbers over their factorials, from the second.
const BERNOULLI: [f64; 4] = [1.0 / 12.0, -1.0 / 720.0, 1.0 / 30_240.0, -1.0 / 1_209_600.0];

/// `pi x`, less the nearest multiple of pi, which is removed before anything is rounded.
fn reduced_angle(b: &Builder, x: Value) -> Result<Value> {
    b.mul(b.sub(x, b.round(x)?)?, PI)
}

/// The logarithm of the gamma function's magnitude. Near its zeros the error is 3e-7, absolutely.
pub fn lgamma(b: &Builder, x: Value) -> Result<Value> {
    let size = b.abs(x)?;
    let w = b.add(size, 1.0)?;
    let leading = b.mul(b.add(size, 0.5)?, b.sub(b.log(w)?, 1.0)?)?;
    let of_w = b.add(leading, polynomial(b, b.div(1.0, w)?, &STIRLING_REST)?)?;
    // gamma(x) is gamma(1 + x) / x, and also pi / (sin(pi x) gamma(1 - x)).
    let direct = b.sub(of_w, b.log(size)?)?;
    let sine = b.abs(b.sin(reduced_angle(b, x)?)?)?;
    let reflected = b.sub(b.sub(PI.ln(), b.log(sine)?)?, of_w)?;
    let finite = b.select(b.less(x, 0.0)?, reflected, direct)?;
    b.select(
        b.or(is_pole(b, x)?, is_infinite(b, x)?)?,
        f64::INFINITY,
        finite,
    )
}

/// The derivative of [`lgamma`].
pub fn digamma(b: &Builder, x: Value) -> Result<Value> {
    let w = b.add(b.abs(x)?, 1.0)?;
    let of_w = b.add(b.log(w)?, polynomial(b, b.div(1.0, w)?, &DIGAMMA_REST)?)?;
    let angle = reduced_angle(b, x)?;
    let reflection = b.div(b.mul(b.cos(angle)?, PI)?, b.sin(angle)?)?;
    let step = b.select(b.less(x, 0.0)?, reflection, b.div(1.0, x)?)?;
    let pole = b.select(
        b.equal(x, 0.0)?,
        b.scalar(b.dtype(x), f64::NEG_INFINITY)?,
        f64::NAN,
    )?;
    b.select(is_pole(b, x)?, pole, b.sub(of_w, step)?)
}

/// Whether `x` is 0 or a negative integer.
fn is_pole(b: &Builder, x: Value) -> Result<Value> {
    b.equal(x, b.minimum(b.round(x)?, 0.0)?)
}

/// The sum of `(q + k) ^ -s` over all `k` from 0, by Euler and Maclaurin's formula. It is not a
/// number unless `s` is at least 1 and `q` is positive.
pub fn zeta(b: &Builder, s: Value, q: Value) -> Result<Value> {
    const TERMS: u8 = 8;
    let (dtype, exponent) = (b.dtype(s), b.neg(s)?);
    let steps = b.vector(dtype, &(0..TERMS).map(f64::from).collect::<Vec<_>>())?;
    let terms = b.pow(
        b.add(b.append_axes(q, 1)?, steps)?,
        b.append_axes(exponent, 1)?,
    )?;
    let head = b.sum(terms, &[b.rank(terms) - 1], false)?;

    let start = b.add(q, f64::from(TERMS))?;
    let mut tail = b.add(b.div(start, b.sub(s, 1.0)?)?, 0.5)?;
    let mut factor = b.div(s, start)?;
    for (order, weight) in (1..).step_by(2).zip(BERNOULLI) {
        tail = b.add(tail, b.mul(factor, weight)?)?;
        let next = b.mul(b.add(s, f64::from(order))?, b.add(s, f64::from(order + 1))?)?;
        factor = b.mul(factor, b.div(next, b.square(start)?)?)?;
    }
    let sum = b.add(head, b.mul(tail, b.pow(start, exponent)?)?)?;
    b.select(
        b.and(b.greater_equal(s, 1.0)?, b.greater(q, 0.0)?)?,
        sum,
        f64::NAN,
    )
}

/// `erfinv(x)`, given `w = -log(1 - x * x)`.
fn erfinv_by(b: &Builder, x: Value, w: Value) -> Result<Value> {
    let central = polynomial(b, b.sub(w, 2.5)?, &CENTRAL_ERFINV)?;
    let root = b.sqrt(w)?;
    let outer = b.mul(root, polynomial(b, b.div(1.0, root)?, &OUTER_ERFINV)?)?;
    let finite = b.mul(x, b.select(b.less(w, 5.0)?, central, outer)?)?;
    let dtype = b.dtype(x);
    let infinite = b.select(
        b.less(x, 0.0)?,
        b.scalar(dtype, f64::NEG_INFINITY)?,
        f64::INFINITY,
    )?;
    b.select(b.greater(w, 1e3)?, infinite, finite)
}

/// The inverse of the error function.
pub fn erfinv(b: &Builder, x: Value) -> Result<Value> {
    let product = b.mul(b.sub(1.0, x)?, b.add(x, 1.0)?)?;
    erfinv_by(b, x, b.neg(b.log(product)?)?)
}

/// The inverse of the normal distribution function, accurate far into the lower tail.
pub fn normal_quantile(b: &Builder, p: Value) -> Result<Value> {
    let w = b.neg(b.add(b.log(b.mul(p, 4.0)?)?, finite_log1p(b, b.neg(p)?)?)?)?;
    b.mul(erfinv_by(b, b.sub(b.mul(p, 2.0)?, 1.0)?, w)?, SQRT_2)
}

/// A polynomial in `(|x| - 4) / (|x| + 4)` over `sqrt(|x| + 4)`, and that sum.
fn bessel(b: &Builder, x: Value, coefficients: &[f64]) -> Result<(Value, Value)> {
    let shifted = b.add(b.abs(x)?, 4.0)?;
    let fit = polynomial(b, b.sub(1.0, b.div(8.0, shifted)?)?, coefficients)?;
    Ok((b.div(fit, b.sqrt(shifted)?)?, shifted))
}

/// The modified Bessel function of order 0, times `exp(-|x|)`.
pub fn scaled_bessel_i0(b: &Builder, x: Value) -> Result<Value> {
    Ok(bessel(b, x, &SCALED_I0)?.0)
}

/// The modified Bessel function of order 1, times `exp(-|x|)`.
pub fn scaled_bessel_i1(b: &Builder, x: Value) -> Result<Value> {
    let (fit, shifted) = bessel(b, x, &SCALED_I1)?;
    b.mul(fit, b.div(x, shifted)?)
}
