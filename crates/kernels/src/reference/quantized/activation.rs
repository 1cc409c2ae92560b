//! Functions of one quantized element.

use litesmith_tensor::DType;

use super::Rounding;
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
///
/// The last bit of each value shows in a table of 16 bits, so `function` must take the steps that
/// the runtime's takes.
pub fn tabulated(function: &dyn Fn(f32) -> f32, input: Operand, output: &mut Target) -> Result {
    let (from, to) = (input.affine()?, output.operand().affine()?);
    if input.view.dtype == DType::I16 {
        let [input_steps, output_steps] =
            [from, to].map(|grid| (grid.scale.into(), grid.zero_point));
        let table = Table::narrow(function, input_steps, output_steps);
        return output.saturate(input.view.widened::<i64>()?.iter().map(|&x| table.at(x)));
    }
    map(input, output, &|x| {
        (function(from.scale * x as f32) * to.scale.recip()).round() as i64
    })
}

/// The input, kept between two real bounds.
pub fn relu(bounds: [f32; 2], input: Operand, output: &mut Target) -> Result {
    leaky_relu(1.0, input, output)?;
    clamp(bounds, output)
}

/// The input, kept between 0 and 6. TFLite Micro takes no notice of the output's grid.
pub fn relu6(input: Operand, rounding: Rounding, output: &mut Target) -> Result {
    if rounding == Rounding::LiteRt {
        return relu([0.0, 6.0], input, output);
    }
    let from = input.affine()?;
    let (zero, six) = (from.zero_point, from.quantize(6.0));
    let offsets = input.offsets()?.into_iter();
    output.saturate(offsets.map(|x| (x.max(0) + zero).min(six)))
}

/// `x`, or `e^x - 1` where it is negative.
pub fn elu(input: Operand, rounding: Rounding, output: &mut Target) -> Result {
    let function = |x: f32| match rounding {
        _ if x >= 0.0 => x,
        Rounding::LiteRt => x.exp_m1(),
        Rounding::Micro => x.exp() - 1.0,
    };
    tabulated(&function, input, output)
}

/// `x Φ(x)`.
pub fn gelu(input: Operand, output: &mut Target) -> Result {
    let function = |x: f32| 0.5 * x * libm::erfcf(x * -std::f32::consts::FRAC_1_SQRT_2);
    tabulated(&function, input, output)
}

/// `x Φ(x)`, with a hyperbolic tangent for Φ.
pub fn approximate_gelu(input: Operand, output: &mut Target) -> Result {
    let factor = std::f64::consts::FRAC_2_PI.sqrt() as f32;
    let function = |x: f32| 0.5 * x * (1.0 + (factor * (x + 0.044715 * x * x * x)).tanh());
    tabulated(&function, input, output)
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
        let function = |x: f32| match x {
            ..=0.0 => 32767.0 * to,
            x => x.sqrt().recip(),
        };
        return tabulated(&function, input, output);
    }
    let ratio = Multiplier::new((f64::from(from).sqrt() * f64::from(to)).recip()).shifted(-20);
    map(input, output, &|x| match x {
        0 => i64::MAX,
        x => ratio.apply(Multiplier::inverse_root(x).shifted(20).apply(1)),
    })
}

/// The natural logarithm, which is the least output where it is not defined.
pub fn log(input: Operand, output: &mut Target) -> Result {
    let to = output.operand().affine()?;
    let least = (output.range()?.start() - to.zero_point) as f32 * to.scale;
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

/// The logistic function in Q0, of `x` in units of `1 / (3 * 4096)`.
pub(super) fn short_logistic(x: i64) -> i64 {
    let upper = logistic_at(x.abs(), 9).unwrap_or(0x7fff << 10);
    match x {
        0.. => (upper + 512) >> 10,
        _ => ((1 << 25) - upper + 511) >> 10,
    }
}

/// The hyperbolic tangent likewise, as `2 logistic(2x) - 1`.
pub(super) fn short_tanh(x: i64) -> i64 {
    let magnitude = logistic_at(x.abs(), 8).unwrap_or(0xffff << 8) - (1 << 23);
    match x {
        0.. => (magnitude + 128) >> 8,
        _ => (127 - magnitude) >> 8,
    }
}

/// TFLite Micro's functions of bytes, which have no table: `function` takes Q4 and gives the
/// integer to store, whatever the output's grid.
fn in_fixed_point(function: fn(i64) -> i64, input: Operand, output: &mut Target) -> Result {
    let ratio = Multiplier::new(libm::ldexp(input.scale()?.into(), 27));
    let radius = libm::ldexp(15.0, 27 - ratio.exponent) as i64;
    output.saturate(input.offsets()?.into_iter().map(|x| match x {
        _ if x <= -radius => i64::MIN,
        _ if x >= radius => i64::MAX,
        _ => function(ratio.apply(x)),
    }))
}

/// The logistic function.
pub fn logistic(input: Operand, rounding: Rounding, output: &mut Target) -> Result {
    match (input.view.dtype, rounding) {
        (DType::I16, _) => {
            let units = to_table_units(input.scale()?, 0);
            map(input, output, &|x| short_logistic(units(x)))
        }
        (DType::I8, Rounding::Micro) => {
            let function = |x| shift_right(Word::LONG.logistic(x, 4), 23) - 128;
            in_fixed_point(function, input, output)
        }
        _ => tabulated(&|x| (1.0 + (-x).exp()).recip(), input, output),
    }
}

/// The hyperbolic tangent.
pub fn tanh(input: Operand, rounding: Rounding, output: &mut Target) -> Result {
    match (input.view.dtype, rounding) {
        (DType::I16, _) => {
            let units = to_table_units(input.scale()?, 1);
            map(input, output, &|x| short_tanh(units(x)))
        }
        (DType::I8, Rounding::Micro) => {
            in_fixed_point(|x| shift_right(Word::LONG.tanh(x, 4), 24), input, output)
        }
        _ => tabulated(&f32::tanh, input, output),
    }
}

/// `x relu6(x + 3) / 6`.
pub fn hard_swish(input: Operand, rounding: Rounding, output: &mut Target) -> Result {
    if input.view.dtype.bits() != 8 {
        return tabulated(&|x| scalar::hard_swish(x.into()) as f32, input, output);
    }
    let (word, fine) = (Word::SHORT, input.scale()? / 128.0);
    let [to_output, to_ramp] = [output.scale()?, 3.0 / 32768.0].map(|to| match rounding {
        Rounding::LiteRt => Multiplier::new(fine / to),
        Rounding::Micro => Multiplier::new(f64::from(fine) / f64::from(to)),
    });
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
