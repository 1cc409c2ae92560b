//! Fused recurrent layers. Each gives its results, and then its new states.

use litesmith_ir::fault;
use litesmith_ir::ops::{Activation, Recurrent};
use litesmith_kernels::reference::movement::broadcast;
use litesmith_kernels::reference::quantized::micro_lstm;
use litesmith_kernels::reference::quantized::recurrent::{self as integer, Intermediates};
use litesmith_kernels::reference::recurrent::{self, Arithmetic, Gate, Lstm, Sequence, Svdf};
use litesmith_kernels::{Operand, View};
use litesmith_tensor::{DType, Tensor};

use super::product::dynamic_range;
use crate::Rounding;
use crate::call::{Call, Draft, Outcome};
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
    match (activation, activation.bounds()) {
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
            let layer = Layer {
                call,
                activation: op.activation,
                asymmetric: op.asymmetric_quantize_inputs,
                time_major: op.time_major,
            };
            layer.lstm(Direction::only(18), [op.cell_clip, op.projection_clip])
        }
    }
}

/// Where the operands of one direction of a layer stand.
#[derive(Clone, Copy)]
pub(super) struct Direction {
    pub input: usize,
    /// The first of the weights.
    pub weights: usize,
    /// The first of the states.
    pub states: usize,
    /// The second input, and the first of its weights.
    pub auxiliary: Option<(usize, usize)>,
    /// The first of the factors that follow normalization.
    pub norms: Option<usize>,
    pub reverse: bool,
}

impl Direction {
    /// That of a layer that has no other.
    pub fn only(states: usize) -> Self {
        Self {
            input: 0,
            weights: 1,
            states,
            auxiliary: None,
            norms: Some(states + 2),
            reverse: false,
        }
    }
}

/// A call, and the attributes that all recurrent layers have.
pub(super) struct Layer<'a> {
    pub call: &'a Call<'a>,
    pub activation: Activation,
    pub asymmetric: bool,
    pub time_major: bool,
}

impl Layer<'_> {
    fn optional(&self, position: Option<usize>) -> Result<Option<Operand<'_>>> {
        position.map_or(Ok(None), |position| self.call.optional_operand(position))
    }

    fn sequence(&self, at: Direction) -> Result<Sequence<'_>> {
        let auxiliary = self.optional(at.auxiliary.map(|(input, _)| input))?;
        Ok(Sequence {
            input: self.call.operand(at.input)?,
            auxiliary: auxiliary.map(|operand| operand.view),
            time_major: self.time_major,
            reverse: at.reverse,
        })
    }

    /// Memory for a result with `units` features in place of those of an input.
    fn output(&self, input: usize, units: Option<&usize>) -> Result<Draft<'_>> {
        let mut shape = self.call.shape(input)?.to_vec();
        shape.pop();
        shape.extend(units);
        self.call.outcome(0)?.with_shape(shape).draft()
    }

    fn with_arithmetic(
        &self,
        kernel: impl FnOnce(Arithmetic) -> litesmith_kernels::Result,
    ) -> Result<()> {
        Ok(kernel(Arithmetic {
            activation: &|x| activated(self.activation, x),
            range: dynamic_range(self.asymmetric),
        })?)
    }

    /// The output and the state of a plain recurrent layer.
    pub fn rnn(&self, at: Direction) -> Result<Vec<Tensor>> {
        let (call, sequence) = (self.call, self.sequence(at)?);
        let gate = Gate {
            input: call.operand(at.weights)?,
            auxiliary: self.optional(at.auxiliary.map(|(_, weights)| weights))?,
            recurrent: call.operand(at.weights + 1)?,
            peephole: None,
            norm: None,
            bias: call.optional_view(at.weights + 2)?,
        };
        let mut output = self.output(at.input, call.shape(at.weights)?.first())?;
        let mut hidden = resumed(call, at.states)?;
        let (state, result) = (&mut hidden.target().view, &mut output.target().view);
        self.with_arithmetic(|arithmetic| {
            recurrent::rnn(&gate, arithmetic, sequence, state, result)
        })?;
        Ok(vec![output.finish()?, hidden.finish()?])
    }

    /// The output and the two states of an LSTM.
    pub fn lstm(
        &self,
        at: Direction,
        [cell_clip, projection_clip]: [f32; 2],
    ) -> Result<Vec<Tensor>> {
        let (call, sequence) = (self.call, self.sequence(at)?);
        let gate = |number: usize, peephole: Option<usize>| -> Result<Gate> {
            Ok(Gate {
                input: call.operand(at.weights + number)?,
                auxiliary: self.optional(at.auxiliary.map(|(_, weights)| weights + number))?,
                recurrent: call.operand(at.weights + 4 + number)?,
                peephole: self.optional(peephole.map(|number| at.weights + 8 + number))?,
                norm: self.optional(at.norms.map(|norms| norms + number))?,
                bias: call.optional_view(at.weights + 11 + number)?,
            })
        };
        let layer = Lstm {
            input: call
                .optional(at.weights)
                .map(|_| gate(0, Some(0)))
                .transpose()?,
            forget: gate(1, Some(1))?,
            cell: gate(2, None)?,
            output: gate(3, Some(2))?,
            projection: call.optional_operand(at.weights + 15)?,
            projection_bias: call.optional_view(at.weights + 16)?,
            cell_clip,
            projection_clip,
        };
        let mut output = self.output(at.input, call.shape(at.weights + 7)?.last())?;
        let (mut hidden, mut cell) = (resumed(call, at.states)?, resumed(call, at.states + 1)?);
        let (states, mut result) = ([hidden.target(), cell.target()], output.target());
        // LiteRT has no kernel for 16-bit inputs, and TFLite Micro none for the rarer features.
        let in_micro = call.tensor(at.input)?.dtype() == DType::I16
            || call.rounding == Rounding::Micro && micro_lstm::takes(&layer);
        if call.is_quantized(at.input) && in_micro {
            micro_lstm::lstm(&layer, sequence, states, &mut result)?;
        } else if call.is_quantized(at.input) {
            integer::lstm(&layer, self.intermediates()?, sequence, states, &mut result)?;
        } else {
            let states = states.map(|state| state.view);
            self.with_arithmetic(|arithmetic| {
                recurrent::lstm(&layer, arithmetic, sequence, states, &mut result.view)
            })?;
        }
        Ok(vec![output.finish()?, hidden.finish()?, cell.finish()?])
    }

    fn intermediates(&self) -> Result<Intermediates<'_>> {
        let [input, forget, cell, output, Some(hidden)] = self.call.intermediates else {
            return Err(fault!("an integer LSTM must have five intermediate scales").into());
        };
        let gates = [input, forget, cell, output];
        Ok(Intermediates {
            gates: gates.map(|gate| gate.as_ref()?.grid(&[]).ok()),
            hidden: hidden.grid(&[])?,
        })
    }

    /// The output and the state of an SVDF layer.
    pub fn svdf(&self, rank: usize) -> Result<Vec<Tensor>> {
        let (call, input) = (self.call, self.call.operand(0)?);
        let layer = Svdf {
            features: call.operand(1)?,
            time: call.operand(2)?,
            bias: call.optional_view(3)?,
            rank,
        };
        let units = call
            .shape(1)?
            .first()
            .and_then(|filters| filters.checked_div(rank));
        let (mut output, mut memory) = (self.output(0, units.as_ref())?, resumed(call, 4)?);
        let (state, result) = (&mut memory.target(), &mut output.target());
        if call.is_quantized(0) {
            integer::svdf(layer, input, state, result)?;
        } else {
            self.with_arithmetic(|arithmetic| {
                recurrent::svdf(
                    layer,
                    arithmetic,
                    input.view,
                    &mut state.view,
                    &mut result.view,
                )
            })?;
        }
        Ok(vec![output.finish()?, memory.finish()?])
    }
}
