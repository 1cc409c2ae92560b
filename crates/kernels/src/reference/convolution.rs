//! Convolutions of images and volumes whose channels come last.

use super::matmul::{BLOCK, accumulate, dot, start_from};
use crate::error::fits;
use crate::number::{Ring, with_ring};
use crate::view::{rows, rows_mut, zeros};
use crate::{Result, View, ViewMut, Window};

/// The operands of a convolution.
#[derive(Debug, Clone, Copy)]
pub struct Convolution<'a> {
    /// `[batch, …, channels]`.
    pub input: View<'a>,
    /// The weights, in the layout that each kernel states.
    pub filter: View<'a>,
    /// A term for each output channel.
    pub bias: Option<View<'a>>,
    /// How the filter moves.
    pub window: Window,
}

impl Convolution<'_> {
    /// Checks a filter of `[outputs, taps…, inputs]`, and returns the number of groups.
    pub(crate) fn groups(&self, outputs: usize) -> Result<usize> {
        let rank = self.filter.shape.len();
        let [filters, taps, depth] = self.filter.around(1..rank.saturating_sub(1))?;
        let groups = self.input.depth().checked_div(depth).unwrap_or(1);
        fits(filters == outputs && taps == self.window.size())?;
        fits(groups > 0 && groups * depth == self.input.depth() && outputs.is_multiple_of(groups))?;
        Ok(groups)
    }

    /// Checks a filter of `[1, taps…, outputs]`, and returns the outputs for each input channel.
    pub(crate) fn multiplier(&self, outputs: usize) -> Result<usize> {
        let multiplier = outputs / self.input.depth().max(1);
        fits(multiplier * self.input.depth() == outputs)?;
        fits(self.window.size().checked_mul(outputs) == Some(self.filter.len()))?;
        Ok(multiplier)
    }
}

/// Convolves with a filter of `[outputs, taps…, inputs]`. If it has fewer inputs than the image
/// has channels, they are convolved in groups.
pub fn convolve(operands: Convolution, output: &mut ViewMut) -> Result {
    fn typed<R: Ring>(operands: Convolution, outputs: usize, results: &mut [R]) -> Result {
        let (window, groups) = (operands.window, operands.groups(outputs)?);
        let (input, filter) = (operands.input.widened()?, operands.filter.widened()?);
        let (channels, depth) = (operands.input.depth(), operands.filter.depth());
        let (patch, filters) = (window.size() * depth, outputs / groups);
        start_from(operands.bias, outputs, results)?;
        let mut patches = zeros::<R>(&[BLOCK, patch])?;
        for (block, results) in results.chunks_mut(BLOCK * outputs).enumerate() {
            let patches = &mut patches[..results.len() / outputs * patch];
            for (group, filter) in rows(&filter, filters * patch).enumerate() {
                patches.fill(R::default());
                for (stop, patch) in (block * BLOCK..).zip(rows_mut(patches, patch)) {
                    window.for_each_tap(stop, |tap, pixel| {
                        let pixel = &input[pixel * channels + group * depth..][..depth];
                        patch[tap * depth..][..depth].copy_from_slice(pixel);
                    });
                }
                accumulate(
                    patches,
                    filter,
                    patch,
                    &mut results[group * filters..],
                    outputs,
                );
            }
        }
        Ok(())
    }

    operands.window.check(operands.input, output.view())?;
    let outputs = output.view().depth();
    with_ring!(output.dtype, R => output.compute(|results| typed::<R>(operands, outputs, results)))
}

/// Convolves each channel alone, with a filter of `[1, taps…, channels * multiplier]`.
pub fn depthwise(operands: Convolution, output: &mut ViewMut) -> Result {
    fn typed<R: Ring>(operands: Convolution, outputs: usize, results: &mut [R]) -> Result {
        let (channels, multiplier) = (operands.input.depth(), operands.multiplier(outputs)?);
        let (input, filter) = (operands.input.widened::<R>()?, operands.filter.widened()?);
        start_from(operands.bias, outputs, results)?;
        let add = |((sum, &weight), &x): ((&mut R, &R), &R)| *sum = sum.plus(x.times(weight));
        for (stop, sums) in rows_mut(results, outputs).enumerate() {
            operands.window.for_each_tap(stop, |tap, pixel| {
                let terms = sums.iter_mut().zip(&filter[tap * outputs..]);
                let pixel = input[pixel * channels..][..channels].iter();
                match multiplier {
                    1 => terms.zip(pixel).for_each(add),
                    _ => terms
                        .zip(pixel.flat_map(|x| std::iter::repeat_n(x, multiplier)))
                        .for_each(add),
                }
            });
        }
        Ok(())
    }

    operands.window.check(operands.input, output.view())?;
    let outputs = output.view().depth();
    with_ring!(output.dtype, R => output.compute(|results| typed::<R>(operands, outputs, results)))
}

/// The gradient of [`convolve`], with a filter of `[outputs, taps…, inputs]`. The window slides
/// over the output, and stops once for each pixel of the input.
pub fn transposed(operands: Convolution, output: &mut ViewMut) -> Result {
    fn typed<R: Ring>(operands: Convolution, outputs: usize, results: &mut [R]) -> Result {
        fits(operands.groups(outputs)? == 1)?;
        let (input, filter) = (operands.input.widened()?, operands.filter.widened()?);
        let (depth, taps) = (operands.input.depth(), operands.window.size());
        start_from(operands.bias, outputs, results)?;
        for (stop, source) in rows(&input, depth).enumerate() {
            operands.window.for_each_tap(stop, |tap, pixel| {
                for (channel, sum) in results[pixel * outputs..][..outputs].iter_mut().enumerate() {
                    let weights = &filter[(channel * taps + tap) * depth..][..depth];
                    *sum = sum.plus(dot(source, weights));
                }
            });
        }
        Ok(())
    }

    operands.window.check(output.view(), operands.input)?;
    let outputs = output.view().depth();
    with_ring!(output.dtype, R => output.compute(|results| typed::<R>(operands, outputs, results)))
}
