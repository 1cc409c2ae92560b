//! Recurrent layers on real numbers, whose weights may be quantized.

use super::matmul::{bias_values, dot};
use super::quantized::product::DynamicRange;
use super::scalar::logistic;
use crate::error::fits;
use crate::view::{rows, rows_mut, zeros};
use crate::{KernelError, Operand, Result, View, ViewMut};

/// The inputs of a recurrent layer, and the order that it reads them in.
#[derive(Debug, Clone, Copy)]
pub struct Sequence<'a> {
    /// `[batch, time, features]`, or `[batch, features]` for one step.
    pub input: Operand<'a>,
    /// A second input, for layers that have weights for it.
    pub auxiliary: Option<View<'a>>,
    /// Whether time comes before the batch.
    pub time_major: bool,
    /// Whether time runs backwards.
    pub reverse: bool,
}

impl Sequence<'_> {
    fn batch_and_time(&self) -> Result<(usize, usize)> {
        match *self.input.view.shape {
            [batch, _] => Ok((batch, 1)),
            [time, batch, _] if self.time_major => Ok((batch, time)),
            [batch, time, _] => Ok((batch, time)),
            _ => Err(KernelError::Shapes),
        }
    }

    /// The number of feature vectors.
    pub(crate) fn rows(&self) -> usize {
        self.input.view.shape.iter().rev().skip(1).product()
    }

    /// The member of the batch and the row of the input for each step, in order.
    pub(crate) fn steps(self) -> Result<impl Iterator<Item = (usize, usize)>> {
        let (batch, time) = self.batch_and_time()?;
        Ok((0..batch * time).map(move |step| {
            let (member, step) = (step % batch, step / batch);
            let step = if self.reverse { time - 1 - step } else { step };
            let row = if self.time_major {
                step * batch + member
            } else {
                member * time + step
            };
            (member, row)
        }))
    }

    /// Checks the weights of `units` sums over the inputs and over a state of `outputs`.
    fn check(&self, gate: &Gate, units: usize, outputs: usize) -> Result {
        fits(gate.input.view.shape == [units, self.input.view.depth()])?;
        let diagonal =
            self.input.grid.is_none() && units == outputs && gate.recurrent.view.shape == [units];
        fits(gate.recurrent.view.shape == [units, outputs] || diagonal)?;
        fits(
            gate.peephole
                .iter()
                .chain(&gate.norm)
                .all(|w| w.view.shape == [units]),
        )?;
        let (Some(weights), Some(auxiliary)) = (gate.auxiliary, self.auxiliary) else {
            return Ok(());
        };
        fits(weights.view.shape == [units, auxiliary.depth()])?;
        fits(auxiliary.len() == self.rows() * auxiliary.depth())
    }
}

/// The weights of one sum over a step's input and the state. Matrices are `[units, features]`.
#[derive(Debug, Clone, Copy)]
pub struct Gate<'a> {
    /// For the input.
    pub input: Operand<'a>,
    /// For the second input.
    pub auxiliary: Option<Operand<'a>>,
    /// For the previous output: a matrix, or its diagonal.
    pub recurrent: Operand<'a>,
    /// A factor for each unit of the cell.
    pub peephole: Option<Operand<'a>>,
    /// A factor for each unit, if the sums are normalized before the bias is added.
    pub norm: Option<Operand<'a>>,
    /// A term for each unit.
    pub bias: Option<View<'a>>,
}

/// Weights that are ready to multiply real vectors.
enum Matrix {
    Real(Vec<f32>),
    Diagonal(Vec<f32>),
    Quantized(Vec<i64>, f32, DynamicRange),
}

impl Matrix {
    fn new(weights: Operand, range: DynamicRange) -> Result<Self> {
        Ok(match weights.grid {
            _ if weights.view.shape.len() == 1 => Self::Diagonal(weights.reals()?),
            Some(_) => Self::Quantized(weights.offsets()?, weights.scale()?, range),
            None => Self::Real(weights.reals()?),
        })
    }

    fn optional(weights: Option<Operand>, range: DynamicRange) -> Result<Option<Self>> {
        weights.map(|weights| Self::new(weights, range)).transpose()
    }

    /// Adds the product with `vector` to `sums`.
    fn accumulate(&self, vector: &[f32], sums: &mut [f32]) {
        match self {
            Self::Real(weights) => {
                for (sum, row) in sums.iter_mut().zip(rows(weights, vector.len())) {
                    *sum += dot(row, vector);
                }
            }
            Self::Diagonal(weights) => {
                for ((sum, weight), x) in sums.iter_mut().zip(weights).zip(vector) {
                    *sum += weight * x;
                }
            }
            Self::Quantized(weights, scale, range) => {
                let mut offsets = vec![0; vector.len()];
                let scale = scale * range.quantize(vector, &mut offsets);
                for (sum, row) in sums.iter_mut().zip(rows(weights, vector.len())) {
                    *sum += dot(row, &offsets) as f32 * scale;
                }
            }
        }
    }
}

/// What a gate reads in one step.
#[derive(Clone, Copy)]
struct Step<'a> {
    input: &'a [f32],
    auxiliary: &'a [f32],
    hidden: &'a [f32],
}

struct RealGate {
    input: Matrix,
    auxiliary: Option<Matrix>,
    recurrent: Matrix,
    peephole: Option<Matrix>,
    norm: Option<Vec<f32>>,
    bias: Vec<f32>,
}

impl RealGate {
    fn new(gate: &Gate, units: usize, range: DynamicRange) -> Result<Self> {
        Ok(Self {
            input: Matrix::new(gate.input, range)?,
            auxiliary: Matrix::optional(gate.auxiliary, range)?,
            recurrent: Matrix::new(gate.recurrent, range)?,
            peephole: Matrix::optional(gate.peephole, range)?,
            norm: gate.norm.map(|norm| norm.reals()).transpose()?,
            bias: bias_values(gate.bias, units)?.into_owned(),
        })
    }

    fn open(&self, step: Step, cell: &[f32], activation: &dyn Fn(f64) -> f64) -> Vec<f32> {
        let mut sums = vec![0.0; self.bias.len()];
        self.input.accumulate(step.input, &mut sums);
        if let Some(weights) = &self.auxiliary {
            weights.accumulate(step.auxiliary, &mut sums);
        }
        self.recurrent.accumulate(step.hidden, &mut sums);
        if let Some(weights) = &self.peephole {
            weights.accumulate(cell, &mut sums);
        }
        if let Some(factors) = &self.norm {
            let count = sums.len() as f32;
            let mean = sums.iter().sum::<f32>() / count;
            let variance = sums.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / count;
            for (x, factor) in sums.iter_mut().zip(factors) {
                *x = (*x - mean) / (variance + 1e-8).sqrt() * factor;
            }
        }
        let activated = |(sum, bias): (&f32, &f32)| activation((sum + bias).into()) as f32;
        sums.iter().zip(&self.bias).map(activated).collect()
    }
}

/// How a layer on real numbers computes.
#[derive(Clone, Copy)]
pub struct Arithmetic<'a> {
    /// The activation of an RNN's or an SVDF's output, or of an LSTM's cell.
    pub activation: &'a dyn Fn(f64) -> f64,
    /// How vectors are rounded to meet quantized weights.
    pub range: DynamicRange,
}

/// Replaces each member's state by what `advance` makes of it at each step, and records it.
fn unroll(
    sequence: Sequence,
    hidden: &mut ViewMut,
    output: &mut ViewMut,
    advance: &mut dyn FnMut(usize, Step) -> Vec<f32>,
) -> Result {
    let width = output.view().depth();
    fits(output.len() == sequence.rows() * width)?;
    fits(hidden.len() == sequence.batch_and_time()?.0 * width)?;
    let (inputs, depth) = (sequence.input.view.widened()?, sequence.input.view.depth());
    let auxiliaries = sequence
        .auxiliary
        .map(|view| view.widened())
        .transpose()?
        .unwrap_or_default();
    let extra = auxiliaries.len() / sequence.rows().max(1);
    let mut states = hidden.view().widened::<f32>()?.into_owned();
    output.compute(|outputs: &mut [f32]| {
        for (member, row) in sequence.steps()? {
            let state = &mut states[member * width..][..width];
            let step = Step {
                input: &inputs[row * depth..][..depth],
                auxiliary: &auxiliaries[row * extra..][..extra],
                hidden: state,
            };
            let next = advance(member, step);
            state.copy_from_slice(&next);
            outputs[row * width..][..width].copy_from_slice(&next);
        }
        Ok(())
    })?;
    hidden.store(&states)
}

/// Runs a simple recurrent layer, from and into the state `hidden`.
pub fn rnn(
    gate: &Gate,
    arithmetic: Arithmetic,
    sequence: Sequence,
    hidden: &mut ViewMut,
    output: &mut ViewMut,
) -> Result {
    let units = output.view().depth();
    sequence.check(gate, units, units)?;
    let gate = RealGate::new(gate, units, arithmetic.range)?;
    unroll(sequence, hidden, output, &mut |_, step| {
        gate.open(step, &[], arithmetic.activation)
    })
}

/// The weights of an LSTM.
#[derive(Debug, Clone, Copy)]
pub struct Lstm<'a> {
    /// The input gate. Without one, the cell admits as much as it forgets.
    pub input: Option<Gate<'a>>,
    /// The forget gate.
    pub forget: Gate<'a>,
    /// The candidate for the cell.
    pub cell: Gate<'a>,
    /// The output gate.
    pub output: Gate<'a>,
    /// `[outputs, cells]`.
    pub projection: Option<Operand<'a>>,
    /// A term for each projected output.
    pub projection_bias: Option<View<'a>>,
    /// If positive, a bound on the cell's magnitude.
    pub cell_clip: f32,
    /// If positive, a bound on the projected output's magnitude.
    pub projection_clip: f32,
}

/// The lengths of an LSTM's vectors.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub inputs: usize,
    pub cells: usize,
    pub outputs: usize,
}

impl Lstm<'_> {
    /// Checks the weights against the input and the states.
    pub(crate) fn sizes(&self, sequence: Sequence, hidden: View, cell: View) -> Result<Sizes> {
        let [cells, inputs] = self.output.input.view.sizes()?;
        let projected = self.projection.map(|weights| weights.view.sizes());
        let [outputs, projected] = projected.unwrap_or(Ok([cells; 2]))?;
        let (batch, _) = sequence.batch_and_time()?;
        let holds = |state: View, width: usize| batch.checked_mul(width) == Some(state.len());
        fits(projected == cells && holds(hidden, outputs) && holds(cell, cells))?;
        let mut gates = self
            .input
            .iter()
            .chain([&self.forget, &self.cell, &self.output]);
        gates.try_for_each(|gate| sequence.check(gate, cells, outputs))?;
        Ok(Sizes {
            inputs,
            cells,
            outputs,
        })
    }
}

/// Runs an LSTM, from and into the states `hidden` and `cell`.
pub fn lstm(
    layer: &Lstm,
    arithmetic: Arithmetic,
    sequence: Sequence,
    [mut hidden, mut cell]: [ViewMut; 2],
    output: &mut ViewMut,
) -> Result {
    let sizes = layer.sizes(sequence, hidden.view(), cell.view())?;
    fits(output.view().depth() == sizes.outputs)?;
    let gate = |gate| RealGate::new(gate, sizes.cells, arithmetic.range);
    let input_gate = layer.input.as_ref().map(gate).transpose()?;
    let (forget, candidate, output_gate) = (
        gate(&layer.forget)?,
        gate(&layer.cell)?,
        gate(&layer.output)?,
    );
    let projection = Matrix::optional(layer.projection, arithmetic.range)?;
    let projection_bias = bias_values::<f32>(layer.projection_bias, sizes.outputs)?;
    let clipped = |x: f32, clip: f32| if clip > 0.0 { x.clamp(-clip, clip) } else { x };
    let mut cells = cell.view().widened::<f32>()?.into_owned();
    unroll(sequence, &mut hidden, output, &mut |member, step| {
        let cell = &mut cells[member * sizes.cells..][..sizes.cells];
        let admit = input_gate
            .as_ref()
            .map(|gate| gate.open(step, cell, &logistic));
        let keep = forget.open(step, cell, &logistic);
        let new = candidate.open(step, cell, arithmetic.activation);
        for (unit, x) in cell.iter_mut().enumerate() {
            let admit = admit.as_ref().map_or(1.0 - keep[unit], |admit| admit[unit]);
            *x = clipped(keep[unit] * *x + admit * new[unit], layer.cell_clip);
        }
        let mut shown = output_gate.open(step, cell, &logistic);
        for (gate, &x) in shown.iter_mut().zip(&*cell) {
            *gate *= (arithmetic.activation)(x.into()) as f32;
        }
        let Some(projection) = &projection else {
            return shown;
        };
        let mut projected = projection_bias.to_vec();
        projection.accumulate(&shown, &mut projected);
        projected
            .into_iter()
            .map(|x| clipped(x, layer.projection_clip))
            .collect()
    })?;
    cell.store(&cells)
}

/// The weights of a layer whose filters over features and time are factored to a low rank.
#[derive(Debug, Clone, Copy)]
pub struct Svdf<'a> {
    /// `[filters, features]`.
    pub features: Operand<'a>,
    /// `[filters, memory]`.
    pub time: Operand<'a>,
    /// A term for each unit.
    pub bias: Option<View<'a>>,
    /// How many filters each unit sums.
    pub rank: usize,
}

impl Svdf<'_> {
    /// Checks the shapes, and returns the number of filters and the length of their memory.
    pub(crate) fn sizes(&self, input: View, state: View, output: View) -> Result<[usize; 2]> {
        let ([batch, features], [filters, memory]) = (input.sizes()?, self.time.view.sizes()?);
        fits(self.rank > 0 && filters.is_multiple_of(self.rank) && memory > 0 && features > 0)?;
        fits(self.features.view.shape == [filters, features] && filters > 0)?;
        fits(
            state.shape == [batch, filters * memory]
                && output.shape == [batch, filters / self.rank],
        )?;
        Ok([filters, memory])
    }
}

/// Moves each filter's memory one step on, and ends it with the next of `newest`.
pub(crate) fn remember<T: Copy>(history: &mut [T], memory: usize, newest: impl Iterator<Item = T>) {
    for (history, newest) in rows_mut(history, memory).zip(newest) {
        history.copy_within(1.., 0);
        history[memory - 1] = newest;
    }
}

/// Runs one step of an SVDF layer, from and into `state`.
pub fn svdf(
    layer: Svdf,
    arithmetic: Arithmetic,
    input: View,
    state: &mut ViewMut,
    output: &mut ViewMut,
) -> Result {
    let [filters, memory] = layer.sizes(input, state.view(), output.view())?;
    let (features, time) = (
        Matrix::new(layer.features, arithmetic.range)?,
        layer.time.reals()?,
    );
    let bias = bias_values::<f32>(layer.bias, filters / layer.rank)?;
    let mut newest = zeros(&[input.shape[0], filters])?;
    for (input, sums) in rows(&input.widened()?, input.depth()).zip(rows_mut(&mut newest, filters))
    {
        features.accumulate(input, sums);
    }
    let mut history = state.view().widened::<f32>()?.into_owned();
    remember(&mut history, memory, newest.into_iter());
    let units = rows(&time, layer.rank * memory).zip(&*bias).cycle();
    let results = rows(&history, layer.rank * memory).zip(units);
    let results = results.map(|(history, (weights, bias))| {
        (arithmetic.activation)((dot(history, weights) + bias).into())
    });
    output.store(&results.collect::<Vec<_>>())?;
    state.store(&history)
}
