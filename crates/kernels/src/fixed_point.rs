//! The integer arithmetic of LiteRT's quantized kernels, rounding for rounding.
//!
//! "Qn" is a fixed-point number with `n` bits before the point, besides the sign.

/// `x / 2^exponent`, to nearest, with ties away from zero.
pub(crate) fn shift_right(x: i64, exponent: i32) -> i64 {
    match exponent {
        ..=0 => x,
        63.. => 0,
        _ => x.signum() * ((x.unsigned_abs() + (1 << (exponent - 1))) >> exponent).cast_signed(),
    }
}

/// The width of a fixed-point number.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Word(i32);

impl Word {
    pub const SHORT: Self = Self(16);
    pub const LONG: Self = Self(32);

    /// The greatest number, which stands for 1 in Q0.
    pub const fn one(self) -> i64 {
        (1 << (self.0 - 1)) - 1
    }

    pub fn saturate(self, x: i64) -> i64 {
        x.clamp(-self.one() - 1, self.one())
    }

    /// Qa times Qb is Q(a + b). Ties round up.
    pub fn multiply(self, a: i64, b: i64) -> i64 {
        self.saturate((a * b + (1 << (self.0 - 2))) >> (self.0 - 1))
    }

    /// `x * 2^exponent`, saturated or rounded.
    pub fn shift(self, x: i64, exponent: i32) -> i64 {
        match exponent {
            0.. => self.saturate(self.saturate(x) << exponent.min(31)),
            _ => shift_right(x, -exponent),
        }
    }

    /// `real` in Q`whole`. A short constant is a long one rounded again.
    pub fn constant(self, real: f64, whole: i32) -> i64 {
        shift_right(libm::ldexp(real, 31 - whole).round() as i64, 32 - self.0)
    }

    /// `e^x` in Q0, for `x <= 0` in Q`whole`.
    ///
    /// A Taylor series about -1/8 covers the last quarter, and each higher bit of `x` is a factor.
    pub fn exp(self, x: i64, whole: i32) -> i64 {
        let fraction = self.0 - 1 - whole;
        if x == 0 || x < -32 << fraction {
            return if x == 0 { self.one() } else { 0 };
        }
        let quarter = 1 << (fraction - 2);
        let last = (x & (quarter - 1)) - quarter;
        let t = self.shift(last, whole) + self.constant(0.125, 0);
        let square = self.multiply(t, t);
        let high = shift_right(self.multiply(square, square), 2) + self.multiply(square, t);
        let series = t + shift_right(self.multiply(high, self.constant(1.0 / 3.0, 0)) + square, 1);
        let centre = self.constant((-0.125_f64).exp(), 0);
        let start = self.saturate(centre + self.multiply(centre, series));
        let bits = (-2..whole.min(5)).filter(|bit| ((last - x) >> (fraction + bit)) & 1 == 1);
        bits.fold(start, |product, bit| {
            self.multiply(product, self.constant((-libm::ldexp(1.0, bit)).exp(), 0))
        })
    }

    /// `2 / (1 + x)` in Q2, for `x` in Q0 and not negative, by three steps of Newton's method.
    pub fn twice_inverse(self, x: i64) -> i64 {
        let half_sum = shift_right(x + self.one(), 1);
        let slope = self.multiply(half_sum, self.constant(-32.0 / 17.0, 2));
        (0..3).fold(self.constant(48.0 / 17.0, 2) + slope, |guess, _| {
            let error = self.constant(1.0, 2) - self.multiply(half_sum, guess);
            guess + self.shift(self.multiply(guess, error), 2)
        })
    }

    /// The hyperbolic tangent in Q0 of `x` in Q`whole`.
    pub fn tanh(self, x: i64, whole: i32) -> i64 {
        let ratio = self.twice_inverse(self.exp(-x.abs(), whole + 1)) - self.constant(1.0, 2);
        x.signum() * self.shift(ratio, 2)
    }

    /// The logistic function in Q0 of `x` in Q`whole`.
    pub fn logistic(self, x: i64, whole: i32) -> i64 {
        let upper = self.shift(self.twice_inverse(self.exp(-x.abs(), whole)), 1);
        match x {
            0 => self.constant(0.5, 0),
            1.. => upper,
            _ => self.one() - upper,
        }
    }
}

/// A real factor, as `significand * 2^(exponent - 31)`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Multiplier {
    pub significand: i64,
    pub exponent: i32,
}

impl Multiplier {
    pub fn new(real: impl Into<f64>) -> Self {
        let real = real.into().clamp(-1e18, 1e18);
        let (fraction, exponent) = libm::frexp(real);
        let (significand, exponent) = match libm::ldexp(fraction, 31).round() as i64 {
            0x8000_0000 => (1 << 30, exponent + 1),
            significand => (significand, exponent),
        };
        match exponent {
            ..-31 => Self::new(0.0),
            _ => Self {
                significand,
                exponent,
            },
        }
    }

    /// `1 / x`, for a positive `x` in Q`whole`.
    pub fn inverse(x: i64, whole: i32) -> Self {
        let x = x.clamp(1, Word::LONG.one()) as u32;
        let above_one = i64::from(x << x.leading_zeros()) - (1 << 31);
        Self {
            significand: Word::LONG.shift(Word::LONG.twice_inverse(above_one), 1),
            exponent: x.leading_zeros().cast_signed() - whole,
        }
    }

    /// `1 / √x`, by five steps of Newton's method in Q3. Anything under 1 counts as 1.
    pub fn inverse_root(x: i64) -> Self {
        let word = Word::LONG;
        if x <= 1 {
            return Self {
                significand: word.one(),
                exponent: 0,
            };
        }
        // An even shift brings `x` to at least 2^27 and under 2^29.
        let pairs = (28 - x.ilog2().cast_signed()).div_euclid(2);
        let normal = if pairs < 0 {
            x >> (-2 * pairs)
        } else {
            x << (2 * pairs)
        };
        let half = shift_right(normal >> 1, 1);
        let root = (0..5).fold(word.constant(1.0, 3), |guess, _| {
            let cube = word.shift(word.multiply(word.multiply(guess, guess), guess), 6);
            let scaled = word.multiply(word.constant(1.5, 3), guess);
            word.shift(scaled - word.multiply(half, cube), 3)
        });
        let significand = word.multiply(root, word.constant(0.5_f64.sqrt(), 0));
        Self {
            significand: significand << (pairs - 11).max(0),
            exponent: (pairs - 11).min(0),
        }
    }

    /// This factor times `2^bits`.
    pub fn shifted(self, bits: i32) -> Self {
        let exponent = self.exponent + bits;
        Self { exponent, ..self }
    }

    /// The product with a 32-bit integer, which is rounded twice.
    pub fn apply(self, x: i64) -> i64 {
        let raised = Word::LONG.shift(x, self.exponent.max(0));
        shift_right(
            Word::LONG.multiply(raised, self.significand),
            -self.exponent,
        )
    }

    /// The significand in 16 bits.
    pub fn short_significand(self) -> i64 {
        Word::SHORT.saturate((self.significand + (1 << 15)) >> 16)
    }

    /// The product with a 64-bit integer, which uses 16 bits of the factor and is rounded once.
    /// The runtimes keep its lowest 32 bits.
    pub fn apply_wide(self, x: i64) -> i64 {
        let shift = (15 - self.exponent).clamp(1, 62);
        let product = x.saturating_mul(self.short_significand());
        i64::from((product.saturating_add(1 << (shift - 1)) >> shift) as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_is_rounded_twice() {
        // 5 * 0.25 passes through 2.5, which rounds to 3, and then through 1.5.
        assert_eq!(Multiplier::new(0.25).apply(5), 2);
        assert_eq!(Multiplier::new(0.25).apply_wide(5), 1);
    }

    #[test]
    fn short_functions_follow_the_real_ones() {
        for x in (-32768..32768).step_by(37) {
            let real = x as f64 / 4096.0;
            let logistic = 32768.0 / (1.0 + (-real).exp());
            assert!((Word::SHORT.tanh(x, 3) as f64 - 32768.0 * real.tanh()).abs() < 16.0);
            assert!((Word::SHORT.logistic(x, 3) as f64 - logistic).abs() < 8.0);
        }
    }
}
