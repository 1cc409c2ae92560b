//! TFLite Micro's integer LSTM, which is built from its dense, product and table kernels.

use litesmith_tensor::DType;

use super::activation::{short_logistic, short_tanh};
use crate::error::{fits, require};
use crate::fixed_point::{Multiplier, Word};
use crate::reference::matmul::{bias_values, dot};
use crate::reference::recurrent::{Gate, Lstm, Sequence};
use crate::{KernelError, Operand, Result, Target};

const SHORT: Word = Word::SHORT;

/// A dense layer whose results are in Q3.
struct Dense {
    weights: Vec<i64>,
    ratio: Multiplier,
    /// Whether it sums in 64 bits.
    wide: bool,
}

impl Dense {
    fn new(weights: Operand, input: Operand) -> Result<Self> {
        Ok(Self {
            weights: weights.offsets()?,
            ratio: Multiplier::new(
                f64::from(input.scale()?) * f64::from(weights.scale()?) * 4096.0,
            ),
            wide: input.view.dtype == DType::I16,
        })
    }

    fn unit(&self, unit: usize, vector: &[i64], bias: i64) -> i64 {
        let row = &self.weights[unit * vector.len()..][..vector.len()];
        let sum = dot(row, vector).saturating_add(bias);
        SHORT.saturate(match self.wide {
            true => self.ratio.apply_wide(sum),
            false => self.ratio.apply(sum),
        })
    }
}

/// Whether TFLite Micro takes a layer: one with four gates and nothing else.
pub fn takes(layer: &Lstm) -> bool {
    let plain = |gate: &Gate| gate.peephole.is_none() && gate.norm.is_none();
    let others = [&layer.forget, &layer.cell, &layer.output];
    layer.input.as_ref().is_some_and(plain)
        && others.into_iter().all(plain)
        && layer.projection.is_none()
}

/// Runs an LSTM of 8 or 16 bits, from and into the states `hidden` and `cell`.
pub fn lstm(
    layer: &Lstm,
    sequence: Sequence,
    [mut hidden, mut cell]: [Target; 2],
    output: &mut Target,
) -> Result {
    const PLAIN: &str = "an LSTM of this type must have four gates and nothing else";
    require(takes(layer), PLAIN)?;
    let input_gate = layer
        .input
        .as_ref()
        .ok_or(KernelError::Requirement(PLAIN))?;
    let sizes = layer.sizes(sequence, hidden.view.view(), cell.view.view())?;
    let units = sizes.cells;
    fits(output.view.len() == sequence.rows() * units)?;
    let gate = |gate: &Gate| -> Result<_> {
        let from_input = Dense::new(gate.input, sequence.input)?;
        let recurrent = Dense::new(gate.recurrent, hidden.operand())?;
        let bias = bias_values::<i64>(gate.bias, units)?.into_owned();
        // In the units of the tables.
        Ok(move |unit: usize, input: &[i64], hidden: &[i64]| {
            let sum = from_input.unit(unit, input, bias[unit]) + recurrent.unit(unit, hidden, 0);
            3 * SHORT.saturate(sum)
        })
    };
    let (admit, keep) = (gate(input_gate)?, gate(&layer.forget)?);
    let (candidate, show) = (gate(&layer.cell)?, gate(&layer.output)?);

    let (cell_scale, outer) = (f64::from(cell.scale()?), hidden.operand().affine()?);
    let product_to = |scale: f64| Multiplier::new(libm::ldexp(1.0, -30) / scale);
    let (to_cell, to_hidden) = (product_to(cell_scale), product_to(outer.scale.into()));
    let kept = Multiplier::new(libm::ldexp(1.0, -15));
    let doublings = cell_scale.log2().round().clamp(-40.0, 0.0) as i32 + 12;
    let to_units = |x: i64| match doublings {
        0.. => (3 * x) << doublings,
        _ => (3 * x + (1 << (-doublings - 1))) >> -doublings,
    };
    let bound = match layer.cell_clip > 0.0 {
        true => SHORT.saturate((f64::from(layer.cell_clip) / cell_scale) as i64),
        false => i64::MAX,
    };
    let (least, greatest) = hidden.range()?.into_inner();

    let inputs = sequence.input.offsets()?;
    let (mut hiddens, mut cells) = (hidden.operand().offsets()?, cell.operand().offsets()?);
    let mut outputs = vec![0; output.view.len()];
    for (batch, row) in sequence.steps()? {
        let input = &inputs[row * sizes.inputs..][..sizes.inputs];
        let hidden = &mut hiddens[batch * units..][..units];
        let stored = &mut outputs[row * units..][..units];
        for (unit, x) in cells[batch * units..][..units].iter_mut().enumerate() {
            let old = kept.apply(short_logistic(keep(unit, input, hidden)) * *x);
            let new = short_logistic(admit(unit, input, hidden))
                * short_tanh(candidate(unit, input, hidden));
            let sum = SHORT.saturate(old) + SHORT.saturate(to_cell.apply(new));
            *x = SHORT.saturate(sum).clamp(-bound, bound);
            let shown = short_tanh(to_units(*x)) * short_logistic(show(unit, input, hidden));
            stored[unit] = (to_hidden.apply(shown) + outer.zero_point).clamp(least, greatest);
        }
        let pairs = hidden.iter_mut().zip(&*stored);
        pairs.for_each(|(x, y)| *x = y - outer.zero_point);
    }
    hidden.store(hiddens)?;
    cell.store(cells)?;
    output.saturate(outputs)
}
