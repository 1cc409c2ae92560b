//! Functions of each element of one array, or of two that broadcast.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::vector::{MOST_LANES, Vector, for_vectors};
use super::{Bounds, Kernel, Piecewise, functions};
use crate::walk::{Layout, walk};

/// A function of one element.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Unary {
    Abs,
    ApproximateGelu,
    Clamp(Bounds),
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
    Tanh,
}

impl Piecewise for Unary {
    fn unit(&self) -> usize {
        MOST_LANES
    }

    fn cost(&self) -> usize {
        match self {
            Self::Abs | Self::Clamp(_) | Self::LeakyRelu(_) | Self::Neg | Self::Square => 1,
            _ => 4,
        }
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, inputs: &[&[f32]], start: usize, output: &mut [f32]) {
        let (input, zero) = (&inputs[0][start..][..output.len()], V::splat(0.0));
        match *self {
            Self::Abs => for_vectors!(output, x in input => x.abs()),
            Self::ApproximateGelu => for_vectors!(output, x in input => {
                let cubic = x.mul(x).scale(0.044_715).mul_add(x, x);
                x.mul(functions::logistic(cubic.scale(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)))
            }),
            Self::Clamp(bounds) => for_vectors!(output, x in input => x.clamp(bounds)),
            Self::Erf => for_vectors!(output, x in input => functions::erf(x)),
            Self::Erfc => for_vectors!(output, x in input => functions::erfc(x)),
            Self::Exp => for_vectors!(output, x in input => functions::exp(x)),
            Self::Gelu => {
                for_vectors!(output, x in input => x.scale(0.5).mul(functions::erfc(x.scale(-FRAC_1_SQRT_2))))
            }
            Self::HardSwish => {
                for_vectors!(output, x in input => x.mul(x.offset(3.0).clamp([0.0, 6.0]).scale(1.0 / 6.0)))
            }
            Self::LeakyRelu(slope) => {
                for_vectors!(output, x in input => x.if_less(zero, x.scale(slope), x))
            }
            Self::Logistic => for_vectors!(output, x in input => functions::logistic(x)),
            Self::Neg => for_vectors!(output, x in input => x.scale(-1.0)),
            Self::Rsqrt => for_vectors!(output, x in input => V::splat(1.0).div(x.sqrt())),
            Self::Sqrt => for_vectors!(output, x in input => x.sqrt()),
            Self::Square => for_vectors!(output, x in input => x.mul(x)),
            Self::Tanh => for_vectors!(output, x in input => functions::tanh(x)),
        }
    }
}

/// A kernel from `[input]` to an output of the same length.
pub fn unary(function: Unary) -> Box<dyn Kernel> {
    Box::new(function)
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

/// The output is cut into rows, along which each operand either advances or stays.
struct Broadcast {
    function: Binary,
    bounds: Bounds,
    width: usize,
    advances: [bool; 2],
    /// Where each row starts in each operand.
    starts: Vec<[u32; 2]>,
}

/// A kernel from `[left, right]`, of these shapes, to `output`.
pub fn binary(
    function: Binary,
    bounds: Bounds,
    [left, right]: [&[usize]; 2],
    output: &[usize],
) -> Option<Box<dyn Kernel>> {
    u32::try_from(output.iter().product::<usize>()).ok()?;
    let layouts = [
        &Layout::broadcast(left, output).ok()?,
        &Layout::broadcast(right, output).ok()?,
    ];
    let mut kernel = Broadcast {
        function,
        bounds,
        width: 1,
        advances: [false; 2],
        starts: Vec::new(),
    };
    walk(output, layouts, &mut |run| {
        (kernel.width, kernel.advances) = (run.len, run.step.map(|step| step == 1));
        kernel.starts.push(run.start.map(|start| start as u32));
    });
    Some(Box::new(kernel))
}

/// Sets `$output` to `$result` of each pair of vectors `$a` and `$b`. An operand that is shorter
/// than the output is one element.
macro_rules! zip {
    ($left:ident, $right:ident, $output:ident, $bounds:expr, $a:ident, $b:ident => $result:expr) => {{
        let ($a, $b) = (V::splat($left[0]), V::splat($right[0]));
        if $left.len() == $right.len() {
            for_vectors!($output, $a in $left, $b in $right => $result.clamp($bounds))
        } else if $right.len() == 1 {
            for_vectors!($output, $a in $left => $result.clamp($bounds))
        } else {
            for_vectors!($output, $b in $right => $result.clamp($bounds))
        }
    }};
}

impl Piecewise for Broadcast {
    fn unit(&self) -> usize {
        if self.starts.len() == 1 {
            MOST_LANES
        } else {
            self.width
        }
    }

    #[inline(always)]
    fn compute<V: Vector>(&self, inputs: &[&[f32]], start: usize, output: &mut [f32]) {
        let (bounds, skipped) = (self.bounds, start % self.width);
        let rows = output
            .chunks_mut(self.width)
            .zip(&self.starts[start / self.width..]);
        for (row, starts) in rows {
            let operand = |side: usize| match self.advances[side] {
                true => &inputs[side][starts[side] as usize + skipped..][..row.len()],
                false => &inputs[side][starts[side] as usize..][..1],
            };
            let (left, right) = (operand(0), operand(1));
            match self.function {
                Binary::Add => zip!(left, right, row, bounds, a, b => a.add(b)),
                Binary::Div => zip!(left, right, row, bounds, a, b => a.div(b)),
                Binary::Maximum => zip!(left, right, row, bounds, a, b => a.maximum(b)),
                Binary::Minimum => zip!(left, right, row, bounds, a, b => a.min(b).or_nan(a)),
                Binary::Mul => zip!(left, right, row, bounds, a, b => a.mul(b)),
                Binary::Prelu => {
                    zip!(left, right, row, bounds, a, b => a.if_less(V::splat(0.0), a.mul(b), a))
                }
                Binary::SquaredDifference => {
                    zip!(left, right, row, bounds, a, b => a.sub(b).mul(a.sub(b)))
                }
                Binary::Sub => zip!(left, right, row, bounds, a, b => a.sub(b)),
            }
        }
    }
}
