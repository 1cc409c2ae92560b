//! Rescaling each quantized row along the last axis. The output's grid is fixed by its type.

use std::ops::RangeInclusive;

use litesmith_tensor::DType;

use super::Rounding;
use super::table::Table;
use crate::error::fits;
use crate::fixed_point::{Multiplier, Word, shift_right};
use crate::view::rows_mut;
use crate::{Operand, Result, Target};

fn by_row(input: Operand, output: &mut Target, normalize: &dyn Fn(&mut [i64])) -> Result {
    fits(input.view.shape == output.view.shape)?;
    let mut values = input.offsets()?;
    rows_mut(&mut values, input.view.depth()).for_each(normalize);
    output.saturate(values)
}

/// Replaces each element by `function` of its difference from the greatest.
fn from_greatest(row: &mut [i64], function: impl Fn(i64) -> i64) {
    let greatest = row.iter().copied().max().unwrap_or(0);
    row.iter_mut().for_each(|x| *x = function(*x - greatest));
}

/// Scales differences of 8-bit inputs to Q5.
#[derive(Clone, Copy)]
struct Exponents(Multiplier);

impl Exponents {
    fn new(scale: f32, beta: f32) -> Self {
        let factor = f64::from(beta) * f64::from(scale) * f64::from(1 << 26);
        Self(Multiplier::new(factor.clamp(0.0, i32::MAX.into())))
    }

    /// The difference below which an element counts for nothing.
    fn cutoff(self) -> i64 {
        -((31 << 26) >> self.0.exponent.max(0))
    }

    /// The exponential, in Q0.
    fn exp(self, difference: i64) -> i64 {
        match difference < self.cutoff() {
            true => 0,
            false => Word::LONG.exp(self.0.apply(difference), 5),
        }
    }
}

/// `exp(beta x) / Σ exp(beta x)`.
pub fn softmax(input: Operand, beta: f32, rounding: Rounding, output: &mut Target) -> Result {
    let short = input.view.dtype == DType::I16;
    let softmax = Softmax::new(short, input.scale()?, beta, rounding, output.range()?);
    by_row(input, output, &|row| softmax.apply(row))
}

/// The softmax of a row.
pub(crate) struct Softmax(Method);

enum Method {
    Bytes {
        exponents: Exponents,
        /// Their exponentials, from a difference of 0 down.
        known: Vec<i64>,
        stored: RangeInclusive<i64>,
    },
    /// Looks up exponentials from -10 to 0, and the inverse of their sum once it is scaled to lie
    /// between 1 and 2.
    Shorts {
        ratio: Multiplier,
        exp: Table,
        inverse: Table,
    },
}

impl Softmax {
    /// For inputs that are `short` (16 bits) or not, and results of a type that holds `stored`.
    pub fn new(
        short: bool,
        scale: f32,
        beta: f32,
        rounding: Rounding,
        stored: RangeInclusive<i64>,
    ) -> Self {
        if !short {
            let exponents = Exponents::new(scale, beta);
            let known = (0..256).map(|below| exponents.exp(-below)).collect();
            return Self(Method::Bytes {
                exponents,
                known,
                stored,
            });
        }
        let unit = (2.0 / 65535.0, 0);
        let (exponents, fractions) = ((10.0 / 65535.0, 32767), (1.0 / 65535.0, -32768));
        let (exp, inverse) = match rounding {
            Rounding::LiteRt => (
                Table::wide(&f64::exp, exponents, unit),
                Table::wide(&|x| (1.0 + x).recip(), fractions, unit),
            ),
            Rounding::Micro => (
                Table::narrow(&f32::exp, exponents, unit),
                Table::narrow(&|x| (1.0 + x).recip(), fractions, unit),
            ),
        };
        let ratio = Multiplier::new(f64::from(scale) * f64::from(beta) / exponents.0);
        Self(Method::Shorts {
            ratio,
            exp,
            inverse,
        })
    }

    /// Replaces the inputs, which may count from anywhere, by results that are not yet clamped.
    pub fn apply(&self, row: &mut [i64]) {
        match &self.0 {
            Method::Bytes {
                exponents,
                known,
                stored,
            } => {
                from_greatest(row, |difference| {
                    match known.get(difference.unsigned_abs() as usize) {
                        Some(&known) => known,
                        None => exponents.exp(difference),
                    }
                });
                let inverse =
                    Multiplier::inverse(row.iter().map(|&x| shift_right(x, 12)).sum(), 12);
                let bits = (stored.end() - stored.start() + 1).ilog2().cast_signed();
                row.iter_mut()
                    .for_each(|x| *x = inverse.shifted(bits - 31).apply(*x) + stored.start());
            }
            Method::Shorts {
                ratio,
                exp,
                inverse,
            } => {
                from_greatest(row, |difference| exp.at(ratio.apply(difference) + 32767));
                let sum = row.iter().sum::<i64>().max(1);
                let bits = sum.ilog2().cast_signed();
                let factor = inverse.at(shift_right(sum << 16, bits) - (3 << 15));
                row.iter_mut()
                    .for_each(|x| *x = shift_right(*x * factor, bits).max(0));
            }
        }
    }
}

/// `x - ln Σ exp(x)`, in sixteenths below the greatest output.
pub fn log_softmax(input: Operand, output: &mut Target) -> Result {
    let exponents = Exponents::new(input.scale()?, 1.0);
    let (least, greatest) = output.range()?.into_inner();
    let Exponents(ratio) = exponents;
    let back = Multiplier::new(libm::ldexp(1.0, 31 - ratio.exponent) / ratio.significand as f64);
    by_row(input, output, &|row| {
        from_greatest(row, |difference| difference);
        let sum: i64 = row.iter().map(|&x| shift_right(exponents.exp(x), 12)).sum();
        let logarithm = logarithm(sum.clamp(1, Word::LONG.one()));
        // Less the logarithm, any smaller difference would not fit in Q5.
        let cutoff = exponents
            .cutoff()
            .max(back.apply(logarithm - (1 << 31)) + 1);
        for x in row {
            *x = match *x < cutoff {
                true => least,
                false => shift_right(ratio.apply(*x) - logarithm, 22) + greatest,
            };
        }
    })
}

/// The natural logarithm in Q5 of a positive `x` in Q12.
///
/// `x` is split into a power of √2 and a rest near `2^(-1/4)`, for which a rational function serves.
fn logarithm(x: i64) -> i64 {
    let word = Word::LONG;
    let (times, constant) = (|a, b| word.multiply(a, b), |real| word.constant(real, 0));
    let (root, half_root) = (2_f64.powf(0.25), constant(0.5_f64.sqrt()));
    let headroom = |x: i64| (x as u32).leading_zeros().cast_signed() - 1;
    let (first, second) = (headroom(x), headroom(times(x, half_root)));
    let rest = word.shift(times(word.shift(x, first), half_root), 1);
    let rest = rest.min(word.shift(x, second));
    // The base-2 logarithm of the power, in quarters and then in Q6.
    let power = i64::from((4 * (11 - first) + 1).max(4 * (12 - second) - 1)) << 23;

    let centre = constant(root.recip());
    let (mean, distance) = (shift_right(rest + centre, 1), 2 * (rest - centre));
    let square = times(distance, distance);
    let cubic = times(times(distance, square), constant(11.0 / 240.0 * root));
    let series = constant(2.0 / root - root) + distance + times(constant(root / 20.0), square);
    let denominator = times(mean, series) + times(constant(root / 4.0), distance);
    let numerator = shift_right(times(distance, rest) + cubic, 6);
    let fraction = times(numerator, word.shift(word.twice_inverse(denominator), 1));
    word.shift(times(power, constant(std::f64::consts::LN_2)) + fraction, 1)
}

/// `x / ‖x‖`, in 128ths.
pub fn l2_normalize(input: Operand, output: &mut Target) -> Result {
    let middle = output.range()?.start() + 128;
    by_row(input, output, &|row| {
        let squares = row
            .iter()
            .fold(0, |sum: i64, x| sum.saturating_add(x.saturating_pow(2)));
        let inverse = Multiplier::inverse_root(squares);
        row.iter_mut().for_each(|x| match middle {
            0 => *x = inverse.shifted(7).apply(*x),
            _ => *x = inverse.apply(128 * *x) + middle,
        });
    })
}
