//! Looking up rows of an embedding table that is stored as integers.

use std::sync::Arc;

use litesmith_ir::ops::{Dequantize, EmbeddingLookup, Gather};
use litesmith_ir::{Builder, Dim, Graph, Node, Quantization, Type, Value};
use litesmith_tensor::{Constant, DType};

use super::declare;
use crate::{Grid, Result};

/// What a GATHER or an EMBEDDING_LOOKUP gives, from the integer form of its table.
pub(super) fn look_up(b: &Builder, node: Node, table: Value) -> Result<Value> {
    let graph = b.graph();
    let (gather, ty) = (
        graph.get::<Gather>(node).cloned(),
        graph.ty(graph.results(node)[0]).clone(),
    );
    let indices = graph.operands(node)[usize::from(gather.is_some())];
    let grid = Grid::of(graph.ty(table)).filter(|grid| grid.dtype == DType::I8);
    drop(graph);
    if let Some((gather, grid)) = gather.zip(grid) {
        let rows = declare(b, gather, &[table, indices], grid.ty(&ty))?;
        return declare(b, Dequantize, &[rows], ty);
    }
    // Only EMBEDDING_LOOKUP reads a scale for each row, and it takes only a vector of int32.
    let flat = b.flatten(b.cast(indices, DType::I32)?)?;
    let dims: Vec<Dim> = [&b.shape(flat)[..], &b.shape(table)[1..]].concat();
    let rows = declare(
        b,
        EmbeddingLookup,
        &[flat, table],
        Type::new(DType::F32, dims),
    )?;
    Ok(b.reshape(rows, &ty.shape)?)
}

pub(super) fn has_blocks(graph: &Graph, weights: Value) -> bool {
    let quantization = graph.ty(weights).quantization.as_deref();
    matches!(quantization, Some(Quantization::PerBlock { .. }))
}

/// Integer weights with a row for each slice along their first axis.
pub(super) fn as_matrix(graph: &mut Graph, weights: Value) -> Result<Value> {
    let rows = |constant: &Constant| {
        let count = constant.shape()[0];
        constant.reshaped([count, constant.len() / count])
    };
    let Some(constant) = graph.constant(weights).filter(|c| c.shape().len() > 2) else {
        return Ok(weights);
    };
    let (matrix, mut quantization) = (rows(constant)?, graph.ty(weights).quantization.clone());
    if let Some(Quantization::PerBlock { scales, .. }) = quantization.as_mut().map(Arc::make_mut) {
        *scales = rows(scales)?;
    }
    Ok(graph.add_quantized(matrix, quantization))
}
