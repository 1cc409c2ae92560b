//! Builtins that come only from `.tflite` files: the older recurrent layers, and dilation.

use litesmith_ir::ensure;
use litesmith_ir::ops::{Activation, Carried, LstmKernel};
use litesmith_kernels::reference::movement::{Span, pad};
use litesmith_tensor::Tensor;

use super::recurrent::{Direction, Layer};
use crate::Cause;
use crate::call::Call;
use crate::error::Result;

pub(super) fn evaluate(op: &Carried, call: &Call) -> Result<Vec<Tensor>> {
    let layer = |activation: Activation, asymmetric, time_major| Layer {
        call,
        activation,
        asymmetric,
        time_major,
    };
    match op {
        Carried::Lstm(op) if op.kernel_type == LstmKernel::default() => {
            let layer = layer(op.activation, op.asymmetric_quantize_inputs, true);
            layer.lstm(Direction::only(18), [op.cell_clip, op.projection_clip])
        }
        Carried::BidirectionalSequenceLstm(op) => {
            let layer = layer(op.activation, op.asymmetric_quantize_inputs, op.time_major);
            let [forward, backward] = directions(call, [1, 18], [35, 37], 39, [40, 44]);
            let clips = [op.cell_clip, op.projection_clip];
            both(
                layer.lstm(forward, clips)?,
                layer.lstm(backward, clips)?,
                op.merge_outputs,
            )
        }
        Carried::Rnn(op) => {
            layer(op.activation, op.asymmetric_quantize_inputs, true).rnn(Direction::only(4))
        }
        Carried::UnidirectionalSequenceRnn(op) => {
            layer(op.activation, op.asymmetric_quantize_inputs, op.time_major)
                .rnn(Direction::only(4))
        }
        Carried::BidirectionalSequenceRnn(op) => {
            let layer = layer(op.activation, op.asymmetric_quantize_inputs, op.time_major);
            let [forward, backward] = directions(call, [1, 5], [4, 8], 9, [10, 11]);
            both(layer.rnn(forward)?, layer.rnn(backward)?, op.merge_outputs)
        }
        Carried::Svdf(op) => {
            layer(op.activation, op.asymmetric_quantize_inputs, true).svdf(op.rank.max(0) as usize)
        }
        Carried::Dilate(_) => dilate(call),
        Carried::Call(_)
        | Carried::ConcatEmbeddings(_)
        | Carried::EmbeddingLookupSparse(_)
        | Carried::HashtableLookup(_)
        | Carried::LshProjection(_)
        | Carried::Lstm(_)
        | Carried::ReduceWindow(_)
        | Carried::SkipGram(_) => Err(Cause::Unsupported),
    }
}

/// The forward and the backward direction. A second input that has no weights of its own is the
/// backward direction's only input.
fn directions(
    call: &Call,
    weights: [usize; 2],
    states: [usize; 2],
    second: usize,
    second_weights: [usize; 2],
) -> [Direction; 2] {
    let weighted = call.optional(second_weights[0] + 1).is_some();
    let replaces = call.optional(second).is_some() && !weighted;
    [0, 1].map(|side| Direction {
        input: if replaces && side == 1 { second } else { 0 },
        weights: weights[side],
        states: states[side],
        auxiliary: weighted.then_some((second, second_weights[side])),
        norms: None,
        reverse: side == 1,
    })
}

/// The outputs of two directions, perhaps joined along the features, and then their states.
fn both(forward: Vec<Tensor>, backward: Vec<Tensor>, merge: bool) -> Result<Vec<Tensor>> {
    let mut outputs = vec![forward[0].clone(), backward[0].clone()];
    if merge {
        outputs = vec![Tensor::concatenate(&outputs, outputs[0].shape().len() - 1)?];
    }
    Ok([&outputs, &forward[1..], &backward[1..]].concat())
}

fn dilate(call: &Call) -> Result<Vec<Tensor>> {
    let (input, filler, steps) = (call.view(0)?, call.view(2)?, call.ints(1)?);
    ensure!(
        steps.iter().all(|&step| step > 0),
        "dilations must be positive"
    );
    let spread = |(&size, &step): (&usize, &i64)| match size {
        0 => 0,
        _ => (size - 1).saturating_mul(step as usize).saturating_add(1),
    };
    let shape: Vec<_> = call.shape(0)?.iter().zip(&steps).map(spread).collect();
    let spans: Vec<_> = steps.iter().map(|&step| Span { start: 0, step }).collect();
    let outcome = call.outcome(0)?.with_shape(shape);
    Ok(vec![outcome.make(|output| {
        Ok(pad(input, &spans, filler, &mut output.view)?)
    })?])
}
