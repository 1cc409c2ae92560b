//! Ragged tensors, as values and the bounds of their rows.

use litesmith_compose::segments::Segments;
use litesmith_compose::{Side, search_sorted};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("RaggedRange", ragged_range),
    Lowering::multiple("RaggedGather", ragged_gather).ignoring(&[
        "Tvalues",
        "Tsplits",
        "PARAMS_RAGGED_RANK",
        "OUTPUT_RAGGED_RANK",
    ]),
    Lowering::multiple("RaggedTensorToSparse", ragged_to_sparse)
        .ignoring(&["Tsplits", "RAGGED_RANK"]),
    Lowering::single("RaggedTensorToTensor", ragged_to_dense)
        .ignoring(&["Tindex", "num_row_partition_tensors"]),
];

/// Where rows of these int32 lengths start, and then where the last ends.
fn bounds(cx: &Context, lengths: Value) -> Result<Value> {
    let lengths = cx.concatenate(&[cx.ints(&[0]), lengths], 0)?;
    cx.op(ops::Cumsum::default(), [lengths, cx.int(0)])
}

/// For each element of the rows with these int32 bounds, its row and its place within that.
fn members(cx: &Context, bounds: Value) -> Result<[Value; 2]> {
    let places = cx.count_to(cx.reduce_max(bounds, &[0], false)?)?;
    let row = |x| cx.expand_dims(x, &[0]);
    let rows = cx.sub(
        cx.flatten(search_sorted(cx, row(bounds)?, row(places)?, Side::Right)?)?,
        1.0,
    )?;
    Ok([rows, cx.sub(places, cx.gather(bounds, rows, 0)?)?])
}

fn ragged_range(cx: &Context) -> Result<Vec<Value>> {
    let [starts, limits, steps] = cx.operands()?;
    let lengths = match cx.dtype(starts).is_float() {
        true => cx.ceil(cx.div(cx.sub(limits, starts)?, steps)?)?,
        false => cx.neg(cx.floor_div(cx.sub(starts, limits)?, steps)?)?,
    };
    let lengths = cx.flatten(cx.cast(cx.maximum(lengths, 0.0)?, DType::I32)?)?;
    let bounds = bounds(cx, lengths)?;
    let [rows, offsets] = members(cx, bounds)?;
    let each = |x| cx.gather(cx.broadcast_to(x, &cx.shape(lengths), &[lengths])?, rows, 0);
    let offsets = cx.cast(offsets, cx.dtype(starts))?;
    let values = cx.add(each(starts)?, cx.mul(offsets, each(steps)?)?)?;
    Ok(vec![
        cx.cast(bounds, cx.attribute_or("Tsplits", DType::I64)?)?,
        values,
    ])
}

/// The inputs are the bounds along each ragged axis, the values, and the indices of rows.
fn ragged_gather(cx: &Context) -> Result<Vec<Value>> {
    let [partitions @ .., values, indices] = &cx.all_operands()?[..] else {
        return Err(fault!("it needs values and indices"));
    };
    let (dtype, shape) = (cx.dtype(cx.operand(0)?), cx.shape(*indices));
    let mut results = Vec::new();
    for axis in 1..shape.len() {
        let rows = cx.iota(&(shape[..axis].iter().product::<Dim>() + 1), &[*indices])?;
        results.push(cx.cast(
            cx.mul(rows, cx.dim_value(&shape[axis], &[*indices])?)?,
            dtype,
        )?);
    }
    let mut sources = cx.flatten(cx.cast(*indices, DType::I32)?)?;
    for &partition in partitions {
        let at = |rows| cx.gather(cx.cast(partition, DType::I32)?, rows, 0);
        let bounds = bounds(cx, cx.sub(at(cx.add(sources, 1.0)?)?, at(sources)?)?)?;
        let [rows, offsets] = members(cx, bounds)?;
        sources = cx.add(cx.gather(at(sources)?, rows, 0)?, offsets)?;
        results.push(cx.cast(bounds, dtype)?);
    }
    results.push(cx.gather(*values, sources, 0)?);
    Ok(results)
}

/// Gives the coordinates, the values and the shape that holds them.
fn ragged_to_sparse(cx: &Context) -> Result<Vec<Value>> {
    let [partitions @ .., values] = &cx.all_operands()?[..] else {
        return Err(fault!("it needs values"));
    };
    let ([count], mut coordinates, mut sizes) = (cx.dims(*values)?, Vec::new(), Vec::new());
    let mut places = cx.iota(&count, &[*values])?;
    for &partition in partitions.iter().rev() {
        let [rows, offsets] = members(cx, cx.cast(partition, DType::I32)?)?;
        let lengths = cx.concatenate(&[cx.ints(&[0]), cx.add(offsets, 1.0)?], 0)?;
        sizes.insert(0, cx.reduce_max(lengths, &[0], false)?);
        coordinates.insert(0, cx.gather(offsets, places, 0)?);
        places = cx.gather(rows, places, 0)?;
    }
    coordinates.insert(0, places);
    let outermost = cx.operand(0)?;
    sizes.insert(0, cx.dim_value(&(cx.dim(outermost, 0)? - 1), &[outermost])?);
    let long = |parts, axis| cx.cast(cx.pack(parts, axis)?, DType::I64);
    Ok(vec![long(&coordinates, 1)?, *values, long(&sizes, 0)?])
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
