//! Sparse tensors, as lists of coordinates and values.

use litesmith_compose::segments::{Combination, Segments, scatter, scatter_into_zeros};
use litesmith_compose::{Extreme, conjugate, true_positions};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("SparseToDense", to_dense).ignoring(&["validate_indices"]),
    Lowering::single("SparseTensorDenseAdd", add_to_dense),
    Lowering::single("SparseTensorDenseMatMul", times_dense),
    Lowering::multiple("SparseReshape", reshape),
    Lowering::multiple("SparseReorder", reorder),
    Lowering::multiple("SparseFillEmptyRows", fill_empty_rows),
    Lowering::single("UnravelIndex", unravel_index),
    Lowering::single("SparseReduceSum", sum),
    Lowering::multiple("CTCGreedyDecoder", best_path),
];

fn to_dense(cx: &Context) -> Result<Value> {
    let [indices, shape, values, default] = cx.operands()?;
    let coordinates = cx.append_axes(indices, 2_usize.saturating_sub(cx.rank(indices)))?;
    let values = cx.broadcast_to(values, &[cx.dim(coordinates, 0)?], &[indices])?;
    scatter(
        cx,
        cx.op(ops::Fill, [shape, default])?,
        coordinates,
        values,
        None,
    )
}

fn add_to_dense(cx: &Context) -> Result<Value> {
    let [coordinates, values, _, dense] = cx.operands()?;
    scatter(cx, dense, coordinates, values, Some(Combination::Sum))
}

fn sum(cx: &Context) -> Result<Value> {
    let [coordinates, values, shape, axes] = cx.operands()?;
    let keep_dims = cx.attribute_or("keep_dims", false)?;
    cx.op(
        ops::Sum { keep_dims },
        [scatter_into_zeros(cx, coordinates, values, shape)?, axes],
    )
}

fn times_dense(cx: &Context) -> Result<Value> {
    let [coordinates, mut values, shape, mut dense] = cx.operands()?;
    let ([mut rows, mut columns], [mut height, width]) =
        (cx.components(coordinates)?, cx.components(shape)?);
    if cx.attribute_or("adjoint_a", false)? {
        (rows, columns, height, values) = (columns, rows, width, conjugate(cx, values)?);
    }
    if cx.attribute_or("adjoint_b", false)? {
        dense = conjugate(cx, cx.swap_axes(dense, 0, 1)?)?;
    }
    let products = cx.mul(cx.gather(dense, columns, 0)?, cx.append_axes(values, 1)?)?;
    Segments::new(cx, rows, height)?.combine(cx, products, Combination::Sum)
}

/// How far apart neighbours along each axis of a shape are, in row-major order.
fn strides(cx: &Context, shape: Value) -> Result<Value> {
    let combine = &|x, y| cx.mul(x, y);
    litesmith_compose::Scan {
        combine,
        neutral: 1.0,
        exclusive: true,
        reverse: true,
    }
    .apply(cx, shape, 0)
}

/// The row-major places of a list of coordinates.
fn ravel(cx: &Context, coordinates: Value, shape: Value) -> Result<Value> {
    cx.sum(cx.mul(coordinates, strides(cx, shape)?)?, &[1], false)
}

/// The coordinates of row-major places, along a new last axis.
fn unravel(cx: &Context, places: Value, shape: Value) -> Result<Value> {
    cx.floor_mod(
        cx.floor_div(cx.append_axes(places, 1)?, strides(cx, shape)?)?,
        shape,
    )
}

fn unravel_index(cx: &Context) -> Result<Value> {
    let [places, shape] = cx.operands()?;
    cx.swap_axes(unravel(cx, places, shape)?, 0, cx.rank(places))
}

fn reshape(cx: &Context) -> Result<Vec<Value>> {
    let [coordinates, from, to] = cx.operands()?;
    let count = |shape| cx.reduce_prod(shape, &[0], false);
    let rest = cx.floor_div(count(from)?, cx.maximum(cx.neg(count(to)?)?, 1.0)?)?;
    let to = cx.select(cx.less(to, 0.0)?, rest, to)?;
    Ok(vec![unravel(cx, ravel(cx, coordinates, from)?, to)?, to])
}

/// The order that sorts a vector of integers, and keeps that of equal ones.
fn ascending(cx: &Context, keys: Value) -> Result<Value> {
    let count = cx.dim_value(&cx.dim(keys, 0)?, &[keys])?;
    Ok(cx.multi(ops::TopK, [cx.neg(keys)?, count])?[1])
}

fn reorder(cx: &Context) -> Result<Vec<Value>> {
    let [coordinates, values, shape] = cx.operands()?;
    let order = ascending(cx, ravel(cx, coordinates, shape)?)?;
    Ok(vec![
        cx.gather(coordinates, order, 0)?,
        cx.gather(values, order, 0)?,
    ])
}

/// Gives the coordinates and the values, which rows were empty, and where each old value went.
fn fill_empty_rows(cx: &Context) -> Result<Vec<Value>> {
    let [coordinates, values, shape, default] = cx.operands()?;
    let [count, rank] = cx.dims(coordinates)?;
    let rows = Segments::new(cx, cx.at(coordinates, 1, 0)?, cx.at(shape, 0, 0)?)?;
    let is_empty = cx.equal(rows.sizes(cx)?, 0.0)?;
    let empty = cx.cast(true_positions(cx, is_empty)?, DType::I64)?;
    let added = cx.pad_axis(cx.append_axes(empty, 1)?, 1, (Dim::new(0), rank - 1), 0.0)?;
    let coordinates = cx.concatenate(&[coordinates, added], 0)?;
    let values = cx.concatenate(
        &[
            values,
            cx.broadcast_to(default, &cx.shape(empty), &[empty])?,
        ],
        0,
    )?;
    let order = ascending(cx, cx.at(coordinates, 1, 0)?)?;
    let places = cx.cast(cx.slice(ascending(cx, order)?, 0, 0, count)?, DType::I64)?;
    Ok(vec![
        cx.gather(coordinates, order, 0)?,
        cx.gather(values, order, 0)?,
        is_empty,
        places,
    ])
}

/// The likeliest class at each time, less blanks and perhaps repeats, as a sparse matrix with a row
/// for each sequence; and then the negated sum of their logits.
fn best_path(cx: &Context) -> Result<Vec<Value>> {
    let [logits, lengths] = cx.operands()?;
    let logits = cx.swap_axes(logits, 0, 1)?;
    let [batch, time, classes] = cx.dims(logits)?;
    let blank = match small(cx, "blank_index", -1)? {
        from_end @ ..0 => classes + from_end,
        index => index.into(),
    };
    let best = Extreme::Largest.position(cx, logits, 2)?;
    let is_within = cx.less(cx.iota(&time, &[logits])?, cx.append_axes(lengths, 1)?)?;
    let mut is_kept = cx.and(
        is_within,
        cx.not_equal(best, cx.dim_value(&blank, &[logits])?)?,
    )?;
    if cx.attribute_or("merge_repeated", false)? {
        let delayed = cx.pad_axis(best, 1, (Dim::new(1), Dim::new(0)), -1.0)?;
        is_kept = cx.and(
            is_kept,
            cx.not_equal(best, cx.slice(delayed, 1, 0, &time)?)?,
        )?;
    }
    let earlier = ops::Cumsum {
        exclusive: true,
        reverse: false,
    };
    let ones = cx.cast(is_kept, DType::I32)?;
    let kept = true_positions(cx, is_kept)?;
    let listed = |all| cx.cast(cx.gather(cx.flatten(all)?, kept, 0)?, DType::I64);
    let rows = cx.cast(
        cx.floor_div(kept, cx.dim_value(&time, &[logits])?)?,
        DType::I64,
    )?;
    let longest = cx.reduce_max(cx.sum(ones, &[1], false)?, &[0], false)?;
    let scores = cx.select(is_within, cx.reduce_max(logits, &[2], false)?, 0.0)?;
    Ok(vec![
        cx.pack(&[rows, listed(cx.op(earlier, [ones, cx.int(1)])?)?], 1)?,
        listed(best)?,
        cx.cast(
            cx.pack(&[cx.dim_value(&batch, &[logits])?, longest], 0)?,
            DType::I64,
        )?,
        cx.neg(cx.sum(scores, &[1], true)?)?,
    ])
}
