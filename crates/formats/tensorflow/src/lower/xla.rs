//! XLA's operators, as JAX and TensorFlow's own bridge put them into graphs.

use litesmith_compose::Spacing;
use litesmith_stablehlo::{Convolution, Gathering, Product};
use litesmith_tensor::Bytes;

use super::prelude::*;
use crate::proto::decode;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("XlaDynamicUpdateSlice", |cx| {
        direct(cx, ops::DynamicUpdateSlice)
    }),
    Lowering::general("XlaCallModule", |cx| {
        cx.call(cx.attribute("module")?, cx.items())
    })
    .despite_failures(),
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
    #[prost(uint32, repeated, tag = "6")]
    index_batching: Vec<u32>,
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

fn dynamic_slice(cx: &Context) -> Result<Value> {
    let [input, starts, sizes] = cx.operands()?;
    let starts: Vec<_> = (0..cx.rank(input))
        .map(|axis| cx.at(starts, 0, axis))
        .collect::<Result<_>>()?;
    litesmith_stablehlo::dynamic_slice(cx, input, &starts, &cx.sizes_in(sizes)?)
}

fn gather(cx: &Context) -> Result<Value> {
    let ([input, starts, sizes], axes) = (cx.operands()?, dimension_numbers::<GatherAxes>(cx)?);
    let described = Gathering {
        offsets: joined(&[&axes.offsets]),
        collapsed: joined(&[&axes.collapsed]),
        indexed: joined(&[&axes.indexed]),
        index_vector: axes.index_vector as usize,
        batch: [joined(&[&axes.batching]), joined(&[&axes.index_batching])],
    };
    described.gather(cx, input, starts, &cx.sizes_in(sizes)?)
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
    let axes = dimension_numbers::<DotAxes>(cx)?;
    let batch = [axes.left_batch, axes.right_batch].map(|list| joined(&[&list]));
    let summed = [axes.left_summed, axes.right_summed].map(|list| joined(&[&list]));
    Product { batch, summed }.apply(cx, factors(cx)?)
}

fn convolve(cx: &Context) -> Result<Value> {
    let ([input, filter], axes) = (factors(cx)?, dimension_numbers::<ConvolutionAxes>(cx)?);
    let list = |position| cx.constant_ints(cx.operand(position)?, "strides, padding and dilations");
    let step = |step: i64| step.clamp(0, i32::MAX.into()) as usize;
    let steps = |position| list(position).map(|steps| steps.into_iter().map(step).collect());
    let described = Convolution {
        input: joined(&[
            &[axes.input_batch],
            &axes.input_space,
            &[axes.input_channels],
        ]),
        filter: joined(&[
            &axes.filter_space,
            &[axes.filter_inputs, axes.filter_outputs],
        ]),
        output: joined(&[
            &[axes.output_batch],
            &axes.output_space,
            &[axes.output_channels],
        ]),
        strides: steps(2)?,
        spreads: steps(4)?,
        dilations: steps(5)?,
        margins: list(3)?
            .as_chunks()
            .0
            .iter()
            .map(|&[before, after]| (before.into(), after.into()))
            .collect(),
        batch_groups: cx.attribute_or("batch_group_count", 1)?,
    };
    described.apply(cx, input, filter)
}
