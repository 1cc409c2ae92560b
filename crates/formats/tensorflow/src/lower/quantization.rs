//! The rounding that quantization-aware training puts into a graph.

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("FakeQuantWithMinMaxArgs", range_in_attributes),
    Lowering::single("FakeQuantWithMinMaxVars", range_in_operands),
    Lowering::single("FakeQuantWithMinMaxVarsPerChannel", range_in_operands),
];

/// The operator for one range, with the node's bit width.
fn fake_quant(cx: &Context, min: f32, max: f32) -> Result<ops::FakeQuant> {
    let (num_bits, narrow_range) = (
        small(cx, "num_bits", 8)?,
        cx.attribute_or("narrow_range", false)?,
    );
    ensure!(
        (2..=16).contains(&num_bits),
        "num_bits must be from 2 to 16, not {num_bits}"
    );
    Ok(ops::FakeQuant {
        min,
        max,
        num_bits,
        narrow_range,
    })
}

fn range_in_attributes(cx: &Context) -> Result<Value> {
    let (min, max) = (cx.attribute_or("min", -6.0)?, cx.attribute_or("max", 6.0)?);
    ensure!(min < max, "the range from {min} to {max} is empty");
    direct(cx, fake_quant(cx, min, max)?)
}

fn range_in_operands(cx: &Context) -> Result<Value> {
    let [input, min, max] = cx.operands()?;
    let range = cx.graph().uniform(min).zip(cx.graph().uniform(max));
    match range {
        Some((low, high)) if low < high => cx.op(fake_quant(cx, low as f32, high as f32)?, [input]),
        _ => computed(cx, [input, min, max], &fake_quant(cx, 0.0, 0.0)?),
    }
}

/// TensorFlow's arithmetic, for ranges that differ by channel or are known only at run time.
fn computed(cx: &Context, [input, min, max]: [Value; 3], op: &ops::FakeQuant) -> Result<Value> {
    let first = f64::from(u8::from(op.narrow_range));
    let last = f64::from((1 << op.num_bits) - 1);
    let nearest = |value| cx.floor(cx.add(value, 0.5)?);
    // A range from 0 to 0 makes every element 0.
    let is_empty = cx.and(cx.equal(min, 0.0)?, cx.equal(max, 0.0)?)?;
    let step = cx.div(cx.sub(max, min)?, last - first)?;
    let divisor = cx.select(is_empty, 1.0, step)?;
    // The range moves so that zero is one of its levels.
    let zero = nearest(cx.clamp(cx.sub(first, cx.div(min, divisor)?)?, first, last)?)?;
    let (low, high) = (
        cx.mul(cx.sub(first, zero)?, step)?,
        cx.mul(cx.sub(last, zero)?, step)?,
    );
    let level = nearest(cx.div(cx.sub(cx.clamp(input, low, high)?, low)?, divisor)?)?;
    cx.add(cx.mul(level, step)?, low)
}
