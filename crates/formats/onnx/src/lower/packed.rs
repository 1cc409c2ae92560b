//! Constant weights of few bits, and the floats that they stand for.

use litesmith_tensor::{Constant, Tensor, TensorError};

use super::indexing::from_front;
use super::prelude::*;
use super::quantization::Scaling;
use crate::tensor;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("com.microsoft.GatherBlockQuantized", gather),
    Lowering::single("com.microsoft.MatMulNBits", product).ignoring(&["accuracy_level"]),
];

/// The elements of a tensor of integers of any width.
fn integers(stored: &Tensor) -> Result<Vec<f32>, TensorError> {
    let dtype = stored.dtype();
    match stored
        .storage()
        .filter(|_| dtype.bits() <= 8 && dtype.is_integer())
    {
        Some(bytes) => Ok(tensor::unpacked(bytes, dtype.bits(), dtype.is_signed())
            .take(stored.len())
            .map(f32::from)
            .collect()),
        None => Ok(stored
            .to_f64s()?
            .into_iter()
            .map(|number| number as f32)
            .collect()),
    }
}

/// The same numbers, in a type of whole bytes.
pub(super) fn unpacked(cx: &Context, value: Value) -> Result<Value> {
    if cx.dtype(value).size().is_some() {
        return Ok(value);
    }
    let stored = constant(cx, value)?.tensor();
    Ok(cx.constant(Tensor::new(stored.shape(), integers(&stored)?)?))
}

fn constant(cx: &Context, value: Value) -> Result<Constant> {
    let constant = cx.graph().constant(value).cloned();
    constant.ok_or_else(|| fault!("{} must be constant", cx.ty(value)))
}

/// The floats that integers stand for, if they and their scaling are constant. They are computed
/// only when they are written, since they take several times the memory.
pub(super) fn dequantized_constant(
    cx: &Context,
    value: Value,
    scaling: Scaling,
) -> Result<Option<Value>> {
    let zero = scaling
        .zero
        .map_or_else(|| cx.scalar(DType::F32, 0.0), Ok)?;
    let [Ok(stored), Ok(scales), Ok(zeros)] =
        [value, scaling.scale, zero].map(|value| constant(cx, value))
    else {
        return Ok(None);
    };
    let shape = stored.shape().to_vec();
    let count = scales.len().max(zeros.len());
    let (outer, size, inner) = match count {
        1 => (1, 1, stored.len()),
        _ => {
            let axis = resolve_axis(scaling.axis, shape.len())?;
            (
                shape[..axis].iter().product(),
                shape[axis],
                shape[axis + 1..].iter().product(),
            )
        }
    };
    let block = if count == 1 { 0 } else { scaling.block };
    let blocks = size.div_ceil(block.max(1));
    let needed = if block == 0 {
        size
    } else {
        outer * blocks * inner
    };
    let fits = [&scales, &zeros]
        .iter()
        .all(|numbers| [1, needed].contains(&numbers.len()));
    ensure!(fits, "the scales {:?} do not fit {shape:?}", scales.shape());

    let key = (
        scales.fingerprint(),
        zeros.fingerprint(),
        size,
        inner,
        block,
    );
    let (scales, zeros) = (integers(&scales.tensor())?, integers(&zeros.tensor())?);
    let derive = move |stored: &Tensor| {
        let mut values = integers(stored)?;
        for (row, values) in values.chunks_mut(inner.max(1)).enumerate() {
            let (first, step) = match block {
                0 => (row % size, 0),
                _ => ((row / size * blocks + row % size / block) * inner, 1),
            };
            for (column, value) in values.iter_mut().enumerate() {
                let at = |numbers: &[f32]| numbers[(first + column * step).min(numbers.len() - 1)];
                *value = (*value - at(&zeros)) * at(&scales);
            }
        }
        Tensor::new(stored.shape(), values)
    };
    Ok(Some(cx.constant(stored.derived(
        DType::F32,
        shape,
        key,
        derive,
    ))))
}

/// The first `length` elements of `bits` bits in each of the `rows` that some bytes make.
fn rows_of(cx: &Context, bytes: Value, [rows, length]: [usize; 2], bits: usize) -> Result<Value> {
    let stored = constant(cx, bytes)?;
    let width = stored
        .len()
        .checked_div(rows)
        .filter(|width| width * rows == stored.len() && *width > 0);
    let width = width.filter(|width| stored.dtype() == DType::U8 && width * 8 / bits >= length);
    let width =
        width.ok_or_else(|| fault!("{} does not hold {rows} rows of {length}", cx.ty(bytes)))?;
    let derive = move |stored: &Tensor| {
        let bytes = stored.values::<u8>()?;
        let elements = bytes
            .chunks(width)
            .flat_map(|row| tensor::unpacked(row, bits, false).take(length));
        Tensor::new(
            [rows, length],
            elements.map(|element| element as u8).collect(),
        )
    };
    Ok(cx.constant(stored.derived(DType::U8, [rows, length], (rows, length, bits), derive)))
}

/// The node's matrix of packed bytes as floats. The zero point is by default the middle level.
fn matrix(cx: &Context, bytes: Value, [rows, length]: [usize; 2], block: usize) -> Result<Value> {
    let bits = cx.attribute_or("bits", 4_usize)?;
    ensure!(
        [2, 4, 8].contains(&bits) && block > 0,
        "it cannot have {bits} bits in blocks of {block}"
    );
    let blocks = [rows, length.div_ceil(block)];
    let zero = match cx.given(3)? {
        Some(packed) if cx.dtype(packed) == DType::U8 => rows_of(cx, packed, blocks, bits)?,
        Some(floats) => floats,
        None => cx.scalar(DType::F32, f64::from(1 << (bits - 1)))?,
    };
    let scale = cx.reshape(cx.operand(2)?, &blocks.map(Dim::from))?;
    Scaling {
        scale,
        zero: Some(zero),
        axis: 1,
        block,
    }
    .dequantize(cx, rows_of(cx, bytes, [rows, length], bits)?)
}

const WIDENED: &str =
    "packed weights become float32, unless --quantize dynamic or int4 rounds them anew";

fn product(cx: &Context) -> Result<Value> {
    let [_, _, _, _, groups, bias] = cx.up_to()?;
    ensure!(
        groups.is_none() && !cx.flag("weight_prepacked", false)?,
        "g_idx and weight_prepacked are not supported"
    );
    cx.notice(WIDENED);
    let weights = matrix(
        cx,
        cx.operand(1)?,
        [cx.attribute("N")?, cx.attribute("K")?],
        cx.attribute("block_size")?,
    )?;
    cx.plus(
        super::matrix::product(cx, cx.operand(0)?, cx.swap_axes(weights, 0, 1)?)?,
        bias,
    )
}

fn gather(cx: &Context) -> Result<Value> {
    let (stored, block) = (cx.operand(0)?, cx.attribute_or("block_size", 128)?);
    let (mut shape, bits) = (
        constant(cx, stored)?.shape().to_vec(),
        cx.attribute_or("bits", 4_usize)?,
    );
    let (axis, blocked) = (
        cx.axis("gather_axis", 0, shape.len())?,
        cx.axis("quantize_axis", 1, shape.len())?,
    );
    cx.notice(WIDENED);
    let table = if cx.dtype(stored) == DType::U8 {
        ensure!(
            blocked + 1 == shape.len(),
            "packed bytes must be in blocks along the last axis"
        );
        shape[blocked] *= 8 / bits.max(1);
        let rows = matrix(
            cx,
            stored,
            [shape[..blocked].iter().product(), shape[blocked]],
            block,
        )?;
        cx.reshape(rows, &litesmith_ir::Shape::of(&shape))?
    } else {
        Scaling {
            scale: cx.operand(2)?,
            zero: cx.given(3)?,
            axis: blocked as i64,
            block,
        }
        .dequantize(cx, stored)?
    };
    cx.gather(
        table,
        from_front(cx, cx.operand(1)?, cx.int(shape[axis] as i64))?,
        axis,
    )
}
