//! Convolutions and matrix products whose weights are quantized.

use litesmith_tensor::DType;

use crate::error::fits;
use crate::fixed_point::Multiplier;
use crate::grid::Affine;
use crate::reference::matmul::bias_values;
use crate::view::{rows, rows_mut};
use crate::{Buffer, Operand, Result, Target, View, ViewMut};

/// A kernel that sums products of an input and weights, and adds a bias along the last axis.
pub type Product<'a> = &'a dyn Fn(View, View, Option<View>, &mut ViewMut) -> Result;

/// The operands of a [`Product`].
#[derive(Debug, Clone, Copy)]
pub struct Factors<'a> {
    /// The input.
    pub input: Operand<'a>,
    /// The weights, with one scale, or one for each channel of the result.
    pub weights: Operand<'a>,
    /// The bias.
    pub bias: Option<View<'a>>,
}

impl Factors<'_> {
    /// The scale of the weights of each element of the result, without end.
    fn weight_scales(&self, output: View) -> Result<impl Iterator<Item = f32>> {
        let scales = self.weights.grid()?.scales();
        fits(scales.len() == 1 || scales.len() == output.depth())?;
        Ok(scales.iter().copied().cycle())
    }
}

/// How a sum of products is brought to the output's scale.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Requantization {
    /// By a fixed-point multiplier.
    FixedPoint,
    /// In `f64`, with ties away from zero.
    Float,
}

impl Requantization {
    /// For the `scales` of the input, the weights and the output. Sums that are `wide` (64 bits)
    /// get a coarser multiplier.
    pub(crate) fn rescale(self, scales: [f32; 3], wide: bool) -> Rescale {
        let [input, weights, output] = scales.map(f64::from);
        let ratio = input * weights / output;
        match self {
            Self::Float => Rescale::Float(ratio),
            Self::FixedPoint if wide => Rescale::Wide(Multiplier::new(ratio)),
            Self::FixedPoint => Rescale::Twice(Multiplier::new(ratio)),
        }
    }
}

/// A [`Requantization`] of one channel.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rescale {
    Twice(Multiplier),
    Wide(Multiplier),
    Float(f64),
}

impl Rescale {
    #[inline(always)]
    pub fn apply(self, sum: i64) -> i64 {
        match self {
            Self::Twice(multiplier) => multiplier.apply(sum),
            Self::Wide(multiplier) => multiplier.apply_wide(sum),
            Self::Float(ratio) => (sum as f64 * ratio).round() as i64,
        }
    }
}

/// A product of integers. Its sums are `wide` if the runtimes hold them in 64 bits.
pub fn integer(
    product: Product,
    factors: Factors,
    requantization: Requantization,
    wide: bool,
    output: &mut Target,
) -> Result {
    let (input, weights) = (factors.input.centred()?, factors.weights.centred()?);
    let mut sums = Buffer::zeros(DType::I64, output.view.shape)?;
    product(
        input.view(),
        weights.view(),
        factors.bias,
        &mut sums.view_mut(),
    )?;
    let sums = sums.view().cells::<i64>();
    if output.grid.is_none() {
        return output.saturate(sums.iter().copied());
    }
    let (from, to) = (factors.input.scale()?, output.scale()?);
    let ratio = |scale| requantization.rescale([from, scale, to], wide);
    let ratios = factors.weight_scales(output.view.view())?.map(ratio);
    let ratios: Vec<_> = ratios
        .take(output.view.view().depth().min(sums.len()))
        .collect();
    let scaled = |(&sum, ratio): (&i64, &Rescale)| ratio.apply(sum);
    output.store(sums.iter().zip(ratios.iter().cycle()).map(scaled))
}

/// The 8-bit grid that real inputs are rounded to while the model runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DynamicRange {
    /// From -127 to 127, about zero.
    Symmetric,
    /// From -128 to 127, between the least and the greatest input.
    Asymmetric,
}

impl DynamicRange {
    /// The grid for `reals`, and what they are multiplied by to count in its steps.
    pub(crate) fn grid(self, reals: &[f32]) -> (Affine, f32) {
        let least = reals.iter().copied().fold(0.0, f32::min);
        let greatest = reals.iter().copied().fold(0.0, f32::max);
        match self {
            _ if least == greatest => (
                Affine {
                    scale: 1.0,
                    zero_point: 0,
                },
                1.0,
            ),
            Self::Symmetric => {
                let reach = greatest.max(-least);
                (
                    Affine {
                        scale: reach / 127.0,
                        zero_point: 0,
                    },
                    127.0 / reach,
                )
            }
            Self::Asymmetric => {
                let scale = (f64::from(greatest) - f64::from(least)) / 255.0;
                let zero_point = (-128.0 - f64::from(least) / scale).round() as i64;
                let scale = scale as f32;
                (Affine { scale, zero_point }, scale.recip())
            }
        }
    }

    /// Sets `offsets` to the distances of `reals` from the zero point, and returns the scale.
    pub(crate) fn quantize(self, reals: &[f32], offsets: &mut [i64]) -> f32 {
        let (grid, inverse) = self.grid(reals);
        for (offset, real) in offsets.iter_mut().zip(reals) {
            let stored = (grid.zero_point as f32 + real * inverse).round() as i8;
            *offset = i64::from(stored) - grid.zero_point;
        }
        grid.scale
    }
}

/// A product of real inputs and integer weights. Each of `parts` equal parts of the input gets a
/// grid of its own, and decides the same part of the output.
pub fn dynamic(
    product: Product,
    factors: Factors,
    range: DynamicRange,
    parts: usize,
    output: &mut ViewMut,
) -> Result {
    let reals = factors.input.view.widened::<f32>()?;
    fits(output.len() == 0 || parts > 0 && output.len().is_multiple_of(parts))?;
    let mut input = Buffer::zeros(DType::I64, factors.input.view.shape)?;
    let (part, mut offsets) = (reals.len() / parts.max(1), input.view_mut());
    let pairs = rows(&reals, part).zip(rows_mut(offsets.cells(), part));
    let scales: Vec<_> = pairs
        .map(|(reals, offsets)| range.quantize(reals, offsets))
        .collect();
    let mut sums = Buffer::zeros(DType::I64, output.shape)?;
    product(
        input.view(),
        factors.weights.centred()?.view(),
        None,
        &mut sums.view_mut(),
    )?;
    let bias = bias_values::<f32>(factors.bias, output.view().depth())?;
    let channels = factors
        .weight_scales(output.view())?
        .zip(bias.iter().cycle());
    let part = output.len() / parts.max(1);
    let real = |((at, &sum), (scale, bias)): ((usize, &i64), (f32, &f32))| {
        sum as f32 * scale * scales.get(at / part).unwrap_or(&0.0) + bias
    };
    let sums = sums.view().cells();
    output.store(
        &sums
            .iter()
            .enumerate()
            .zip(channels)
            .map(real)
            .collect::<Vec<_>>(),
    )
}
