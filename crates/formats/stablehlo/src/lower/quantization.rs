//! Conversions between floats and quantized integers.

use litesmith_ir::{Quantization, Type};

use super::prelude::*;

/// The node that importing puts after each operator with a quantized result.
pub(crate) const QUANTIZE: &str = "quantize its result";

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(QUANTIZE, quantize),
    Lowering::single("uniform_quantize", |cx| cx.operand(0)),
    Lowering::single("uniform_dequantize", dequantize),
];

fn quantize(cx: &Context) -> Result<Value> {
    let (mut input, to) = (cx.cast(cx.operand(0)?, DType::F32)?, result(cx, 0)?);
    let lowest = if to.dtype.is_signed() {
        -(1_i128 << (to.dtype.bits() - 1))
    } else {
        0
    };
    let whole = [lowest, lowest + (1 << to.dtype.bits()) - 1];
    let range: Vec<i64> = cx.attribute_or("range", Vec::new())?;
    if range
        .iter()
        .zip(whole)
        .any(|(&end, whole)| i128::from(end) != whole)
    {
        let (scales, zeros, axis) = match to.quantization.as_deref() {
            Some(&Quantization::PerTensor { scale, zero_point }) => {
                (vec![scale], vec![zero_point], None)
            }
            Some(Quantization::PerAxis {
                axis,
                scales,
                zero_points,
            }) => (scales.clone(), zero_points.clone(), Some(*axis)),
            _ => return Err(fault!("blocks with a narrow range are not supported")),
        };
        let bound = |end: i64| {
            let reals = scales
                .iter()
                .zip(&zeros)
                .map(|(&scale, &zero)| f64::from(scale) * (end as f64 - zero as f64));
            let reals = cx.vector(DType::F32, &Vec::from_iter(reals))?;
            axis.map_or_else(
                || cx.reshape(reals, &[]),
                |axis| litesmith_compose::along_axis(cx, reals, input, axis),
            )
        };
        input = cx.clamp(input, bound(range[0])?, bound(range[range.len() - 1])?)?;
    }
    let ty = Type {
        quantization: to.quantization,
        ..Type::new(to.dtype, cx.shape(input))
    };
    Ok(cx.declare(ops::Quantize, &[input], &[], vec![ty])?[0])
}

fn dequantize(cx: &Context) -> Result<Value> {
    let [input] = cx.operands()?;
    let real = cx.declare(
        ops::Dequantize,
        &[input],
        &[],
        vec![cx.ty(input).with_dtype(DType::F32)],
    )?[0];
    cx.cast(real, result_dtype(cx, 0).unwrap_or(DType::F32))
}
