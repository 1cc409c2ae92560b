//! Functions of each float of an array, or of it and another that broadcasts.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use bytemuck::{cast_slice, cast_slice_mut};

use super::lines::Lines;
use super::vector::{Vector, dispatch, for_vectors};
use super::{Bounds, Cpu, Update, functions};
use crate::walk::Layout;

/// A function of one element.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Unary {
    Abs,
    ApproximateGelu,
    Clamp(Bounds),
    Elu,
    Erf,
    Erfc,
    Exp,
    Gelu,
    HardSwish,
    /// With the slope below zero.
    LeakyRelu(f32),
    Logistic,
    Neg,
    Rsqrt,
    Sqrt,
    Square,
    /// `x * logistic(x)`.
    Swish,
    Tanh,
}

impl Unary {
    #[inline(always)]
    fn compute<V: Vector>(self, output: &mut [f32]) {
        let zero = V::splat(0.0);
        match self {
            Self::Abs => for_vectors!(output => |x| x.abs()),
            Self::ApproximateGelu => for_vectors!(output => |x| {
                let cubic = x.mul(x).scale(0.044_715).mul_add(x, x);
                x.mul(functions::logistic(cubic.scale(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)))
            }),
            Self::Clamp(bounds) => for_vectors!(output => |x| x.clamp(bounds)),
            Self::Elu => {
                for_vectors!(output => |x| x.if_less(zero, functions::decay_less_one(x), x))
            }
            Self::Erf => for_vectors!(output => |x| functions::erf(x)),
            Self::Erfc => for_vectors!(output => |x| functions::erfc(x)),
            Self::Exp => for_vectors!(output => |x| functions::exp(x)),
            Self::Gelu => {
                for_vectors!(output => |x| x.scale(0.5).mul(functions::erfc(x.scale(-FRAC_1_SQRT_2))))
            }
            Self::HardSwish => {
                for_vectors!(output => |x| x.mul(x.offset(3.0).clamp([0.0, 6.0]).scale(1.0 / 6.0)))
            }
            Self::LeakyRelu(slope) => {
                for_vectors!(output => |x| x.if_less(zero, x.scale(slope), x))
            }
            Self::Logistic => for_vectors!(output => |x| functions::logistic(x)),
            Self::Neg => for_vectors!(output => |x| x.scale(-1.0)),
            Self::Rsqrt => for_vectors!(output => |x| V::splat(1.0).div(x.sqrt())),
            Self::Sqrt => for_vectors!(output => |x| x.sqrt()),
            Self::Square => for_vectors!(output => |x| x.mul(x)),
            Self::Swish => for_vectors!(output => |x| x.mul(functions::logistic(x))),
            Self::Tanh => for_vectors!(output => |x| functions::tanh(x)),
        }
    }
}

impl Update for Unary {
    fn apply(&self, cpu: &Cpu, _: &[u8], _: usize, piece: &mut [u8]) {
        dispatch!(cpu.instructions, V => self.compute::<V>(cast_slice_mut(piece)));
    }
}

/// A function of two elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Div,
    Maximum,
    Minimum,
    Mul,
    Prelu,
    SquaredDifference,
    Sub,
}

/// Which operand of a function of two is the array that is updated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Left,
    Right,
}

/// The other operand of a function of two.
#[derive(Debug, Clone, Copy)]
pub struct Pairing<'a> {
    /// Where the array that is updated stands.
    pub side: Side,
    /// The shape of the other operand.
    pub other: &'a [usize],
    /// The shape of the array, which the other broadcasts to.
    pub shape: &'a [usize],
}

impl Pairing<'_> {
    /// Along each line, the other operand advances by one element or stays.
    pub(super) fn lines(self) -> Option<Lines> {
        let layout = Layout::broadcast(self.other, self.shape).ok()?;
        Some(Lines::new(self.shape, &layout))
    }
}

struct Broadcast {
    function: Binary,
    bounds: Bounds,
    side: Side,
    lines: Lines,
}

/// An update by a function of two arrays.
pub fn binary(function: Binary, bounds: Bounds, pairing: Pairing) -> Option<Box<dyn Update>> {
    Some(Box::new(Broadcast {
        function,
        bounds,
        side: pairing.side,
        lines: pairing.lines()?,
    }))
}

impl Broadcast {
    #[inline(always)]
    fn compute<V: Vector>(&self, other: &[f32], first: usize, mut output: &mut [f32]) {
        let (bounds, advances) = (self.bounds, self.lines.step == 1);
        let runs = self.lines.runs(first, output.len());
        // `$own` is a vector of the array, and `$other` of the other operand.
        macro_rules! zip {
            ($own:ident, $other:ident => $result:expr) => {
                for (from, count) in runs {
                    let (run, rest) = output.split_at_mut(count);
                    if advances {
                        for_vectors!(run, $other in other[from..] => |$own| $result.clamp(bounds));
                    } else {
                        let $other = V::splat(other[from]);
                        for_vectors!(run => |$own| $result.clamp(bounds));
                    }
                    output = rest;
                }
            };
        }
        let zero = V::splat(0.0);
        match (self.function, self.side) {
            (Binary::Add, _) => zip!(a, b => a.add(b)),
            (Binary::Div, Side::Left) => zip!(a, b => a.div(b)),
            (Binary::Div, Side::Right) => zip!(b, a => a.div(b)),
            (Binary::Maximum, _) => zip!(a, b => a.maximum(b)),
            (Binary::Minimum, _) => zip!(a, b => a.min(b).or_nan(a)),
            (Binary::Mul, _) => zip!(a, b => a.mul(b)),
            (Binary::Prelu, Side::Left) => zip!(a, b => a.if_less(zero, a.mul(b), a)),
            (Binary::Prelu, Side::Right) => zip!(b, a => a.if_less(zero, a.mul(b), a)),
            (Binary::SquaredDifference, _) => zip!(a, b => a.sub(b).mul(a.sub(b))),
            (Binary::Sub, Side::Left) => zip!(a, b => a.sub(b)),
            (Binary::Sub, Side::Right) => zip!(b, a => a.sub(b)),
        }
    }
}

impl Update for Broadcast {
    fn apply(&self, cpu: &Cpu, operand: &[u8], start: usize, piece: &mut [u8]) {
        let (other, first) = (cast_slice(operand), start / size_of::<f32>());
        dispatch!(cpu.instructions, V => self.compute::<V>(other, first, cast_slice_mut(piece)));
    }
}
