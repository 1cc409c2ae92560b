//! Moving between real numbers and grids, and from one grid to another.

use crate::error::require;
use crate::fixed_point::Multiplier;
use crate::reference::elementwise::{Unary, unary};
use crate::{Operand, Result, Target, View, ViewMut};

/// The real numbers that `input` stands for.
pub fn dequantize(input: Operand, output: &mut ViewMut) -> Result {
    match input.grid {
        Some(_) => output.store(&input.reals()?),
        None => crate::reference::cast::cast(input.view, output),
    }
}

/// The nearest points of the output's grid, to real numbers or to points of another grid.
pub fn quantize(input: Operand, output: &mut Target) -> Result {
    if input.grid.is_some() {
        let ratio = Multiplier::new(input.ratio_to(output)?);
        return output.store(input.offsets()?.into_iter().map(|x| ratio.apply(x)));
    }
    let each = output.grid.into_iter().flat_map(|grid| grid.each());
    let reals = input.view.widened::<f32>()?;
    output.saturate(
        reals
            .iter()
            .zip(each)
            .map(|(&x, affine)| affine.quantize(x)),
    )
}

/// Moves to another grid in floating point, as a concatenation does.
pub fn rescale(input: Operand, output: &mut Target) -> Result {
    let from = input.affine()?;
    let ratio = from.scale * output.scale()?.recip();
    let shift = -from.zero_point as f32 * ratio;
    let stored = input.view.widened::<f32>()?;
    output.store(stored.iter().map(|x| (x * ratio + shift).round() as i64))
}

/// Keeps the stored integers between those nearest to `least` and `greatest`.
pub fn clamp([least, greatest]: [f32; 2], output: &mut Target) -> Result {
    let affine = output.operand().affine()?;
    let (least, greatest) = (affine.quantize(least), affine.quantize(greatest));
    let stored = output.view.view().widened::<i64>()?.into_owned();
    output.saturate(stored.into_iter().map(|x| x.max(least).min(greatest)))
}

/// Rounds to the nearest of `steps + 1` evenly spaced values. The range is first moved just enough
/// for zero to be one of them.
pub fn fake_quantize(
    input: View,
    [min, max]: [f32; 2],
    steps: u32,
    output: &mut ViewMut,
) -> Result {
    require(min < max && steps > 0, "the range must not be empty")?;
    let steps = steps as f32;
    let scale = (max - min) / steps;
    let zero_point = (-min / scale).clamp(0.0, steps).round();
    let (least, greatest) = (-zero_point * scale, (steps - zero_point) * scale);
    let snap = |x: f64| {
        let above = (x as f32).max(least).min(greatest) - least;
        f64::from((above * scale.recip()).round() * scale + least)
    };
    let function = Unary {
        real: Some(&snap),
        ..Unary::default()
    };
    unary(function, input, output)
}
