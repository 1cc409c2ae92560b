//! Stable sorting: by `TOPK_V2` where the comparator orders keys, and else by comparing all pairs.

use litesmith_compose::{Extreme, bits, move_axis};
use litesmith_ir::resolve_axis;
use litesmith_lower::source::{Function, Node, Operand};

use super::bits::reread;
use super::elementwise::totally_ordered;
use super::formula::{formula, is_total, producer, verb};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] =
    &[Lowering::multiple("sort", sort).ignoring(&["is_stable"])];

fn sort(cx: &Context) -> Result<Vec<Value>> {
    let (operands, [region]) = (own_operands(cx)?, regions(cx)?);
    let rank = cx.rank(cx.operand(0)?);
    let axis = resolve_axis(cx.attribute_or("dimension", -1_i64)?, rank)?;
    let mut rows: Vec<_> = operands
        .iter()
        .map(|&operand| move_axis(cx, operand, axis, rank - 1))
        .collect::<Result<_>>()?;
    let (function, count) = (
        cx.function(region),
        cx.dim_value(&cx.dim(cx.operand(0)?, axis)?, &rows)?,
    );
    let permuted = |rows: &[Value], key, extreme: Extreme| {
        let [_, order] = extreme.take(cx, key, count, rank - 1)?;
        rows.iter()
            .map(|&row| cx.gather_paired(row, order, rank - 1))
            .collect::<Result<Vec<_>>>()
    };
    let is_plain = function.parameters == 2 * rows.len() && function.results.len() == 1;
    match is_plain.then(|| comparisons(function)).flatten() {
        Some(comparisons) => {
            for comparison in comparisons.into_iter().rev() {
                let key = cx.broadcast_to(
                    evaluated(cx, function, comparison.inputs[0], &rows)?,
                    &cx.shape(rows[0]),
                    &rows,
                )?;
                let key = if is_total(comparison) {
                    totally_ordered(cx, key)?
                } else {
                    key
                };
                let extreme = if verb(comparison) == "GT" {
                    Extreme::Largest
                } else {
                    Extreme::Smallest
                };
                rows = permuted(&rows, comparable(cx, key)?, extreme)?;
            }
        }
        None => rows = permuted(&rows, places(cx, region, &rows)?, Extreme::Smallest)?,
    }
    rows.into_iter()
        .map(|row| move_axis(cx, row, rank - 1, axis))
        .collect()
}

/// Keys in the same order, in a type that LiteRT sorts.
fn comparable(b: &Builder, key: Value) -> Result<Value> {
    match b.dtype(key) {
        dtype @ (DType::U32 | DType::U64) => {
            let signed = reread(b, key, true)?;
            bits::xor(
                b,
                signed,
                b.scalar(b.dtype(signed), -(2_f64.powi(dtype.bits() as i32 - 1)))?,
            )
        }
        dtype if dtype.is_complex() => Err(fault!("complex keys are not supported")),
        dtype if !dtype.is_float() && dtype.bits() < 32 => b.cast(key, DType::I32),
        _ => Ok(key),
    }
}

/// The strict comparisons that a comparator makes in turn, each between one formula of the left
/// elements and the same of the right ones.
fn comparisons(function: &Function) -> Option<Vec<&Node>> {
    let parts = |operand, verbs: &[&str]| {
        let node = producer(function, operand).filter(|node| verbs.contains(&&*verb(node)))?;
        Some((node, <[Operand; 2]>::try_from(&node.inputs[..]).ok()?))
    };
    let compared = |operand, verbs: &[&str]| {
        let (node, sides) = parts(operand, verbs)?;
        let [left, right] = [0, 1].map(|side| {
            formula(function, sides[side], &|index| {
                (index % 2 == side).then_some(index / 2)
            })
        });
        (left == right).then_some((node, (left?, is_total(node))))
    };
    let (mut found, mut rest) = (Vec::new(), function.results[0]);
    while let Some((_, [first, tie])) = parts(rest, &["or"]) {
        let ((strict, key), (_, [equal, next])) =
            (compared(first, &["LT", "GT"])?, parts(tie, &["and"])?);
        found.push((compared(equal, &["EQ"])?.1 == key).then_some(strict)?);
        rest = next;
    }
    found.push(compared(rest, &["LT", "GT"])?.0);
    Some(found)
}

/// One value within a comparator, for whole rows. Its formula is known to be short.
fn evaluated(cx: &Context, function: &Function, operand: Operand, rows: &[Value]) -> Result<Value> {
    let node = match operand {
        Operand::Parameter(index) => return Ok(rows[index / 2]),
        Operand::Result { node, .. } => &function.nodes[node],
    };
    let inputs = node
        .inputs
        .iter()
        .map(|&input| evaluated(cx, function, input, rows).map(Item::from));
    let results = cx.lower_part(node, inputs.collect::<Result<_>>()?)?;
    cx.tensor(results.first().unwrap_or(&Item::Unused))
}

/// Each element's place: how many come before it, or tie with it and stand earlier.
fn places(cx: &Context, region: FunctionId, rows: &[Value]) -> Result<Value> {
    let rank = cx.rank(rows[0]);
    let sides = rows.iter().flat_map(|&row| {
        [
            cx.expand_dims(row, &[rank - 1]),
            cx.expand_dims(row, &[rank]),
        ]
    });
    let precedes = decide(cx, region, &sides.collect::<Result<Vec<_>>>()?)?;
    let (follows, numbers) = (
        cx.swap_axes(precedes, rank - 1, rank)?,
        cx.iota(&cx.dim(rows[0], rank - 1)?, rows)?,
    );
    let is_before = cx.select(
        cx.equal(precedes, follows)?,
        cx.less(numbers, cx.append_axes(numbers, 1)?)?,
        precedes,
    )?;
    cx.sum(cx.cast(is_before, DType::I32)?, &[rank], false)
}
