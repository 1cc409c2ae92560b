//! Tensor types, with quantization as MLIR's `quant` dialect writes it.

use litesmith_tensor::DType;

use super::literal::{float, nested};
use super::{Detail, joined};
use crate::{Quantization, Type};

pub(super) fn tensor_type(ty: &Type, detail: Detail) -> String {
    let dims: String = match ty.ranked {
        true => ty.shape.iter().map(|dim| format!("{dim}x")).collect(),
        false => "*x".to_owned(),
    };
    let element = match &ty.quantization {
        Some(quantization) => quantized_type(ty, quantization, detail),
        None => element_type(ty.dtype),
    };
    format!("tensor<{dims}{element}>")
}

pub(super) fn element_type(dtype: DType) -> String {
    match dtype {
        DType::Bool => "i1".to_owned(),
        DType::BF16 => "bf16".to_owned(),
        DType::F8E4M3 => "f8E4M3FN".to_owned(),
        DType::F8E5M2 => "f8E5M2".to_owned(),
        _ if dtype.is_float() => format!("f{}", dtype.bits()),
        _ if dtype.is_signed() => format!("i{}", dtype.bits()),
        _ if dtype.is_unsigned() => format!("ui{}", dtype.bits()),
        _ if dtype.is_complex() => format!("complex<f{}>", dtype.bits() / 2),
        _ => format!("!tf_type.{dtype}"),
    }
}

fn quantized_type(ty: &Type, quantization: &Quantization, detail: Detail) -> String {
    let stored = element_type(ty.dtype).replace("ui", "u");
    let (axes, steps) = match quantization {
        Quantization::PerTensor { scale, zero_point } => {
            (String::new(), Some(step(*scale, *zero_point)))
        }
        Quantization::PerAxis {
            axis,
            scales,
            zero_points,
        } => {
            let steps = scales.iter().zip(zero_points).map(|(&s, &z)| step(s, z));
            let shown = detail.shows(scales.len());
            (
                format!(":{axis}"),
                shown.then(|| format!("{{{}}}", joined(steps))),
            )
        }
        Quantization::PerBlock {
            size,
            scales,
            zero_points,
        } => {
            let mut block = vec![1; ty.rank().saturating_sub(1)];
            block.push(*size);
            let axes = joined(
                block
                    .iter()
                    .enumerate()
                    .map(|(axis, size)| format!("{axis}:{size}")),
            );
            let steps = detail.shows(scales.len()).then(|| {
                let zeros = zero_points.as_ref().and_then(|z| z.tensor().to_i64s().ok());
                let zeros = zeros.into_iter().flatten().chain(std::iter::repeat(0));
                let scales = scales.tensor().to_f64s().unwrap_or_default();
                let steps = scales.iter().zip(zeros).map(|(&s, z)| step(s as f32, z));
                let blocks = |(dim, size): (&crate::Dim, &usize)| dim.size()?.checked_div(*size);
                let counts = ty
                    .shape
                    .iter()
                    .zip(&block)
                    .map(blocks)
                    .map(Option::unwrap_or_default);
                nested(steps.collect(), &Vec::from_iter(counts), ['{', '}'])
            });
            (format!(":{{{axes}}}"), steps)
        }
    };
    match steps {
        Some(steps) => format!("!quant.uniform<{stored}:f32{axes}, {steps}>"),
        None => format!("!litesmith.elided_scales<{stored}:f32{axes}>"),
    }
}

fn step(scale: f32, zero_point: i64) -> String {
    match zero_point {
        0 => float(scale),
        _ => format!("{}:{zero_point}", float(scale)),
    }
}
