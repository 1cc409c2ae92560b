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

/// A grid fine enough to hold two operands: twice the coarser scale, with `bits` more bits.
fn common_grid([left, right]: [Operand; 2], bits: i32) -> Result<(f64, [Multiplier; 2])> {
    let scales = [left.scale()?, right.scale()?].map(f64::from);
    let common = 2.0 * scales[0].max(scales[1]);
    let ratios = scales.map(|scale| Multiplier::new(scale / common));
    Ok((libm::ldexp(common, -bits), ratios))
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
    let scales = [operands[0].scale()?, operands[1].scale()?, output.scale()?];
    if let (true, [Some(left), Some(right), Some(to)]) = (short && shifts, scales.map(power_of_two))
    {
        let shift = |x, from: i32| Word::LONG.shift(x, from.saturating_sub(to));
        return combine(operands, output, &|a, b| {
            Ok(shift(a, left) + sign * shift(b, right))
        });
    }
    let bits = if short { 15 } else { 20 };
    let (scale, [left, right]) = common_grid(operands, bits)?;
    let ratio = Multiplier::new(scale / f64::from(output.scale()?));
    combine(operands, output, &|a, b| {
        Ok(ratio.apply(left.apply(a << bits) + sign * right.apply(b << bits)))
    })
}

/// `(left - right)²`.
pub fn squared_difference(operands: [Operand; 2], output: &mut Target) -> Result {
    let bits = if output.view.dtype == DType::I16 {
        0
    } else {
        7
    };
    let (scale, [left, right]) = common_grid(operands, bits)?;
    let ratio = Multiplier::new(scale * scale / f64::from(output.scale()?));
    combine(operands, output, &|a, b| {
        Ok(ratio.apply((left.apply(a << bits) - right.apply(b << bits)).saturating_pow(2)))
    })
}

/// `left * right`.
pub fn multiply(operands: [Operand; 2], output: &mut Target) -> Result {
    let ratio = Multiplier::new(operands[0].ratio_to(output)? * f64::from(operands[1].scale()?));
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
    let ratio = operands[0].ratio_to(output)?;
    let [above, below] = [ratio, ratio * f64::from(operands[1].scale()?)].map(Multiplier::new);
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
