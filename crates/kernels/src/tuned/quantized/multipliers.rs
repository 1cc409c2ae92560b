//! [`Multiplier::apply`] in 32-bit lanes, for numbers that are known not to saturate it.

use crate::fixed_point::Multiplier;
use crate::tuned::vector::{Integers, MOST_LANES, unroll};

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
        let high = (((greatest << left) * u64::from(significand.unsigned_abs())) >> 31) + 1;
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

/// A bias and a factor for products that are then rectified, in one lane or in a register.
///
/// Negative ties need no care then, so both roundings are one sum in 64 bits, and so is the bias.
#[derive(Debug, Clone, Copy)]
pub(in crate::tuned) struct Rectifier<T = i32> {
    significand: T,
    /// The halves of the term.
    low: T,
    high: T,
    right: T,
}

impl Factor {
    /// `None` unless the factor is under a half.
    pub fn rectifier(self, bias: i32) -> Option<Rectifier> {
        let right = if self.significand == 0 { 1 } else { self.right };
        let term = i64::from(bias) * i64::from(self.significand) + (1 << 30) + (1 << (30 + right));
        (right > 0).then_some(Rectifier {
            significand: self.significand,
            low: term as i32,
            high: (term >> 32) as i32,
            right: right - 1,
        })
    }
}

impl<I: Integers> Rectifier<I> {
    /// As [`Factor::apply`] of the sum with the bias where that is positive, and else not positive.
    #[inline(always)]
    pub fn apply(self, x: I) -> I {
        x.multiply_add_high(self.significand, self.low, self.high)
            .shift_right(self.right)
    }
}

/// `COUNT` numbers for each channel, laid out for reading in vectors.
pub(in crate::tuned) struct Columns<const COUNT: usize>([Vec<i32>; COUNT]);

impl<const COUNT: usize> Columns<COUNT> {
    fn new(channels: Vec<[i32; COUNT]>) -> Self {
        let column = |at: usize| {
            channels
                .iter()
                .map(|row| row[at])
                .chain([0; MOST_LANES])
                .collect()
        };
        Self(std::array::from_fn(column))
    }

    #[inline(always)]
    fn read<I: Integers>(&self, first: usize) -> [I; COUNT] {
        let mut vectors = [I::splat(0); COUNT];
        unroll!(at < COUNT => vectors[at] = I::read(&self.0[at][first..][..I::LANES]));
        vectors
    }
}

impl Columns<5> {
    /// Of each channel's bias and factor.
    pub fn of_factors(channels: &[(i32, Factor)]) -> Self {
        let row = |&(bias, factor): &(i32, Factor)| {
            [
                bias,
                factor.left,
                factor.significand,
                factor.half,
                factor.right,
            ]
        };
        Self::new(channels.iter().map(row).collect())
    }

    /// Those from channel `first` on.
    #[inline(always)]
    pub fn factors<I: Integers>(&self, first: usize) -> (I, Factor<I>) {
        let [bias, left, significand, half, right] = self.read(first);
        (
            bias,
            Factor {
                left,
                significand,
                half,
                right,
            },
        )
    }
}

impl Columns<4> {
    /// Of each channel's bias and factor, if they all make rectifiers.
    pub fn of_rectifiers(channels: &[(i32, Factor)]) -> Option<Self> {
        let row = |&(bias, factor): &(i32, Factor)| {
            let rectifier = factor.rectifier(bias)?;
            Some([
                rectifier.significand,
                rectifier.low,
                rectifier.high,
                rectifier.right,
            ])
        };
        channels
            .iter()
            .map(row)
            .collect::<Option<_>>()
            .map(Self::new)
    }

    /// Those from channel `first` on.
    #[inline(always)]
    pub fn rectifiers<I: Integers>(&self, first: usize) -> Rectifier<I> {
        let [significand, low, high, right] = self.read(first);
        Rectifier {
            significand,
            low,
            high,
            right,
        }
    }
}
