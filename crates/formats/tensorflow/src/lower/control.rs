//! Calls, branches and loops.

use litesmith_lower::source::FunctionId;
use litesmith_tensor::Tensor;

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
    cx.choose(cx.item(0)?, branches.len(), &|number| {
        cx.call(branches[number], &cx.items()[1..])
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
