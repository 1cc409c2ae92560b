//! The levels that quantization-aware training rounds to, whichever way a source states them.

use litesmith_tensor::{Tensor, TensorError};

use super::{FakeQuant, Op, Snap, Snapping};

/// Whole multiples of a step. Bit width, narrow range and zero point all come down to its ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Levels {
    /// The distance between neighbours.
    pub step: f32,
    /// Its reciprocal, as the source rounds it.
    pub density: f32,
    /// The least multiple, which is at most 0.
    pub lowest: i32,
    /// The greatest multiple, which is at least 0.
    pub highest: i32,
}

impl FakeQuant {
    /// The levels, once the range has been nudged so that zero is one of them. The range from 0 to
    /// 0, which a dead channel has, gives a step of 0.
    pub fn levels(&self) -> Option<Levels> {
        let range = self.max - self.min;
        let is_dead = self.min == 0.0 && self.max == 0.0;
        let sound = (range > 0.0 || is_dead) && (2..=16).contains(&self.num_bits);
        let (first, last) = (
            i32::from(self.narrow_range),
            sound.then(|| (1 << self.num_bits) - 1)?,
        );
        let (count, divisor) = ((last - first) as f32, if is_dead { 1.0 } else { range });
        let zero = (first as f32 - self.min / (divisor / count)).round() as i32;
        let zero = zero.clamp(first, last);
        (divisor / count).is_normal().then_some(Levels {
            step: range / count,
            density: count / divisor,
            lowest: first - zero,
            highest: last - zero,
        })
    }
}

impl Snap {
    /// Rounds to one set of levels, or to one for each slice along `axis`.
    pub fn new(axis: i32, levels: &[Levels], snapping: Snapping) -> Self {
        Self {
            axis,
            steps: levels.iter().map(|levels| levels.step).collect(),
            densities: levels.iter().map(|levels| levels.density).collect(),
            lowest: levels.iter().map(|levels| levels.lowest).collect(),
            highest: levels.iter().map(|levels| levels.highest).collect(),
            snapping,
        }
    }

    /// What an operator does, if it rounds to trained levels.
    pub fn of(op: &Op) -> Option<Self> {
        match op.get::<FakeQuant>() {
            Some(op) => Some(Self::new(0, &[op.levels()?], Snapping::FromLowest)),
            None => op.get().cloned(),
        }
    }

    /// The levels of each slice, or the one set that all share.
    pub fn levels(&self) -> Vec<Levels> {
        let at = |index: usize| Levels {
            step: self.steps[index],
            density: self.densities[index],
            lowest: self.lowest[index],
            highest: self.highest[index],
        };
        (0..self.steps.len()).map(at).collect()
    }

    /// Rounds a tensor that has passed the operator's type rule.
    pub fn apply(&self, input: &Tensor) -> Result<Tensor, TensorError> {
        let (shape, mut values) = (input.shape(), input.values::<f32>()?.into_owned());
        let run = match self.steps.len() {
            1 => values.len(),
            _ => {
                let axis = self.axis.rem_euclid(shape.len() as i32) as usize;
                shape[axis + 1..].iter().product()
            }
        };
        for (run, levels) in values
            .chunks_mut(run.max(1))
            .zip(self.levels().iter().cycle())
        {
            let (lowest, highest) = (levels.lowest as f32, levels.highest as f32);
            let (low, high) = (lowest * levels.step, highest * levels.step);
            for value in run {
                let inside = value.max(low).min(high);
                let level = match self.snapping {
                    Snapping::HalfEven => (inside * levels.density).round_ties_even(),
                    Snapping::HalfUp => (inside * levels.density + 0.5).floor(),
                    Snapping::FromLowest => {
                        ((inside - low) * levels.density + lowest + 0.5).floor()
                    }
                };
                *value = level * levels.step;
            }
        }
        Tensor::new(shape, values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(min: f32, max: f32, num_bits: i32, narrow_range: bool) -> Option<[i32; 2]> {
        let levels = FakeQuant {
            min,
            max,
            num_bits,
            narrow_range,
        }
        .levels()?;
        Some([levels.lowest, levels.highest])
    }

    #[test]
    fn a_range_is_nudged_until_zero_is_a_level() {
        // In steps of 0.25, the ranges start 0.4 and 0.6 steps below zero.
        assert_eq!(ends(-0.1, 63.65, 8, false), Some([0, 255]));
        assert_eq!(ends(-0.15, 63.6, 8, false), Some([-1, 254]));
        assert_eq!(ends(-1.0, 1.0, 4, true), Some([-7, 7]));
        assert_eq!(ends(0.5, 2.0, 8, false), Some([0, 255]));
        assert_eq!(ends(2.0, 0.5, 8, false), None);
    }
}
