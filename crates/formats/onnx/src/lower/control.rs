//! Branches and loops.

use std::cell::RefCell;

use super::prelude::*;
use super::reader::Body;
use super::sequence::{appended, carried, empty};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("If", branch).despite_failures(),
    Lowering::general("Loop", repeat),
    Lowering::general("Scan", scan),
];

fn branch(cx: &Context) -> Result<Vec<Item>> {
    let bodies: [Body; 2] = [cx.attribute("then_branch")?, cx.attribute("else_branch")?];
    let condition = cx.reshape(cx.operand(0)?, &[])?;
    let side = |side: usize| bodies[side].call(cx, &[], &|result| cx.is_wanted(result));
    let known = cx.graph().uniform(condition);
    if let Some(truth) = known {
        return side(usize::from(truth == 0.0));
    }
    let ranks = RefCell::new([Vec::new(), Vec::new()]);
    let arm = |number: usize| {
        let items =
            Result::<Vec<_>>::from_iter(side(number)?.into_iter().map(|item| carried(cx, item)))?;
        ranks.borrow_mut()[number] = items
            .iter()
            .map(|item| Some(cx.rank(cx.tensor(item).ok()?)))
            .collect();
        Ok(items)
    };
    let results = cx.branch(&condition.into(), &|| arm(0), &|| arm(1))?;
    let [first, second] = ranks.into_inner();
    let mut pairs = first.into_iter().zip(second).filter_map(|(a, b)| a.zip(b));
    let Some((first, second)) = pairs.find(|(a, b)| a != b) else {
        return Ok(results);
    };

    // PyTorch squeezes an axis only if its size is 1, which models count on.
    cx.notice("the branches give different ranks, so only the one with the lower rank is kept, and a call that needs the other fails");
    let taken = usize::from(second < first);
    let holds = if taken == 0 {
        condition
    } else {
        cx.not(condition)?
    };
    let guard = |item| match item {
        Item::Tensor(value) => Ok(compose::guarded(cx, value, holds)?.into()),
        Item::Tuple(_) | Item::List(_) | Item::Reserved(_) => {
            Err(fault!("the branches give different ranks"))
        }
        other => Ok(other),
    };
    side(taken)?.into_iter().map(guard).collect()
}

/// Runs a body. Its results are `states` variables, and then elements for as many `lists`.
fn step(
    cx: &Context,
    body: &Body,
    arguments: &[Item],
    states: usize,
    lists: &[Item],
) -> Result<Vec<Item>> {
    let wanted = |result: usize| result < states || lists[result - states] != Item::Unused;
    let mut results = body.call(cx, arguments, &wanted)?;
    for (position, result) in results.iter_mut().enumerate() {
        *result = match (position.checked_sub(states), &*result) {
            (Some(list), &Item::Tensor(element)) => appended(cx, &lists[list], element)?,
            _ => carried(cx, result.clone())?,
        };
    }
    Ok(results)
}

/// An empty list for each result from `first` on that is needed.
fn lists(cx: &Context, first: usize, end: usize) -> Result<Vec<Item>> {
    ensure!(first <= end, "the body gives too few results");
    let list = |result| {
        if cx.is_wanted(result) {
            empty(cx, DType::F32)
        } else {
            Item::Unused
        }
    };
    Ok((first..end).map(list).collect())
}

/// The variables are the iteration, the condition, the node's own, and what it gathers.
fn repeat(cx: &Context) -> Result<Vec<Item>> {
    let body: Body = cx.attribute("body")?;
    let own = cx
        .items()
        .get(2..body.captures.start)
        .ok_or_else(|| fault!("inputs are missing"))?;
    let scalar = |value| cx.reshape(value, &[]);
    let (limit, condition) = (
        cx.given(0)?.map(scalar).transpose()?,
        cx.given(1)?.map(scalar).transpose()?,
    );
    let yes = cx.scalar(DType::Bool, 1.0)?;
    let mut variables = vec![
        cx.scalar(DType::I64, 0.0)?.into(),
        condition.unwrap_or(yes).into(),
    ];
    variables.extend(Result::<Vec<_>>::from_iter(
        own.iter().map(|item| carried(cx, item.clone())),
    )?);
    let states = variables.len();
    variables.extend(lists(
        cx,
        own.len(),
        cx.function(body.function).results.len().saturating_sub(1),
    )?);

    let test = |variables: &[Item]| {
        let is_early = limit.map_or(Ok(yes), |limit| cx.less(cx.tensor(&variables[0])?, limit))?;
        Ok(vec![cx.and(is_early, cx.tensor(&variables[1])?)?.into()])
    };
    let advance = |variables: &[Item]| {
        let mut results = step(
            cx,
            &body,
            &variables[..states],
            states - 1,
            &variables[states..],
        )?;
        ensure!(
            results.len() + 1 == variables.len(),
            "the body gives too few results"
        );
        if let Item::Tensor(goes_on) = results[0] {
            results[0] = scalar(goes_on)?.into();
        }
        results.insert(0, cx.add(cx.tensor(&variables[0])?, 1.0)?.into());
        Ok(results)
    };
    let mut results = cx.repeat_while(&variables, &test, &advance)?.split_off(2);
    for gathered in &mut results[own.len()..] {
        if let Item::List(rows) = *gathered {
            *gathered = rows.into();
        }
    }
    Ok(results)
}

/// The axis and the direction of each of `count` inputs or outputs.
fn courses(cx: &Context, side: &str, count: usize) -> Result<Vec<(i64, bool)>> {
    let list = |name: &str| cx.attribute_or(&format!("scan_{side}_{name}"), vec![0_i64; count]);
    let (axes, directions) = (list("axes")?, list("directions")?);
    ensure!(
        axes.len() == count && directions.len() == count,
        "it needs an axis and a direction for each {side}"
    );
    Ok(axes
        .into_iter()
        .zip(directions.into_iter().map(|direction| direction != 0))
        .collect())
}

/// The variables are the step, the node's own, and what it gathers.
fn scan(cx: &Context) -> Result<Vec<Item>> {
    ensure!(
        cx.version() >= 9,
        "opset 8's form, with a batch axis, is not supported; export the model with a later opset"
    );
    let body: Body = cx.attribute("body")?;
    let scanned: usize = cx.attribute("num_scan_inputs")?;
    let states = body
        .captures
        .start
        .checked_sub(scanned)
        .filter(|_| scanned > 0);
    let states = states.ok_or_else(|| fault!("it cannot scan {scanned} of its inputs"))?;
    let reversed = |rows, is_reversed| {
        if is_reversed {
            cx.op(ops::Reverse, [rows, cx.axes(&[0])])
        } else {
            Ok(rows)
        }
    };
    let mut sequences = Vec::new();
    for (position, (axis, is_reversed)) in (states..).zip(courses(cx, "input", scanned)?) {
        let x = cx.operand(position)?;
        sequences.push(reversed(
            compose::move_axis(cx, x, resolve_axis(axis, cx.rank(x))?, 0)?,
            is_reversed,
        )?);
    }
    let length = cx.dim(sequences[0], 0)?;
    let limit = cx.dim_value(&length, &sequences)?;
    let gathered = lists(cx, states, cx.function(body.function).results.len())?;
    let variables = [&[cx.int(0).into()], &cx.items()[..states], &gathered].concat();

    let test = |variables: &[Item]| Ok(vec![cx.less(cx.tensor(&variables[0])?, limit)?.into()]);
    let advance = |variables: &[Item]| {
        let (number, mut arguments) = (cx.tensor(&variables[0])?, variables[1..=states].to_vec());
        for &sequence in &sequences {
            arguments.push(cx.gather(sequence, number, 0)?.into());
        }
        let results = step(cx, &body, &arguments, states, &variables[states + 1..])?;
        Ok([vec![cx.add(number, 1.0)?.into()], results].concat())
    };
    let mut results = cx.repeat_while(&variables, &test, &advance)?.split_off(1);
    for (result, (axis, is_reversed)) in
        results[states..]
            .iter_mut()
            .zip(courses(cx, "output", gathered.len())?)
    {
        if let Item::List(rows) = *result {
            let dims = [std::slice::from_ref(&length), &cx.shape(rows)[1..]].concat();
            let rows = reversed(cx.reshape(rows, &dims)?, is_reversed)?;
            *result = compose::move_axis(cx, rows, 0, resolve_axis(axis, dims.len())?)?.into();
        }
    }
    Ok(results)
}
