//! The rounding of quantization-aware training, in float arithmetic.

use litesmith_ir::ops::FakeQuant;
use litesmith_ir::{Builder, Result, Value, ensure};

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
