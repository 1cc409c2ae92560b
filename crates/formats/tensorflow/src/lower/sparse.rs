//! Sparse tensors, as lists of coordinates and values, and ragged ones, as values and row bounds.

use litesmith_compose::segments::{Combination, Segments, scatter};
use litesmith_compose::{Side, conjugate, search_sorted};

use super::prelude::*;
use super::scatter::true_positions;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("SparseToDense", to_dense).ignoring(&["validate_indices"]),
    Lowering::single("SparseTensorDenseAdd", add_to_dense),
    Lowering::single("SparseTensorDenseMatMul", times_dense),
    Lowering::multiple("SparseReshape", reshape),
    Lowering::multiple("SparseReorder", reorder),
    Lowering::multiple("SparseFillEmptyRows", fill_empty_rows),
    Lowering::single("UnravelIndex", unravel_index),
    Lowering::multiple("RaggedRange", ragged_range),
    Lowering::single("RaggedTensorToTensor", ragged_to_dense)
        .ignoring(&["Tindex", "num_row_partition_tensors"]),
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

/// Where rows of these int32 lengths start, and then where the last ends.
fn bounds(cx: &Context, lengths: Value) -> Result<Value> {
    let lengths = cx.concatenate(&[cx.ints(&[0]), lengths], 0)?;
    cx.op(ops::Cumsum::default(), [lengths, cx.int(0)])
}

fn ragged_range(cx: &Context) -> Result<Vec<Value>> {
    let [starts, limits, steps] = cx.operands()?;
    let lengths = match cx.dtype(starts).is_float() {
        true => cx.ceil(cx.div(cx.sub(limits, starts)?, steps)?)?,
        false => cx.neg(cx.floor_div(cx.sub(starts, limits)?, steps)?)?,
    };
    let lengths = cx.flatten(cx.cast(cx.maximum(lengths, 0.0)?, DType::I32)?)?;
    let (bounds, places) = (
        bounds(cx, lengths)?,
        cx.count_to(cx.sum(lengths, &[0], false)?)?,
    );
    let row = |x| cx.expand_dims(x, &[0]);
    let rows = cx.sub(
        cx.flatten(search_sorted(cx, row(bounds)?, row(places)?, Side::Right)?)?,
        1.0,
    )?;
    let each = |x| cx.gather(cx.broadcast_to(x, &cx.shape(lengths), &[lengths])?, rows, 0);
    let offsets = cx.cast(
        cx.sub(places, cx.gather(bounds, rows, 0)?)?,
        cx.dtype(starts),
    )?;
    let values = cx.add(each(starts)?, cx.mul(offsets, each(steps)?)?)?;
    Ok(vec![
        cx.cast(bounds, cx.attribute_or("Tsplits", DType::I64)?)?,
        values,
    ])
}

/// The int32 bounds of the rows along each ragged axis, outermost first.
fn partitions(cx: &Context, tensors: &[Value]) -> Result<Vec<Value>> {
    let kinds: Vec<String> = cx.attribute("row_partition_types")?;
    let (mut all, mut rows) = (Vec::new(), None);
    for (kind, &tensor) in kinds.iter().zip(tensors) {
        let tensor = cx.cast(tensor, DType::I32)?;
        rows = Some(match (kind.as_str(), rows) {
            ("FIRST_DIM_SIZE", None) => tensor,
            ("ROW_SPLITS", _) => {
                all.push(tensor);
                cx.reduce_max(tensor, &[0], false)?
            }
            ("VALUE_ROWIDS", Some(rows)) => {
                all.push(bounds(cx, Segments::new(cx, tensor, rows)?.sizes(cx)?)?);
                cx.dim_value(&cx.dim(tensor, 0)?, &[tensor])?
            }
            _ => return Err(fault!("the row partitions {kinds:?} are not supported")),
        });
    }
    Ok(all)
}

/// Follows each place of the result down through the rows. One that is missing leads to an empty
/// row past the last, and in the end to a slice of default values.
fn ragged_to_dense(cx: &Context) -> Result<Value> {
    let (shape, values, default) = (cx.operand(0)?, cx.operand(1)?, cx.operand(2)?);
    let partitions = partitions(cx, &cx.all_operands()?[3..])?;
    let stated = match cx.rank(shape) {
        0 => Vec::new(),
        _ => cx.constant_ints(shape, "the shape")?,
    };
    let size = |axis: usize, natural| match stated.get(axis) {
        Some(&size @ 0..) => cx.int(size),
        _ => natural,
    };
    let outermost = *partitions
        .first()
        .ok_or_else(|| fault!("it has no ragged axis"))?;
    let rows = cx.dim_value(&(cx.dim(outermost, 0)? - 1), &[outermost])?;
    let mut sources = cx.minimum(cx.count_to(size(0, rows))?, rows)?;
    for (axis, &starts) in (1..).zip(&partitions) {
        let (count, total) = (cx.dim(starts, 0)?, cx.reduce_max(starts, &[0], true)?);
        let ends = cx.slice(cx.concatenate(&[starts, total], 0)?, 0, 1, count)?;
        let longest = cx.reduce_max(cx.sub(ends, starts)?, &[0], false)?;
        let each = |bounds| cx.append_axes(cx.gather(bounds, sources, 0)?, 1);
        let places = cx.add(each(starts)?, cx.count_to(size(axis, longest))?)?;
        sources = cx.select(cx.less(places, each(ends)?)?, places, total)?;
    }
    let mut slice = cx.shape(values).to_vec();
    let inner = stated
        .iter()
        .skip(partitions.len() + 1)
        .zip(slice.iter().skip(1));
    ensure!(
        !slice.is_empty()
            && inner
                .into_iter()
                .all(|(&stated, size)| stated < 0 || *size == stated),
        "resizing the axes that are not ragged is not supported"
    );
    slice[0] = Dim::new(1);
    let filler = cx.broadcast_to(default, &slice, &[values])?;
    cx.gather(cx.concatenate(&[values, filler], 0)?, sources, 0)
}
