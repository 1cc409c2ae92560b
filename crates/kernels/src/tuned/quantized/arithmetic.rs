//! Functions of two quantized elements, of which one broadcasts.

use super::multipliers::Factor;
use super::{Coding, Store};
use crate::fixed_point::Multiplier;
use crate::reference::quantized::arithmetic::{
    Ratios, are_powers_of_two, prelu_ratios, product_ratio,
};
use crate::tuned::elementwise::{Binary, Pairing, Side};
use crate::tuned::lines::Lines;
use crate::tuned::vector::{Integers, Narrow, Vector, dispatch};
use crate::tuned::{Bounds, Cpu, Update};

/// Arithmetic on the distances of the left and the right operand from their zero points.
#[derive(Clone, Copy)]
enum Formula {
    /// The operands are raised by `bits`, and brought to one grid, where the right is multiplied by
    /// `sign`. The sum, or its square, is brought to the output's.
    Sum {
        bits: i32,
        factors: [Factor; 3],
        sign: i32,
        squared: bool,
    },
    Product(Factor),
    /// For a left operand above zero, and for its product with the right below.
    Prelu([Factor; 2]),
    Maximum,
    Minimum,
}

/// A sum in floats, which is far quicker than its [`Formula`] and rounds alike except near a tie.
#[derive(Clone, Copy)]
struct Estimate {
    /// Of the array that is updated and of the other, as they are stored.
    factors: [f32; 2],
    term: f32,
    /// How far from a whole number it can be trusted, squared.
    trusted: f32,
}

impl Estimate {
    fn new(ratios: &Ratios, sign: f64, zero_points: [i32; 2], side: Side) -> Option<Self> {
        let real = |ratio: Multiplier| libm::ldexp(ratio.significand as f64, ratio.exponent - 31);
        let unit = real(ratios.result);
        let [left, right] = ratios
            .operands
            .map(|ratio| libm::ldexp(real(ratio), ratios.bits) * unit);
        // Before its last rounding, the formula errs by under a unit for each of its three factors.
        // The floats are rounded at most seven times, by a 2^24th of at most 512 times the factors.
        let error = 3.0 * unit + libm::ldexp(8.0 * 512.0 * (left + right), -24);
        let mut factors = [left as f32, (sign * right) as f32];
        factors.rotate_left((side == Side::Right).into());
        (error < 1.0 / 256.0).then(|| Self {
            factors,
            term: (-left * f64::from(zero_points[0]) - sign * right * f64::from(zero_points[1]))
                as f32,
            trusted: (0.5 - error).powi(2) as f32,
        })
    }

    #[inline(always)]
    fn apply<V: Vector>(self, own: V::Integers, other: V::Integers) -> Option<V::Integers> {
        let sum = V::convert(own).mul_add(V::splat(self.factors[0]), V::splat(self.term));
        let sum = V::convert(other).mul_add(V::splat(self.factors[1]), sum);
        let (nearest, distance) = (sum.round(), sum.sub(sum.round()));
        if V::splat(self.trusted).any_less(distance.mul(distance)) {
            None
        } else {
            Some(nearest.truncate())
        }
    }
}

struct Arithmetic {
    /// For sums of bytes.
    estimate: Option<Estimate>,
    formula: Formula,
    /// Of the left and the right operand.
    zero_points: [i32; 2],
    store: Store,
    side: Side,
    lines: Lines,
}

/// An update by a function of two arrays, whose codings and then the result's are `codings`.
pub fn binary(
    function: Binary,
    codings: [Coding; 3],
    bounds: Bounds,
    pairing: Pairing,
) -> Option<Box<dyn Update>> {
    let [left, right, output] = codings;
    if left.narrow != right.narrow || left.narrow != output.narrow {
        return None;
    }
    let (scales, short) = (
        codings.map(|coding| coding.scale),
        left.narrow == Narrow::I16,
    );
    let reaches = [left.reach() as u64, right.reach() as u64];
    let sum = |Ratios {
                   bits,
                   operands,
                   result,
               }: Ratios,
               sign,
               squared| {
        let [first, second] = [0, 1].map(|at| Factor::new(operands[at], reaches[at] << bits));
        let ((first, a), (second, b)) = (first?, second?);
        let greatest = if squared {
            (a + b).checked_pow(2)?
        } else {
            a + b
        };
        let factors = [first, second, Factor::new(result, greatest)?.0];
        Some(Formula::Sum {
            bits,
            factors,
            sign,
            squared,
        })
    };
    let factor = |ratio: Multiplier| Some(Factor::new(ratio, reaches[0] * reaches[1])?.0);
    let (mut zero_points, mut store) = ([left.zero_point, right.zero_point], output.store(bounds));
    let formula = match function {
        // One runtime has another kernel for these.
        Binary::Add | Binary::Sub if short && are_powers_of_two(scales) => return None,
        Binary::Add => sum(Ratios::of_sum(scales, short), 1, false)?,
        Binary::Sub => sum(Ratios::of_sum(scales, short), -1, false)?,
        Binary::SquaredDifference => sum(Ratios::of_squared_difference(scales, short), -1, true)?,
        Binary::Mul => Formula::Product(factor(product_ratio(scales))?),
        Binary::Prelu => {
            let [above, below] = prelu_ratios(scales);
            Formula::Prelu([Factor::new(above, reaches[0])?.0, factor(below)?])
        }
        Binary::Maximum | Binary::Minimum => {
            // These take the integers as they are stored.
            (zero_points, store.zero_point) = ([0; 2], 0);
            if function == Binary::Maximum {
                Formula::Maximum
            } else {
                Formula::Minimum
            }
        }
        Binary::Div => return None,
    };
    let estimate = |sign| {
        Estimate::new(
            &Ratios::of_sum(scales, short),
            sign,
            zero_points,
            pairing.side,
        )
    };
    Some(Box::new(Arithmetic {
        estimate: match function {
            Binary::Add if !short => estimate(1.0),
            Binary::Sub if !short => estimate(-1.0),
            _ => None,
        },
        formula,
        zero_points,
        store,
        side: pairing.side,
        lines: pairing.lines()?,
    }))
}

impl Formula {
    #[inline(always)]
    fn apply<I: Integers>(self, left: I, right: I) -> I {
        match self {
            Self::Sum {
                bits,
                factors,
                sign,
                squared,
            } => {
                let left = factors[0].splat().apply(left.shift_left(I::splat(bits)));
                let right = factors[1].splat().apply(right.shift_left(I::splat(bits)));
                let sum = if sign < 0 {
                    left.sub(right)
                } else {
                    left.add(right)
                };
                factors[2]
                    .splat()
                    .apply(if squared { sum.mul(sum) } else { sum })
            }
            Self::Product(factor) => factor.splat().apply(left.mul(right)),
            Self::Prelu([above, below]) => {
                let above = above.splat().apply(left.max(I::splat(0)));
                above.add(below.splat().apply(left.min(I::splat(0)).mul(right)))
            }
            Self::Maximum => left.max(right),
            Self::Minimum => left.min(right),
        }
    }
}

impl Arithmetic {
    /// Updates `own` from as many elements of `other`, or from its first if it stays.
    #[inline(always)]
    fn exactly<I: Integers>(&self, own: &mut [u8], other: &[u8]) {
        let Self {
            formula,
            zero_points,
            store,
            side,
            ..
        } = *self;
        let (narrow, advances) = (store.narrow, self.lines.step == 1);
        let (vector, mut second) = (I::LANES * narrow.size(), I::splat(narrow.get(other, 0)));
        for (at, own) in own.chunks_mut(vector).enumerate() {
            if advances {
                second = I::read_narrow(narrow, &other[at * vector..]);
            }
            let first = I::read_narrow(narrow, own);
            let (left, right) = if side == Side::Left {
                (first, second)
            } else {
                (second, first)
            };
            let (left, right) = (
                left.sub(I::splat(zero_points[0])),
                right.sub(I::splat(zero_points[1])),
            );
            store.write(formula.apply(left, right), own);
        }
    }

    /// Updates leading vectors of bytes until one is near a tie. Returns how many bytes those were.
    #[inline(always)]
    fn estimating<V: Vector>(
        estimate: Estimate,
        store: Store,
        own: &mut [u8],
        other: &[u8],
    ) -> usize {
        let mut done = 0;
        for (own, other) in own
            .chunks_exact_mut(V::LANES)
            .zip(other.chunks_exact(V::LANES))
        {
            let (first, second) = (
                Integers::read_narrow(store.narrow, own),
                Integers::read_narrow(store.narrow, other),
            );
            let Some(sums) = estimate.apply::<V>(first, second) else {
                break;
            };
            store.write(sums, own);
            done += V::LANES;
        }
        done
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, operand: &[u8], start: usize, mut piece: &mut [u8]) {
        let (store, width) = (self.store, self.store.narrow.size());
        let estimate = self.estimate.filter(|_| self.lines.step == 1);
        for (from, count) in self.lines.runs(start / width, piece.len() / width) {
            let (run, rest) = piece.split_at_mut(count * width);
            let (other, mut done) = (&operand[from * width..], 0);
            while done < run.len() {
                let mut end = run.len();
                if let Some(estimate) = estimate {
                    let (own, other) = (&mut run[done..], &other[done..]);
                    done += match store.narrow {
                        Narrow::I8 => Self::estimating::<V>(
                            estimate,
                            Store {
                                narrow: Narrow::I8,
                                ..store
                            },
                            own,
                            other,
                        ),
                        _ => Self::estimating::<V>(
                            estimate,
                            Store {
                                narrow: Narrow::U8,
                                ..store
                            },
                            own,
                            other,
                        ),
                    };
                    end = end.min(done + V::LANES);
                }
                if done < end {
                    self.exactly::<V::Integers>(&mut run[done..end], &other[done..]);
                }
                done = end;
            }
            piece = rest;
        }
    }
}

impl Update for Arithmetic {
    fn apply(&self, cpu: &Cpu, operand: &[u8], start: usize, piece: &mut [u8]) {
        dispatch!(cpu.instructions, V => self.compute::<V>(operand, start, piece));
    }
}
