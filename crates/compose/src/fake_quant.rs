//! The rounding of quantization-aware training, in float arithmetic.

use litesmith_ir::ops::{FakeQuant, Snap, Snapping};
use litesmith_ir::{Builder, Result, Value, ensure, resolve_axis};
use litesmith_tensor::Tensor;

use crate::along_axis;
use crate::elementary::round_half_up;

/// Rounds to the levels that `op` has between `min` and `max`, which broadcast and stand in for
/// its own range. The steps are TensorFlow's, so that the same elements round up.
pub fn fake_quant(
    b: &Builder,
    input: Value,
    [min, max]: [Value; 2],
    op: &FakeQuant,
) -> Result<Value> {
    ensure!(
        (2..=16).contains(&op.num_bits),
        "num_bits must be from 2 to 16, not {}",
        op.num_bits
    );
    let first = f64::from(u8::from(op.narrow_range));
    let last = f64::from((1 << op.num_bits) - 1);
    let range = b.sub(max, min)?;
    // A range from 0 to 0 makes every element 0.
    let divisor = b.select(b.equal(range, 0.0)?, 1.0, range)?;
    let (step, density) = (b.div(range, last - first)?, b.div(last - first, divisor)?);
    // The range moves so that zero is one of its levels.
    let zero = b.sub(first, b.div(min, b.div(divisor, last - first)?)?)?;
    let zero = round_half_up(b, b.clamp(zero, first, last)?)?;
    let low = b.mul(b.sub(first, zero)?, step)?;
    let high = b.mul(b.sub(last, zero)?, step)?;
    let above_low = b.mul(b.sub(b.clamp(input, low, high)?, low)?, density)?;
    b.mul(
        round_half_up(b, b.sub(above_low, b.sub(zero, first)?)?)?,
        step,
    )
}

/// Rounds to the levels of `op`, in the same steps as [`Snap::apply`].
pub fn snap(b: &Builder, input: Value, op: &Snap) -> Result<Value> {
    let spread = |numbers: Vec<f32>| match numbers[..] {
        [only] => Ok(b.constant(Tensor::scalar(only))),
        _ => {
            let axis = resolve_axis(op.axis, b.rank(input))?;
            along_axis(b, b.constant(Tensor::vector(numbers)), input, axis)
        }
    };
    let counts = |levels: &[i32]| spread(levels.iter().map(|&level| level as f32).collect());
    let (step, density) = (spread(op.steps.clone())?, spread(op.densities.clone())?);
    let (lowest, highest) = (counts(&op.lowest)?, counts(&op.highest)?);
    let low = b.mul(lowest, step)?;
    let inside = b.clamp(input, low, b.mul(highest, step)?)?;
    let level = match op.snapping {
        Snapping::HalfEven => b.round(b.mul(inside, density)?)?,
        Snapping::HalfUp => round_half_up(b, b.mul(inside, density)?)?,
        Snapping::FromLowest => {
            round_half_up(b, b.add(b.mul(b.sub(inside, low)?, density)?, lowest)?)?
        }
    };
    b.mul(level, step)
}
