//! Functions of each element of one array, or of two that broadcast.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::vector::{MOST_LANES, Vector};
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

/// Sets each vector `$x` of `$input` to `$result` in `$output`.
macro_rules! map {
    ($input:ident, $output:ident, $x:ident => $result:expr) => {
        for (from, to) in $input.chunks(V::LANES).zip($output.chunks_mut(V::LANES)) {
            let $x = V::read(from);
            $result.write(to);
        }
    };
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
            Self::Abs => map!(input, output, x => x.abs()),
            Self::ApproximateGelu => map!(input, output, x => {
                let cubic = x.mul(x).scale(0.044_715).mul_add(x, x);
                x.mul(functions::logistic(cubic.scale(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)))
            }),
            Self::Clamp(bounds) => map!(input, output, x => x.clamp(bounds)),
            Self::Erf => map!(input, output, x => functions::erf(x)),
            Self::Erfc => map!(input, output, x => functions::erfc(x)),
            Self::Exp => map!(input, output, x => functions::exp(x)),
            Self::Gelu => {
                map!(input, output, x => x.scale(0.5).mul(functions::erfc(x.scale(-FRAC_1_SQRT_2))))
            }
            Self::HardSwish => {
                map!(input, output, x => x.mul(x.offset(3.0).clamp([0.0, 6.0]).scale(1.0 / 6.0)))
            }
            Self::LeakyRelu(slope) => map!(input, output, x => x.if_less(zero, x.scale(slope), x)),
            Self::Logistic => map!(input, output, x => functions::logistic(x)),
            Self::Neg => map!(input, output, x => x.scale(-1.0)),
            Self::Rsqrt => map!(input, output, x => V::splat(1.0).div(x.sqrt())),
            Self::Sqrt => map!(input, output, x => x.sqrt()),
            Self::Square => map!(input, output, x => x.mul(x)),
            Self::Tanh => map!(input, output, x => functions::tanh(x)),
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
        let (mut $a, mut $b) = (V::splat($left[0]), V::splat($right[0]));
        let (count, mut at) = ($output.len(), 0);
        while at < count {
            if $left.len() == count {
                $a = V::read(&$left[at..]);
            }
            if $right.len() == count {
                $b = V::read(&$right[at..]);
            }
            $result.clamp($bounds).write(&mut $output[at..]);
            at += V::LANES;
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
            let [left, right] = [0, 1].map(|side| match self.advances[side] {
                true => &inputs[side][starts[side] as usize + skipped..][..row.len()],
                false => &inputs[side][starts[side] as usize..][..1],
            });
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
