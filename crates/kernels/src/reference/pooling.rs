//! Summarizing each channel over a sliding window.

use super::scalar::maximum;
use crate::error::fits;
use crate::view::rows_mut;
use crate::{Result, View, ViewMut, Window};

/// What a window's elements are summarized by. Padding is not among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pooling {
    /// Their mean. Integers round to nearest, with ties away from zero.
    Average,
    /// The greatest.
    Maximum,
    /// The root of the mean of their squares.
    L2,
}

/// Pools `[batch, …, channels]`.
pub fn pool(pooling: Pooling, input: View, window: Window, output: &mut ViewMut) -> Result {
    window.check(input, output.view())?;
    let (channels, integer) = (input.depth(), input.dtype.is_integer());
    fits(output.view().depth() == channels)?;
    let values = input.widened::<f64>()?;
    output.compute(|results: &mut [f64]| {
        for (stop, results) in rows_mut(results, channels).enumerate() {
            if pooling == Pooling::Maximum {
                results.fill(f64::NEG_INFINITY);
            }
            let mut count = 0.0;
            window.for_each_tap(stop, |_, pixel| {
                count += 1.0;
                for (result, &x) in results.iter_mut().zip(&values[pixel * channels..]) {
                    *result = match pooling {
                        Pooling::Average => *result + x,
                        Pooling::Maximum => maximum(*result, x),
                        Pooling::L2 => *result + x * x,
                    };
                }
            });
            for result in results {
                *result = match pooling {
                    Pooling::Average if integer => (*result / count).round(),
                    Pooling::Average => *result / count,
                    Pooling::Maximum => *result,
                    Pooling::L2 => (*result / count).sqrt(),
                };
            }
        }
        Ok(())
    })
}
