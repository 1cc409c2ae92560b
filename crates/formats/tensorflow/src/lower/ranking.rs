//! Operators that order, search or tell apart elements.

use litesmith_compose::Extreme::{Largest, Smallest};
use litesmith_compose::segments::Segments;
use litesmith_compose::{Side, search_sorted, true_positions};
use litesmith_ir::resolve_axis;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("TopK", |cx| top(cx, cx.int(small(cx, "k", 0)?.into())))
        .ignoring(&["sorted"]),
    Lowering::multiple("TopKV2", |cx| top(cx, cx.operand(1)?)).ignoring(&["sorted", "Tk"]),
    Lowering::multiple("ApproxTopK", approximate_top)
        .ignoring(&["recall_target", "reduction_input_size_override"]),
    Lowering::single("NthElement", nth),
    Lowering::single("InTopK", |cx| {
        is_in_top(cx, cx.int(small(cx, "k", 0)?.into()))
    }),
    Lowering::single("InTopKV2", |cx| is_in_top(cx, cx.operand(2)?)),
    Lowering::single("LowerBound", |cx| search(cx, Side::Left)),
    Lowering::single("UpperBound", |cx| search(cx, Side::Right)),
    Lowering::single("Bucketize", |cx| {
        direct(
            cx,
            ops::Bucketize {
                boundaries: cx.attribute("boundaries")?,
            },
        )
    }),
    Lowering::multiple("Unique", unique),
    Lowering::multiple("UniqueV2", unique),
    Lowering::multiple("UniqueWithCounts", unique),
    Lowering::multiple("UniqueWithCountsV2", unique),
    Lowering::multiple("ListDiff", difference),
];

fn top(cx: &Context, count: Value) -> Result<Vec<Value>> {
    let count = cx.reshape(cx.cast(count, DType::I32)?, &[])?;
    let best = cx.multi(ops::TopK, [cx.operand(0)?, count])?;
    Ok(vec![
        best[0],
        cx.cast(best[1], cx.attribute_or("index_type", DType::I32)?)?,
    ])
}

/// The `count` largest along the last axis, or else the smallest, and their positions.
fn extremes(cx: &Context, x: Value, count: Value, largest: bool) -> Result<[Value; 2]> {
    let extreme = if largest { Largest } else { Smallest };
    extreme.take(cx, x, count, cx.rank(x).saturating_sub(1))
}

/// The exact answer meets any recall.
fn approximate_top(cx: &Context) -> Result<Vec<Value>> {
    let [input] = cx.operands()?;
    ensure!(
        cx.attribute_or("aggregate_to_topk", true)?,
        "aggregate_to_topk = false is not supported"
    );
    let axis = resolve_axis(small(cx, "reduction_dimension", -1)?, cx.rank(input))?;
    let swapped = |x| cx.swap_axes(x, axis, cx.rank(input) - 1);
    let count = cx.int(small(cx, "k", 0)?.into());
    let best = extremes(
        cx,
        swapped(input)?,
        count,
        cx.attribute_or("is_max_k", true)?,
    )?;
    best.into_iter().map(swapped).collect()
}

fn nth(cx: &Context) -> Result<Value> {
    let [input, position] = cx.operands()?;
    let [best, _] = extremes(
        cx,
        input,
        cx.add(position, 1.0)?,
        cx.attribute_or("reverse", false)?,
    )?;
    cx.gather(best, position, cx.rank(best) - 1)
}

/// Classes that tie at the boundary all count. A row that is not finite has no top.
fn is_in_top(cx: &Context, count: Value) -> Result<Value> {
    let (scores, targets) = (cx.operand(0)?, cx.append_axes(cx.operand(1)?, 1)?);
    let [_, classes] = cx.dims(scores)?;
    let last = cx.dim_as(cx.dtype(targets), &(classes - 1), &[scores])?;
    let own = cx.gather_paired(scores, cx.clamp(targets, 0.0, last)?, 1)?;
    let better = cx.sum(
        cx.cast(cx.greater(scores, own)?, cx.dtype(count))?,
        &[1],
        false,
    )?;
    let is_finite = litesmith_compose::elementary::is_finite(cx, scores)?;
    let is_valid = cx.reduce_all(
        cx.and(is_finite, cx.within(targets, 0.0, last)?)?,
        &[1],
        false,
    )?;
    cx.and(is_valid, cx.less(better, count)?)
}

fn search(cx: &Context, side: Side) -> Result<Value> {
    let [sequences, values] = cx.operands()?;
    cx.cast(
        search_sorted(cx, sequences, values, side)?,
        cx.attribute_or("out_type", DType::I32)?,
    )
}

/// Gives the distinct elements or slices, the position of each among them, and their counts.
fn unique(cx: &Context) -> Result<Vec<Value>> {
    let input = cx.operand(0)?;
    let axis = cx
        .operand(1)
        .ok()
        .filter(|&axis| cx.shape(axis).count() != 0);
    let axis = axis.map_or(Ok(0), |axis| cx.constant_axis(axis, input))?;
    let distinct = |x| {
        cx.multi(
            ops::Unique {
                index_type: DType::I32,
            },
            [x],
        )
    };
    let mut results = if cx.rank(input) == 1 {
        distinct(input)?
    } else {
        let mut results = distinct(first_equal(cx, cx.swap_axes(input, 0, axis)?)?)?;
        results[0] = cx.gather(input, results[0], axis)?;
        results
    };
    let count = cx.dim_value(&cx.dim(results[0], axis)?, &results)?;
    results.push(Segments::new(cx, results[1], count)?.sizes(cx)?);
    let dtype = cx.attribute_or("out_idx", DType::I32)?;
    Ok(vec![
        results[0],
        cx.cast(results[1], dtype)?,
        cx.cast(results[2], dtype)?,
    ])
}

/// For each slice along the first axis, the position of the first that equals it.
fn first_equal(cx: &Context, slices: Value) -> Result<Value> {
    let shape = cx.shape(slices);
    let rows = cx.reshape(slices, &[shape[0].clone(), shape[1..].iter().product()])?;
    let same = cx.reduce_all(cx.equal(cx.expand_dims(rows, &[1])?, rows)?, &[2], false)?;
    Largest.position(cx, cx.cast(same, DType::I32)?, 1)
}

fn difference(cx: &Context) -> Result<Vec<Value>> {
    let [kept, removed] = cx.operands()?;
    let differ = cx.not_equal(cx.append_axes(kept, 1)?, removed)?;
    let positions = true_positions(cx, cx.reduce_all(differ, &[1], false)?)?;
    let dtype = cx.attribute_or("out_idx", DType::I32)?;
    Ok(vec![
        cx.gather(kept, positions, 0)?,
        cx.cast(positions, dtype)?,
    ])
}
