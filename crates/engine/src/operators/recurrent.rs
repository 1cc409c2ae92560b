//! Fused recurrent layers. Each gives its results, and then its new states.

use litesmith_ir::ops::{Activation, Recurrent};
use litesmith_kernels::View;
use litesmith_kernels::reference::movement::broadcast;
use litesmith_kernels::reference::recurrent::{self, Arithmetic, Gate, Lstm, Sequence};
use litesmith_tensor::Tensor;

use super::product::dynamic_range;
use crate::Cause;
use crate::call::Call;
use crate::call::{Draft, Outcome, bounds};
use crate::error::Result;

/// A state tensor before anything has written it.
pub(crate) fn initial_state(state: &Outcome) -> Result<Tensor> {
    let zero = state.zero()?;
    state.make(|output| Ok(broadcast(View::of(&zero)?, &mut output.view)?))
}

/// The type of a state operand.
fn state<'a>(call: &Call<'a>, position: usize) -> Result<Outcome<'a>> {
    let argument = call.argument(position)?;
    Ok(Outcome {
        dtype: argument.tensor.dtype(),
        shape: argument.tensor.shape().to_vec(),
        scaling: argument.scaling,
    })
}

/// A copy of a state operand, for a kernel to update.
fn resumed<'a>(call: &Call<'a>, position: usize) -> Result<Draft<'a>> {
    let mut copy = state(call, position)?.draft()?;
    broadcast(call.view(position)?, &mut copy.target().view)?;
    Ok(copy)
}

fn activated(activation: Activation, x: f64) -> f64 {
    match (activation, bounds(activation)) {
        (_, Some([least, greatest])) => x.clamp(least.into(), greatest.into()),
        (Activation::Tanh, _) => x.tanh(),
        (Activation::SignBit, _) => x.is_sign_negative().into(),
        _ => x,
    }
}

pub(super) fn evaluate(op: &Recurrent, call: &Call) -> Result<Vec<Tensor>> {
    match op {
        Recurrent::ResetState(_) => Ok(vec![initial_state(&state(call, 0)?)?]),
        Recurrent::UnidirectionalSequenceLstm(op) => {
            if call.is_quantized(0) {
                return Err(Cause::Unsupported);
            }
            let gate = |at: usize, peephole: Option<usize>| -> Result<Gate> {
                Ok(Gate {
                    input: call.operand(1 + at)?,
                    auxiliary: None,
                    recurrent: call.operand(5 + at)?,
                    peephole: peephole.map_or(Ok(None), |at| call.optional_operand(at))?,
                    norm: call.optional_operand(20 + at)?,
                    bias: call.optional_view(12 + at)?,
                })
            };
            let layer = Lstm {
                input: call.optional(1).map(|_| gate(0, Some(9))).transpose()?,
                forget: gate(1, Some(10))?,
                cell: gate(2, None)?,
                output: gate(3, Some(11))?,
                projection: call.optional_operand(16)?,
                projection_bias: call.optional_view(17)?,
                cell_clip: op.cell_clip,
                projection_clip: op.projection_clip,
            };
            let arithmetic = Arithmetic {
                activation: &|x| activated(op.activation, x),
                range: dynamic_range(op.asymmetric_quantize_inputs),
            };
            let sequence = Sequence {
                input: call.operand(0)?,
                auxiliary: None,
                time_major: op.time_major,
                reverse: false,
            };
            let (mut hidden, mut cell) = (resumed(call, 18)?, resumed(call, 19)?);
            let mut output = call.outcome(0)?.draft()?;
            let states = [hidden.target().view, cell.target().view];
            recurrent::lstm(
                &layer,
                arithmetic,
                sequence,
                states,
                &mut output.target().view,
            )?;
            [output, hidden, cell]
                .into_iter()
                .map(Draft::finish)
                .collect()
        }
    }
}
