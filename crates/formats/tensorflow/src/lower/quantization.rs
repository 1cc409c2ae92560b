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
        _ => {
            let op = fake_quant(cx, 0.0, 0.0)?;
            let levels = |(min, max)| ops::FakeQuant { min, max, ..op }.levels();
            match constant_levels(cx, input, [min, max], levels) {
                Some(levels) => {
                    let snap = ops::Snap::new(-1, &levels, ops::Snapping::FromLowest);
                    cx.op(snap, [input])
                }
                None => litesmith_compose::fake_quant(cx, input, [min, max], &op),
            }
        }
    }
}

/// The levels of each of a float32 tensor's ranges, if those are constant and all have some.
pub(super) fn constant_levels(
    cx: &Context,
    input: Value,
    ends: [Value; 2],
    levels: impl Fn((f32, f32)) -> Option<ops::Levels>,
) -> Option<Vec<ops::Levels>> {
    let [min, max] = ends.map(|end| Some(cx.graph().constant(end)?.tensor()));
    let (min, max) = (min?, max?);
    (cx.dtype(input) == DType::F32 && min.len() == max.len()).then_some(())?;
    let (min, max) = (min.values::<f32>().ok()?, max.values::<f32>().ok()?);
    let ranges = min.iter().copied().zip(max.iter().copied());
    ranges.map(levels).collect()
}
