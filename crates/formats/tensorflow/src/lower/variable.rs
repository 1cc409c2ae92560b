//! Declares and reads resource variables, and TensorFlow 1's reference variables.

use litesmith_lower::VariableId;

use super::prelude::*;
use super::{indexing, shape};

/// The attribute in which the reader hands a variable its value from the checkpoint.
pub(crate) const STORED_VALUE: &str = "stored_value";

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general("VarHandleOp", |cx| Ok(vec![Item::Variable(declare(cx)?)]))
        .ignoring(&["debug_name", "allowed_devices"]),
    Lowering::general("VariableV2", |cx| Ok(vec![Item::Reference(declare(cx)?)])),
    Lowering::general("Variable", |cx| Ok(vec![Item::Reference(declare(cx)?)])),
    Lowering::single("ReadVariableOp", read).ignoring(&["dtype"]),
    Lowering::general("DisableCopyOnRead", |_| Ok(Vec::new())),
    Lowering::single("VarIsInitializedOp", is_initialized),
    Lowering::single("IsVariableInitialized", is_initialized).ignoring(&["dtype"]),
    Lowering::single("VariableShape", |cx| shape::shape_of(cx, read(cx)?)),
    Lowering::single("ResourceGather", gather).ignoring(&["dtype", "validate_indices"]),
    Lowering::single("ResourceGatherNd", |cx| {
        cx.op(ops::GatherNd, [read(cx)?, cx.operand(1)?])
    })
    .ignoring(&["dtype"]),
];

/// The name by which nodes share a variable or a table.
pub(super) fn resource_name(cx: &Context) -> Result<String> {
    /// TensorFlow's mark for a resource that is shared with no other node.
    const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
    let container = cx.attribute_or("container", String::new())?;
    let mut name = cx.attribute_or("shared_name", String::new())?;
    if name.is_empty() || name == ANONYMOUS {
        name.clone_from(&cx.node().name);
    }
    Ok(if container.is_empty() {
        name
    } else {
        format!("{container}:{name}")
    })
}

fn declare(cx: &Context) -> Result<VariableId> {
    let (dtype, shape) = (cx.attribute("dtype")?, cx.attribute("shape")?);
    cx.variable(
        &resource_name(cx)?,
        dtype,
        shape,
        cx.optional(STORED_VALUE)?,
    )
}

/// The variable that is the first input.
pub(super) fn variable(cx: &Context) -> Result<VariableId> {
    match cx.item(0)? {
        Item::Variable(variable) | Item::Reference(variable) => Ok(*variable),
        other => Err(fault!("it takes a variable, not {}", other.kind())),
    }
}

/// The value of the variable that is the first input.
pub(super) fn read(cx: &Context) -> Result<Value> {
    cx.read_variable(variable(cx)?)
}

fn is_initialized(cx: &Context) -> Result<Value> {
    cx.scalar(
        DType::Bool,
        u8::from(cx.is_initialized(variable(cx)?)).into(),
    )
}

fn gather(cx: &Context) -> Result<Value> {
    indexing::gather(cx, read(cx)?, cx.operand(1)?, None)
}
