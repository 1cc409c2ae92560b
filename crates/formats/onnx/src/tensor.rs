//! ONNX's element types, and its ways of storing a tensor.

use litesmith_compose::elementary::working_type;
use litesmith_tensor::{Constant, DType, Storage, Tensor, element_count, limits};

use crate::error::{Error, Result};
use crate::external::Files;
use crate::proto;

/// The element type with ONNX's number `code`.
pub(crate) fn dtype(code: i64) -> Result<DType> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        8 => DType::String,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        14 => DType::C64,
        15 => DType::C128,
        16 => DType::BF16,
        21 => DType::U4,
        22 => DType::I4,
        26 => DType::I2,
        17..=20 | 23 | 24 => {
            return Err(Error::Unsupported(
                "LiteRT cannot compute with floats of 8 bits or fewer".into(),
            ));
        }
        _ => {
            return Err(Error::Unsupported(format!(
                "the element type {code} is not supported"
            )));
        }
    })
}

fn shape(dims: &[i64]) -> Result<Vec<usize>> {
    let sizes = dims.iter().map(|&size| usize::try_from(size).ok());
    let sizes: Option<Vec<_>> = sizes.collect();
    sizes.ok_or_else(|| Error::Invalid(format!("{dims:?} is not a shape")))
}

/// A tensor as it is stored.
fn stored(tensor: &proto::Tensor, files: &Files) -> Result<Tensor> {
    let (dtype, shape) = (dtype(tensor.data_type.into())?, shape(&tensor.dims)?);
    if dtype == DType::String {
        return Ok(Tensor::from_strings(shape, tensor.strings.clone())?);
    }
    let narrow = tensor.narrow.iter();
    let storage = match (&tensor.raw, dtype) {
        _ if tensor.is_external => {
            files.bytes_of(tensor, dtype.bytes_for(element_count(&shape)?))?
        }
        (Some(raw), _) => files.model.adopt(raw.clone()),
        (_, DType::F32 | DType::C64) => Storage::from_vec(tensor.floats.clone()),
        (_, DType::F64 | DType::C128) => Storage::from_vec(tensor.doubles.clone()),
        (_, DType::I64) => Storage::from_vec(tensor.signed.clone()),
        (_, DType::U64) => Storage::from_vec(tensor.unsigned.clone()),
        (_, DType::U32) => Storage::from_vec(tensor.unsigned.iter().map(|&x| x as u32).collect()),
        (_, DType::I32) => Storage::from_vec(tensor.narrow.clone()),
        // Each number holds the bits of an element, or a byte of packed ones.
        _ if dtype.bits() == 16 => Storage::from_vec(narrow.map(|&x| x as u16).collect()),
        _ => Storage::from_vec(narrow.map(|&x| x as u8).collect()),
    };
    let built = Tensor::from_storage(dtype, shape, storage);
    built.map_err(|error| Error::Invalid(format!("the tensor {:?}: {error}", tensor.name)))
}

/// A tensor in the type in which it is computed.
pub(crate) fn dense(tensor: &proto::Tensor, files: &Files) -> Result<Constant> {
    let stored = Constant::from(stored(tensor, files)?);
    if working_type(stored.dtype()) == stored.dtype() {
        return Ok(stored);
    }
    let widen = |half: &Tensor| Tensor::from_f64s(DType::F32, half.shape(), &half.to_f64s()?);
    Ok(stored.derived(DType::F32, stored.shape(), "widened", widen))
}

/// The dense form of a tensor that lists its elements other than zero.
pub(crate) fn sparse(tensor: &proto::SparseTensor, files: &Files) -> Result<Constant> {
    let invalid =
        || Error::Invalid("a sparse tensor's indices do not fit its values and shape".into());
    let (values, indices) = tensor
        .values
        .as_ref()
        .zip(tensor.indices.as_ref())
        .ok_or_else(invalid)?;
    let (values, indices) = (dense(values, files)?.tensor(), stored(indices, files)?);
    let (shape, dtype) = (shape(&tensor.dims)?, values.dtype());
    let (width, bytes) = dtype.size().zip(values.storage()).ok_or_else(invalid)?;
    let length = dtype.bytes_for(element_count(&shape)?);
    if length > limits::FOLDED_GROWTH + bytes.len().saturating_mul(limits::SPARSE_GROWTH) {
        return Err(Error::Unsupported(format!(
            "a sparse tensor of shape {shape:?} is too large to expand"
        )));
    }
    // Indices are either positions among all the elements, or rows of coordinates.
    let sizes = match indices.shape() {
        [_] => vec![length / width],
        _ => shape.clone(),
    };
    let indices = indices.to_i64s()?;
    if sizes.is_empty() || indices.len() != values.len() * sizes.len() {
        return Err(invalid());
    }
    let mut all = vec![0; length];
    for (coordinates, value) in indices.chunks(sizes.len()).zip(bytes.chunks(width)) {
        let position = coordinates
            .iter()
            .zip(&sizes)
            .try_fold(0, |position, (&index, &size)| {
                let index = usize::try_from(index).ok().filter(|&index| index < size)?;
                Some(position * size + index)
            });
        all[position.ok_or_else(invalid)? * width..][..width].copy_from_slice(value);
    }
    Ok(Tensor::from_storage(dtype, shape, all.into())?.into())
}

/// The value of each element of `bits` bits, low bits first.
pub(crate) fn unpacked(bytes: &[u8], bits: usize, signed: bool) -> impl Iterator<Item = i16> {
    bytes.iter().flat_map(move |&byte| {
        (1..=8 / bits).map(move |place| {
            let highest = byte << (8 - place * bits);
            match signed {
                true => i16::from(highest as i8 >> (8 - bits)),
                false => i16::from(highest >> (8 - bits)),
            }
        })
    })
}
