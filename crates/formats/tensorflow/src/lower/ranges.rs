//! Quantization between float ranges and integers, computed in float arithmetic.

use litesmith_compose::elementary::{round_half_away, round_half_up};
use litesmith_ir::ops::{Levels, Snap, Snapping};
use litesmith_ir::resolve_axis;

use super::prelude::*;
use super::quantization::constant_levels;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("QuantizeAndDequantize", range_in_attributes),
    Lowering::single("QuantizeAndDequantizeV2", range_in_operands),
    Lowering::single("QuantizeAndDequantizeV3", range_in_operands),
    Lowering::single("QuantizeAndDequantizeV4", range_in_operands),
    Lowering::multiple("QuantizeV2", quantize),
    Lowering::single("Dequantize", dequantize),
];

/// How a range is laid over the integers.
#[derive(Clone, Copy)]
enum Mode {
    /// End to end.
    Combined,
    /// End to end, and then moved so that zero is a level.
    First,
    /// By a scale alone.
    Scaled,
}

const MODES: &[(&str, Mode)] = &[
    ("MIN_COMBINED", Mode::Combined),
    ("MIN_FIRST", Mode::First),
    ("SCALED", Mode::Scaled),
];

/// The axis that has a range for each slice, if any. Here -1 stands for none.
fn axis(cx: &Context, input: Value) -> Result<Option<usize>> {
    match small(cx, "axis", -1)? {
        -1 => Ok(None),
        axis => resolve_axis(axis, cx.rank(input)).map(Some),
    }
}

/// Shapes a scalar, or a vector along the node's axis, so that it broadcasts with the input.
fn spread(cx: &Context, numbers: Value) -> Result<Value> {
    let input = cx.operand(0)?;
    match axis(cx, input)? {
        Some(axis) => litesmith_compose::along_axis(cx, numbers, input, axis),
        None => cx.reshape(numbers, &[]),
    }
}

/// The lowest and the highest integer of a width.
fn levels(bits: i64, is_signed: bool) -> Result<[f64; 2]> {
    ensure!((1..=62).contains(&bits), "{bits} bits are not supported");
    let count = (1_i64 << bits) as f64;
    let lowest = if is_signed { -count / 2.0 } else { 0.0 };
    Ok([lowest, lowest + count - 1.0])
}

/// The largest scale that keeps a range within the levels.
struct Scale {
    factor: Value,
    step: Value,
    /// The range that the levels then cover.
    range: [Value; 2],
}

impl Scale {
    fn fitting(cx: &Context, [min, max]: [Value; 2], [lowest, highest]: [f64; 2]) -> Result<Self> {
        let side = |end, level: f64| {
            let counts = cx.greater(cx.mul(end, level)?, 0.0)?;
            cx.select(counts, cx.div(level, end)?, f64::from(f32::MAX))
        };
        let (below, above) = (side(min, lowest)?, side(max, highest)?);
        let by_min = cx.less(below, above)?;
        let step = cx.select(by_min, cx.div(min, lowest)?, cx.div(max, highest)?)?;
        let range = [
            cx.select(by_min, min, cx.mul(step, lowest)?)?,
            cx.select(by_min, cx.mul(step, highest)?, max)?,
        ];
        Ok(Self {
            factor: cx.minimum(below, above)?,
            step,
            range,
        })
    }
}

/// As [`Scale::fitting`], for a constant range that is not empty, and up to 16 bits.
fn trained_levels((min, max): (f32, f32), [lowest, highest]: [f32; 2]) -> Option<Levels> {
    let side = |end: f32, level: f32| {
        if end * level > 0.0 {
            level / end
        } else {
            f32::MAX
        }
    };
    let (step, density) = match side(min, lowest) < side(max, highest) {
        true => (min / lowest, lowest / min),
        false => (max / highest, highest / max),
    };
    let sound = min <= max && step > 0.0 && step.is_normal() && highest - lowest < 65536.0;
    sound.then_some(Levels {
        step,
        density,
        lowest: lowest as i32,
        highest: highest as i32,
    })
}

/// Rounds to the levels of a range, or, where none is given, of the input's own.
fn round_trip(
    cx: &Context,
    given: Option<[Value; 2]>,
    bits: i64,
    snapping: Snapping,
) -> Result<Value> {
    let (mut input, is_signed) = (cx.operand(0)?, cx.attribute_or("signed_input", true)?);
    let [mut lowest, highest] = levels(bits, is_signed)?;
    lowest += f64::from(u8::from(
        cx.attribute_or("narrow_range", false)? && is_signed,
    ));
    let kept = axis(cx, input)?;
    let others: Vec<_> = (0..cx.rank(input))
        .filter(|&axis| Some(axis) != kept)
        .collect();
    let range = match given {
        Some([min, max]) => [spread(cx, min)?, spread(cx, max)?],
        None => [
            cx.reduce_min(input, &others, true)?,
            cx.reduce_max(input, &others, true)?,
        ],
    };
    let levels = |range| trained_levels(range, [lowest as f32, highest as f32]);
    // Without a given range, an unsigned type does not stop negative numbers.
    let is_clamped = given.is_some() || is_signed;
    if let Some(levels) = constant_levels(cx, input, range, levels).filter(|_| is_clamped) {
        let axis = kept.unwrap_or(0) as i32;
        return cx.op(Snap::new(axis, &levels, snapping), [input]);
    }
    let Scale {
        factor,
        step,
        range: [min, max],
    } = Scale::fitting(cx, range, [lowest, highest])?;
    if given.is_some() {
        input = cx.clamp(input, min, max)?;
    }
    let scaled = cx.mul(input, factor)?;
    match snapping {
        Snapping::HalfEven => cx.mul(cx.round(scaled)?, step),
        _ => cx.mul(round_half_up(cx, scaled)?, step),
    }
}

fn range_in_attributes(cx: &Context) -> Result<Value> {
    let dtype = cx.dtype(cx.operand(0)?);
    let end = |name| cx.scalar(dtype, cx.attribute_or(name, 0.0_f32)?.into());
    let range = cx
        .attribute_or("range_given", false)?
        .then_some([end("input_min")?, end("input_max")?]);
    round_trip(
        cx,
        range,
        cx.attribute_or("num_bits", 8)?,
        Snapping::HalfEven,
    )
}

/// Version 3 takes the width as a fourth input, and there the range is given by default.
fn range_in_operands(cx: &Context) -> Result<Value> {
    let (bits, is_given) = match cx.operand(3) {
        Ok(bits) => (cx.constant_int(bits, "the number of bits")?, true),
        Err(_) => (cx.attribute_or("num_bits", 8)?, false),
    };
    let range = cx
        .attribute_or("range_given", is_given)?
        .then_some([cx.operand(1)?, cx.operand(2)?]);
    let roundings = [
        ("HALF_TO_EVEN", Snapping::HalfEven),
        ("HALF_UP", Snapping::HalfUp),
    ];
    round_trip(cx, range, bits, cx.choice("round_mode", &roundings)?)
}

/// The node's mode, and the levels that it uses of an integer type.
fn mode_and_levels(cx: &Context, dtype: DType) -> Result<(Mode, [f64; 2])> {
    let (mode, [lowest, highest]) = (
        cx.choice("mode", MODES)?,
        levels(dtype.bits() as i64, dtype.is_signed())?,
    );
    let is_narrow = cx.attribute_or("narrow_range", false)? && matches!(mode, Mode::Scaled);
    Ok((mode, [lowest + f64::from(u8::from(is_narrow)), highest]))
}

/// Gives the integers, and the range that they stand for.
fn quantize(cx: &Context) -> Result<Vec<Value>> {
    let ([input, min, max], dtype) = (cx.operands()?, cx.attribute("T")?);
    let (mode, levels @ [lowest, highest]) = mode_and_levels(cx, dtype)?;
    let roundings: [(_, Unary); 2] = [
        ("HALF_AWAY_FROM_ZERO", round_half_away),
        ("HALF_TO_EVEN", |b, x| b.round(x)),
    ];
    let round = cx.choice("round_mode", &roundings)?;
    // The range includes zero, and is never empty.
    let size = cx.maximum(cx.maximum(cx.abs(min)?, cx.abs(max)?)?, 1.0)?;
    let least = cx.mul(
        size,
        f64::from(cx.attribute_or("ensure_minimum_range", 0.01_f32)?),
    )?;
    let mut min = cx.minimum(min, 0.0)?;
    let mut max = cx.relu(cx.maximum(max, cx.add(min, least)?)?)?;

    let density = spread(cx, cx.div(highest - lowest, cx.sub(max, min)?)?)?;
    let rounded = match mode {
        Mode::Combined => round(
            cx,
            cx.add(cx.mul(cx.sub(input, spread(cx, min)?)?, density)?, lowest)?,
        )?,
        Mode::First => {
            let level = |x| round(cx, cx.mul(x, density)?);
            cx.add(cx.sub(level(input)?, level(spread(cx, min)?)?)?, lowest)?
        }
        Mode::Scaled => {
            let factor = Scale::fitting(cx, [min, max], levels)?.factor;
            (min, max) = (cx.div(lowest, factor)?, cx.div(highest, factor)?);
            round(cx, cx.mul(input, spread(cx, factor)?)?)?
        }
    };
    Ok(vec![
        cx.cast(cx.clamp(rounded, lowest, highest)?, dtype)?,
        min,
        max,
    ])
}

fn dequantize(cx: &Context) -> Result<Value> {
    let [input, min, max] = cx.operands()?;
    let (mode, [lowest, highest]) = mode_and_levels(cx, cx.dtype(input))?;
    let (stored, min, max) = (
        cx.cast(input, DType::F32)?,
        spread(cx, min)?,
        spread(cx, max)?,
    );
    let step = cx.div(cx.sub(max, min)?, highest - lowest)?;
    let from = |start| cx.add(cx.mul(cx.sub(stored, lowest)?, step)?, start);
    let real = match mode {
        Mode::Combined => from(min),
        Mode::First => {
            let moved = cx.mul(round_half_away(cx, cx.div(min, step)?)?, step)?;
            from(cx.select(cx.equal(step, 0.0)?, min, moved)?)
        }
        Mode::Scaled if !cx.dtype(input).is_signed() => cx.mul(stored, cx.div(max, highest)?),
        Mode::Scaled => cx.mul(
            stored,
            cx.maximum(cx.div(min, lowest)?, cx.div(max, highest)?)?,
        ),
    };
    cx.cast(real?, cx.attribute_or("dtype", DType::F32)?)
}
