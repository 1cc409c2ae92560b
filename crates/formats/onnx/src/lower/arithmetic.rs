//! Elementwise arithmetic, comparisons, logic and casts.

use litesmith_compose::{bits, elementary};
use litesmith_ir::Op;
use litesmith_lower::{binary, direct, unary};

use super::prelude::*;
use crate::tensor::dtype;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Abs", |cx| direct(cx, ops::Abs)),
    Lowering::single("Acos", |cx| unary(cx, elementary::acos)),
    Lowering::single("Acosh", |cx| unary(cx, elementary::acosh)),
    Lowering::single("Add", |cx| direct(cx, ops::Add::default())),
    Lowering::single("And", |cx| direct(cx, ops::LogicalAnd)),
    Lowering::single("Asin", |cx| unary(cx, elementary::asin)),
    Lowering::single("Asinh", |cx| unary(cx, elementary::asinh)),
    Lowering::single("Atan", |cx| unary(cx, elementary::atan)),
    Lowering::single("Atanh", |cx| unary(cx, elementary::atanh)),
    Lowering::single("BitCast", reinterpret),
    Lowering::single("BitShift", shift),
    Lowering::single("BitwiseAnd", |cx| binary(cx, bits::and)),
    Lowering::single("BitwiseNot", |cx| unary(cx, bits::invert)),
    Lowering::single("BitwiseOr", |cx| binary(cx, bits::or)),
    Lowering::single("BitwiseXor", |cx| binary(cx, bits::xor)),
    Lowering::single("Cast", |cx| cast(cx, cx.element_type("to")?)).ignoring(SMALL_FLOATS),
    Lowering::single("CastLike", |cx| cast(cx, Some(cx.dtype(cx.operand(1)?))))
        .ignoring(SMALL_FLOATS),
    Lowering::single("Ceil", |cx| direct(cx, ops::Ceil)),
    Lowering::single("Clip", clip),
    Lowering::single("Cos", |cx| direct(cx, ops::Cos)),
    Lowering::single("Cosh", |cx| unary(cx, elementary::cosh)),
    Lowering::single("Div", |cx| direct(cx, ops::Div::default())),
    Lowering::single("Equal", |cx| direct(cx, ops::Equal)),
    Lowering::single("Erf", |cx| direct(cx, ops::Erf)),
    Lowering::single("Exp", |cx| direct(cx, ops::Exp)),
    Lowering::single("Expm1", |cx| unary(cx, elementary::expm1)),
    Lowering::single("Floor", |cx| direct(cx, ops::Floor)),
    Lowering::single("Greater", |cx| direct(cx, ops::Greater)),
    Lowering::single("GreaterOrEqual", |cx| direct(cx, ops::GreaterEqual)),
    Lowering::single("IsInf", is_infinite),
    Lowering::single("IsNaN", |cx| unary(cx, elementary::is_nan)),
    Lowering::single("Less", |cx| direct(cx, ops::Less)),
    Lowering::single("LessOrEqual", |cx| direct(cx, ops::LessEqual)),
    Lowering::single("Log", |cx| direct(cx, ops::Log)),
    Lowering::single("Log1p", |cx| unary(cx, elementary::log1p)),
    Lowering::single("Max", |cx| chained(cx, ops::Maximum)),
    Lowering::single("Mean", |cx| {
        cx.div(chained(cx, ops::Add::default())?, cx.items().len() as f64)
    }),
    Lowering::single("Min", |cx| chained(cx, ops::Minimum)),
    Lowering::single("Mod", modulo),
    Lowering::single("Mul", |cx| direct(cx, ops::Mul::default())),
    Lowering::single("Neg", |cx| direct(cx, ops::Neg)),
    Lowering::single("Not", |cx| direct(cx, ops::LogicalNot)),
    Lowering::single("Or", |cx| direct(cx, ops::LogicalOr)),
    Lowering::single("Pow", power),
    Lowering::single("Reciprocal", |cx| cx.div(1.0, cx.operand(0)?)),
    Lowering::single("Round", |cx| direct(cx, ops::Round)),
    Lowering::single("Sign", |cx| direct(cx, ops::Sign)),
    Lowering::single("Sin", |cx| direct(cx, ops::Sin)),
    Lowering::single("Sinh", |cx| unary(cx, elementary::sinh)),
    Lowering::single("Sqrt", |cx| direct(cx, ops::Sqrt)),
    Lowering::single("Sub", |cx| direct(cx, ops::Sub::default())),
    Lowering::single("Sum", |cx| chained(cx, ops::Add::default())),
    Lowering::single("Tan", |cx| unary(cx, elementary::tan)),
    Lowering::single("Where", |cx| direct(cx, ops::SelectV2)),
    Lowering::single("Xor", |cx| direct(cx, ops::NotEqual)),
];

/// These matter only to floats of 8 bits, which are refused.
const SMALL_FLOATS: &[&str] = &["round_mode", "saturate"];

/// Combines any number of inputs, two at a time.
fn chained(cx: &Context, op: impl Into<Op> + Clone) -> Result<Value> {
    let (first, mut rest) = (cx.operand(0)?, cx.all_operands()?.into_iter().skip(1));
    rest.try_fold(first, |so_far, next| cx.op(op.clone(), [so_far, next]))
}

fn cast(cx: &Context, to: Option<DType>) -> Result<Value> {
    let (x, to) = (
        cx.operand(0)?,
        to.ok_or_else(|| fault!("the attribute \"to\" is missing"))?,
    );
    let from = cx.dtype(x);
    ensure!(
        from == to || from.size().and(to.size()).is_some(),
        "LiteRT cannot cast {from} to {to}"
    );
    super::sizes::truncated(cx, x, to)?.map_or_else(|| cx.cast(x, to), Ok)
}

/// Where the bounds cross, the upper one wins.
fn clip(cx: &Context) -> Result<Value> {
    let mut x = cx.operand(0)?;
    for (position, name, op) in [
        (1, "min", Op::from(ops::Maximum)),
        (2, "max", ops::Minimum.into()),
    ] {
        let stated = cx
            .optional::<f32>(name)?
            .map(|bound| cx.scalar(cx.dtype(x), bound.into()));
        if let Some(bound) = cx.given(position)?.or(stated.transpose()?) {
            x = cx.op(op, [x, cx.reshape(bound, &[])?])?;
        }
    }
    Ok(x)
}

fn is_infinite(cx: &Context) -> Result<Value> {
    let [x] = cx.operands()?;
    match (
        cx.flag("detect_negative", true)?,
        cx.flag("detect_positive", true)?,
    ) {
        (true, true) => elementary::is_infinite(cx, x),
        (true, false) => cx.equal(x, f64::NEG_INFINITY),
        (false, true) => cx.equal(x, f64::INFINITY),
        (false, false) => cx.less(x, x),
    }
}

fn modulo(cx: &Context) -> Result<Value> {
    match cx.flag("fmod", false)? {
        true => binary(cx, elementary::remainder),
        false => direct(cx, ops::FloorMod),
    }
}

/// A distance outside the type's width shifts every bit out, and leaves only a sign.
fn shift(cx: &Context) -> Result<Value> {
    let [x, distance] = cx.operands()?;
    let last = (cx.dtype(x).bits() - 1) as f64;
    let is_within = cx.within(distance, 0.0, last)?;
    match cx.choice("direction", &[("LEFT", true), ("RIGHT", false)])? {
        true => cx.select(is_within, bits::left_shift(cx, x, distance)?, 0.0),
        false if cx.dtype(x).is_signed() => {
            bits::right_shift(cx, x, cx.select(is_within, distance, last)?)
        }
        false => cx.select(is_within, bits::right_shift(cx, x, distance)?, 0.0),
    }
}

fn reinterpret(cx: &Context) -> Result<Value> {
    let ([x], code) = (cx.operands()?, cx.attribute("to")?);
    let (from, to) = (cx.dtype(x), dtype(code).map_err(|error| fault!("{error}"))?);
    // Half precision has been widened, so its bits are gone.
    let keeps_bits =
        from.size().is_some() && from.size() == to.size() && elementary::working_type(to) == to;
    ensure!(keeps_bits, "{from} cannot be read as {to}");
    cx.bitcast(x, to)
}

/// The exponent may have another type than the base, whose type the result has.
fn power(cx: &Context) -> Result<Value> {
    let [base, exponent] = cx.operands()?;
    let dtype = cx.dtype(base);
    if dtype.is_float() || cx.dtype(exponent).is_integer() {
        return elementary::power(cx, base, cx.cast(exponent, dtype)?);
    }
    let real = cx.pow(cx.cast(base, cx.dtype(exponent))?, exponent)?;
    // A power that is whole may come out just short of it.
    let nearest = cx.round(real)?;
    let is_whole = cx.less_equal(
        cx.abs(cx.sub(real, nearest)?)?,
        cx.mul(cx.abs(real)?, 1e-6)?,
    )?;
    cx.cast(cx.select(is_whole, nearest, real)?, dtype)
}
