//! Operators that reshape, reorder, join or repeat whole tensors.

use litesmith_ir::ops::Layout;
use litesmith_ir::resolve_axis;
use litesmith_kernels::View;
use litesmith_kernels::reference::movement::{self, Span};
use litesmith_kernels::reference::quantized::conversion::rescale;
use litesmith_tensor::Tensor;

use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Layout, call: &Call) -> Result<Vec<Tensor>> {
    let (input, shape) = (call.view(0)?, call.shape(0)?);
    match op {
        Layout::Reshape(_) | Layout::ExpandDims(_) | Layout::Squeeze(_) => Ok(vec![
            call.tensor(0)?.reshaped(call.outcome(0)?.shape.clone())?,
        ]),
        Layout::Transpose(_) => Ok(vec![call.tensor(0)?.permuted(&call.axes(1)?)?]),
        Layout::Reverse(_) => {
            let mut spans = vec![Span::from(0); shape.len()];
            for axis in call.axes(1)? {
                (spans[axis].start, spans[axis].step) = (shape[axis] as i64 - 1, -1);
            }
            call.fill(|output| movement::slice(input, &spans, output))
        }
        Layout::ReverseSequence(op) => {
            let batch = resolve_axis(op.batch_axis, shape.len())?;
            let time = resolve_axis(op.sequence_axis, shape.len())?;
            let lengths = call.view(1)?;
            call.fill(|output| movement::reverse_sequence(input, lengths, [batch, time], output))
        }
        Layout::Concatenation(op) => join(call, op.axis),
        Layout::Pack(op) => join(call, op.axis),
        Layout::Tile(_) => call.fill(|output| movement::tile(input, output)),
        Layout::BroadcastTo(_) => call.fill(|output| movement::broadcast(input, output)),
    }
}

/// Joins the operands along an axis of the result, which they may lack.
fn join(call: &Call, axis: i32) -> Result<Vec<Tensor>> {
    let outcome = call.outcome(0)?;
    let axis = resolve_axis(axis, outcome.shape.len())?;
    call.target(|output| {
        let mut spans = vec![Span::from(0); outcome.shape.len()];
        for part in call.arguments.iter().flatten() {
            let mut shape = part.tensor.shape().to_vec();
            if shape.len() < spans.len() {
                shape.insert(axis, 1);
            }
            let tensor = match (part.scaling, outcome.scaling) {
                // Both runtimes copy 16-bit integers as they are.
                (Some(from), Some(to)) if from != to && outcome.dtype.bits() == 8 => {
                    let rescaled = outcome.with_shape(shape.clone());
                    rescaled.make(|output| Ok(rescale(part.operand()?, output)?))?
                }
                _ => part.tensor.clone(),
            };
            movement::embed(
                View::of(&tensor)?.reshaped(&shape)?,
                &spans,
                &mut output.view,
            )?;
            spans[axis].start += shape[axis] as i64;
        }
        Ok(())
    })
}
