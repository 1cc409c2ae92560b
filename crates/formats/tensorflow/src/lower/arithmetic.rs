//! Elementwise arithmetic, comparisons, logic and activations.

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Abs", |cx| direct(cx, ops::Abs)),
    Lowering::single("Neg", |cx| direct(cx, ops::Neg)),
    Lowering::single("Sign", |cx| direct(cx, ops::Sign)),
    Lowering::single("Square", |cx| direct(cx, ops::Square)),
    Lowering::single("Sqrt", |cx| direct(cx, ops::Sqrt)),
    Lowering::single("Rsqrt", |cx| direct(cx, ops::Rsqrt)),
    Lowering::single("Reciprocal", reciprocal),
    Lowering::single("Inv", reciprocal),
    Lowering::single("Exp", |cx| direct(cx, ops::Exp)),
    Lowering::single("Log", |cx| direct(cx, ops::Log)),
    Lowering::single("Sin", |cx| direct(cx, ops::Sin)),
    Lowering::single("Cos", |cx| direct(cx, ops::Cos)),
    Lowering::single("Erf", |cx| direct(cx, ops::Erf)),
    Lowering::single("Erfc", |cx| direct(cx, ops::Erfc)),
    Lowering::single("Floor", |cx| direct(cx, ops::Floor)),
    Lowering::single("Ceil", |cx| direct(cx, ops::Ceil)),
    Lowering::single("Round", round),
    Lowering::single("Rint", round),
    Lowering::single("Cast", cast).ignoring(&["SrcT"]),
    Lowering::single("Bitcast", |cx| {
        cx.bitcast(cx.operand(0)?, cx.attribute("type")?)
    }),
    Lowering::single("Add", add),
    Lowering::single("AddV2", add),
    Lowering::single("AddN", add_all),
    Lowering::single("AccumulateNV2", add_all).ignoring(&["shape"]),
    Lowering::single("Sub", |cx| direct(cx, ops::Sub::default())),
    Lowering::single("Mul", |cx| direct(cx, ops::Mul::default())),
    Lowering::single("Div", |cx| direct(cx, ops::Div::default())),
    Lowering::single("RealDiv", |cx| direct(cx, ops::Div::default())),
    Lowering::single("FloorDiv", |cx| direct(cx, ops::FloorDiv)),
    Lowering::single("FloorMod", |cx| direct(cx, ops::FloorMod)),
    Lowering::single("Pow", |cx| direct(cx, ops::Pow)),
    Lowering::single("Atan2", |cx| direct(cx, ops::Atan2)),
    Lowering::single("Maximum", |cx| direct(cx, ops::Maximum)),
    Lowering::single("Minimum", |cx| direct(cx, ops::Minimum)),
    Lowering::single("SquaredDifference", |cx| direct(cx, ops::SquaredDifference)),
    Lowering::single("ClipByValue", clip),
    Lowering::single("Equal", |cx| compare(cx, ops::Equal.into(), 0.0)),
    Lowering::single("NotEqual", |cx| compare(cx, ops::NotEqual.into(), 1.0)),
    Lowering::single("Less", |cx| direct(cx, ops::Less)),
    Lowering::single("LessEqual", |cx| direct(cx, ops::LessEqual)),
    Lowering::single("Greater", |cx| direct(cx, ops::Greater)),
    Lowering::single("GreaterEqual", |cx| direct(cx, ops::GreaterEqual)),
    Lowering::single("LogicalAnd", |cx| direct(cx, ops::LogicalAnd)),
    Lowering::single("LogicalOr", |cx| direct(cx, ops::LogicalOr)),
    Lowering::single("LogicalNot", |cx| direct(cx, ops::LogicalNot)),
    Lowering::single("Relu", |cx| direct(cx, ops::Relu)),
    Lowering::single("Relu6", |cx| direct(cx, ops::Relu6)),
    Lowering::single("LeakyRelu", leaky_relu),
    Lowering::single("Elu", |cx| direct(cx, ops::Elu)),
    Lowering::single("Sigmoid", |cx| direct(cx, ops::Logistic)),
    Lowering::single("Tanh", |cx| direct(cx, ops::Tanh)),
];

fn reciprocal(cx: &Context) -> Result<Value> {
    cx.div(1.0, cx.operand(0)?)
}

fn round(cx: &Context) -> Result<Value> {
    let [input] = cx.operands()?;
    match cx.dtype(input).is_integer() {
        true => Ok(input),
        false => cx.round(input),
    }
}

fn cast(cx: &Context) -> Result<Value> {
    let ([input], to): (_, DType) = (cx.operands()?, cx.attribute("DstT")?);
    let narrows = to.is_float() && cx.dtype(input).is_float() && to.bits() < cx.dtype(input).bits();
    let truncates = cx.attribute_or("Truncate", false)? && narrows;
    ensure!(
        !truncates,
        "truncating a float, in place of rounding it, is not supported"
    );
    cx.cast(input, to)
}

fn add(cx: &Context) -> Result<Value> {
    let [left, right] = cx.operands()?;
    ensure!(
        cx.dtype(left) != DType::String,
        "LiteRT cannot join strings"
    );
    cx.add(left, right)
}

fn add_all(cx: &Context) -> Result<Value> {
    let first = cx.operand(0)?;
    cx.items()[1..]
        .iter()
        .try_fold(first, |sum, item| cx.add(sum, cx.tensor(item)?))
}

fn clip(cx: &Context) -> Result<Value> {
    let [input, low, high] = cx.operands()?;
    cx.clamp(input, low, high)
}

/// `mismatched` is the answer for shapes that do not broadcast, where that is no error.
fn compare(cx: &Context, op: Op, mismatched: f64) -> Result<Value> {
    let [left, right] = cx.operands()?;
    let broadcasts = litesmith_ir::broadcast(&cx.shape(left), &cx.shape(right)).is_ok();
    match cx.attribute_or("incompatible_shape_error", true)? || broadcasts {
        true => cx.op(op, [left, right]),
        false => cx.scalar(DType::Bool, mismatched),
    }
}

fn leaky_relu(cx: &Context) -> Result<Value> {
    let alpha = cx.attribute_or("alpha", 0.2)?;
    direct(cx, ops::LeakyRelu { alpha })
}
