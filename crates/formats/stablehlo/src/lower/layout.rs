//! Constants, and operators that move elements to fixed places.

use litesmith_compose::Spacing;
use litesmith_ir::ops::Steps;
use litesmith_lower::source::Attribute;

use super::broadcasting::stated_sizes;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("constant", constant),
    Lowering::single("reshape", |cx| reshape(cx, &result_dims(cx)?)),
    Lowering::single("dynamic_reshape", |cx| {
        reshape(cx, &stated_sizes(cx, cx.operand(1)?)?)
    }),
    Lowering::single("transpose", |cx| {
        cx.transpose(cx.operand(0)?, &sizes(cx, "permutation")?)
    }),
    Lowering::single("reverse", |cx| {
        reversed(cx, cx.operand(0)?, &sizes(cx, "dimensions")?)
    }),
    Lowering::single("concatenate", |cx| {
        cx.concatenate(&cx.all_operands()?, cx.attribute("dimension")?)
    }),
    Lowering::single("slice", |cx| {
        let list = |name| sizes(cx, name).map(|list| list.into_iter().map(Dim::from).collect());
        slice(
            cx,
            list("start_indices")?,
            list("limit_indices")?,
            ints(cx, "strides")?,
        )
    }),
    Lowering::single("real_dynamic_slice", |cx| {
        let [_, starts, limits, strides] = cx.operands()?;
        slice(
            cx,
            cx.sizes_in(starts)?,
            cx.sizes_in(limits)?,
            cx.constant_ints(strides, "the strides")?,
        )
    }),
    Lowering::single("pad", |cx| {
        let list = |name| each(cx, name, cx.rank(cx.operand(0)?), 0);
        let spacings = spacings(
            &list("edge_padding_low")?,
            &list("interior_padding")?,
            &list("edge_padding_high")?,
        );
        padded(cx, cx.operand(0)?, &spacings, cx.operand(1)?)
    }),
    Lowering::single("dynamic_pad", dynamic_pad),
    Lowering::single("get_dimension_size", |cx| {
        let input = cx.operand(0)?;
        cx.dim_value(&cx.dim(input, cx.attribute("dimension")?)?, &[input])
    }),
    Lowering::single("set_dimension_size", |cx| {
        let [size] = cx.sizes(cx.operand(1)?)?;
        cx.slice(cx.operand(0)?, cx.attribute("dimension")?, 0, size)
    }),
];

pub(super) fn constant(cx: &Context) -> Result<Value> {
    let (ty, value) = (result(cx, 0)?, cx.attribute::<Attribute>("value")?);
    let constant = value
        .to_tensor()
        .ok_or_else(|| fault!("its value is not a tensor"))?;
    match ty.quantization {
        None => cx.cast(cx.constant(constant), ty.dtype),
        how => Ok(cx.graph_mut().add_quantized(constant, how)),
    }
}

fn reshape(cx: &Context, dims: &[Dim]) -> Result<Value> {
    cx.reshape(cx.operand(0)?, dims)
}

pub(super) fn reversed(b: &Builder, input: Value, axes: &[usize]) -> Result<Value> {
    if axes.is_empty() {
        Ok(input)
    } else {
        b.op(ops::Reverse, [input, b.axes(axes)])
    }
}

fn slice(cx: &Context, starts: Vec<Dim>, limits: Vec<Dim>, strides: Vec<i64>) -> Result<Value> {
    let (input, mut steps) = (cx.operand(0)?, Vec::new());
    positive(strides.clone(), "the strides")?;
    for (axis, ((start, limit), stride)) in starts.into_iter().zip(limits).zip(strides).enumerate()
    {
        let is_outside =
            (cx.dim(input, axis)? + 1).is_at_most(&limit) || (&limit + 1).is_at_most(&start);
        ensure!(
            !is_outside,
            "the range from {start} to {limit} does not fit {}",
            cx.ty(input)
        );
        steps.push(Steps {
            count: (limit - &start).ceil_div(stride),
            start,
            stride,
        });
    }
    cx.strided_slice(input, &steps)
}

pub(super) fn spacings(before: &[i64], between: &[i64], after: &[i64]) -> Vec<Spacing> {
    let all = before.iter().zip(between).zip(after);
    all.map(|((&before, &between), &after)| Spacing {
        before,
        between,
        after,
    })
    .collect()
}

/// Pads each axis with a scalar. Plain margins become one operator.
pub(super) fn padded(
    b: &Builder,
    mut input: Value,
    spacings: &[Spacing],
    filler: Value,
) -> Result<Value> {
    let mut margins = Vec::new();
    for (axis, &spacing) in spacings.iter().enumerate() {
        let Spacing {
            before,
            between,
            after,
        } = spacing;
        let is_plain = between == 0 && before >= 0 && after >= 0;
        if !is_plain {
            input = spacing.apply(b, input, axis, filler)?;
        }
        margins.push(if is_plain {
            (before.into(), after.into())
        } else {
            (Dim::new(0), Dim::new(0))
        });
    }
    bordered(b, input, &margins, filler)
}

fn bordered(b: &Builder, input: Value, margins: &[(Dim, Dim)], filler: Value) -> Result<Value> {
    match margins
        .iter()
        .all(|(before, after)| *before == 0 && *after == 0)
    {
        true => Ok(input),
        false => b.op(ops::PadV2, [input, b.paddings(input, margins)?, filler]),
    }
}

/// Pads by margins that may be dynamic, and cuts off where they are negative.
pub(super) fn resized(
    b: &Builder,
    input: Value,
    margins: &[(Dim, Dim)],
    filler: Value,
) -> Result<Value> {
    let added = |margin: &Dim| margin.maximum(&Dim::new(0));
    let grown = bordered(
        b,
        input,
        &Vec::from_iter(margins.iter().map(|(a, z)| (added(a), added(z)))),
        filler,
    )?;
    let kept = |(size, (before, after)): (&Dim, &(Dim, Dim))| Steps {
        start: added(&-before),
        stride: 1,
        count: size + before + after,
    };
    b.strided_slice(
        grown,
        &Vec::from_iter(b.shape(input).iter().zip(margins).map(kept)),
    )
}

/// The elements of a small integer tensor, each of which may be negative.
pub(super) fn signed_sizes(b: &Builder, list: Value) -> Result<Vec<Dim>> {
    if let Some(known) = b.graph().dims_in(list) {
        return Ok(known);
    }
    let above = b.sizes_in(b.maximum(list, 0.0)?)?;
    let below = b.sizes_in(b.maximum(b.sub(0.0, list)?, 0.0)?)?;
    Ok(above
        .into_iter()
        .zip(below)
        .map(|(above, below)| above - below)
        .collect())
}

fn dynamic_pad(cx: &Context) -> Result<Value> {
    let [input, filler, before, after, between] = cx.operands()?;
    let (between, none) = (
        cx.constant_ints(between, "the interior padding")?,
        vec![0; cx.rank(input)],
    );
    let margins: Vec<_> = signed_sizes(cx, before)?
        .into_iter()
        .zip(signed_sizes(cx, after)?)
        .collect();
    resized(
        cx,
        padded(cx, input, &spacings(&none, &between, &none), filler)?,
        &margins,
        filler,
    )
}
