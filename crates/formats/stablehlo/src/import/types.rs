//! Turns MLIR's types into declarations of tensors.

use litesmith_ir::{Quantization, Result, ensure, fault};
use litesmith_lower::source::{Attribute, Declared, PartialShape};
use litesmith_syntax::{Quantized, Sharing, Sizes, Type};
use litesmith_tensor::{DType, Tensor, element_count};

/// What a type says of a tensor. A plain number is one without axes.
pub fn declared(ty: &Type) -> Result<Declared> {
    let (dtype, sizes) = (
        ty.dtype()
            .ok_or_else(|| fault!("the type {ty} is not supported"))?,
        ty.sizes(),
    );
    element_count(&Vec::from_iter(
        sizes.iter().flatten().map(|size| size.unwrap_or(1)),
    ))?;
    let quantization = ty
        .quantized()
        .map(|quantized| quantization(quantized, &sizes))
        .transpose()?;
    Ok(Declared {
        dtype,
        shape: PartialShape(sizes),
        quantization: quantization.map(Into::into),
    })
}

pub(super) fn attribute(ty: &Type) -> Attribute {
    declared(ty).map_or_else(|fault| Attribute::Unreadable(fault.0), Attribute::Declared)
}

fn quantization(quantized: &Quantized, sizes: &Sizes) -> Result<Quantization> {
    let Quantized {
        storage,
        scales,
        zero_points,
        ..
    } = quantized.clone();
    ensure!(
        storage.is_integer(),
        "quantized numbers cannot be stored as {storage}"
    );
    ensure!(
        scales.len() == zero_points.len(),
        "each scale needs a zero point"
    );
    let count = scales.len();
    Ok(match &quantized.sharing {
        Sharing::Tensor => {
            ensure!(count == 1, "{count} scales need an axis to lie along");
            Quantization::PerTensor {
                scale: scales[0],
                zero_point: zero_points[0],
            }
        }
        &Sharing::Axis(axis) => {
            let fits = |sizes: &Vec<Option<usize>>| {
                sizes
                    .get(axis)
                    .is_some_and(|size| size.unwrap_or(count) == count)
            };
            ensure!(
                sizes.as_ref().is_none_or(fits),
                "{count} scales do not fit axis {axis}"
            );
            Quantization::PerAxis {
                axis,
                scales,
                zero_points,
            }
        }
        Sharing::Blocks(blocks) => {
            let shape: Option<Vec<_>> = sizes
                .as_ref()
                .and_then(|sizes| sizes.iter().copied().collect());
            let mut shape =
                shape.ok_or_else(|| fault!("a tensor with blocks needs fixed sizes"))?;
            let along = |axis| {
                blocks
                    .iter()
                    .find(|block| block.0 == axis)
                    .map_or(shape[axis], |block| block.1)
            };
            let block: Vec<_> = (0..shape.len()).map(along).collect();
            let rows = block
                .split_last()
                .filter(|(size, others)| **size > 0 && others.iter().all(|&size| size == 1));
            let (&size, others) =
                rows.ok_or_else(|| fault!("LiteRT has blocks only along the last axis"))?;
            shape[others.len()] /= size;
            let is_shifted = zero_points.iter().any(|&zero| zero != 0);
            let zeros = is_shifted
                .then(|| Tensor::from_i64s(DType::I32, shape.clone(), &zero_points))
                .transpose()?;
            Quantization::PerBlock {
                size,
                scales: Tensor::new(shape, scales)?.into(),
                zero_points: zeros.map(Into::into),
            }
        }
    })
}
