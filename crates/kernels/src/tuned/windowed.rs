//! Combining each channel over a window: depthwise convolution and pooling.

use super::taps::{self, PADDING};
use super::vector::Vector;
use super::{Bounds, Kernel, Piecewise};
use crate::Window;

/// How the elements in a window combine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Combination {
    /// By a sum with weights of `[taps, channels]` and a bias, which are the second and, if there
    /// is one, the third input.
    Weighted,
    /// By their mean.
    Average,
    /// By their maximum.
    Maximum,
}

struct Windowed {
    combination: Combination,
    bounds: Bounds,
    channels: usize,
    size: usize,
    table: Vec<u32>,
}

/// A kernel whose first input is `batch` images of `channels`.
pub fn windowed(
    combination: Combination,
    bounds: Bounds,
    window: &Window,
    [batch, channels]: [usize; 2],
) -> Option<Box<dyn Kernel>> {
    Some(Box::new(Windowed {
        combination,
        bounds,
        channels,
        size: window.size(),
        table: taps::table(window, batch, channels)?,
    }))
}

impl Windowed {
    /// Computes the channels of one pixel from `first` on, which fill at most `COUNT` vectors.
    #[inline(always)]
    fn channels<V: Vector, const COUNT: usize>(
        &self,
        [input, weights, bias]: [&[f32]; 3],
        taps: &[u32],
        first: usize,
        output: &mut [f32],
    ) {
        let (input, len) = (&input[first..], output.len());
        let mut sums = [V::splat(0.0); COUNT];
        match self.combination {
            Combination::Weighted => {
                if let Some(bias) = bias.get(first..first + len) {
                    for (at, sum) in sums.iter_mut().enumerate() {
                        *sum = V::read(&bias[at * V::LANES..]);
                    }
                }
                for (tap, &place) in taps.iter().enumerate() {
                    let Some(pixel) =
                        input.get(place as usize..(place as usize).saturating_add(len))
                    else {
                        continue;
                    };
                    let weights = &weights[tap * self.channels + first..][..len];
                    for (at, sum) in sums.iter_mut().enumerate() {
                        let weight = V::read(&weights[at * V::LANES..]);
                        *sum = V::read(&pixel[at * V::LANES..]).mul_add(weight, *sum);
                    }
                }
            }
            Combination::Average => {
                let mut count = 0;
                for &place in taps.iter().filter(|&&place| place != PADDING) {
                    let pixel = &input[place as usize..][..len];
                    count += 1;
                    for (at, sum) in sums.iter_mut().enumerate() {
                        *sum = sum.add(V::read(&pixel[at * V::LANES..]));
                    }
                }
                for sum in &mut sums {
                    *sum = sum.div(V::splat(count as f32));
                }
            }
            Combination::Maximum => {
                sums = [V::splat(f32::NEG_INFINITY); COUNT];
                for &place in taps.iter().filter(|&&place| place != PADDING) {
                    let pixel = &input[place as usize..][..len];
                    for (at, greatest) in sums.iter_mut().enumerate() {
                        *greatest = greatest.maximum(V::read(&pixel[at * V::LANES..]));
                    }
                }
            }
        }
        for (at, sum) in sums.iter().enumerate() {
            sum.clamp(self.bounds).write(&mut output[at * V::LANES..]);
        }
    }
}

impl Piecewise for Windowed {
    fn unit(&self) -> usize {
        self.channels
    }

    fn cost(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, inputs: &[&[f32]], start: usize, output: &mut [f32]) {
        let inputs = [0, 1, 2].map(|at| inputs.get(at).copied().unwrap_or_default());
        let stops = self.table[start / self.channels * self.size..].chunks_exact(self.size);
        for (pixel, taps) in output.chunks_exact_mut(self.channels).zip(stops) {
            let mut first = 0;
            // Wide steps share the bookkeeping of a tap among many vectors.
            while let Some(part) = pixel.get_mut(first..first + 8 * V::LANES) {
                self.channels::<V, 8>(inputs, taps, first, part);
                first += 8 * V::LANES;
            }
            if let Some(part) = pixel.get_mut(first..first + 4 * V::LANES) {
                self.channels::<V, 4>(inputs, taps, first, part);
                first += 4 * V::LANES;
            }
            if let Some(part) = pixel.get_mut(first..first + 2 * V::LANES) {
                self.channels::<V, 2>(inputs, taps, first, part);
                first += 2 * V::LANES;
            }
            for part in pixel[first..].chunks_mut(V::LANES) {
                self.channels::<V, 1>(inputs, taps, first, part);
                first += V::LANES;
            }
        }
    }
}
