//! Operators that pick or place elements by index or by condition.

use litesmith_ir::ops::Indexing;
use litesmith_ir::resolve_axis;
use litesmith_kernels::reference::movement::{self, Span};
use litesmith_kernels::reference::quantized::conversion::dequantize;
use litesmith_kernels::reference::{elementwise, indexing, search};
use litesmith_tensor::Tensor;

use crate::call::{Argument, Call, Outcome};
use crate::error::Result;

pub(super) fn evaluate(op: &Indexing, call: &Call) -> Result<Vec<Tensor>> {
    let (first, shape) = (call.view(0)?, call.shape(0)?);
    let rank = call.outcome(0)?.shape.len();
    let fill =
        |kernel: &dyn Fn(&mut litesmith_kernels::ViewMut) -> Result<litesmith_kernels::Result>| {
            call.target(|output| Ok(kernel(&mut output.view)??))
        };
    let view = |position| call.view(position);
    match op {
        Indexing::Gather(op) => {
            let [axis, batch] = op.axes(shape.len(), call.shape(1)?.len())?;
            fill(&|output| Ok(indexing::gather(first, view(1)?, axis, batch, output)))
        }
        Indexing::GatherNd(_) => fill(&|output| Ok(indexing::gather_nd(first, view(1)?, output))),
        Indexing::EmbeddingLookup(_) => embedding_lookup(call),
        Indexing::ScatterNd(_) => fill(&|output| Ok(indexing::scatter_nd(first, view(1)?, output))),
        Indexing::SparseToDense(_) => {
            fill(&|output| Ok(indexing::sparse_to_dense(first, view(2)?, view(3)?, output)))
        }
        Indexing::DynamicUpdateSlice(_) => {
            let room = shape
                .iter()
                .zip(call.shape(1)?)
                .map(|(whole, part)| whole.saturating_sub(*part));
            let starts = call.ints(2)?.into_iter().zip(room);
            let spans: Vec<_> = starts
                .map(|(start, room)| Span::from(start.clamp(0, room as i64)))
                .collect();
            fill(&|output| {
                movement::broadcast(first, output)?;
                Ok(movement::embed(view(1)?, &spans, output))
            })
        }
        Indexing::Select(_) | Indexing::SelectV2(_) => {
            let mut shape = shape.to_vec();
            if matches!(op, Indexing::Select(_)) {
                shape.resize(rank, 1);
            }
            fill(&|output| {
                Ok(elementwise::select(
                    first.reshaped(&shape)?,
                    view(1)?,
                    view(2)?,
                    output,
                ))
            })
        }
        Indexing::Where(_) => {
            let found = search::nonzero(first)?;
            let outcome = call.outcome(0)?.with_shape([found.len(), shape.len()]);
            Ok(vec![outcome.make(|output| {
                Ok(search::coordinates(&found, shape, &mut output.view)?)
            })?])
        }
        Indexing::OneHot(op) => {
            let axis = resolve_axis(op.axis, rank)?;
            fill(&|output| Ok(indexing::one_hot(first, view(2)?, view(3)?, axis, output)))
        }
    }
}

/// A quantized table gives real rows if the result is real.
fn embedding_lookup(call: &Call) -> Result<Vec<Tensor>> {
    let (indices, table, outcome) = (call.view(0)?, call.argument(1)?, call.outcome(0)?);
    let stored = Outcome {
        dtype: table.tensor.dtype(),
        scaling: None,
        ..outcome.clone()
    };
    let rows = table.operand()?.view;
    let tensor =
        stored.make(|output| Ok(indexing::gather(rows, indices, 0, 0, &mut output.view)?))?;
    let Some(scaling) = table.scaling.filter(|_| outcome.dtype.is_float()) else {
        return Ok(vec![tensor]);
    };
    // The indices of empty rows have not been checked.
    if tensor.is_empty() {
        return call.fill(|_| Ok(()));
    }
    let scaling = scaling.of_rows(&call.ints(0)?, table.tensor.shape()[0]);
    let rows = Argument {
        tensor,
        scaling: Some(&scaling),
    };
    call.target(|output| Ok(dequantize(rows.operand()?, &mut output.view)?))
}
