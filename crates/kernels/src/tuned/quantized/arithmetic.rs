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

struct Arithmetic {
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
    Some(Box::new(Arithmetic {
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
    #[inline(always)]
    fn compute<I: Integers>(&self, other: &[u8], start: usize, mut piece: &mut [u8]) {
        let Self {
            formula,
            zero_points,
            store,
            side,
            ..
        } = *self;
        let (narrow, width, advances) = (store.narrow, store.narrow.size(), self.lines.step == 1);
        for (from, count) in self.lines.runs(start / width, piece.len() / width) {
            let (run, rest) = piece.split_at_mut(count * width);
            let (other, mut second) = (&other[from * width..], I::splat(narrow.get(other, from)));
            for (at, own) in run.chunks_mut(I::LANES * width).enumerate() {
                if advances {
                    second = I::read_narrow(narrow, &other[at * I::LANES * width..]);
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
            piece = rest;
        }
    }
}

impl Update for Arithmetic {
    fn apply(&self, cpu: &Cpu, operand: &[u8], start: usize, piece: &mut [u8]) {
        dispatch!(cpu.instructions, V => self.compute::<<V as Vector>::Integers>(operand, start, piece));
    }
}
