//! Operators that read a tensor's shape, or make a tensor from one.

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Shape", |cx| shape_of(cx, cx.operand(0)?)),
    Lowering::multiple("ShapeN", shapes),
    Lowering::single("Size", size),
    Lowering::single("Rank", |cx| Ok(cx.int(cx.rank(cx.operand(0)?) as i64))),
    Lowering::single("BroadcastArgs", |cx| direct(cx, ops::BroadcastArgs)),
    Lowering::single("Fill", fill).ignoring(&["index_type"]),
    Lowering::single("ZerosLike", |cx| direct(cx, ops::ZerosLike)),
    Lowering::single("OnesLike", |cx| cx.full_like(cx.operand(0)?, 1.0)),
    Lowering::single("Empty", empty).ignoring(&["init"]),
    Lowering::single("LinSpace", evenly_spaced),
    Lowering::single("Range", |cx| direct(cx, ops::Range)),
];

pub(super) fn shape_of(cx: &Context, value: Value) -> Result<Value> {
    let output_type = cx.attribute_or("out_type", DType::I32)?;
    cx.op(ops::ShapeOf { output_type }, [value])
}

fn shapes(cx: &Context) -> Result<Vec<Value>> {
    cx.all_operands()?
        .into_iter()
        .map(|value| shape_of(cx, value))
        .collect()
}

fn size(cx: &Context) -> Result<Value> {
    let [input] = cx.operands()?;
    let count = cx.dim_value(&cx.shape(input).count(), &[input])?;
    cx.cast(count, cx.attribute_or("out_type", DType::I32)?)
}

/// TensorFlow 1 allowed a scalar for a vector of one size, and the reverse for the value.
fn fill(cx: &Context) -> Result<Value> {
    let [shape, value] = cx.operands()?;
    cx.op(ops::Fill, [cx.flatten(shape)?, cx.reshape(value, &[])?])
}

/// Zeros serve as well where the elements may be anything.
fn empty(cx: &Context) -> Result<Value> {
    let zero = litesmith_tensor::Tensor::zeros(cx.attribute("dtype")?, [])?;
    cx.op(ops::Fill, [cx.operand(0)?, cx.constant(zero)])
}

/// The last of two or more is the end itself, with no rounding.
fn evenly_spaced(cx: &Context) -> Result<Value> {
    let [start, end, count] = cx.operands()?;
    let ([count], dtype) = (cx.sizes(count)?, cx.dtype(start));
    let gaps = cx.maximum(cx.dim_as(dtype, &(&count - 1), &[])?, 1.0)?;
    let steps = cx.cast(cx.iota(&count, &[])?, dtype)?;
    let points = cx.add(start, cx.mul(steps, cx.div(cx.sub(end, start)?, gaps)?)?)?;
    cx.select(cx.equal(steps, gaps)?, end, points)
}
