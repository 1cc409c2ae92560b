//! Elementary functions of real numbers that keep their relative accuracy at both extremes.

use std::f64::consts::LN_2;

use litesmith_ir::{Builder, Result, Value, ensure, fault};
use litesmith_tensor::DType;

/// `2 atanh(z) / z` as a polynomial in `z * z`, up to `z = 1 / 3`. The error is below 1e-8.
const DOUBLED_ARTANH: [f64; 5] = [0.281_783_13, 0.279_606_07, 0.400_249_1, 0.666_663_17, 2.0];

/// The type to compute a composition in: half precision would round at each of its steps.
pub fn working_type(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        other => other,
    }
}

/// Applies a composition to real floats in their [`working_type`], and rounds once at the end.
pub fn widened(b: &Builder, x: Value, work: &dyn Fn(Value) -> Result<Value>) -> Result<Value> {
    let dtype = b.dtype(x);
    ensure!(
        dtype.is_float(),
        "it is supported for real floats, not for {dtype}"
    );
    b.cast(work(b.cast(x, working_type(dtype))?)?, dtype)
}

/// A polynomial of degree 1 or more by Horner's rule, from its coefficients, highest power first.
pub(crate) fn polynomial(b: &Builder, x: Value, coefficients: &[f64]) -> Result<Value> {
    let [first, second, rest @ ..] = coefficients else {
        return Err(fault!("a polynomial needs two coefficients"));
    };
    let start = b.add(b.mul(x, *first)?, *second)?;
    rest.iter()
        .try_fold(start, |sum, &next| b.add(b.mul(sum, x)?, next))
}

/// `log(1 + x)` for `x` from -1/2 to 1, as `2 atanh(x / (2 + x))`.
pub(crate) fn small_log1p(b: &Builder, x: Value) -> Result<Value> {
    let z = b.div(x, b.add(x, 2.0)?)?;
    b.mul(z, polynomial(b, b.square(z)?, &DOUBLED_ARTANH)?)
}

/// The logarithm of `sum`, which is `1 + x` and has lost the last digits of a small `x`.
fn log_of_sum(b: &Builder, x: Value, sum: Value) -> Result<Value> {
    b.select(b.less(b.abs(x)?, 0.5)?, small_log1p(b, x)?, b.log(sum)?)
}

/// `log(1 + x)` for a finite `x`.
pub(crate) fn finite_log1p(b: &Builder, x: Value) -> Result<Value> {
    log_of_sum(b, x, b.add(x, 1.0)?)
}

/// `log(1 + x)`.
pub fn log1p(b: &Builder, x: Value) -> Result<Value> {
    // LiteRT's own sum makes an infinity finite.
    log_of_sum(b, x, b.maximum(b.add(x, 1.0)?, x)?)
}

/// `exp(x) - 1`, as a product in which nothing cancels.
pub fn expm1(b: &Builder, x: Value) -> Result<Value> {
    b.mul(b.tanh(b.mul(x, 0.5)?)?, b.add(b.exp(x)?, 1.0)?)
}

/// `log(exp(x) + exp(y))`.
pub fn log_add_exp(b: &Builder, x: Value, y: Value) -> Result<Value> {
    // Equal infinities have no difference.
    let gap = b.select(b.equal(x, y)?, 0.0, b.abs(b.sub(x, y)?)?)?;
    let larger = b.maximum(x, y)?;
    let rest = widened(b, gap, &|gap| small_log1p(b, b.exp(b.neg(gap)?)?))?;
    // LiteRT's own sum would make an infinity finite.
    let stays = b.and(is_infinite(b, larger)?, b.equal(gap, gap)?)?;
    b.select(stays, larger, b.add(larger, rest)?)
}

/// The real cube root.
pub fn cbrt(b: &Builder, x: Value) -> Result<Value> {
    b.mul(b.sign(x)?, b.pow(b.abs(x)?, 1.0 / 3.0)?)
}

/// The tangent.
pub fn tan(b: &Builder, x: Value) -> Result<Value> {
    b.div(b.sin(x)?, b.cos(x)?)
}

/// `sqrt(1 - x * x)`, factored so that it is accurate near 1 and -1.
fn other_leg(b: &Builder, x: Value) -> Result<Value> {
    b.sqrt(b.mul(b.sub(1.0, x)?, b.add(x, 1.0)?)?)
}

/// The inverse sine.
pub fn asin(b: &Builder, x: Value) -> Result<Value> {
    b.atan2(x, other_leg(b, x)?)
}

/// The inverse cosine.
pub fn acos(b: &Builder, x: Value) -> Result<Value> {
    b.atan2(other_leg(b, x)?, x)
}

/// The inverse tangent.
pub fn atan(b: &Builder, x: Value) -> Result<Value> {
    b.atan2(x, b.full_like(x, 1.0)?)
}

/// The hyperbolic cosine. It is finite for a little longer than `exp` is.
pub fn cosh(b: &Builder, x: Value) -> Result<Value> {
    let root = b.exp(b.mul(b.abs(x)?, 0.5)?)?;
    let larger = b.mul(b.mul(root, 0.5)?, root)?;
    b.add(larger, b.div(0.25, larger)?)
}

/// The hyperbolic sine, as a product in which nothing cancels.
pub fn sinh(b: &Builder, x: Value) -> Result<Value> {
    b.mul(b.tanh(x)?, cosh(b, x)?)
}

/// `log(1 + excess)`, where the excess tends to `2 x` and may overflow before `x` does.
fn log_of_double(b: &Builder, x: Value, excess: Value) -> Result<Value> {
    let large = b.add(b.log(x)?, LN_2)?;
    b.select(b.greater(x, 1e9)?, large, finite_log1p(b, excess)?)
}

/// The inverse hyperbolic sine.
pub fn asinh(b: &Builder, x: Value) -> Result<Value> {
    let (size, squared) = (b.abs(x)?, b.square(x)?);
    let rest = b.div(squared, b.add(b.sqrt(b.add(squared, 1.0)?)?, 1.0)?)?;
    b.mul(b.sign(x)?, log_of_double(b, size, b.add(size, rest)?)?)
}

/// The inverse hyperbolic cosine.
pub fn acosh(b: &Builder, x: Value) -> Result<Value> {
    let above = b.sub(x, 1.0)?;
    let root = b.mul(b.sqrt(above)?, b.sqrt(b.add(x, 1.0)?)?)?;
    log_of_double(b, x, b.add(above, root)?)
}

/// The inverse hyperbolic tangent.
pub fn atanh(b: &Builder, x: Value) -> Result<Value> {
    let both = b.sub(finite_log1p(b, x)?, finite_log1p(b, b.neg(x)?)?)?;
    b.mul(both, 0.5)
}

/// Rounds toward zero.
pub fn truncate(b: &Builder, x: Value) -> Result<Value> {
    b.select(b.less(x, 0.0)?, b.ceil(x)?, b.floor(x)?)
}

/// Rounds to the nearest integer, and a tie upward.
pub fn round_half_up(b: &Builder, x: Value) -> Result<Value> {
    b.floor(b.add(x, 0.5)?)
}

/// Rounds to the nearest integer, and a tie away from zero.
pub fn round_half_away(b: &Builder, x: Value) -> Result<Value> {
    // Adding a half would itself round, just below a half and where floats are a whole apart.
    let nearest = b.round(x)?;
    let is_tie = b.equal(b.abs(b.sub(x, nearest)?)?, 0.5)?;
    b.select(is_tie, b.add(x, b.mul(b.sign(x)?, 0.5)?)?, nearest)
}

/// A power of floats or integers. That of integers is rounded toward zero.
pub fn power(b: &Builder, x: Value, y: Value) -> Result<Value> {
    let is_natural = b.graph().uniform(y).is_some_and(|exponent| exponent >= 0.0);
    if !b.dtype(x).is_signed() || is_natural {
        return b.pow(x, y);
    }
    // LiteRT refuses a negative exponent, which leaves nothing of any integer but 1 and -1.
    let vanishes = b.and(b.less(y, 0.0)?, b.not_equal(b.abs(x)?, 1.0)?)?;
    b.select(vanishes, 0.0, b.pow(x, b.abs(y)?)?)
}

/// The remainder with the sign of the dividend, of floats or integers.
pub fn remainder(b: &Builder, x: Value, divisor: Value) -> Result<Value> {
    if b.dtype(x).is_integer() {
        return b.sub(x, b.mul(b.div(x, divisor)?, divisor)?);
    }
    b.mul(b.sign(x)?, b.floor_mod(b.abs(x)?, b.abs(divisor)?)?)
}

/// Whether each element is not a number.
pub fn is_nan(b: &Builder, x: Value) -> Result<Value> {
    b.not_equal(x, x)
}

/// Whether each element is infinite.
pub fn is_infinite(b: &Builder, x: Value) -> Result<Value> {
    b.equal(b.abs(x)?, f64::INFINITY)
}

/// Whether each element is a number and not infinite.
pub fn is_finite(b: &Builder, x: Value) -> Result<Value> {
    b.less(b.abs(x)?, f64::INFINITY)
}

/// The float32 next to `x` in the direction of `target`.
pub fn next_after(b: &Builder, x: Value, target: Value) -> Result<Value> {
    ensure!(b.dtype(x) == DType::F32, "it is supported for float32 only");
    let (rises, bits) = (b.less(x, target)?, b.bitcast(x, DType::I32)?);
    // The bits count the magnitude, and the neighbours of zero are the bit 1 with either sign.
    let outward = b.select(b.greater(x, 0.0)?, rises, b.not(rises)?)?;
    let moved = b.add(bits, b.select(outward, b.int(1), -1.0)?)?;
    let least = b.select(rises, b.int(1), f64::from(i32::MIN + 1))?;
    let next = b.bitcast(b.select(b.equal(x, 0.0)?, least, moved)?, DType::F32)?;
    let differ = b.or(rises, b.greater(x, target)?)?;
    b.select(differ, next, b.select(is_nan(b, x)?, x, target)?)
}
