//! Least squares over integers, approximately: Babai's nearest plane, which is what GPTQ computes.
//!
//! With inputs `X`, residuals `E` and `XᵀX + λ = UᵀU`, a change `D` of the weights leaves an error
//! of `‖U D - Z‖²` plus a constant, where `UᵀZ = XᵀE`. `U` is triangular, so going up from its last
//! row, each row has one new weight, which takes the level that brings the row closest to 0.

use litesmith_tensor::Tensor;

use super::matrix::{Matrix, Products};
use crate::Result;
use crate::rounding::nearest;

/// `λ`, as a share of the mean variance; and what it gains with as many inputs as patches.
const LEAST_DAMPING: f32 = 0.01;
const DAMPING_OF_FEW: f32 = 0.05;

/// Patches overlap, so chance explains this many times the variance that independent ones would.
const LEAST_EVIDENCE: f32 = 2.0;

/// `U` and `Z` side by side.
pub(super) struct Factored {
    rows: Matrix,
    /// The input of each row. The strongest is last, and is rounded first.
    order: Vec<usize>,
}

/// Rounded weights, with a row for each input and a column for each output.
pub(super) struct Rounding {
    pub levels: Vec<i8>,
    /// What the levels stand for, less the weights.
    pub changes: Matrix,
    /// The multiple of its steps that served each output best.
    pub stretches: Vec<f32>,
}

impl Factored {
    /// `inputs` and `residuals` have a row for each patch.
    pub fn new(inputs: &Tensor, residuals: &Matrix, products: &mut Products) -> Result<Self> {
        let (patches, size, outputs) =
            (residuals.rows as f32, inputs.shape()[1], residuals.columns);
        let transposed = inputs.permuted(&[1, 0])?;
        let covariances = products.multiply(&transposed, inputs)?;
        let pulls = products.multiply(&transposed, &residuals.clone().into_tensor()?)?;
        let (covariances, pulls) = (covariances.values::<f32>()?, pulls.values::<f32>()?);
        let variance = |input: usize| covariances[input * (size + 1)];
        let mut order: Vec<_> = (0..size).collect();
        order.sort_by(|&one, &other| variance(one).total_cmp(&variance(other)));

        // Few patches make some directions look weaker than they are.
        let doubt = LEAST_DAMPING + DAMPING_OF_FEW * size as f32 / patches;
        let damping =
            (doubt * (0..size).map(variance).sum::<f32>() / size as f32).max(f32::MIN_POSITIVE);
        let mut rows = Matrix::zeros(size, size + outputs);
        for (row, &input) in order.iter().enumerate() {
            let (left, right) = rows.row_mut(row).split_at_mut(size);
            left.iter_mut()
                .zip(&order)
                .for_each(|(slot, &other)| *slot = covariances[input * size + other]);
            left[row] += damping;
            right.copy_from_slice(&pulls[input * outputs..][..outputs]);
        }
        rows.sweep(
            0..size,
            products,
            &|rows, row, earlier| rows.at(earlier, row),
            &mut |row, values| {
                let pivot = values[row].max(damping).sqrt();
                values[..row].fill(0.0);
                values[row..].iter_mut().for_each(|value| *value /= pivot);
                values[row] = pivot;
            },
        )?;

        // Residuals that no input predicts still give each element of Z their own variance. Only
        // what stands out from that will hold on other samples.
        let mut chance = vec![0.0; outputs];
        for residuals in residuals.values.chunks(outputs) {
            chance
                .iter_mut()
                .zip(residuals)
                .for_each(|(sum, residual)| *sum += residual * residual / patches);
        }
        let excess = |(pull, chance): (&f32, &f32)| {
            if *chance > 0.0 {
                pull * pull / chance
            } else {
                0.0
            }
        };

        for row in 0..size {
            let pulls = &mut rows.row_mut(row)[size..];
            let evidence = pulls.iter().zip(&chance).map(excess).sum::<f32>() / outputs as f32;
            let trust = (1.0 - LEAST_EVIDENCE / evidence).max(0.0);
            pulls.iter_mut().for_each(|pull| *pull *= trust);
        }
        Ok(Self { rows, order })
    }

    /// Rounds to levels from `-top` to `top`. `step` is given an input, an output and one of
    /// `stretches`, which are all tried. A weight of 0 stays 0, so pruning survives.
    pub fn round(
        &self,
        weights: &Matrix,
        top: f32,
        step: impl Fn(usize, usize, f32) -> f32,
        stretches: &[f32],
        products: &mut Products,
    ) -> Result<Rounding> {
        let (size, outputs) = (weights.rows, weights.columns);
        let (width, upward) = (outputs * stretches.len(), |turn: usize| size - 1 - turn);
        let mut changes = Matrix::zeros(size, width);
        for turn in 0..size {
            let pulls = &self.rows.row(upward(turn))[size..];
            changes
                .row_mut(turn)
                .chunks_mut(outputs)
                .for_each(|row| row.copy_from_slice(pulls));
        }
        let (mut levels, mut losses) = (Matrix::zeros(size, width), vec![0.0; width]);
        let mut steps = Vec::with_capacity(width);
        let coefficient = |_: &Matrix, turn, earlier| self.rows.at(upward(turn), upward(earlier));
        changes.sweep(0..size, products, &coefficient, &mut |turn, row| {
            let (input, pivot) = (
                self.order[upward(turn)],
                self.rows.at(upward(turn), upward(turn)),
            );
            steps.clear();
            for &stretch in stretches {
                steps.extend((0..outputs).map(|output| step(input, output, stretch)));
            }
            let weights = weights.row(input).repeat(stretches.len());
            let slots = row.iter_mut().zip(levels.row_mut(turn)).zip(&mut losses);
            for (((change, level), loss), (&weight, step)) in slots.zip(weights.iter().zip(&steps))
            {
                let wanted = weight + *change / pivot;
                *level = if weight == 0.0 {
                    0.0
                } else {
                    nearest((wanted / step).clamp(-top, top))
                };
                *loss += (pivot * (*level * step - wanted)).powi(2);
                *change = *level * step - weight;
            }
        })?;

        let best = |output| {
            (output..width)
                .step_by(outputs)
                .min_by(|&one, &other| losses[one].total_cmp(&losses[other]))
        };
        let best: Vec<_> = (0..outputs).filter_map(best).collect();
        let mut turns = vec![0; size];
        (0..size).for_each(|turn| turns[self.order[upward(turn)]] = turn);
        let pick = |all: &Matrix| {
            Matrix::from_fn(size, outputs, |input, output| {
                all.at(turns[input], best[output])
            })
        };
        Ok(Rounding {
            levels: pick(&levels)
                .values
                .into_iter()
                .map(|level| level as i8)
                .collect(),
            changes: pick(&changes),
            stretches: best
                .iter()
                .map(|column| stretches[column / outputs])
                .collect(),
        })
    }
}
