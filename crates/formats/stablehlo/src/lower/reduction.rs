//! Reductions by any region, and batch normalization.

use litesmith_compose::{BatchNorm, Extreme, in_loop, moments};
use litesmith_ir::ops::Steps;

use super::broadcasting::narrow;
use super::formula::{Monoid, formulas};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("reduce", |cx| {
        let (inputs, initial) = halves(cx, &own_operands(cx)?)?;
        reduce(
            cx,
            regions::<1>(cx)?[0],
            &inputs,
            &initial,
            &sizes(cx, "dimensions")?,
        )
    }),
    Lowering::single("batch_norm_inference", |cx| {
        let [_, _, _, mean, variance] = cx.operands()?;
        normalized(cx, mean, variance)
    }),
    Lowering::multiple("batch_norm_training", |cx| {
        let input = cx.operand(0)?;
        let axes = other_axes(cx.rank(input), &[&[cx.attribute("feature_index")?]])?;
        let [mean, variance] = moments(cx, input, &axes, false)?;
        Ok(vec![normalized(cx, mean, variance)?, mean, variance])
    }),
];

fn normalized(cx: &Context, mean: Value, variance: Value) -> Result<Value> {
    let norm = BatchNorm {
        scale: cx.operand(1)?,
        offset: cx.operand(2)?,
        mean,
        variance,
        epsilon: cx.attribute("epsilon")?,
    };
    norm.apply(cx, cx.operand(0)?, cx.attribute("feature_index")?)
}

/// The inputs and their initial values, in the types of the results.
pub(super) fn halves(cx: &Context, operands: &[Value]) -> Result<(Vec<Value>, Vec<Value>)> {
    let count = operands.len() / 2;
    ensure!(
        count > 0 && operands.len() == 2 * count,
        "it needs an initial value for each input"
    );
    let typed = operands
        .iter()
        .enumerate()
        .map(|(position, &value)| cx.cast(value, result_dtype(cx, position % count)?));
    let mut inputs: Vec<_> = typed.collect::<Result<_>>()?;
    let initial = inputs.split_off(count);
    Ok((inputs, initial))
}

pub(super) fn reduce(
    cx: &Context,
    region: FunctionId,
    inputs: &[Value],
    initial: &[Value],
    axes: &[usize],
) -> Result<Vec<Value>> {
    let (input, kept) = (inputs[0], other_axes(cx.rank(inputs[0]), &[axes])?);
    let shape = cx.shape(input);
    let dims: Vec<_> = kept.iter().map(|&axis| shape[axis].clone()).collect();
    let count: Dim = axes.iter().map(|&axis| &shape[axis]).product();
    let start = || {
        initial
            .iter()
            .map(|&value| cx.broadcast_to(value, &dims, inputs))
            .collect::<Result<Vec<_>>>()
    };
    if count == 0 {
        return start();
    }
    if let Some(monoid) = Monoid::of(cx, region, cx.dtype(input)) {
        return Ok(vec![monoid.combine(
            cx,
            monoid.reduce(cx, input, axes)?,
            initial[0],
        )?]);
    }
    if let (&[_, indices], &[axis]) = (inputs, axes)
        && let Some(monoid) = searched_extreme(cx, region, indices, initial, cx.rank(input) - axis)
    {
        let extreme = match monoid {
            Monoid::Maximum => Extreme::Largest,
            _ => Extreme::Smallest,
        };
        return Ok(vec![
            monoid.reduce(cx, input, axes)?,
            cx.cast(extreme.position(cx, input, axis)?, cx.dtype(indices))?,
        ]);
    }
    let listed = |&input: &Value| {
        cx.merge_leading(cx.transpose(input, &[axes, &kept].concat())?, axes.len())
    };
    let lists: Vec<_> = inputs.iter().map(listed).collect::<Result<_>>()?;
    fold(cx, start()?, lists, &|arguments| {
        apply(cx, region, arguments)
    })
}

/// Takes one value of each kind and then another of each, and gives one of each.
type Step<'a> = &'a dyn Fn(&[Value]) -> Result<Vec<Value>>;

/// Combines `initial` with the slices along the first axis of `lists`, keeping their order: by
/// halves where their number is fixed, and else in a loop.
pub(super) fn fold(
    b: &Builder,
    initial: Vec<Value>,
    mut lists: Vec<Value>,
    step: Step,
) -> Result<Vec<Value>> {
    fn all(values: &[Value], work: &dyn Fn(Value) -> Result<Value>) -> Result<Vec<Value>> {
        values.iter().map(|&value| work(value)).collect()
    }
    let step = |left: &[Value], right: &[Value]| {
        let results = step(&[left, right].concat())?;
        ensure!(
            results.len() == left.len(),
            "its region must give a result for each input"
        );
        Ok(results)
    };
    let length = b.dim(lists[0], 0)?;
    let Some(mut count) = length.size() else {
        let one =
            |number, state: &[Value]| step(state, &all(&lists, &|list| b.gather(list, number, 0))?);
        return in_loop(b, b.dim_value(&length, &lists)?, initial, &one);
    };
    let mut state = initial;
    while count > 0 {
        let odd = count % 2;
        if odd == 1 {
            state = step(&state, &all(&lists, &|list| b.at(list, 0, 0))?)?;
        }
        count /= 2;
        let alternate = |start: usize| {
            all(&lists, &|list| {
                let mut steps: Vec<_> = b.shape(list).iter().map(Steps::all).collect();
                steps[0] = Steps {
                    start: start.into(),
                    stride: 2,
                    count: count.into(),
                };
                b.strided_slice(list, &steps)
            })
        };
        if count > 0 {
            lists = step(&alternate(odd)?, &alternate(odd + 1)?)?;
        }
    }
    Ok(state)
}

/// The extreme whose first position a region finds, as JAX's `argmax` and `argmin` do. The axis is
/// counted from the end, where the last is 1.
fn searched_extreme(
    cx: &Context,
    region: FunctionId,
    indices: Value,
    initial: &[Value],
    from_end: usize,
) -> Option<Monoid> {
    let found = formulas(cx, region);
    let spells = |direction: &str| {
        [
            format!("or({direction}(0,2),NE(0,0))"),
            format!("{direction}(0,2)"),
        ]
        .iter()
        .any(|wins| {
            found
                == [
                    format!("select({wins},0,2)"),
                    format!("select(or({wins},and(EQ(0,2),LT(1,3))),1,3)"),
                ]
        })
    };
    let (_, monoid) = [("GT", Monoid::Maximum), ("LT", Monoid::Minimum)]
        .into_iter()
        .find(|(direction, _)| spells(direction))?;
    let starts_plainly =
        monoid.is_neutral(cx, initial[0]) && cx.graph().uniform(initial[1]) == Some(0.0);
    (starts_plainly && counts_along(cx, indices, from_end)?).then_some(monoid)
}

/// Whether each element is its own position along an axis that is counted from the end.
fn counts_along(b: &Builder, whole: Value, from_end: usize) -> Option<bool> {
    let (mut indices, size) = (
        narrow(b, whole),
        b.dim(whole, b.rank(whole).checked_sub(from_end)?).ok()?,
    );
    let shape = b.shape(indices);
    let axis = shape
        .len()
        .checked_sub(from_end)
        .filter(|&axis| shape[axis] == size)?;
    if let Some(ints) = b.graph().ints(indices) {
        let (run, size) = (
            shape[axis + 1..].iter().product::<Dim>().size()?,
            size.size()?,
        );
        return Some(
            ints.iter()
                .enumerate()
                .all(|(at, &index)| index == (at / run % size) as i64),
        );
    }
    while let Some(operands) =
        made_by::<ops::Reshape>(b, indices).or_else(|| made_by::<ops::Cast>(b, indices))
    {
        indices = operands[0];
    }
    let (range, graph) = (made_by::<ops::Range>(b, indices)?, b.graph());
    Some(
        shape.count() == size
            && [range[0], range[2]].map(|value| graph.uniform(value)) == [Some(0.0), Some(1.0)],
    )
}
