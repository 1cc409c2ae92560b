//! Combines blocks with an operand at computed places. A block that does not fit is left out.

use litesmith_compose::in_loop;
use litesmith_compose::segments::{self, Combination};

use super::formula::{Monoid, formulas};
use super::gather::{Gathering, updated};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] =
    &[Lowering::multiple("scatter", scatter).ignoring(&["indices_are_sorted", "unique_indices"])];

fn scatter(cx: &Context) -> Result<Vec<Value>> {
    let (operands, [region]) = (own_operands(cx)?, regions(cx)?);
    ensure!(
        operands.len() >= 3 && operands.len() % 2 == 1,
        "it takes inputs, indices, and as many updates"
    );
    let count = operands.len() / 2;
    let typed = |values: &[Value]| {
        values
            .iter()
            .zip(0..)
            .map(|(&value, at)| cx.cast(value, result_dtype(cx, at)?))
            .collect::<Result<Vec<_>>>()
    };
    let (inputs, updates) = (typed(&operands[..count])?, typed(&operands[count + 1..])?);
    let names = [
        "update_window_dims",
        "inserted_window_dims",
        "scatter_dims_to_operand_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
    ];
    let (described, shape) = (Gathering::stated(cx, names)?, cx.shape(inputs[0]));
    let (starts, axes) = described.starts(cx, operands[count])?;
    let (batch, kept) = (
        cx.rank(starts) - 1,
        other_axes(shape.len(), &[&described.collapsed, &described.batch[0]])?,
    );
    let leading = other_axes(cx.rank(updates[0]), &[&described.offsets])?;
    other_axes(shape.len(), &[&axes])?;
    ensure!(
        leading.len() == batch && kept.len() == described.offsets.len(),
        "the updates do not fit the indices and {shape}"
    );
    if cx.shape(updates[0]).count() == 0 {
        return Ok(inputs);
    }

    // The blocks, as `[starts..., every axis of the operand...]`.
    let added: Vec<_> = (0..shape.len())
        .filter(|axis| !kept.contains(axis))
        .map(|axis| batch + axis)
        .collect();
    let blocks = |&update: &Value| {
        cx.expand_dims(
            cx.transpose(update, &[&leading[..], &described.offsets].concat())?,
            &added,
        )
    };
    let blocks: Vec<_> = updates.iter().map(blocks).collect::<Result<_>>()?;
    let sizes = cx.shape(blocks[0])[batch..].to_vec();
    let slack = cx.dims_value(
        &Vec::from_iter(axes.iter().map(|&axis| &shape[axis] - &sizes[axis])),
        &inputs,
    )?;
    let fits = match axes.is_empty() {
        true => cx.broadcast_to(
            cx.scalar(DType::Bool, 1.0)?,
            &cx.shape(starts)[..batch],
            &[starts],
        )?,
        false => cx.reduce_all(cx.within(starts, 0.0, slack)?, &[batch], false)?,
    };
    let start = |axis| {
        axes.iter()
            .position(|&own| own == axis)
            .map_or(Ok(cx.int(0)), |part| cx.at(starts, batch, part))
    };
    let starts: Vec<_> = (0..shape.len()).map(start).collect::<Result<_>>()?;
    if batch == 0 && formulas(cx, region) == ["1"] {
        let (replaced, always) = (
            updated(cx, inputs[0], blocks[0], &starts)?,
            cx.graph().uniform(fits) == Some(1.0),
        );
        return Ok(vec![if always {
            replaced
        } else {
            cx.select(fits, replaced, inputs[0])?
        }]);
    }

    // Axes that every block covers whole form rows, and the others number those rows.
    let (whole, addressed): (Vec<_>, Vec<_>) =
        (0..shape.len()).partition(|&axis| !axes.contains(&axis) && sizes[axis] == shape[axis]);
    let mut places = cx.int(0);
    for (done, &axis) in addressed.iter().enumerate() {
        let own = cx.add(
            cx.append_axes(starts[axis], done + 1)?,
            cx.iota(&sizes[axis], &blocks)?,
        )?;
        places = cx.add(
            cx.mul(
                cx.append_axes(places, 1)?,
                cx.dim_value(&shape[axis], &inputs)?,
            )?,
            own,
        )?;
    }
    let places = cx.flatten(cx.select(cx.append_axes(fits, addressed.len())?, places, -1.0)?)?;
    let order = [&addressed[..], &whole].concat();
    let rows = |value, leading: usize| {
        let order: Vec<_> = (0..leading)
            .chain(order.iter().map(|axis| leading + axis))
            .collect();
        cx.merge_leading(cx.transpose(value, &order)?, leading + addressed.len())
    };
    let old: Vec<_> = inputs
        .iter()
        .map(|&input| rows(input, 0))
        .collect::<Result<_>>()?;
    let new: Vec<_> = blocks
        .iter()
        .map(|&block| rows(block, batch))
        .collect::<Result<_>>()?;
    let dims: Vec<_> = order.iter().map(|&axis| shape[axis].clone()).collect();
    let results = into_rows(cx, region, old, places, &new)?.into_iter();
    results
        .map(|result| placed(cx, cx.reshape(result, &dims)?, &order))
        .collect()
}

/// Combines each row of `new` with the row of `old` at its place, unless that is negative.
fn into_rows(
    cx: &Context,
    region: FunctionId,
    old: Vec<Value>,
    places: Value,
    new: &[Value],
) -> Result<Vec<Value>> {
    let dtype = cx.dtype(old[0]);
    let at_once = |new, combination| {
        Ok(vec![segments::scatter(
            cx,
            old[0],
            cx.append_axes(places, 1)?,
            new,
            combination,
        )?])
    };
    let has_kernel = dtype.is_float() || dtype == DType::I32;
    match (
        Monoid::of(cx, region, dtype).filter(|_| has_kernel),
        formulas(cx, region),
    ) {
        (Some(Monoid::Sum), _) => return at_once(new[0], Some(Combination::Sum)),
        (Some(Monoid::Product), _) => return at_once(new[0], Some(Combination::Product)),
        (Some(Monoid::Maximum), _) => return at_once(new[0], Some(Combination::Maximum)),
        (Some(Monoid::Minimum), _) => return at_once(new[0], Some(Combination::Minimum)),
        (_, found) if found == ["1"] => return at_once(new[0], None),
        (_, found) if found == ["subtract(0,1)"] && has_kernel => {
            return at_once(cx.sub(0.0, new[0])?, Some(Combination::Sum));
        }
        _ => {}
    }
    in_loop(
        cx,
        cx.dim_value(&cx.dim(places, 0)?, &[places])?,
        old,
        &|number, state| {
            let place = cx.gather(places, number, 0)?;
            let mut corner = vec![cx.int(0); cx.rank(state[0])];
            corner[0] = cx.maximum(place, 0.0)?;
            let olds = state.iter().map(|&rows| cx.gather(rows, corner[0], 0));
            let both: Vec<_> = olds
                .chain(new.iter().map(|&rows| cx.gather(rows, number, 0)))
                .collect::<Result<_>>()?;
            let combined = apply(cx, region, &both)?;
            ensure!(
                combined.len() == state.len(),
                "its region must give a result for each input"
            );
            let write = |position: usize| {
                let row = cx.select(cx.less(place, 0.0)?, both[position], combined[position])?;
                updated(cx, state[position], cx.expand_dims(row, &[0])?, &corner)
            };
            (0..state.len()).map(write).collect()
        },
    )
}
