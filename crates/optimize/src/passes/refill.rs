//! Leaves huge tensors of one number to be filled at run time, so that they do not swell the file.

use litesmith_ir::ops::{Fill, Role};
use litesmith_ir::{Builder, Graph, Node, Use, Value};
use litesmith_tensor::{DType, Tensor, limits};
use rustc_hash::FxHashMap;

use crate::rewrite::Context;

/// Folding has made such tensors constants, which rules see through. No pass may fold after this.
pub(crate) fn refill_uniform_constants(graph: &mut Graph, context: &mut Context<'_>) {
    // A delegate's kernel may need the constant.
    if context.settings.target.has_limits() {
        return;
    }
    let mut filled = FxHashMap::default();
    for node in graph.walk(graph.body()) {
        for (position, value) in graph.operands(node).to_vec().into_iter().enumerate() {
            let operand = graph.op(node).spec().operand(position);
            let is_huge = |bytes| bytes > limits::UNIFORM_BYTES;
            if operand.is_some_and(|operand| operand.role == Role::Data)
                && graph.constant(value).is_some_and(|c| is_huge(c.byte_len()))
                && let Some(fill) = *filled
                    .entry((value, graph.parent(node)))
                    .or_insert_with(|| fill(graph, node, value, context))
            {
                graph.set_operand(Use { node, position }, fill);
            }
        }
    }
}

fn fill(graph: &mut Graph, before: Node, value: Value, context: &Context<'_>) -> Option<Value> {
    let (constant, ty) = (graph.constant(value)?.clone(), graph.ty(value).clone());
    if !matches!(ty.dtype, DType::F32 | DType::I32 | DType::I64) || ty.quantization.is_some() {
        return None;
    }
    let number = constant.uniform()?;
    let sizes = constant
        .shape()
        .iter()
        .map(|&size| i32::try_from(size).ok());
    let sizes = Tensor::new([constant.shape().len()], sizes.collect::<Option<Vec<_>>>()?).ok()?;
    let b = Builder::before(graph, before, context.folder);
    let operands = [b.constant(sizes), b.constant(number)];
    b.declare(Fill, &operands, &[], vec![ty]).ok()?.pop()
}
