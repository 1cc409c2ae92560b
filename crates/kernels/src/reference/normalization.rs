//! Rescaling elements by statistics of their neighbours, mostly along the last axis.

use super::reduction::for_each_term;
use super::scalar::maximum;
use crate::error::fits;
use crate::view::{rows_mut, zeros};
use crate::{KernelError, Result, View, ViewMut};

fn by_row(input: View, output: &mut ViewMut, normalize: &dyn Fn(&mut [f64])) -> Result {
    fits(input.shape == output.shape)?;
    if !input.dtype.is_float() {
        return Err(KernelError::Type(input.dtype));
    }
    let mut values = input.widened::<f64>()?.into_owned();
    rows_mut(&mut values, input.depth()).for_each(normalize);
    output.store(&values)
}

/// Scales a row by `beta` and moves its greatest element to zero, so that no exponential overflows.
fn shift(row: &mut [f64], beta: f64) {
    let greatest = row
        .iter()
        .map(|x| x * beta)
        .fold(f64::NEG_INFINITY, maximum);
    row.iter_mut().for_each(|x| *x = *x * beta - greatest);
}

/// `exp(beta x) / Σ exp(beta x)`.
pub fn softmax(input: View, beta: f32, output: &mut ViewMut) -> Result {
    by_row(input, output, &|row| {
        shift(row, beta.into());
        row.iter_mut().for_each(|x| *x = x.exp());
        let sum: f64 = row.iter().sum();
        row.iter_mut().for_each(|x| *x /= sum);
    })
}

/// `x - ln Σ exp(x)`.
pub fn log_softmax(input: View, output: &mut ViewMut) -> Result {
    by_row(input, output, &|row| {
        shift(row, 1.0);
        let logarithm = row.iter().map(|x| x.exp()).sum::<f64>().ln();
        row.iter_mut().for_each(|x| *x -= logarithm);
    })
}

fn squares(row: &[f64]) -> f64 {
    row.iter().map(|x| x * x).sum()
}

/// `x / max(‖x‖, 1e-6)`.
pub fn l2_normalize(input: View, output: &mut ViewMut) -> Result {
    by_row(input, output, &|row| {
        let norm = squares(row).sqrt().max(1e-6);
        row.iter_mut().for_each(|x| *x /= norm);
    })
}

/// `(x - mean) / √(variance + epsilon)`, with the statistics taken along `axes`.
pub fn layer_norm(input: View, axes: &[usize], epsilon: f32, output: &mut ViewMut) -> Result {
    let kept = (0..input.shape.len()).filter(|axis| !axes.contains(axis));
    let groups: usize = kept.map(|axis| input.shape[axis]).product();
    let mut values = input.widened::<f64>()?.into_owned();
    let count = (values.len() / groups.max(1)) as f64;
    let (mut means, mut variances) = (zeros::<f64>(&[groups])?, zeros::<f64>(&[groups])?);
    for_each_term(input.shape, axes, groups, |at, group| {
        means[group] += values[at]
    })?;
    for_each_term(input.shape, axes, groups, |at, group| {
        values[at] -= means[group] / count;
        variances[group] += values[at] * values[at];
    })?;
    for_each_term(input.shape, axes, groups, |at, group| {
        values[at] /= (variances[group] / count + f64::from(epsilon)).sqrt();
    })?;
    output.store(&values)
}

/// The parameters of [`local_response`].
#[derive(Debug, Clone, Copy)]
pub struct LocalResponse {
    /// How many channels on each side count.
    pub radius: usize,
    /// The term added to the scaled sum.
    pub bias: f32,
    /// The factor of the sum.
    pub alpha: f32,
    /// The exponent.
    pub beta: f32,
}

/// `x / (bias + alpha Σ x²)^beta`, with the sum over neighbouring channels.
///
/// The neighbourhood is symmetric, as in TensorFlow and LiteRT's default kernel. LiteRT's reference
/// kernel leaves out the last neighbour.
pub fn local_response(input: View, response: LocalResponse, output: &mut ViewMut) -> Result {
    let [bias, alpha, beta] = [response.bias, response.alpha, response.beta].map(f64::from);
    by_row(input, output, &|row| {
        let original = row.to_vec();
        for (channel, x) in row.iter_mut().enumerate() {
            let first = channel.saturating_sub(response.radius);
            let last = channel
                .saturating_add(response.radius)
                .min(original.len() - 1);
            *x *= (bias + alpha * squares(&original[first..=last])).powf(-beta);
        }
    })
}
