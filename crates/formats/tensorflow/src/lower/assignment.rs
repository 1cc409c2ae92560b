//! Writes to variables, whole or in part. Each reads the variable, and sets all of it again.

use litesmith_compose::segments::{Combination, scatter};

use super::prelude::*;
use super::scatter::{coordinates, with_slice_replaced};
use super::variable::{read, variable};

pub(super) const LOWERINGS: &[Lowering] = &[
    writing("AssignVariableOp", assign),
    writing("Assign", assign),
    writing("AssignAddVariableOp", assign_add),
    writing("AssignAdd", assign_add),
    writing("AssignSubVariableOp", assign_sub),
    writing("AssignSub", assign_sub),
    writing("ResourceStridedSliceAssign", assign_slice),
    writing("StridedSliceAssign", assign_slice),
    writing("ResourceScatterUpdate", |cx| rows(cx, Update::Replace)),
    writing("ScatterUpdate", |cx| rows(cx, Update::Replace)),
    writing("ResourceScatterAdd", |cx| rows(cx, Update::Add)),
    writing("ScatterAdd", |cx| rows(cx, Update::Add)),
    writing("ResourceScatterSub", |cx| rows(cx, Update::Subtract)),
    writing("ScatterSub", |cx| rows(cx, Update::Subtract)),
    writing("ResourceScatterMul", |cx| rows(cx, Update::Multiply)),
    writing("ScatterMul", |cx| rows(cx, Update::Multiply)),
    writing("ResourceScatterDiv", |cx| rows(cx, Update::Divide)),
    writing("ScatterDiv", |cx| rows(cx, Update::Divide)),
    writing("ResourceScatterMax", |cx| rows(cx, Update::Raise)),
    writing("ScatterMax", |cx| rows(cx, Update::Raise)),
    writing("ResourceScatterMin", |cx| rows(cx, Update::Lower)),
    writing("ScatterMin", |cx| rows(cx, Update::Lower)),
    writing("ResourceScatterNdUpdate", |cx| slices(cx, Update::Replace)),
    writing("ScatterNdUpdate", |cx| slices(cx, Update::Replace)),
    writing("ResourceScatterNdAdd", |cx| slices(cx, Update::Add)),
    writing("ScatterNdAdd", |cx| slices(cx, Update::Add)),
    writing("ResourceScatterNdSub", |cx| slices(cx, Update::Subtract)),
    writing("ScatterNdSub", |cx| slices(cx, Update::Subtract)),
    writing("ResourceScatterNdMax", |cx| slices(cx, Update::Raise)),
    writing("ScatterNdMax", |cx| slices(cx, Update::Raise)),
    writing("ResourceScatterNdMin", |cx| slices(cx, Update::Lower)),
    writing("ScatterNdMin", |cx| slices(cx, Update::Lower)),
];

const fn writing(operator: &'static str, lower: fn(&Context) -> Result<Vec<Item>>) -> Lowering {
    Lowering::general(operator, lower).ignoring(&[
        "Index",
        "dtype",
        "use_locking",
        "validate_shape",
    ])
}

/// What a new element does to the one in its place.
#[derive(Clone, Copy)]
enum Update {
    Replace,
    Add,
    Subtract,
    Multiply,
    Divide,
    Raise,
    Lower,
}

/// Sets the variable that is the first input, and passes it on.
fn write(cx: &Context, value: Value) -> Result<Vec<Item>> {
    cx.write_variable(variable(cx)?, value)?;
    Ok(vec![cx.item(0)?.clone()])
}

fn assign(cx: &Context) -> Result<Vec<Item>> {
    write(cx, cx.operand(1)?)
}

fn assign_add(cx: &Context) -> Result<Vec<Item>> {
    write(cx, cx.add(read(cx)?, cx.operand(1)?)?)
}

fn assign_sub(cx: &Context) -> Result<Vec<Item>> {
    write(cx, cx.sub(read(cx)?, cx.operand(1)?)?)
}

fn assign_slice(cx: &Context) -> Result<Vec<Item>> {
    write(cx, with_slice_replaced(cx, read(cx)?)?)
}

/// The indices name rows, and one scalar may serve for all their elements.
fn rows(cx: &Context, update: Update) -> Result<Vec<Item>> {
    let (old, indices) = (read(cx)?, cx.operand(1)?);
    ensure!(cx.rank(old) > 0, "a scalar has no rows");
    let mut new = cx.operand(2)?;
    if cx.rank(new) == 0 {
        new = cx.broadcast_to(
            new,
            &[&cx.shape(indices), &cx.shape(old)[1..]].concat(),
            &[indices],
        )?;
    }
    write(cx, update.apply(cx, old, cx.append_axes(indices, 1)?, new)?)
}

fn slices(cx: &Context, update: Update) -> Result<Vec<Item>> {
    write(
        cx,
        update.apply(cx, read(cx)?, coordinates(cx)?, cx.operand(2)?)?,
    )
}

impl Update {
    fn apply(self, cx: &Context, old: Value, coordinates: Value, new: Value) -> Result<Value> {
        let combine = |old, new, how| scatter(cx, old, coordinates, new, Some(how));
        match self {
            Self::Replace => scatter(cx, old, coordinates, new, None),
            Self::Add => combine(old, new, Combination::Sum),
            Self::Subtract => combine(old, cx.sub(0.0, new)?, Combination::Sum),
            Self::Multiply => combine(old, new, Combination::Product),
            Self::Divide => cx.div(
                old,
                combine(cx.full_like(old, 1.0)?, new, Combination::Product)?,
            ),
            Self::Raise => combine(old, new, Combination::Maximum),
            Self::Lower => combine(old, new, Combination::Minimum),
        }
    }
}
