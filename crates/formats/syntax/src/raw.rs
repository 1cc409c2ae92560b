//! Tensors from the bytes in which MLIR keeps them, in bytecode and in hexadecimal text alike.

use litesmith_tensor::{Constant, DType, Storage, Tensor, TensorError, bf16, element_count, f16};

use crate::{Attribute, Type};

/// The element type and the shape of a constant of type `ty`.
pub(crate) fn layout(ty: &Type) -> Result<(DType, Vec<usize>), String> {
    let dtype = ty
        .dtype()
        .ok_or_else(|| format!("a constant of {ty} is not supported"))?;
    let shape: Option<Vec<_>> = ty.sizes().and_then(|sizes| sizes.into_iter().collect());
    let shape = shape.ok_or_else(|| format!("a constant needs fixed sizes, which {ty} lacks"))?;
    element_count(&shape).map_err(|error| error.to_string())?;
    Ok((dtype, shape))
}

/// `bytes` hold every element, or the one that all are. An element takes at least a byte, but
/// truth values may take a bit each.
pub(crate) fn constant(
    dtype: DType,
    shape: Vec<usize>,
    bytes: Storage,
) -> Result<Constant, TensorError> {
    let (count, size) = (element_count(&shape)?, dtype.size().unwrap_or(1));
    let is_packed = dtype == DType::Bool && bytes.len() == count.div_ceil(8) && *bytes != [0xff];
    let is_splat = !is_packed && bytes.len() == size && count > 1;
    let stored = if is_splat { Vec::new() } else { shape.clone() };
    let tensor = if is_packed {
        let bits = (0..count).map(|bit| bytes[bit / 8] >> (bit % 8) & 1);
        Tensor::from_storage(dtype, stored, Vec::from_iter(bits).into())?
    } else if dtype == DType::Bool {
        Tensor::from_storage(
            dtype,
            stored,
            Vec::from_iter(bytes.iter().map(|byte| byte & 1)).into(),
        )?
    } else if dtype.is_integer() && dtype.size().is_none() {
        let (width, mask) = (dtype.bits(), (1 << dtype.bits()) - 1);
        let pack = |run: &[u8]| {
            run.iter()
                .rev()
                .fold(0_u8, |packed, byte| packed << width | byte & mask)
        };
        Tensor::from_storage(
            dtype,
            stored,
            Vec::from_iter(bytes.chunks(8 / width).map(pack)).into(),
        )?
    } else {
        Tensor::from_storage(dtype, stored, bytes)?
    };
    match is_splat {
        true => Constant::splat(&tensor, shape),
        false => Ok(tensor.into()),
    }
}

/// The integer in the low bits.
fn integer(dtype: DType, bits: u64) -> i64 {
    let unused = 64 - dtype.bits().clamp(1, 64);
    match dtype.is_signed() {
        true => (bits << unused).cast_signed() >> unused,
        false => (bits << unused >> unused).cast_signed(),
    }
}

/// The number that has these bits.
pub(crate) fn number(dtype: DType, bits: u64) -> Attribute {
    match dtype {
        DType::Bool => Attribute::Bool(bits & 1 != 0),
        DType::F64 => Attribute::Float(f64::from_bits(bits)),
        DType::F32 => Attribute::Float(f32::from_bits(bits as u32).into()),
        DType::F16 => Attribute::Float(f16::from_bits(bits as u16).into()),
        DType::BF16 => Attribute::Float(bf16::from_bits(bits as u16).into()),
        _ if dtype.is_integer() => Attribute::Int(integer(dtype, bits)),
        _ => Attribute::Unreadable(format!("a number of type {dtype} is not supported")),
    }
}
