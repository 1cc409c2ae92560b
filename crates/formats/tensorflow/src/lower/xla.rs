//! XLA's operators, as JAX and TensorFlow's own bridge put them into graphs.

use litesmith_compose::{Border, Channels, Sliding, Spacing, convolution, einsum, gather_blocks};
use litesmith_tensor::Bytes;

use super::prelude::*;
use crate::proto::decode;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("XlaDynamicUpdateSlice", |cx| {
        direct(cx, ops::DynamicUpdateSlice)
    }),
    Lowering::single("XlaDynamicSlice", dynamic_slice),
    Lowering::single("XlaGather", gather).ignoring(&["indices_are_sorted"]),
    Lowering::single("XlaPad", pad),
    Lowering::single("XlaDot", dot).ignoring(PRODUCT_HINTS),
    Lowering::single("XlaDotV2", dot).ignoring(PRODUCT_HINTS),
    Lowering::single("XlaConv", convolve).ignoring(PRODUCT_HINTS),
    Lowering::single("XlaConvV2", convolve).ignoring(PRODUCT_HINTS),
];

const PRODUCT_HINTS: &[&str] = &["LhsT", "RhsT", "precision_config"];

/// XLA's `GatherDimensionNumbers`.
#[derive(prost::Message)]
struct GatherAxes {
    #[prost(uint32, repeated, tag = "1")]
    offsets: Vec<u32>,
    #[prost(uint32, repeated, tag = "2")]
    collapsed: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    indexed: Vec<u32>,
    #[prost(uint32, tag = "4")]
    index_vector: u32,
    #[prost(uint32, repeated, tag = "5")]
    batching: Vec<u32>,
}

/// XLA's `DotDimensionNumbers`.
#[derive(prost::Message)]
struct DotAxes {
    #[prost(uint32, repeated, tag = "1")]
    left_summed: Vec<u32>,
    #[prost(uint32, repeated, tag = "2")]
    right_summed: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    left_batch: Vec<u32>,
    #[prost(uint32, repeated, tag = "4")]
    right_batch: Vec<u32>,
}

/// XLA's `ConvolutionDimensionNumbers`.
#[derive(prost::Message)]
struct ConvolutionAxes {
    #[prost(uint32, tag = "3")]
    filter_inputs: u32,
    #[prost(uint32, tag = "4")]
    filter_outputs: u32,
    #[prost(uint32, repeated, tag = "6")]
    filter_space: Vec<u32>,
    #[prost(uint32, tag = "7")]
    input_batch: u32,
    #[prost(uint32, tag = "8")]
    input_channels: u32,
    #[prost(uint32, tag = "9")]
    output_batch: u32,
    #[prost(uint32, tag = "10")]
    output_channels: u32,
    #[prost(uint32, repeated, tag = "11")]
    input_space: Vec<u32>,
    #[prost(uint32, repeated, tag = "12")]
    output_space: Vec<u32>,
}

fn dimension_numbers<M: prost::Message + Default>(cx: &Context) -> Result<M> {
    decode(&cx.attribute::<Bytes>("dimension_numbers")?)
        .map_err(|flaw| fault!("dimension_numbers: {flaw}"))
}

fn joined(lists: &[&[u32]]) -> Vec<usize> {
    lists
        .concat()
        .into_iter()
        .map(|axis| axis as usize)
        .collect()
}

/// Moves each axis of `value` to its entry in `places`.
fn scattered(cx: &Context, value: Value, places: &[usize]) -> Result<Value> {
    let mut order: Vec<_> = (0..places.len()).collect();
    order.sort_by_key(|&axis| places[axis]);
    cx.transpose(value, &order)
}

fn dynamic_slice(cx: &Context) -> Result<Value> {
    let [input, starts, sizes] = cx.operands()?;
    let (shape, sizes) = (cx.shape(input), cx.sizes_in(sizes)?);
    let slack: Vec<_> = shape
        .iter()
        .zip(&sizes)
        .map(|(whole, part)| whole - part)
        .collect();
    let starts = cx.clamp(
        cx.cast(starts, DType::I32)?,
        0.0,
        cx.dims_value(&slack, &[input])?,
    )?;
    cx.op(
        ops::Slice,
        [input, starts, cx.dims_value(&sizes, &[input])?],
    )
}

fn gather(cx: &Context) -> Result<Value> {
    let ([input, mut starts, sizes], axes) = (cx.operands()?, dimension_numbers::<GatherAxes>(cx)?);
    ensure!(
        axes.batching.is_empty(),
        "batching dimensions are not supported"
    );
    let vector = axes.index_vector as usize;
    if vector == cx.rank(starts) {
        starts = cx.append_axes(starts, 1)?;
    }
    let order: Vec<_> = (0..cx.rank(starts))
        .filter(|&axis| axis != vector)
        .chain([vector])
        .collect();
    let (starts, batch) = (cx.transpose(starts, &order)?, order.len() - 1);
    let blocks = gather_blocks(
        cx,
        input,
        starts,
        &joined(&[&axes.indexed]),
        &cx.sizes_in(sizes)?,
    )?;
    let collapsed: Vec<_> = axes
        .collapsed
        .iter()
        .map(|&axis| batch + axis as usize)
        .collect();
    let (blocks, offsets) = (cx.squeeze(blocks, &collapsed)?, joined(&[&axes.offsets]));
    let mut places: Vec<_> = (0..cx.rank(blocks))
        .filter(|axis| !offsets.contains(axis))
        .collect();
    places.extend(offsets);
    scattered(cx, blocks, &places)
}

fn pad(cx: &Context) -> Result<Value> {
    let [mut input, filler, before, after, between] = cx.operands()?;
    let amounts = |list| cx.constant_ints(list, "the padding");
    let all = amounts(before)?
        .into_iter()
        .zip(amounts(between)?)
        .zip(amounts(after)?);
    for (axis, ((before, between), after)) in all.enumerate() {
        input = Spacing {
            before,
            between,
            after,
        }
        .apply(cx, input, axis, filler)?;
    }
    Ok(input)
}

/// The first two inputs, in the type of the result.
fn factors(cx: &Context) -> Result<[Value; 2]> {
    let (left, right) = (cx.operand(0)?, cx.operand(1)?);
    let dtype = cx.attribute_or("preferred_element_type", cx.dtype(left))?;
    Ok([cx.cast(left, dtype)?, cx.cast(right, dtype)?])
}

fn dot(cx: &Context) -> Result<Value> {
    let (factors, axes) = (factors(cx)?, dimension_numbers::<DotAxes>(cx)?);
    let left_paired = joined(&[&axes.left_batch, &axes.left_summed]);
    let right_paired = joined(&[&axes.right_batch, &axes.right_summed]);
    let mut unused = ('a'..='z').chain('A'..='Z');
    let paired: Vec<_> = unused.by_ref().take(left_paired.len()).collect();
    let mut result: String = paired.iter().take(axes.left_batch.len()).collect();
    let mut labels = |factor, own: Vec<usize>| {
        let label = |axis| match own.iter().position(|&known| known == axis) {
            Some(place) => paired.get(place).copied(),
            None => unused.next().inspect(|&free| result.push(free)),
        };
        let labels: Option<String> = (0..cx.rank(factor)).map(label).collect();
        labels.ok_or_else(|| fault!("the axes do not pair up"))
    };
    let (left, right) = (
        labels(factors[0], left_paired)?,
        labels(factors[1], right_paired)?,
    );
    einsum(cx, &format!("{left},{right}->{result}"), &factors)
}

fn convolve(cx: &Context) -> Result<Value> {
    let ([input, filter], axes) = (factors(cx)?, dimension_numbers::<ConvolutionAxes>(cx)?);
    ensure!(
        cx.attribute_or("batch_group_count", 1_i64)? == 1,
        "groups in the batch are not supported"
    );
    let list = |position| cx.constant_ints(cx.operand(position)?, "strides, padding and dilations");
    let steps = |position| {
        Ok::<_, litesmith_ir::Fault>(
            list(position)?
                .into_iter()
                .map(|step| step as usize)
                .collect(),
        )
    };
    let mut input = cx.transpose(
        input,
        &joined(&[
            &[axes.input_batch],
            &axes.input_space,
            &[axes.input_channels],
        ]),
    )?;
    let filter = cx.transpose(
        filter,
        &joined(&[
            &axes.filter_space,
            &[axes.filter_inputs, axes.filter_outputs],
        ]),
    )?;
    let zero = cx.scalar(cx.dtype(input), 0.0)?;
    for (axis, (&[before, after], dilation)) in
        (1..).zip(list(3)?.as_chunks().0.iter().zip(list(4)?))
    {
        let between = dilation.saturating_sub(1);
        input = Spacing {
            before,
            between,
            after,
        }
        .apply(cx, input, axis, zero)?;
    }
    let sliding = Sliding {
        strides: steps(2)?,
        dilations: steps(5)?,
        border: Border::Valid,
        channels: Channels::Last,
    };
    let places = joined(&[
        &[axes.output_batch],
        &axes.output_space,
        &[axes.output_channels],
    ]);
    scattered(cx, convolution(cx, input, filter, &sliding)?, &places)
}
