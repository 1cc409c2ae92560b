//! Layers that make one tensor of several, and one mask of theirs.

use litesmith_compose::einsum;
use litesmith_lower::Binary;

use super::normalization::unit_length;
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("Add", |cx| merge(cx, sum)),
    Lowering::general("Average", |cx| {
        merge(cx, |b, parts| {
            b.div(real(b, sum(b, parts)?)?, parts.len() as f64)
        })
    }),
    Lowering::general("Subtract", |cx| {
        merge(cx, |b, parts| match parts {
            [left, right] => b.sub(left.value, right.value),
            _ => Err(fault!("it takes two tensors")),
        })
    }),
    Lowering::general("Multiply", |cx| merge(cx, product)),
    Lowering::general("Maximum", |cx| {
        merge(cx, |b, parts| extreme(b, parts, |b, x, y| b.maximum(x, y)))
    }),
    Lowering::general("Minimum", |cx| {
        merge(cx, |b, parts| extreme(b, parts, |b, x, y| b.minimum(x, y)))
    }),
    Lowering::general("Concatenate", concatenate),
    Lowering::single("Dot", dot),
    // InceptionResNetV2's.
    Lowering::single("CustomScaleLayer", |cx| match &operands(cx)?[..] {
        [x, residual] => cx.add(
            x.value,
            cx.mul(residual.value, cx.attribute::<Number>("scale")?.0)?,
        ),
        _ => Err(fault!("it takes two tensors")),
    }),
];

#[derive(Clone, Copy)]
struct Operand {
    value: Value,
    mask: Option<Value>,
}

/// The inputs in their common type. There is at least one.
fn operands(cx: &Context) -> Result<Vec<Operand>> {
    let dtype = common_type(cx, &[&first_argument(cx)?])?;
    let operand = |input: &Item| {
        let mask = input.mask().map(|mask| truth(cx, mask)).transpose()?;
        Ok(Operand {
            value: cx.cast(cx.tensor(input)?, dtype)?,
            mask,
        })
    };
    let operands = inputs(cx)?
        .iter()
        .map(operand)
        .collect::<Result<Vec<_>>>()?;
    ensure!(!operands.is_empty(), "it is called on nothing");
    Ok(operands)
}

fn unites_masks(cx: &Context) -> bool {
    version(cx) >= Version::MERGES_UNITE_MASKS
}

fn fold(
    b: &Builder,
    values: impl IntoIterator<Item = Value>,
    combine: Binary,
) -> Result<Option<Value>> {
    let mut values = values.into_iter();
    let first = values.next();
    first
        .map(|first| values.try_fold(first, |all, next| combine(b, all, next)))
        .transpose()
}

/// Where any part counts, unless one of them has no mask.
fn union(b: &Builder, parts: &[Operand]) -> Result<Option<Value>> {
    let masks: Option<Vec<_>> = parts.iter().map(|part| part.mask).collect();
    fold(b, masks.unwrap_or_default(), |b, x, y| b.or(x, y))
}

fn merge(cx: &Context, combine: fn(&Builder, &[Operand]) -> Result<Value>) -> Result<Vec<Item>> {
    let mut parts = operands(cx)?;
    let mask = match unites_masks(cx) {
        true => union(cx, &parts)?,
        false => fold(cx, parts.iter().filter_map(|part| part.mask), |b, x, y| {
            b.and(x, y)
        })?,
    };
    let rank = parts
        .iter()
        .map(|part| cx.rank(part.value))
        .max()
        .unwrap_or(0);
    for part in &mut parts {
        // Missing axes come just after the batch, not first as in NumPy.
        let missing = rank - cx.rank(part.value);
        if cx.rank(part.value) > 0 {
            part.value = cx.expand_dims(part.value, &vec![1; missing])?;
        }
        let heeded = part.mask.filter(|_| missing == 0 && unites_masks(cx));
        part.mask = heeded.map(|mask| cx.append_axes(mask, 1)).transpose()?;
    }
    Ok(vec![Item::masked(combine(cx, &parts)?, mask)])
}

fn sum(b: &Builder, parts: &[Operand]) -> Result<Value> {
    parts[1..]
        .iter()
        .try_fold(parts[0].value, |sum, part| b.add(sum, part.value))
}

/// A masked factor is left out, and the product is 0 where all are.
fn product(b: &Builder, parts: &[Operand]) -> Result<Value> {
    let factor = |part: &Operand| {
        part.mask
            .map_or(Ok(part.value), |mask| b.select(mask, part.value, 1.0))
    };
    let product = parts[1..]
        .iter()
        .try_fold(factor(&parts[0])?, |product, part| {
            b.mul(product, factor(part)?)
        })?;
    union(b, parts)?.map_or(Ok(product), |mask| b.select(mask, product, 0.0))
}

/// A masked operand is left out.
fn extreme(b: &Builder, parts: &[Operand], combine: Binary) -> Result<Value> {
    let step = |all: Operand, next: &Operand| {
        let new = next
            .mask
            .map_or(Ok(next.value), |mask| b.select(mask, next.value, all.value))?;
        let old = all
            .mask
            .map_or(Ok(all.value), |mask| b.select(mask, all.value, new))?;
        Result::<_>::Ok(Operand {
            value: combine(b, old, new)?,
            mask: union(b, &[all, *next])?,
        })
    };
    Ok(parts[1..].iter().try_fold(parts[0], step)?.value)
}

fn concatenate(cx: &Context) -> Result<Vec<Item>> {
    let parts = operands(cx)?;
    let rank = cx.rank(parts[0].value);
    let axis = axis(cx, "axis", -1, rank)?;
    let joined = cx.concatenate(&Vec::from_iter(parts.iter().map(|part| part.value)), axis)?;
    if parts.iter().all(|part| part.mask.is_none()) {
        return Ok(vec![joined.into()]);
    }
    // The masks are joined as their tensors are, and then lose the last axis.
    let reduced = |mask, keeps| match unites_masks(cx) {
        true => cx.reduce_any(mask, &[rank - 1], keeps),
        false => cx.reduce_all(mask, &[rank - 1], keeps),
    };
    let column = |part: &Operand| match part.mask {
        Some(mask) if cx.rank(mask) == rank => reduced(mask, true),
        Some(mask) => cx.append_axes(mask, 1),
        None => {
            let dims = [&cx.shape(part.value)[..rank - 1], &[Dim::new(1)]].concat();
            cx.op(
                ops::Fill,
                [
                    cx.dims_value(&dims, &[part.value])?,
                    cx.scalar(DType::Bool, 1.0)?,
                ],
            )
        }
    };
    let columns = parts.iter().map(column).collect::<Result<Vec<_>>>()?;
    Ok(vec![Item::masked(
        joined,
        Some(reduced(cx.concatenate(&columns, axis)?, false)?),
    )])
}

/// For each sample, sums products along one axis of either tensor.
fn dot(cx: &Context) -> Result<Value> {
    let (parts, stated) = (operands(cx)?, list::<i64>(cx, "axes")?.unwrap_or_default());
    ensure!(
        parts.len() == 2 && matches!(stated.len(), 1 | 2),
        "it takes two tensors, and an axis of each"
    );
    let (mut free, mut output) = ('c'..='z', String::from("a"));
    let (mut terms, mut values) = (Vec::new(), Vec::new());
    for (part, &axis) in parts.iter().zip(stated.iter().cycle()) {
        let (value, rank) = (real(cx, part.value)?, cx.rank(part.value));
        let axis = resolve_axis(axis, rank)?;
        ensure!(axis > 0, "it cannot sum along the batch");
        let mut labels = String::from_iter(free.by_ref().take(rank - 2));
        ensure!(labels.len() == rank - 2, "its tensors have too many axes");
        output += &labels;
        labels.insert(axis - 1, 'b');
        terms.push(format!("a{labels}"));
        let least = if is_keras_2(cx) {
            1e-12
        } else {
            EPSILON * EPSILON
        };
        values.push(match flag(cx, "normalize", false)? {
            true => unit_length(cx, value, &[axis], least)?,
            false => value,
        });
    }
    let product = einsum(cx, &format!("{}->{output}", terms.join(",")), &values)?;
    cx.append_axes(product, usize::from(output.len() == 1))
}
