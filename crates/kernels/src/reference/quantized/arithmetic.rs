//! Functions of two quantized elements.

use std::cmp::Ordering;

use litesmith_tensor::DType;

use crate::fixed_point::{Multiplier, Word, shift_right};
use crate::reference::elementwise::{self, zip};
use crate::{Buffer, KernelError, Operand, Result, Target, ViewMut};

fn combine(
    [left, right]: [Operand; 2],
    output: &mut Target,
    function: &dyn Fn(i64, i64) -> Result<i64>,
) -> Result {
    let (left, right) = (left.centred()?, right.centred()?);
    let mut results = Buffer::zeros(DType::I64, output.view.shape)?;
    zip(
        [left.view(), right.view()],
        &mut results.view_mut(),
        function,
    )?;
    output.store(results.view().cells().iter().copied())
}

/// The scales of two operands and of their result.
fn scales([left, right]: [Operand; 2], output: &Target) -> Result<[f32; 3]> {
    Ok([left.scale()?, right.scale()?, output.scale()?])
}

/// The way through a grid fine enough to hold two operands: twice the coarser scale, with more bits.
pub(crate) struct Ratios {
    /// What the operands are first raised by.
    pub bits: i32,
    pub operands: [Multiplier; 2],
    pub result: Multiplier,
}

impl Ratios {
    /// `unit` gives the scale of the result before it is rescaled, from that of the grid.
    fn new(scales: [f32; 3], bits: i32, unit: fn(f64) -> f64) -> Self {
        let [left, right, output] = scales.map(f64::from);
        let common = 2.0 * left.max(right);
        Self {
            bits,
            operands: [left, right].map(|scale| Multiplier::new(scale / common)),
            result: Multiplier::new(unit(libm::ldexp(common, -bits)) / output),
        }
    }

    /// For elements that are `short` (16 bits) or not.
    pub fn of_sum(scales: [f32; 3], short: bool) -> Self {
        Self::new(scales, if short { 15 } else { 20 }, |scale| scale)
    }

    pub fn of_squared_difference(scales: [f32; 3], short: bool) -> Self {
        Self::new(scales, if short { 0 } else { 7 }, |scale| scale * scale)
    }

    fn common(&self, a: i64, b: i64) -> [i64; 2] {
        [
            self.operands[0].apply(a << self.bits),
            self.operands[1].apply(b << self.bits),
        ]
    }
}

/// From a product of the operands to the result.
pub(crate) fn product_ratio(scales: [f32; 3]) -> Multiplier {
    let [left, right, output] = scales.map(f64::from);
    Multiplier::new(left / output * right)
}

/// For an input above zero, and for its product with the slope below.
pub(crate) fn prelu_ratios(scales: [f32; 3]) -> [Multiplier; 2] {
    [
        product_ratio([scales[0], 1.0, scales[2]]),
        product_ratio(scales),
    ]
}

pub(crate) fn are_powers_of_two(scales: [f32; 3]) -> bool {
    scales
        .into_iter()
        .all(|scale| power_of_two(scale).is_some())
}

/// The exponent of a scale that is a power of two, or very nearly.
pub(super) fn power_of_two(scale: f32) -> Option<i32> {
    let exponent = scale.log2().round();
    ((scale.log2() - exponent).abs() < 1e-3).then_some(exponent as i32)
}

/// `left + sign * right`. With `shifts`, 16-bit operands whose scales are all powers of two are
/// only shifted.
pub fn add(operands: [Operand; 2], sign: i64, shifts: bool, output: &mut Target) -> Result {
    let short = output.view.dtype == DType::I16;
    let scales = scales(operands, output)?;
    if let (true, [Some(left), Some(right), Some(to)]) = (short && shifts, scales.map(power_of_two))
    {
        let shift = |x, from: i32| Word::LONG.shift(x, from.saturating_sub(to));
        return combine(operands, output, &|a, b| {
            Ok(shift(a, left) + sign * shift(b, right))
        });
    }
    let ratios = Ratios::of_sum(scales, short);
    combine(operands, output, &|a, b| {
        let [a, b] = ratios.common(a, b);
        Ok(ratios.result.apply(a + sign * b))
    })
}

/// `(left - right)²`.
pub fn squared_difference(operands: [Operand; 2], output: &mut Target) -> Result {
    let short = output.view.dtype == DType::I16;
    let ratios = Ratios::of_squared_difference(scales(operands, output)?, short);
    combine(operands, output, &|a, b| {
        let [a, b] = ratios.common(a, b);
        Ok(ratios.result.apply((a - b).saturating_pow(2)))
    })
}

/// `left * right`.
pub fn multiply(operands: [Operand; 2], output: &mut Target) -> Result {
    let ratio = product_ratio(scales(operands, output)?);
    combine(operands, output, &|a, b| {
        Ok(ratio.apply(a.saturating_mul(b)))
    })
}

/// `left / right`.
pub fn divide(operands: [Operand; 2], output: &mut Target) -> Result {
    let ratio = Multiplier::new(operands[0].ratio_to(output)? / f64::from(operands[1].scale()?));
    combine(operands, output, &|a, b| {
        if b == 0 {
            return Err(KernelError::DivisionByZero);
        }
        let (a, inverse) = (
            Word::LONG.saturate(a * b.signum()),
            Multiplier::inverse(b.abs(), 31),
        );
        let headroom = ((a ^ (a >> 63)) as u32).leading_zeros().cast_signed() - 1;
        let quotient = Word::LONG.multiply(a << headroom, inverse.significand);
        let product = Word::LONG.multiply(quotient, ratio.significand);
        // Near zero the runtimes shift by more than a word. This is what x86-64 makes of that.
        Ok(match headroom - ratio.exponent - inverse.exponent {
            bits @ 0..32 => shift_right(product, bits),
            bits => (product >> (bits & 31)) + i64::from(product >= 0),
        })
    })
}

/// The input, times its slope where it is negative.
pub fn prelu(operands: [Operand; 2], output: &mut Target) -> Result {
    let [above, below] = prelu_ratios(scales(operands, output)?);
    combine(operands, output, &|x, slope| match x {
        0.. => Ok(above.apply(x)),
        _ => Ok(below.apply(x.saturating_mul(slope))),
    })
}

/// Compares the real numbers, each rounded to a 256th.
pub fn compare(
    accept: fn(Option<Ordering>) -> bool,
    operands: [Operand; 2],
    output: &mut ViewMut,
) -> Result {
    let [left, right] = operands.map(|operand| -> Result<Buffer> {
        let (scale, mut values) = (Multiplier::new(operand.scale()?), operand.centred()?);
        values
            .view_mut()
            .cells()
            .iter_mut()
            .for_each(|x| *x = scale.apply(*x << 8));
        Ok(values)
    });
    elementwise::compare(accept, left?.view(), right?.view(), output)
}
