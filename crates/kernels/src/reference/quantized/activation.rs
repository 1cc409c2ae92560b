//! Functions of one quantized element.

use litesmith_tensor::DType;

use super::arithmetic::power_of_two;
use super::conversion::clamp;
use super::table::{Table, logistic_at};
use crate::error::require;
use crate::fixed_point::{Multiplier, Word, shift_right};
use crate::reference::scalar;
use crate::{Operand, Result, Target};

fn map(input: Operand, output: &mut Target, function: &dyn Fn(i64) -> i64) -> Result {
    output.store(input.offsets()?.into_iter().map(function))
}

/// Any real function: rounded to nearest at 8 bits, and interpolated from a table at 16.
pub fn tabulated(function: &dyn Fn(f64) -> f64, input: Operand, output: &mut Target) -> Result {
    let (from, to) = (input.affine()?, output.operand().affine()?);
    if input.view.dtype == DType::I16 {
        let [input_steps, output_steps] =
            [from, to].map(|grid| (grid.scale.into(), grid.zero_point));
        let table = Table::new(function, input_steps, output_steps, |x| (x as f32).into());
        return output.saturate(input.view.widened::<i64>()?.iter().map(|&x| table.at(x)));
    }
    map(input, output, &|x| {
        (function((from.scale * x as f32).into()) as f32 * to.scale.recip()).round() as i64
    })
}

/// The input, kept between two real bounds.
pub fn relu(bounds: [f32; 2], input: Operand, output: &mut Target) -> Result {
    leaky_relu(1.0, input, output)?;
    clamp(bounds, output)
}

/// The input, times `alpha` where it is negative.
pub fn leaky_relu(alpha: f32, input: Operand, output: &mut Target) -> Result {
    let ratio = input.ratio_to(output)?;
    let [above, below] = [ratio, ratio * f64::from(alpha.abs())].map(Multiplier::new);
    map(input, output, &|x| match x {
        0.. => above.apply(x),
        _ => below.apply(x) * alpha.signum() as i64,
    })
}

/// The absolute value.
pub fn abs(input: Operand, output: &mut Target) -> Result {
    let ratio = Multiplier::new(input.ratio_to(output)?);
    map(input, output, &|x| ratio.apply(x.abs()))
}

fn require_not_negative(input: Operand) -> Result {
    let holds = input.offsets()?.iter().all(|&x| x >= 0);
    require(holds, "a quantized root needs inputs that are not negative")
}

/// The square root, rounded down.
pub fn sqrt(input: Operand, output: &mut Target) -> Result {
    require_not_negative(input)?;
    let (from, to) = (input.scale()?, output.scale()?);
    map(input, output, &|x| ((from * x as f32).sqrt() / to) as i64)
}

/// The inverse of the square root, which at zero is the greatest output.
pub fn rsqrt(input: Operand, output: &mut Target) -> Result {
    require_not_negative(input)?;
    let (from, to) = (input.scale()?, output.scale()?);
    if input.view.dtype == DType::I16 {
        let function = |x: f64| match x as f32 {
            ..=0.0 => f64::from(32767.0 * to),
            x => x.sqrt().recip().into(),
        };
        return tabulated(&function, input, output);
    }
    let ratio = Multiplier::new(f64::from(from.sqrt() * to).recip()).shifted(-20);
    map(input, output, &|x| match x {
        0 => i64::MAX,
        x => ratio.apply(Multiplier::inverse_root(x).shifted(20).apply(1)),
    })
}

/// The natural logarithm, which is the least output where it is not defined.
pub fn log(input: Operand, output: &mut Target) -> Result {
    let to = output.operand().affine()?;
    let least = f64::from((output.range()?.start() - to.zero_point) as f32 * to.scale);
    tabulated(&|x| if x > 0.0 { x.ln() } else { least }, input, output)
}

/// Converts a 16-bit input to units of `1 / (3 * 4096)`. An input scale of `2^-12`, or up to
/// `doublings` times twice that, needs no rounding.
fn to_table_units(scale: f32, doublings: i32) -> impl Fn(i64) -> i64 {
    let exact = power_of_two(scale).filter(|exponent| (-12..=doublings - 12).contains(exponent));
    let scale = exact.map_or(scale.into(), |exponent| libm::ldexp(1.0, exponent));
    let (mut factor, mut shift) = (scale * 3.0 * 4096.0, 0);
    while factor <= 32767.0 / 2.0 && shift <= 30 {
        (factor, shift) = (2.0 * factor, shift + 1);
    }
    move |x| (x * i64::from(factor as i32) + (1 << shift >> 1)) >> shift
}

/// The logistic function.
pub fn logistic(input: Operand, output: &mut Target) -> Result {
    if input.view.dtype != DType::I16 {
        let function = |x: f64| f64::from((1.0 + (-x as f32).exp()).recip());
        return tabulated(&function, input, output);
    }
    let units = to_table_units(input.scale()?, 0);
    map(input, output, &|x| {
        let upper = logistic_at(units(x).abs(), 9).unwrap_or(0x7fff << 10);
        (if units(x) >= 0 {
            upper + 512
        } else {
            (1 << 25) - upper + 511
        }) >> 10
    })
}

/// The hyperbolic tangent, which at 16 bits is `2 logistic(2x) - 1`.
pub fn tanh(input: Operand, output: &mut Target) -> Result {
    if input.view.dtype != DType::I16 {
        return tabulated(&f64::tanh, input, output);
    }
    let units = to_table_units(input.scale()?, 1);
    map(input, output, &|x| {
        let magnitude = logistic_at(units(x).abs(), 8).unwrap_or(0xffff << 8) - (1 << 23);
        (if units(x) >= 0 {
            magnitude + 128
        } else {
            127 - magnitude
        }) >> 8
    })
}

/// `x relu6(x + 3) / 6`.
pub fn hard_swish(input: Operand, output: &mut Target) -> Result {
    if input.view.dtype.bits() != 8 {
        return tabulated(&scalar::hard_swish, input, output);
    }
    let (word, fine) = (Word::SHORT, input.scale()? / 128.0);
    let [to_output, to_ramp] =
        [fine / output.scale()?, fine / (3.0 / 32768.0)].map(Multiplier::new);
    map(input, output, &|x| {
        let x = word.saturate(x << 7);
        // `x / 3` in Q0. The last doubling comes after the product, which must not saturate early.
        let raised = word.shift(x, (to_ramp.exponent - 1).max(0));
        let third = word.shift(
            word.multiply(raised, to_ramp.short_significand()),
            to_ramp.exponent.min(1),
        );
        let ramp = (third + (1 << 15)) >> 1;
        let product = ramp * word.multiply(x, to_output.short_significand()) / (1 << 15);
        shift_right(product, -to_output.exponent)
    })
}
