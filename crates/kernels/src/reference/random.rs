//! Random numbers, in the sequence that LiteRT and TensorFlow draw from the same seeds.

use std::f64::consts::TAU;

use crate::error::{fits, require};
use crate::view::{rows, rows_mut};
use crate::{Result, View, ViewMut};

/// The generator Philox 4×32-10 of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
#[derive(Debug, Clone)]
pub struct Philox {
    key: [u32; 2],
    counter: u128,
}

impl Philox {
    /// A generator whose key is the first seed, and whose counter's upper half is the second.
    pub fn new(seeds: [i64; 2]) -> Self {
        Self {
            key: [seeds[0] as u32, (seeds[0] >> 32) as u32],
            counter: u128::from(seeds[1].cast_unsigned()) << 64,
        }
    }

    fn draw(&mut self) -> [u32; 4] {
        let mut words = [0, 32, 64, 96].map(|shift| (self.counter >> shift) as u32);
        let mut key = self.key;
        for _ in 0..10 {
            let first = u64::from(words[0]) * 0xD251_1F53;
            let second = u64::from(words[2]) * 0xCD9E_8D57;
            words = [
                (second >> 32) as u32 ^ words[1] ^ key[0],
                second as u32,
                (first >> 32) as u32 ^ words[3] ^ key[1],
                first as u32,
            ];
            key = [
                key[0].wrapping_add(0x9E37_79B9),
                key[1].wrapping_add(0xBB67_AE85),
            ];
        }
        self.counter = self.counter.wrapping_add(1);
        words
    }

    fn fill(&mut self, output: &mut ViewMut, shape: fn([f32; 4]) -> [f32; 4]) -> Result {
        let fraction = |bits: u32| (bits & 0x7f_ffff) as f32 / 0x80_0000 as f32;
        output.compute(|results: &mut [f32]| {
            for results in results.chunks_mut(4) {
                results.copy_from_slice(&shape(self.draw().map(fraction))[..results.len()]);
            }
            Ok(())
        })
    }

    /// Numbers spread evenly from 0 up to 1.
    pub fn uniform(&mut self, output: &mut ViewMut) -> Result {
        self.fill(output, |fractions| fractions)
    }

    /// Normal numbers of mean 0 and variance 1, by the Box-Muller transform.
    pub fn normal(&mut self, output: &mut ViewMut) -> Result {
        self.fill(output, |[a, b, c, d]| {
            let [(a, b), (c, d)] = [(a, b), (c, d)].map(|(length, turn)| {
                let radius = (-2.0 * length.max(1e-7).ln()).sqrt();
                let (sine, cosine) = ((TAU * f64::from(turn)) as f32).sin_cos();
                (sine * radius, cosine * radius)
            });
            [a, b, c, d]
        })
    }

    /// `[batch, samples]` classes, drawn by the softmax of `[batch, classes]` logits.
    pub fn multinomial(&mut self, logits: View, output: &mut ViewMut) -> Result {
        let ([batch, classes], samples) = (logits.sizes()?, output.view().depth());
        fits(output.shape == [batch, samples])?;
        require(classes > 0, "there must be at least one class")?;
        let mut local = self.clone();
        // TensorFlow reserves this stretch of the sequence for each call.
        let reserved = (batch * samples.next_multiple_of(4)) as u128 * 512;
        self.counter = self.counter.wrapping_add(reserved);
        let fraction = |high: u32, low: u32| {
            (u64::from(high & 0xf_ffff) << 32 | u64::from(low)) as f64 / (1_u64 << 52) as f64
        };
        let draws = std::iter::repeat_with(|| local.draw());
        let mut fractions = draws.flat_map(|[a, b, c, d]| [fraction(a, b), fraction(c, d)]);
        let logits = logits.widened::<f64>()?;
        output.compute(|results: &mut [i64]| {
            for (logits, results) in rows(&logits, classes).zip(rows_mut(results, samples)) {
                let finite = logits.iter().copied().filter(|x| x.is_finite());
                let (greatest, mut total) = (finite.fold(f64::MIN, f64::max), 0.0);
                let running = |x: &f64| {
                    total += if x.is_finite() {
                        (x - greatest).exp()
                    } else {
                        0.0
                    };
                    total
                };
                let totals: Vec<_> = logits.iter().map(running).collect();
                for (result, fraction) in results.iter_mut().zip(&mut fractions) {
                    *result = totals.partition_point(|&sum| sum <= fraction * total) as i64;
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_gives_its_authors_known_answer() {
        let expected = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];
        assert_eq!(Philox::new([0, 0]).draw(), expected);
    }
}
