//! The least and the greatest number in each channel of a tensor, over many calls.

use litesmith_ir::{Dim, Type};

use crate::{Range, Spread};

/// A longer last axis is no list of channels, and would only swell the statistics.
const MOST_CHANNELS: usize = 1 << 14;

/// Few channels are repeated until they fill this many lanes, so that the loop is vectorized.
const FEWEST_LANES: usize = 64;

const UNBOUNDED: Range = Range::new(f32::NEG_INFINITY, f32::INFINITY);

/// How many channels of a tensor are told apart, if any.
pub(super) fn channels(ty: &Type) -> Option<usize> {
    let last = ty.shape.last().and_then(Dim::size);
    last.filter(|count| (1..=MOST_CHANNELS).contains(count))
}

#[derive(Clone)]
pub(super) struct Extremes {
    channels: Option<usize>,
    /// Lane `i` sees channel `i % channels`.
    least: Vec<f32>,
    greatest: Vec<f32>,
}

impl Extremes {
    pub fn new(ty: &Type) -> Self {
        let channels = channels(ty);
        let lanes = FEWEST_LANES.next_multiple_of(channels.unwrap_or(1));
        Self {
            channels,
            least: vec![Range::EMPTY.min; lanes],
            greatest: vec![Range::EMPTY.max; lanes],
        }
    }

    pub fn add(&mut self, values: &[f32]) {
        let (lanes, mut has_nan) = (self.least.len(), false);
        for row in values.chunks(lanes) {
            let ends = self.least.iter_mut().zip(&mut self.greatest);
            for (&x, (least, greatest)) in row.iter().zip(ends) {
                // Unlike `f32::min`, this form is one instruction.
                *least = if x < *least { x } else { *least };
                *greatest = if x > *greatest { x } else { *greatest };
                has_nan |= x.is_nan();
            }
        }
        if has_nan {
            for (position, _) in values.iter().enumerate().filter(|(_, x)| x.is_nan()) {
                self.least[position % lanes] = UNBOUNDED.min;
                self.greatest[position % lanes] = UNBOUNDED.max;
            }
        }
    }

    pub fn spread(&self) -> Spread {
        let count = self.channels.unwrap_or(1);
        let mut channels = vec![Range::EMPTY; count];
        for (lane, (least, greatest)) in self.least.iter().zip(&self.greatest).enumerate() {
            // Adding 0 turns -0 into 0; otherwise whichever came first would stay.
            let found = Range::new(least + 0.0, greatest + 0.0);
            channels[lane % count] = channels[lane % count].union(found);
        }
        let range = channels.iter().copied().fold(Range::EMPTY, Range::union);
        channels.truncate(self.channels.unwrap_or(0));
        Spread { range, channels }
    }
}

#[cfg(test)]
mod tests {
    use litesmith_tensor::DType;

    use super::*;

    #[test]
    fn each_channel_has_its_own_range_and_a_nan_unbounds_it() {
        let mut extremes = Extremes::new(&Type::fixed(DType::F32, &[50, 3]));
        extremes.add(&Vec::from_iter(
            (0..50).flat_map(|row| [row as f32, -0.0, 1.0]),
        ));
        extremes.add(&[-2.0, 0.0, f32::NAN]);
        let Spread { range, channels } = extremes.spread();
        let zero = Range::new(0.0, 0.0);
        assert_eq!(channels, [Range::new(-2.0, 49.0), zero, UNBOUNDED]);
        assert!(channels[1].min.is_sign_positive());
        assert_eq!(range, UNBOUNDED);
    }
}
