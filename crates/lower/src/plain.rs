//! The lowerings that only hand a node's inputs on.

use litesmith_ir::{Builder, Op, Result, Value};

use crate::Context;

/// A composition on one value.
pub type Unary = fn(&Builder, Value) -> Result<Value>;

/// A composition on two values.
pub type Binary = fn(&Builder, Value, Value) -> Result<Value>;

/// The core operator `op` on the node's inputs, in their order.
pub fn direct(cx: &Context, op: impl Into<Op>) -> Result<Value> {
    cx.op(op.into(), cx.all_operands()?)
}

/// A composition on the node's one input.
pub fn unary(cx: &Context, function: Unary) -> Result<Value> {
    let [input] = cx.operands()?;
    function(cx, input)
}

/// A composition on the node's two inputs.
pub fn binary(cx: &Context, function: Binary) -> Result<Value> {
    let [left, right] = cx.operands()?;
    function(cx, left, right)
}
