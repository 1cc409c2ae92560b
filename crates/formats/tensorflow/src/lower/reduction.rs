//! Reductions along axes.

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
    Lowering::single("Cumsum", cumsum),
];

/// Constant axes become ascending, distinct and counted from the front.
fn reduce(cx: &Context, op: fn(bool) -> Op) -> Result<Value> {
    let ([input, axes], op) = (cx.operands()?, op(cx.attribute_or("keep_dims", false)?));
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
