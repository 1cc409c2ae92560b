//! Arithmetic, comparisons and conversions, element by element.

use litesmith_compose::elementary::{self, widened};
use litesmith_compose::{Complex, bits};
use litesmith_lower::{Binary, Unary};
use litesmith_tensor::Tensor;

use super::broadcasting::pointwise;
use super::idioms;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("add", |cx| binary(cx, add)),
    Lowering::single("subtract", |cx| binary(cx, subtract)),
    Lowering::single("multiply", |cx| binary(cx, multiply)),
    Lowering::single("divide", |cx| binary(cx, divide)),
    Lowering::single("remainder", |cx| binary(cx, elementary::remainder)),
    Lowering::single("power", |cx| binary(cx, power)),
    Lowering::single("maximum", |cx| binary(cx, maximum)),
    Lowering::single("minimum", |cx| binary(cx, minimum)),
    Lowering::single("atan2", |cx| binary(cx, |b, y, x| b.atan2(y, x))),
    Lowering::single("complex", |cx| {
        binary(cx, |b, re, im| Complex { re, im }.join(b))
    }),
    Lowering::single("clamp", |cx| {
        pointwise(cx, cx.operands()?, |[low, x, high]| {
            minimum(cx, maximum(cx, x, low)?, high)
        })
    }),
    Lowering::single("select", select),
    Lowering::single("compare", compare),
    Lowering::single("convert", convert),
    Lowering::single("negate", |cx| unary(cx, negate)),
    Lowering::single("abs", |cx| {
        unary(cx, |b, x| {
            if b.dtype(x).is_complex() {
                b.op(ops::ComplexAbs, [x])
            } else {
                b.abs(x)
            }
        })
    }),
    Lowering::single("real", |cx| unary(cx, |b, z| Ok(Complex::of(b, z)?.re))),
    Lowering::single("imag", |cx| unary(cx, |b, z| Ok(Complex::of(b, z)?.im))),
    Lowering::single("sign", |cx| either(cx, |b, x| b.sign(x), Complex::sign)),
    Lowering::single("exponential", |cx| {
        either(cx, |b, x| b.exp(x), Complex::exp)
    }),
    Lowering::single("exponential_minus_one", |cx| {
        either(
            cx,
            |b, x| widened(b, x, &|x| elementary::expm1(b, x)),
            |z, b| shifted(b, z.exp(b)?, -1.0),
        )
    }),
    Lowering::single("log", |cx| either(cx, |b, x| b.log(x), Complex::log)),
    Lowering::single("log_plus_one", |cx| {
        either(
            cx,
            |b, x| widened(b, x, &|x| elementary::log1p(b, x)),
            |z, b| shifted(b, z, 1.0)?.log(b),
        )
    }),
    Lowering::single("sqrt", |cx| either(cx, |b, x| b.sqrt(x), Complex::sqrt)),
    Lowering::single("rsqrt", |cx| {
        either(cx, |b, x| b.rsqrt(x), |z, b| reciprocal(b, z.sqrt(b)?))
    }),
    Lowering::single("sine", |cx| either(cx, |b, x| b.sin(x), Complex::sin)),
    Lowering::single("cosine", |cx| either(cx, |b, x| b.cos(x), Complex::cos)),
    Lowering::single("tan", tan),
    Lowering::single("tanh", |cx| either(cx, |b, x| b.tanh(x), Complex::tanh)),
    Lowering::single("logistic", |cx| {
        either(
            cx,
            |b, x| b.logistic(x),
            |z, b| reciprocal(b, shifted(b, z.map(&|part| b.neg(part))?.exp(b)?, 1.0)?),
        )
    }),
    Lowering::single("cbrt", |cx| composed(cx, elementary::cbrt)),
    Lowering::single("floor", |cx| unary(cx, |b, x| b.floor(x))),
    Lowering::single("ceil", |cx| unary(cx, |b, x| b.ceil(x))),
    Lowering::single("round_nearest_even", |cx| unary(cx, |b, x| b.round(x))),
    Lowering::single("round_nearest_afz", |cx| {
        unary(cx, elementary::round_half_away)
    }),
    Lowering::single("is_finite", |cx| unary(cx, elementary::is_finite)),
];

pub(super) fn unary(cx: &Context, work: Unary) -> Result<Value> {
    pointwise(cx, cx.operands()?, |[x]| work(cx, x))
}

pub(super) fn binary(cx: &Context, work: Binary) -> Result<Value> {
    pointwise(cx, cx.operands()?, |[x, y]| work(cx, x, y))
}

/// A function of real floats that takes several steps.
pub(super) fn composed(cx: &Context, function: Unary) -> Result<Value> {
    pointwise(cx, cx.operands()?, |[x]| {
        widened(cx, x, &|x| function(cx, x))
    })
}

/// A function of real or of complex numbers.
fn either(
    cx: &Context,
    real: Unary,
    complex: fn(Complex, &Builder) -> Result<Complex>,
) -> Result<Value> {
    pointwise(cx, cx.operands()?, |[x]| match cx.dtype(x).is_complex() {
        true => complex(Complex::of(cx, x)?, cx)?.join(cx),
        false => real(cx, x),
    })
}

fn shifted(b: &Builder, z: Complex, by: f64) -> Result<Complex> {
    Ok(Complex {
        re: b.add(z.re, by)?,
        ..z
    })
}

fn reciprocal(b: &Builder, z: Complex) -> Result<Complex> {
    Complex::of(b, b.scalar(b.dtype(z.re), 1.0)?)?.over(b, z)
}

pub(super) fn tan(cx: &Context) -> Result<Value> {
    either(
        cx,
        |b, x| widened(b, x, &|x| elementary::tan(b, x)),
        |z, b| z.sin(b)?.over(b, z.cos(b)?),
    )
}

fn on_parts(
    b: &Builder,
    [x, y]: [Value; 2],
    work: impl FnOnce(Complex, Complex) -> Result<Complex>,
) -> Result<Value> {
    work(Complex::of(b, x)?, Complex::of(b, y)?)?.join(b)
}

pub(super) fn add(b: &Builder, x: Value, y: Value) -> Result<Value> {
    match b.dtype(x) {
        DType::Bool => b.or(x, y),
        DType::C64 | DType::C128 => on_parts(b, [x, y], |x, y| x.zip(y, &|x, y| b.add(x, y))),
        _ => b.add(x, y),
    }
}

pub(super) fn subtract(b: &Builder, x: Value, y: Value) -> Result<Value> {
    match b.dtype(x).is_complex() {
        true => on_parts(b, [x, y], |x, y| x.zip(y, &|x, y| b.sub(x, y))),
        false => b.sub(x, y),
    }
}

pub(super) fn negate(b: &Builder, x: Value) -> Result<Value> {
    match b.dtype(x) {
        dtype if dtype.is_complex() => Complex::of(b, x)?.map(&|part| b.neg(part))?.join(b),
        dtype if dtype.is_unsigned() => b.sub(0.0, x),
        _ => b.neg(x),
    }
}

pub(super) fn multiply(b: &Builder, x: Value, y: Value) -> Result<Value> {
    if b.dtype(x) == DType::Bool {
        b.and(x, y)
    } else {
        b.mul(x, y)
    }
}

pub(super) fn divide(b: &Builder, x: Value, y: Value) -> Result<Value> {
    match b.dtype(x).is_complex() {
        true => on_parts(b, [x, y], |x, y| x.over(b, y)),
        false => b.div(x, y),
    }
}

fn power(b: &Builder, x: Value, y: Value) -> Result<Value> {
    match b.dtype(x).is_complex() {
        true => on_parts(b, [x, y], |x, y| x.pow(b, y)),
        false => elementary::power(b, x, y),
    }
}

pub(super) fn maximum(b: &Builder, x: Value, y: Value) -> Result<Value> {
    extreme(b, [x, y], "GT")
}

pub(super) fn minimum(b: &Builder, x: Value, y: Value) -> Result<Value> {
    extreme(b, [x, y], "LT")
}

fn extreme(b: &Builder, [x, y]: [Value; 2], direction: &str) -> Result<Value> {
    let neutral = if direction == "GT" {
        f64::NEG_INFINITY
    } else {
        f64::INFINITY
    };
    let is_neutral = |value| b.graph().uniform(value) == Some(neutral);
    match (b.dtype(x), direction) {
        _ if is_neutral(x) => Ok(y),
        _ if is_neutral(y) => Ok(x),
        (DType::Bool, "GT") => b.or(x, y),
        (DType::Bool, _) => b.and(x, y),
        (DType::C64 | DType::C128, _) => choose(b, compared(b, x, y, direction)?, x, y),
        (_, "GT") => b.maximum(x, y),
        _ => b.minimum(x, y),
    }
}

fn choose(b: &Builder, condition: Value, then: Value, otherwise: Value) -> Result<Value> {
    let decided = b.graph().uniform(condition);
    match decided {
        Some(truth) => Ok(if truth == 0.0 { otherwise } else { then }),
        None if b.dtype(then).is_complex() => on_parts(b, [then, otherwise], |x, y| {
            x.zip(y, &|x, y| b.select(condition, x, y))
        }),
        None => b.select(condition, then, otherwise),
    }
}

pub(super) fn select(cx: &Context) -> Result<Value> {
    pointwise(cx, cx.operands()?, |[condition, then, otherwise]| {
        let chosen = choose(cx, condition, then, otherwise)?;
        Ok(idioms::floor_division(cx, chosen)
            .or_else(|| idioms::erfc(cx, chosen))
            .unwrap_or(chosen))
    })
}

pub(super) fn convert(cx: &Context) -> Result<Value> {
    let dtype = result_dtype(cx, 0)?;
    pointwise(cx, cx.operands()?, |[x]| cx.cast(x, dtype))
}

/// Integers in the order of the floats, where -0 is below 0, and each NaN is beyond an infinity.
pub(super) fn totally_ordered(b: &Builder, x: Value) -> Result<Value> {
    let (float, integer, highest) = match b.dtype(x) {
        DType::F64 => (DType::F64, DType::I64, i64::MAX),
        dtype if dtype.is_float() => (DType::F32, DType::I32, i32::MAX.into()),
        _ => return Ok(x),
    };
    let (word, mask) = (
        b.bitcast(b.cast(x, float)?, integer)?,
        b.constant(Tensor::from_i64s(integer, [], &[highest])?),
    );
    b.select(b.less(word, 0.0)?, bits::xor(b, word, mask)?, word)
}

fn compare(cx: &Context) -> Result<Value> {
    let direction: String = cx.attribute("comparison_direction")?;
    let is_total = cx
        .optional::<String>("compare_type")?
        .is_some_and(|kind| kind == "TOTALORDER");
    let key = |x| {
        if is_total {
            totally_ordered(cx, x)
        } else {
            Ok(x)
        }
    };
    pointwise(cx, cx.operands()?, |[x, y]| {
        compared(cx, key(x)?, key(y)?, &direction)
    })
}

/// Complex numbers are ordered by their real parts first.
pub(super) fn compared(b: &Builder, x: Value, y: Value, direction: &str) -> Result<Value> {
    if b.dtype(x).is_complex() {
        let (x, y) = (Complex::of(b, x)?, Complex::of(b, y)?);
        let (re, im) = (
            compared(b, x.re, y.re, direction)?,
            compared(b, x.im, y.im, direction)?,
        );
        return match direction {
            "EQ" => b.and(re, im),
            "NE" => b.or(re, im),
            _ => b.select(b.equal(x.re, y.re)?, im, re),
        };
    }
    let number = |x| {
        if b.dtype(x) == DType::Bool {
            b.cast(x, DType::I32)
        } else {
            Ok(x)
        }
    };
    match direction {
        "EQ" => b.equal(x, y),
        "NE" => b.not_equal(x, y),
        "LT" => b.less(number(x)?, number(y)?),
        "LE" => b.less_equal(number(x)?, number(y)?),
        "GT" => b.greater(number(x)?, number(y)?),
        "GE" => b.greater_equal(number(x)?, number(y)?),
        _ => Err(fault!("{direction:?} is not a comparison")),
    }
}
