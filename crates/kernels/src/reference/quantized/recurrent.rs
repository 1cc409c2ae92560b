//! Recurrent layers with 8-bit inputs and weights and a 16-bit state.

use super::arithmetic::power_of_two;
use crate::error::fits;
use crate::fixed_point::{Multiplier, Word, shift_right};
use crate::reference::matmul::{bias_values, dot};
use crate::reference::recurrent::{Gate, Lstm, Sequence, Svdf};
use crate::view::rows;
use crate::{Grid, KernelError, Operand, Result, Target};

const SHORT: Word = Word::SHORT;

/// Weights, and the factor that brings their products to the scale of the result.
struct Scaled {
    weights: Vec<i64>,
    ratio: Multiplier,
}

impl Scaled {
    fn new(weights: Operand, from: f32, to: f32) -> Result<Self> {
        Ok(Self {
            weights: weights.offsets()?,
            ratio: Multiplier::new(weights.scale()? * from / to),
        })
    }

    /// The same, with the factor computed in `f64`.
    fn precise(weights: Operand, from: f32, to: &Target) -> Result<Self> {
        Ok(Self {
            weights: weights.offsets()?,
            ratio: Multiplier::new(weights.ratio_to(to)? * f64::from(from)),
        })
    }

    /// Row `unit` of the matrix times `vector`, plus `bias`.
    fn product(&self, unit: usize, vector: &[i64], bias: i64) -> i64 {
        let row = &self.weights[unit * vector.len()..][..vector.len()];
        self.ratio.apply(dot(row, vector).saturating_add(bias))
    }
}

/// The scales of the values inside an integer LSTM.
#[derive(Debug, Clone, Copy)]
pub struct Intermediates<'a> {
    /// Of the input, forget, cell and output gates before they are normalized, if they are.
    pub gates: [Option<Grid<'a>>; 4],
    /// Of the output before it is projected.
    pub hidden: Grid<'a>,
}

struct IntegerGate {
    input: Scaled,
    recurrent: Scaled,
    peephole: Option<Scaled>,
    /// With the variance that stands in for zero.
    norm: Option<(Scaled, i64)>,
    bias: Vec<i64>,
}

impl IntegerGate {
    /// `scales` are those of the input, the output and the cell.
    fn new(
        gate: &Gate,
        units: usize,
        scales: [f32; 3],
        unnormalized: Option<Grid>,
    ) -> Result<Self> {
        let to = match (gate.norm, unnormalized) {
            (Some(_), Some(grid)) => grid.single()?.scale,
            _ => 1.0 / 4096.0,
        };
        let norm = |weights: Operand| -> Result<_> {
            let floor = ((10_000.0 * weights.scale()?) as i64).max(1);
            Ok((Scaled::new(weights, 4096.0, 1.0)?, floor))
        };
        let peephole = gate
            .peephole
            .map(|weights| Scaled::new(weights, scales[2], to));
        Ok(Self {
            input: Scaled::new(gate.input, scales[0], to)?,
            recurrent: Scaled::new(gate.recurrent, scales[1], to)?,
            peephole: peephole.transpose()?,
            norm: gate.norm.map(norm).transpose()?,
            bias: bias_values(gate.bias, units)?.into_owned(),
        })
    }

    /// The gate before its activation, in Q3.
    fn open(&self, input: &[i64], hidden: &[i64], cell: &[i64]) -> Vec<i64> {
        let sum = |unit: usize| {
            let bias = if self.norm.is_none() {
                self.bias[unit]
            } else {
                0
            };
            let mut sum = SHORT.saturate(self.input.product(unit, input, bias));
            sum = SHORT.saturate(sum + self.recurrent.product(unit, hidden, 0));
            let peephole = self.peephole.as_ref();
            SHORT.saturate(sum + peephole.map_or(0, |p| p.product(unit, &cell[unit..=unit], 0)))
        };
        let mut sums: Vec<_> = (0..cell.len()).map(sum).collect();
        if let Some((norm, floor)) = &self.norm {
            // The mean has ten bits of fraction, and so the variance twenty.
            let count = sums.len().max(1) as i64;
            let mean = sums.iter().sum::<i64>() * 1024 / count;
            let variance = (dot(&sums, &sums) * ((1 << 20) / count) - mean * mean) >> 20;
            let inverse = Multiplier::inverse_root(if variance < 1 { *floor } else { variance });
            for ((x, weight), bias) in sums.iter_mut().zip(&norm.weights).zip(&self.bias) {
                let scaled = inverse.apply(1024 * *x - mean).saturating_mul(*weight);
                *x = SHORT.saturate(
                    norm.ratio
                        .apply(shift_right(scaled.saturating_add(*bias), 10)),
                );
            }
        }
        sums
    }
}

/// Runs an LSTM, from and into the states `hidden` and `cell`. Its activation is always `tanh`.
pub fn lstm(
    layer: &Lstm,
    intermediates: Intermediates,
    sequence: Sequence,
    [mut hidden, mut cell]: [Target; 2],
    output: &mut Target,
) -> Result {
    let sizes = layer.sizes(sequence, hidden.view.view(), cell.view.view())?;
    fits(output.view.len() == sequence.rows() * sizes.outputs)?;
    let exponent = power_of_two(cell.scale()?).filter(|exponent| (-15..=-9).contains(exponent));
    let unusable =
        KernelError::Requirement("the cell's scale must be a power of two from 2^-15 to 2^-9");
    let whole = 15 + exponent.ok_or(unusable)?;
    let scales = [
        sequence.input.scale()?,
        hidden.scale()?,
        libm::ldexpf(1.0, whole - 15),
    ];
    let gate = |gate: &Gate, at: usize| {
        IntegerGate::new(gate, sizes.cells, scales, intermediates.gates[at])
    };
    let input_gate = layer
        .input
        .as_ref()
        .map(|input| gate(input, 0))
        .transpose()?;
    let (forget, candidate, output_gate) = (
        gate(&layer.forget, 1)?,
        gate(&layer.cell, 2)?,
        gate(&layer.output, 3)?,
    );

    let (inner, outer) = (intermediates.hidden.single()?, hidden.operand().affine()?);
    let to_inner = Multiplier::new((libm::ldexp(1.0, -30) / f64::from(inner.scale)) as f32);
    let projection = layer
        .projection
        .map(|weights| Scaled::new(weights, inner.scale, outer.scale));
    let projection = projection.transpose()?;
    let projection_bias = bias_values::<i64>(layer.projection_bias, sizes.outputs)?;
    let clipped = |x: i64, clip: f32, scale: f32| match (clip / scale) as i64 {
        bound @ 1.. => x.clamp(-bound, bound),
        _ => x,
    };
    let (cell_scale, output_scale) = (cell.scale()?, output.scale()?);

    let inputs = sequence.input.offsets()?;
    let (mut hiddens, mut cells) = (hidden.operand().offsets()?, cell.operand().offsets()?);
    let mut outputs = vec![0; output.view.len()];
    for (batch, row) in sequence.steps()? {
        let input = &inputs[row * sizes.inputs..][..sizes.inputs];
        let hidden = &mut hiddens[batch * sizes.outputs..][..sizes.outputs];
        let cell = &mut cells[batch * sizes.cells..][..sizes.cells];
        let admit = input_gate
            .as_ref()
            .map(|gate| gate.open(input, hidden, cell));
        let (keep, new) = (
            forget.open(input, hidden, cell),
            candidate.open(input, hidden, cell),
        );
        for (unit, x) in cell.iter_mut().enumerate() {
            let keep = SHORT.logistic(keep[unit], 3);
            let admit = admit
                .as_ref()
                .map_or(SHORT.one() - keep, |admit| SHORT.logistic(admit[unit], 3));
            let added = shift_right(admit * SHORT.tanh(new[unit], 3), 15 + whole);
            *x = clipped(
                SHORT.saturate(shift_right(keep * *x, 15) + added),
                layer.cell_clip,
                cell_scale,
            );
        }
        let shown = output_gate
            .open(input, hidden, cell)
            .into_iter()
            .zip(&*cell);
        let shown =
            shown.map(|(gate, &x)| to_inner.apply(SHORT.logistic(gate, 3) * SHORT.tanh(x, whole)));
        let stored = &mut outputs[row * sizes.outputs..][..sizes.outputs];
        if let Some(projection) = &projection {
            let shown = shown.map(|x| (x - inner.zero_point).clamp(-128, 127) + inner.zero_point);
            let shown: Vec<_> = shown.collect();
            for (unit, x) in stored.iter_mut().enumerate() {
                let projected =
                    projection.product(unit, &shown, projection_bias[unit]) + outer.zero_point;
                *x = clipped(
                    projected.clamp(-128, 127),
                    layer.projection_clip,
                    output_scale,
                );
            }
        } else {
            stored
                .iter_mut()
                .zip(shown)
                .for_each(|(x, y)| *x = (y + inner.zero_point).clamp(-128, 127));
        }
        hidden
            .iter_mut()
            .zip(&*stored)
            .for_each(|(x, y)| *x = y - outer.zero_point);
    }
    hidden.store(hiddens)?;
    cell.store(cells)?;
    output.saturate(outputs)
}

/// Runs one step of an SVDF layer, from and into `state`. Neither runtime applies its activation.
pub fn svdf(layer: Svdf, input: Operand, state: &mut Target, output: &mut Target) -> Result {
    let [filters, memory] = layer.sizes(input.view, state.view.view(), output.view.view())?;
    let features = Scaled::precise(layer.features, input.scale()?, state)?;
    let time = Scaled::precise(layer.time, state.scale()?, output)?;
    let (units, span) = (filters / layer.rank, layer.rank * memory);
    let bias = bias_values::<i64>(layer.bias, units)?;
    let (inputs, mut history) = (input.offsets()?, state.operand().offsets()?);
    let newest = rows(&inputs, input.view.depth())
        .flat_map(|input| (0..filters).map(move |filter| (filter, input)));
    // TFLite Micro, which also takes a state of bytes, adds the zero point after it saturates.
    let (least, greatest) = state.range()?.into_inner();
    let zero_point = state.operand().affine()?.zero_point;
    let newest = newest.map(|(filter, input)| {
        let stored = features.product(filter, input, 0).clamp(least, greatest) + zero_point;
        (stored - least).rem_euclid(greatest - least + 1) + least - zero_point
    });
    crate::reference::recurrent::remember(&mut history, memory, newest);
    let results = rows(&history, span).zip((0..units).cycle());
    output.store(results.map(|(history, unit)| time.product(unit, history, bias[unit])))?;
    state.store(history)
}
