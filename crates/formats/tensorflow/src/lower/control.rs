//! Calls, branches and loops.

use litesmith_lower::source::FunctionId;
use litesmith_tensor::{Tensor, limits};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    structured("PartitionedCall", call).on_any_rank(),
    structured("StatefulPartitionedCall", call).on_any_rank(),
    structured("TPUPartitionedCall", call_on_tpu),
    Lowering::general("BatchFunction", call)
        .ignoring(BATCHING)
        .despite_failures(),
    structured("If", branch),
    structured("StatelessIf", branch),
    structured("Case", case),
    structured("StatelessCase", case),
    structured("While", repeat),
    structured("StatelessWhile", repeat),
    Lowering::single("ToBool", |cx| truth(cx, cx.operand(0)?)),
    Lowering::general("Switch", switch),
    Lowering::general("RefSwitch", switch),
    Lowering::general("Merge", merge).joining_branches(),
    Lowering::general("RefMerge", merge).joining_branches(),
];

const fn structured(operator: &'static str, lower: fn(&Context) -> Result<Vec<Item>>) -> Lowering {
    const HARMLESS: &[&str] = &[
        "Tcond",
        "Tout",
        "autotuner_thresh",
        "config",
        "config_proto",
        "executor_type",
        "output_shapes",
        "parallel_iterations",
    ];
    Lowering::general(operator, lower)
        .ignoring(HARMLESS)
        .despite_failures()
}

/// How a server gathers requests into batches.
const BATCHING: &[&str] = &[
    "Tcaptured",
    "Tout",
    "allowed_batch_sizes",
    "batch_padding_policy",
    "batch_timeout_micros",
    "batching_queue",
    "container",
    "enable_batching_task_lazy_cancellation",
    "enable_large_batch_splitting",
    "enable_priority_aware_batch_scheduler",
    "enable_priority_aware_batch_scheduler_resplit",
    "low_priority_allowed_batch_sizes",
    "low_priority_batch_timeout_micros",
    "low_priority_max_batch_size",
    "low_priority_max_enqueued_batches",
    "max_batch_size",
    "max_enqueued_batches",
    "mixed_priority_policy",
    "num_batch_threads",
    "num_warmup_batch_threads",
    "per_criticality_batch_timeout_micros",
    "shared_name",
];

fn call(cx: &Context) -> Result<Vec<Item>> {
    cx.call(cx.attribute("f")?, cx.items())
}

/// The last input picks a device.
fn call_on_tpu(cx: &Context) -> Result<Vec<Item>> {
    cx.call(
        cx.attribute("f")?,
        &cx.items()[..cx.items().len().saturating_sub(1)],
    )
}

/// A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty.
fn truth(cx: &Context, value: Value) -> Result<Value> {
    let ty = cx.ty(value);
    match (ty.rank(), ty.dtype) {
        (0, DType::Bool) => Ok(value),
        (0, dtype) => cx.not_equal(value, cx.constant(Tensor::zeros(dtype, [])?)),
        _ => cx.greater(cx.dim_value(&ty.shape.count(), &[value])?, 0.0),
    }
}

/// The first input made into a condition by `test`, unless that input has failed.
fn condition(cx: &Context, test: &dyn Fn(Value) -> Result<Value>) -> Result<Item> {
    match cx.item(0)? {
        failed @ Item::Failed(_) => Ok(failed.clone()),
        item => test(cx.tensor(item)?).map(Item::from),
    }
}

fn branch(cx: &Context) -> Result<Vec<Item>> {
    let (then, otherwise) = (cx.attribute("then_branch")?, cx.attribute("else_branch")?);
    let condition = condition(cx, &|value| truth(cx, value))?;
    let run = |function| cx.call(function, &cx.items()[1..]);
    cx.branch(&condition, &|| run(then), &|| run(otherwise))
}

fn case(cx: &Context) -> Result<Vec<Item>> {
    let branches: Vec<FunctionId> = cx.attribute("branches")?;
    ensure!(
        (1..=limits::RESULTS).contains(&branches.len()),
        "it has {} branches",
        branches.len()
    );
    // An index that is out of range on either side picks the last branch.
    let last = (branches.len() - 1) as f64;
    let index = condition(cx, &|index| cx.select(cx.less(index, 0.0)?, last, index))?;
    bisect(cx, &index, 0, &branches)
}

/// Picks among `branches`, of which the first has the number `first`.
fn bisect(cx: &Context, index: &Item, first: usize, branches: &[FunctionId]) -> Result<Vec<Item>> {
    if let [only] = branches {
        return cx.call(*only, &cx.items()[1..]);
    }
    let (low, high) = branches.split_at(branches.len() / 2);
    let middle = first + low.len();
    let is_low = match index {
        Item::Tensor(index) => cx.less(*index, middle as f64)?.into(),
        failed => failed.clone(),
    };
    cx.branch(&is_low, &|| bisect(cx, index, first, low), &|| {
        bisect(cx, index, middle, high)
    })
}

fn repeat(cx: &Context) -> Result<Vec<Item>> {
    cx.repeat(
        [cx.attribute("cond")?, cx.attribute("body")?],
        cx.items(),
        truth,
    )
}

/// A Switch that no Merge closes, which can only be resolved while converting.
fn switch(cx: &Context) -> Result<Vec<Item>> {
    let predicate = cx.operand(1)?;
    let taken = cx.graph().uniform(predicate);
    let taken = taken.ok_or_else(|| {
        fault!("its branches do not meet again; put --input and --output outside them")
    })?;
    let mut results = vec![Item::Dead, Item::Dead];
    results[usize::from(taken != 0.0)] = cx.item(0)?.clone();
    Ok(results)
}

fn merge(cx: &Context) -> Result<Vec<Item>> {
    let live: Vec<_> = (0..)
        .zip(cx.items())
        .filter(|(_, item)| **item != Item::Dead)
        .collect();
    match live[..] {
        [] => Ok(vec![Item::Dead, Item::Dead]),
        [(index, item)] => Ok(vec![item.clone(), cx.int(index).into()]),
        _ => Err(fault!("its inputs are not the branches of one condition")),
    }
}
