//! Constants, and operators that pass values on: copies, checks and the wrappers of devices.

use litesmith_lower::source::PartialShape;
use litesmith_tensor::{Constant, limits};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Const", constant).ignoring(&["dtype"]),
    Lowering::single("HostConst", constant).ignoring(&["dtype"]),
    Lowering::single("Placeholder", unfed),
    Lowering::single("PlaceholderV2", unfed),
    Lowering::general("PlaceholderWithDefault", copy).ignoring(&["dtype", "shape", "type"]),
    Lowering::general("NoOp", |_| Ok(Vec::new())),
    Lowering::general("Identity", copy).on_any_rank(),
    Lowering::general("IdentityN", copy)
        .on_any_rank()
        .despite_failures(),
    Lowering::general("RefIdentity", |cx| Ok(cx.items().to_vec())),
    Lowering::general("Snapshot", copy),
    Lowering::general("DeepCopy", copy),
    Lowering::general("StopGradient", copy).on_any_rank(),
    Lowering::general("PreventGradient", copy).ignoring(&["message"]),
    Lowering::general("GuaranteeConst", copy),
    Lowering::general("_Retval", copy)
        .on_any_rank()
        .ignoring(&["index"]),
    Lowering::single("EnsureShape", ensure_shape).on_any_rank(),
    Lowering::single("CheckNumerics", check_numerics).ignoring(&["message"]),
    Lowering::single("CheckNumericsV2", check_numerics).ignoring(&["message"]),
    Lowering::general("Assert", assert)
        .on_any_rank()
        .ignoring(&["summarize"])
        .despite_failures(),
    Lowering::general("Print", print)
        .on_any_rank()
        .ignoring(&["U", "message", "first_n", "summarize"])
        .despite_failures(),
    Lowering::general("PrintV2", print)
        .on_any_rank()
        .ignoring(&["output_stream", "end"])
        .despite_failures(),
    Lowering::general("XlaSharding", copy).ignoring(&["sharding", "unspecified_dims"]),
    Lowering::general("TPUReplicateMetadata", |_| Ok(Vec::new())).ignoring(TPU_PLACEMENT),
    Lowering::general("TPUReplicatedInput", replicated_input).ignoring(&[
        "is_mirrored_variable",
        "index",
        "is_packed",
    ]),
    Lowering::general("TPUReplicatedOutput", replicated_output),
    Lowering::general("TPUOrdinalSelector", |_| Ok(vec![Item::Unused])),
    Lowering::general("TPUCompilationResult", |_| Ok(vec![Item::Unused])),
    Lowering::single("CrossReplicaSum", cross_replica_sum),
];

const TPU_PLACEMENT: &[&str] = &[
    "allow_soft_placement",
    "computation_shape",
    "device_assignment",
    "host_compute_core",
    "num_cores_per_replica",
    "num_replicas",
    "padding_map",
    "step_marker_location",
    "topology",
    "tpu_compile_options_proto",
    "use_shardy_partitioner",
    "use_spmd_for_xla_partitioning",
    "use_tpu",
];

fn constant(cx: &Context) -> Result<Value> {
    Ok(cx.constant(cx.attribute::<Constant>("value")?))
}

fn unfed(_: &Context) -> Result<Value> {
    Err(fault!(
        "the outputs need this placeholder; name it with --input too"
    ))
}

/// The inputs as they are, except that a reference to a variable is read.
fn copy(cx: &Context) -> Result<Vec<Item>> {
    cx.items()
        .iter()
        .map(|item| dereferenced(cx, item))
        .collect()
}

fn dereferenced(cx: &Context, item: &Item) -> Result<Item> {
    match item {
        Item::Reference(_) => cx.tensor(item).map(Item::from),
        _ => Ok(item.clone()),
    }
}

fn ensure_shape(cx: &Context) -> Result<Value> {
    let ([input], stated): (_, PartialShape) = (cx.operands()?, cx.attribute("shape")?);
    if !cx.ty(input).ranked {
        // Only the runtime's operators give such a value, and their results are as declared.
        let ty = super::kept::narrowed(cx, cx.ty(input), stated);
        cx.graph_mut().set_type(input, ty);
        return Ok(input);
    }
    let known = PartialShape(Some(cx.shape(input).iter().map(Dim::size).collect()));
    let merged = known.merge(&stated);
    let merged = merged.ok_or_else(|| fault!("{} does not have shape {stated}", cx.ty(input)))?;
    // A reshape makes the stated sizes known, and fails at run time where they are untrue.
    let shape = cx.shape(input);
    let sizes = merged.0.into_iter().flatten().zip(shape.iter());
    let dims: Vec<_> = sizes
        .map(|(size, dim)| size.map_or(dim.clone(), Dim::from))
        .collect();
    cx.reshape(input, &dims)
}

fn check_numerics(cx: &Context) -> Result<Value> {
    cx.notice("a check for NaN and infinity is dropped");
    cx.operand(0)
}

fn assert(cx: &Context) -> Result<Vec<Item>> {
    let holds = cx
        .operand(0)
        .ok()
        .and_then(|condition| cx.graph().uniform(condition));
    if holds.is_none_or(|truth| truth == 0.0) {
        cx.notice("an assertion is dropped");
    }
    Ok(Vec::new())
}

fn print(cx: &Context) -> Result<Vec<Item>> {
    cx.notice("printing is dropped");
    Ok(vec![dereferenced(cx, cx.item(0)?)?])
}

/// Only the first replica is kept.
fn replicated_input(cx: &Context) -> Result<Vec<Item>> {
    Ok(vec![dereferenced(cx, cx.item(0)?)?])
}

fn replicated_output(cx: &Context) -> Result<Vec<Item>> {
    let count: usize = cx.attribute("num_replicas")?;
    let other = cx.failed(fault!(
        "it needs all {count} replicas; export the model for one"
    ));
    let mut results = replicated_input(cx)?;
    results.resize(count.min(limits::RESULTS), other);
    Ok(results)
}

fn cross_replica_sum(cx: &Context) -> Result<Value> {
    let [input, groups] = cx.operands()?;
    let [_, count] = cx.dims(groups)?;
    ensure!(
        count == 1,
        "it needs {count} replicas; export the model for one"
    );
    Ok(input)
}
