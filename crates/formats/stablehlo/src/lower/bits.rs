//! Operators on the bits of integers, truth values and floats.

use litesmith_compose::{bits, elementary};
use litesmith_tensor::Tensor;

use super::broadcasting::pointwise;
use super::elementwise::{binary, unary};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("and", |cx| binary(cx, and)),
    Lowering::single("or", |cx| binary(cx, or)),
    Lowering::single("xor", |cx| binary(cx, xor)),
    Lowering::single("not", |cx| {
        unary(cx, |b, x| {
            if b.dtype(x) == DType::Bool {
                b.not(x)
            } else {
                bits::invert(b, x)
            }
        })
    }),
    Lowering::single("shift_left", |cx| {
        binary(cx, |b, x, by| {
            unless_too_far(b, bits::left_shift(b, x, by)?, by)
        })
    }),
    Lowering::single("shift_right_logical", |cx| {
        binary(cx, |b, x, by| {
            unless_too_far(b, shift_right(b, x, by, false)?, by)
        })
    }),
    Lowering::single("shift_right_arithmetic", |cx| {
        binary(cx, |b, x, by| shift_right(b, x, by, true))
    }),
    Lowering::single("popcnt", |cx| unary(cx, population)),
    Lowering::single("count_leading_zeros", |cx| unary(cx, leading_zeros)),
    Lowering::single("bitcast_convert", |cx| {
        let to = result(cx, 0)?;
        ensure!(
            to.quantization.is_none() && !cx.ty(cx.operand(0)?).is_quantized(),
            "quantized tensors are not supported"
        );
        cx.bitcast(cx.operand(0)?, to.dtype)
    }),
    Lowering::single("reduce_precision", reduce_precision),
];

pub(super) fn and(b: &Builder, x: Value, y: Value) -> Result<Value> {
    if b.dtype(x) == DType::Bool {
        b.and(x, y)
    } else {
        bits::and(b, x, y)
    }
}

pub(super) fn or(b: &Builder, x: Value, y: Value) -> Result<Value> {
    if b.dtype(x) == DType::Bool {
        b.or(x, y)
    } else {
        bits::or(b, x, y)
    }
}

pub(super) fn xor(b: &Builder, x: Value, y: Value) -> Result<Value> {
    if b.dtype(x) == DType::Bool {
        b.not_equal(x, y)
    } else {
        bits::xor(b, x, y)
    }
}

/// The same bits, as a signed or an unsigned integer.
pub(super) fn reread(b: &Builder, x: Value, signed: bool) -> Result<Value> {
    let own = b.dtype(x);
    let fits = |dtype: &&DType| {
        own.is_integer()
            && dtype.is_integer()
            && dtype.is_signed() == signed
            && dtype.bits() == own.bits()
    };
    b.bitcast(
        x,
        *DType::ALL
            .iter()
            .find(fits)
            .ok_or_else(|| fault!("it takes integers, not {own}"))?,
    )
}

/// Whether a distance keeps any bit, as a constant where it can be.
fn is_near(b: &Builder, distance: Value) -> Result<Value> {
    let (width, distance) = (b.dtype(distance).bits() as f64, reread(b, distance, true)?);
    b.within(distance, 0.0, width - 1.0)
}

fn unless_too_far(b: &Builder, shifted: Value, distance: Value) -> Result<Value> {
    let near = is_near(b, distance)?;
    let always = b.graph().uniform(near) == Some(1.0);
    if always {
        Ok(shifted)
    } else {
        b.select(near, shifted, 0.0)
    }
}

fn shift_right(b: &Builder, x: Value, distance: Value, keeps_sign: bool) -> Result<Value> {
    let most = (b.dtype(x).bits().max(1) - 1) as f64;
    let distance = b.select(is_near(b, distance)?, reread(b, distance, true)?, most)?;
    let shifted = bits::right_shift(
        b,
        reread(b, x, keeps_sign)?,
        reread(b, distance, keeps_sign)?,
    )?;
    b.bitcast(shifted, b.dtype(x))
}

fn population(b: &Builder, x: Value) -> Result<Value> {
    b.cast(bits::population_count(b, x)?, b.dtype(x))
}

/// A number that is not negative is below as many powers of two as it has leading zeros.
fn leading_zeros(b: &Builder, x: Value) -> Result<Value> {
    let signed = reread(b, x, true)?;
    let powers: Vec<_> = (0..b.dtype(x).bits() - 1).map(|bit| 1 << bit).collect();
    let powers = b.constant(Tensor::from_i64s(b.dtype(signed), [powers.len()], &powers)?);
    let below = b.cast(b.less(b.append_axes(signed, 1)?, powers)?, DType::I32)?;
    let count = b.add(b.sum(below, &[b.rank(x)], false)?, 1.0)?;
    b.cast(b.select(b.less(signed, 0.0)?, 0.0, count)?, b.dtype(x))
}

/// Rounds to a narrower float, with ties to even. What that has no normal number for becomes zero
/// or infinite.
fn reduce_precision(cx: &Context) -> Result<Value> {
    let (exponent, mantissa): (usize, usize) = (
        cx.attribute("exponent_bits")?,
        cx.attribute("mantissa_bits")?,
    );
    ensure!(exponent > 0, "it needs a bit for the exponent");
    pointwise(cx, cx.operands()?, |[x]| {
        let (own_exponent, own_mantissa) = match cx.dtype(x) {
            DType::F16 => (5, 10),
            DType::BF16 => (8, 7),
            DType::F32 => (8, 23),
            DType::F64 if exponent >= 11 && mantissa >= 52 => return Ok(x),
            dtype => return Err(fault!("{dtype} is not supported")),
        };
        let wide = cx.cast(x, DType::F32)?;
        let mut rounded = wide;
        if mantissa < own_mantissa {
            let (word, unit) = (
                cx.bitcast(wide, DType::I32)?,
                f64::from(1 << (23 - mantissa)),
            );
            let odd = cx.floor_mod(cx.floor_div(word, unit)?, 2.0)?;
            let nudged = cx.add(word, cx.add(odd, unit / 2.0 - 1.0)?)?;
            let cut = cx.bitcast(cx.sub(nudged, cx.floor_mod(nudged, unit)?)?, DType::F32)?;
            rounded = cx.select(elementary::is_nan(cx, wide)?, wide, cut)?;
        }
        if exponent < own_exponent {
            let (bias, magnitude) = ((1 << (exponent - 1)) - 1, cx.abs(rounded)?);
            // LiteRT's products stop at the largest finite number.
            let infinite = cx.select(
                cx.less(rounded, 0.0)?,
                cx.scalar(DType::F32, f64::NEG_INFINITY)?,
                f64::INFINITY,
            )?;
            rounded = cx.select(cx.less(magnitude, 2_f64.powi(1 - bias))?, 0.0, rounded)?;
            rounded = cx.select(
                cx.greater_equal(magnitude, 2_f64.powi(bias + 1))?,
                infinite,
                rounded,
            )?;
        }
        cx.cast(rounded, cx.dtype(x))
    })
}
