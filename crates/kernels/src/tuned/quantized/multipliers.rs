//! [`Multiplier::apply`] in 32-bit lanes, for numbers that are known not to saturate it.

use crate::fixed_point::Multiplier;
use crate::tuned::vector::{Integers, MOST_LANES};

/// A multiplier, in one lane or in a register.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::tuned) struct Factor<T = i32> {
    left: T,
    significand: T,
    /// Half of what the right shift divides by, rounded down.
    half: T,
    right: T,
}

impl Factor {
    /// A factor for magnitudes up to `greatest`, and the greatest magnitude of its products. A
    /// zero point can be added to those without overflow.
    pub fn new(multiplier: Multiplier, greatest: u64) -> Option<(Self, u64)> {
        let (left, right) = (multiplier.exponent.max(0), (-multiplier.exponent).max(0));
        if left.max(right) > 31 || greatest > i32::MAX as u64 >> left {
            return None;
        }
        let significand = i32::try_from(multiplier.significand).ok()?;
        let half = (1_u64 << right) / 2;
        let high = ((greatest << left) * u64::from(significand.unsigned_abs()) >> 31) + 1;
        i32::try_from(high + half + (1 << 16)).ok()?;
        let factor = Self {
            left,
            significand,
            half: half as i32,
            right,
        };
        Some((factor, (high + half) >> right))
    }

    #[inline(always)]
    pub fn splat<I: Integers>(self) -> Factor<I> {
        Factor {
            left: I::splat(self.left),
            significand: I::splat(self.significand),
            half: I::splat(self.half),
            right: I::splat(self.right),
        }
    }
}

impl<I: Integers> Factor<I> {
    #[inline(always)]
    pub fn apply(self, x: I) -> I {
        let high = x.shift_left(self.left).multiply_high(self.significand);
        // Negative ties round down, unless there is no shift and so no tie.
        let below = high
            .shift_right(I::splat(31))
            .max(I::splat(0).sub(self.half));
        high.add(self.half).add(below).shift_right(self.right)
    }
}

/// A factor for each channel, with a vector to spare.
pub(in crate::tuned) struct Multipliers(Factor<Vec<i32>>);

impl Multipliers {
    pub fn new(factors: &[Factor]) -> Self {
        let table =
            |field: fn(&Factor) -> i32| factors.iter().map(field).chain([0; MOST_LANES]).collect();
        Self(Factor {
            left: table(|factor| factor.left),
            significand: table(|factor| factor.significand),
            half: table(|factor| factor.half),
            right: table(|factor| factor.right),
        })
    }

    /// The factors from channel `first` on.
    #[inline(always)]
    pub fn read<I: Integers>(&self, first: usize) -> Factor<I> {
        Factor {
            left: I::read(&self.0.left[first..][..I::LANES]),
            significand: I::read(&self.0.significand[first..][..I::LANES]),
            half: I::read(&self.0.half[first..][..I::LANES]),
            right: I::read(&self.0.right[first..][..I::LANES]),
        }
    }
}
