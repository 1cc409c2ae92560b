//! A short stand-in for a tensor, from which its distance to another can be told.
//!
//! It holds sums of the elements with random signs. Their distances are those of the tensors, to
//! about 6%.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::difference::sqnr;
use crate::numbers::Numbers;

const SUMS: usize = 512;

/// A gain that is fitted to this many sums takes away little but a true gain.
const SUMS_OF_A_CHANNEL: usize = 16;

/// A fit always gains a little, so it counts only where it gains this many decibels.
const CLEAR_GAIN: f64 = 3.0;

#[derive(Debug, Clone)]
pub(crate) struct Sketch {
    pub len: usize,
    /// Whether its elements are varied enough that no unrelated value has them by chance.
    pub is_telling: bool,
    sums: Vec<f64>,
    /// The same for each channel apart, where channels are long enough.
    channels: Vec<[f64; SUMS_OF_A_CHANNEL]>,
}

impl Sketch {
    pub fn of(numbers: &Numbers) -> Self {
        let (values, width) = (&numbers.values, numbers.shape.last().copied().unwrap_or(1));
        let are_long = values.len() >= SUMS_OF_A_CHANNEL * width;
        let mut sums = vec![0.0; SUMS.min(values.len())];
        let mut channels = vec![[0.0; SUMS_OF_A_CHANNEL]; if are_long { width } else { 0 }];
        for (position, &value) in values.iter().enumerate() {
            let hash = FxBuildHasher.hash_one(FxBuildHasher.hash_one(position));
            let value = if value.is_finite() {
                value
            } else {
                f32::MAX.into()
            };
            let value = if hash & 1 == 0 { value } else { -value };
            let slot = if values.len() <= SUMS {
                position
            } else {
                (hash >> 1) as usize % SUMS
            };
            sums[slot] += value;
            if let Some(channel) = channels.get_mut(position % width) {
                channel[position / width % SUMS_OF_A_CHANNEL] += value;
            }
        }
        Self {
            len: values.len(),
            is_telling: !numbers.are_exact() && values.iter().any(|value| value.fract() != 0.0),
            sums,
            channels,
        }
    }

    /// The ratio of signal to noise, in decibels.
    pub fn fidelity_to(&self, expected: &Self) -> f64 {
        sqnr(expected.sums.iter().copied().zip(self.sums.iter().copied()))
    }

    /// The same, once each channel has its best gain, since a quantizer rescales channels.
    pub fn rescaled_fidelity_to(&self, expected: &Self) -> f64 {
        let plain = self.fidelity_to(expected);
        if self.channels.is_empty() || self.channels.len() != expected.channels.len() {
            return plain;
        }
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let pairs = (expected.channels.iter().zip(&self.channels)).flat_map(|(want, got)| {
            let gain = dot(want, got).max(0.0) / dot(got, got).max(f64::MIN_POSITIVE);
            want.iter()
                .zip(got)
                .map(move |(&want, &got)| (want, gain * got))
        });
        Some(sqnr(pairs))
            .filter(|&fitted| fitted > plain + CLEAR_GAIN)
            .unwrap_or(plain)
    }
}
