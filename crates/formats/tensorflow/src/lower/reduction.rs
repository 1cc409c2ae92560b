//! Reductions along axes.

use litesmith_compose::Scan;
use litesmith_compose::elementary::log_add_exp;
use litesmith_ir::resolve_axis;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Mean", |cx| {
        reduce(cx, |keep_dims| ops::Mean { keep_dims }.into())
    }),
    Lowering::single("Sum", |cx| {
        reduce(cx, |keep_dims| ops::Sum { keep_dims }.into())
    }),
    Lowering::single("Prod", |cx| {
        reduce(cx, |keep_dims| ops::ReduceProd { keep_dims }.into())
    }),
    Lowering::single("Max", |cx| {
        reduce(cx, |keep_dims| ops::ReduceMax { keep_dims }.into())
    }),
    Lowering::single("Min", |cx| {
        reduce(cx, |keep_dims| ops::ReduceMin { keep_dims }.into())
    }),
    Lowering::single("Any", |cx| {
        reduce(cx, |keep_dims| ops::ReduceAny { keep_dims }.into())
    }),
    Lowering::single("All", |cx| {
        reduce(cx, |keep_dims| ops::ReduceAll { keep_dims }.into())
    }),
    Lowering::single("ArgMax", |cx| {
        position(cx, |output_type| ops::ArgMax { output_type }.into())
    }),
    Lowering::single("ArgMin", |cx| {
        position(cx, |output_type| ops::ArgMin { output_type }.into())
    }),
    Lowering::single("EuclideanNorm", euclidean_norm),
    Lowering::single("Cumsum", cumsum),
    Lowering::single("Cumprod", |cx| scan(cx, 1.0, |b, x, y| b.mul(x, y))),
    Lowering::single("CumulativeLogsumexp", |cx| {
        scan(cx, f64::NEG_INFINITY, log_add_exp)
    }),
];

fn reduce(cx: &Context, op: fn(bool) -> Op) -> Result<Value> {
    reduce_value(cx, cx.operand(0)?, op)
}

/// Constant axes become ascending, distinct and counted from the front.
fn reduce_value(cx: &Context, input: Value, op: fn(bool) -> Op) -> Result<Value> {
    let (axes, op) = (cx.operand(1)?, op(cx.attribute_or("keep_dims", false)?));
    let Ok(axes) = cx.constant_ints(axes, "the axes") else {
        return cx.op(op, [input, axes]);
    };
    let axes = axes
        .into_iter()
        .map(|axis| resolve_axis(axis, cx.rank(input)));
    let mut axes = axes.collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    match axes.is_empty() {
        true => Ok(input),
        false => cx.op(op, [input, cx.axes(&axes)]),
    }
}

fn euclidean_norm(cx: &Context) -> Result<Value> {
    let input = cx.operand(0)?;
    let real = match cx.dtype(input) {
        dtype if dtype.is_complex() => cx.op(ops::ComplexAbs, [input])?,
        DType::F64 => input,
        _ => cx.cast(input, DType::F32)?,
    };
    let sum = reduce_value(cx, cx.square(real)?, |keep_dims| {
        ops::Sum { keep_dims }.into()
    })?;
    cx.cast(cx.sqrt(sum)?, cx.dtype(input))
}

fn position(cx: &Context, op: fn(DType) -> Op) -> Result<Value> {
    let dtype = cx.attribute_or("output_type", DType::I64)?;
    let computed = if dtype == DType::I64 {
        dtype
    } else {
        DType::I32
    };
    cx.cast(direct(cx, op(computed))?, dtype)
}

fn cumsum(cx: &Context) -> Result<Value> {
    let exclusive = cx.attribute_or("exclusive", false)?;
    let reverse = cx.attribute_or("reverse", false)?;
    direct(cx, ops::Cumsum { exclusive, reverse })
}

fn scan(cx: &Context, neutral: f64, combine: Binary) -> Result<Value> {
    let [input, axis] = cx.operands()?;
    let scan = Scan {
        combine: &|x, y| combine(cx, x, y),
        neutral,
        exclusive: cx.attribute_or("exclusive", false)?,
        reverse: cx.attribute_or("reverse", false)?,
    };
    scan.apply(cx, input, cx.constant_axis(axis, input)?)
}
