//! Operators that write elements by position or by index.

use litesmith_compose::segments::{Combination, Segments, scatter, scatter_into_zeros};
use litesmith_compose::true_positions;

use super::indexing::{masks, require_valid_indices};
use super::patches::places;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("ScatterNd", into_zeros),
    Lowering::single("TensorScatterUpdate", |cx| into_tensor(cx, None)),
    Lowering::single("TensorScatterAdd", |cx| {
        into_tensor(cx, Some(Combination::Sum))
    }),
    Lowering::single("ScatterNdNonAliasingAdd", |cx| {
        into_tensor(cx, Some(Combination::Sum))
    }),
    Lowering::single("TensorScatterSub", |cx| subtract(cx, coordinates(cx)?)),
    Lowering::single("TensorScatterMax", |cx| {
        into_tensor(cx, Some(Combination::Maximum))
    }),
    Lowering::single("TensorScatterMin", |cx| {
        into_tensor(cx, Some(Combination::Minimum))
    }),
    Lowering::single("InplaceUpdate", |cx| into_rows(cx, None)),
    Lowering::single("InplaceAdd", |cx| into_rows(cx, Some(Combination::Sum))),
    Lowering::single("InplaceSub", |cx| {
        subtract(cx, cx.append_axes(cx.operand(1)?, 1)?)
    }),
    Lowering::single("TensorStridedSliceUpdate", |cx| {
        with_slice_replaced(cx, cx.operand(0)?)
    })
    .ignoring(&["Index"]),
    Lowering::single("DynamicStitch", stitch),
    Lowering::single("ParallelDynamicStitch", stitch),
    Lowering::multiple("DynamicPartition", partition),
    Lowering::single("InvertPermutation", invert_permutation),
];

/// A vector of indices is a list of single coordinates.
pub(super) fn coordinates(cx: &Context) -> Result<Value> {
    require_valid_indices(cx)?;
    let indices = cx.operand(1)?;
    cx.append_axes(indices, usize::from(cx.rank(indices) == 1))
}

fn into_zeros(cx: &Context) -> Result<Value> {
    require_valid_indices(cx)?;
    let [indices, updates, shape] = cx.operands()?;
    let indices = cx.append_axes(indices, usize::from(cx.rank(indices) == 1))?;
    scatter_into_zeros(cx, indices, updates, shape)
}

fn into_tensor(cx: &Context, combination: Option<Combination>) -> Result<Value> {
    let [input, _, updates] = cx.operands()?;
    scatter(cx, input, coordinates(cx)?, updates, combination)
}

fn into_rows(cx: &Context, combination: Option<Combination>) -> Result<Value> {
    let [input, rows, updates] = cx.operands()?;
    scatter(cx, input, cx.append_axes(rows, 1)?, updates, combination)
}

fn subtract(cx: &Context, coordinates: Value) -> Result<Value> {
    let [input, _, updates] = cx.operands()?;
    scatter(
        cx,
        input,
        coordinates,
        cx.sub(0.0, updates)?,
        Some(Combination::Sum),
    )
}

/// The slice of a tensor of places says where each new element goes.
pub(super) fn with_slice_replaced(cx: &Context, input: Value) -> Result<Value> {
    let (begin, end) = (cx.operand(1)?, cx.operand(2)?);
    let (strides, update) = (cx.operand(3)?, cx.operand(4)?);
    let dims = cx.shape(input);
    let places = cx.op(masks(cx)?, [places(cx, &dims)?, begin, end, strides])?;
    let update = cx.broadcast_to(update, &cx.shape(places), &[places])?;
    let updated = scatter(
        cx,
        cx.flatten(input)?,
        cx.append_axes(places, 1)?,
        update,
        None,
    )?;
    cx.reshape(updated, &dims)
}

/// The operands are lists of indices and then as many of slices. The last slice for a place stays.
fn stitch(cx: &Context) -> Result<Value> {
    let operands = cx.all_operands()?;
    ensure!(
        operands.len() % 2 == 0,
        "it needs slices for each list of indices"
    );
    let (indices, slices) = operands.split_at(operands.len() / 2);
    let joined = |parts: &[Value]| {
        let list = |(&part, &indices)| cx.merge_leading(part, cx.rank(indices));
        cx.concatenate(
            &parts
                .iter()
                .zip(indices)
                .map(list)
                .collect::<Result<Vec<_>>>()?,
            0,
        )
    };
    let latest = Segments::covering(cx, joined(indices)?)?.last_positions(cx)?;
    // TensorFlow leaves a place that no index names undefined.
    cx.gather(joined(slices)?, cx.maximum(latest, 0.0)?, 0)
}

fn partition(cx: &Context) -> Result<Vec<Value>> {
    let ([data, parts], count) = (cx.operands()?, cx.attribute::<usize>("num_partitions")?);
    ensure!(
        count <= litesmith_tensor::limits::RESULTS,
        "{count} parts are too many"
    );
    let (data, parts) = (cx.merge_leading(data, cx.rank(parts))?, cx.flatten(parts)?);
    let part = |number| {
        cx.gather(
            data,
            true_positions(cx, cx.equal(parts, number as f64)?)?,
            0,
        )
    };
    (0..count).map(part).collect()
}

fn invert_permutation(cx: &Context) -> Result<Value> {
    let [order] = cx.operands()?;
    let [length] = cx.dims(order)?;
    let places = Segments::new(cx, order, cx.dim_value(&length, &[order])?)?;
    cx.cast(places.last_positions(cx)?, cx.dtype(order))
}
