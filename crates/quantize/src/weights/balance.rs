//! Rounding weights, without data, so that their errors cancel.
//!
//! A layer's inputs are alike: neighbouring pixels are nearly equal, and after a ReLU all are
//! positive. So an output errs mostly by the sum of its weights' errors, over one input channel's
//! window and over all. Rounding a few weights the other way, each nearly halfway between two
//! levels, brings both sums near zero at little cost.

use crate::{Granularity, Rounded};

/// Changes levels that were rounded to nearest, each by one at most. Zeros stay zeros.
pub(super) fn balance(rounded: &mut Rounded, weights: &[f32]) {
    let (scheme, shape) = (rounded.scheme, &rounded.shape);
    let (channels, last) = (shape[scheme.axis], shape.len() - 1);
    // The weights of a row: how many, how far apart, and how many input channels they span.
    let (len, stride, depth) = match scheme.granularity {
        Granularity::Block(size) => (size, 1, size),
        _ if last == 0 => return,
        _ if scheme.axis == 0 => (weights.len() / channels, 1, shape[last]),
        _ if scheme.axis == last => (weights.len() / channels, channels, 1),
        _ => return,
    };
    let mut row = Row {
        top: scheme.top(),
        levels: Vec::new(),
        errors: Vec::new(),
    };
    for (number, scale) in (0..weights.len() / len).zip(rounded.scales.iter().cycle()) {
        let start = if stride == 1 { number * len } else { number };
        let places = || (0..len).map(|at| start + at * stride);
        row.levels.clear();
        row.levels
            .extend(places().map(|at| f32::from(rounded.levels[at])));
        row.errors.clear();
        row.errors.extend(
            places()
                .zip(&row.levels)
                .map(|(at, level)| weights[at] / scale - level),
        );
        row.balance(depth);
        places()
            .zip(&row.levels)
            .for_each(|(at, &level)| rounded.levels[at] = level as i8);
    }
}

/// The weights of one output channel, or of one block, in steps.
struct Row {
    top: f32,
    levels: Vec<f32>,
    /// Each weight less its level.
    errors: Vec<f32>,
}

impl Row {
    /// Lowers the sum of the squared errors, of each window's squared sum, and of the squared total.
    fn balance(&mut self, depth: usize) {
        let mut total = 0.0;
        let mut sums = vec![0.0_f32; depth];
        for window in self.errors.chunks(depth) {
            sums.iter_mut()
                .zip(window)
                .for_each(|(sum, error)| *sum += error);
        }
        for (channel, sum) in sums.iter_mut().enumerate() {
            while let Some((_, at)) = self
                .cheapest(channel, depth, *sum, sum.signum())
                .filter(|&(cost, _)| cost < 0.0)
            {
                self.turn(at, sum.signum());
                *sum -= sum.signum();
            }
            total += *sum;
        }
        let (direction, needed) = (total.signum(), total.abs().round() as usize);
        let turns = sums.iter().enumerate();
        let turns =
            turns.filter_map(|(channel, &sum)| self.cheapest(channel, depth, sum, direction));
        let mut turns: Vec<_> = turns.collect();
        let order = |a: &(f32, usize), b: &(f32, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        if needed < turns.len() {
            turns.select_nth_unstable_by(needed, order);
            turns.truncate(needed);
        }
        turns.sort_unstable_by(order);
        for (cost, at) in turns {
            if cost + 1.0 - 2.0 * direction * total < 0.0 {
                self.turn(at, direction);
                total -= direction;
            }
        }
    }

    /// The weight of a window that is cheapest to round the other way, and what that costs.
    fn cheapest(
        &self,
        channel: usize,
        depth: usize,
        sum: f32,
        direction: f32,
    ) -> Option<(f32, usize)> {
        let (mut nearest, mut place) = (0.0, None);
        for at in (channel..self.errors.len()).step_by(depth) {
            let gap = direction * self.errors[at];
            if gap > nearest && direction * self.levels[at] < self.top {
                (nearest, place) = (gap, Some(at));
            }
        }
        Some((2.0 - 2.0 * nearest - 2.0 * direction * sum, place?))
    }

    fn turn(&mut self, at: usize, direction: f32) {
        self.levels[at] += direction;
        self.errors[at] -= direction;
    }
}

#[cfg(test)]
mod tests {
    use litesmith_tensor::DType;

    use super::*;
    use crate::Scheme;

    #[test]
    fn the_errors_of_a_row_cancel_and_zeros_stay() {
        let weights = [0.4, 1.45, 0.0, -2.7, 3.42, 7.0];
        let scheme = Scheme {
            dtype: DType::I4,
            granularity: Granularity::Channel,
            axis: 0,
        };
        let mut rounded = Rounded::with_scales(&[1, 6], &weights, scheme, vec![1.0]);
        assert_eq!(rounded.levels, [0, 1, 0, -3, 3, 7]);
        balance(&mut rounded, &weights);
        assert_eq!(rounded.levels, [0, 2, 0, -3, 3, 7]);
    }
}
