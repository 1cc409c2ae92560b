//! Element types and tensors as TensorFlow's messages hold them.

use litesmith_tensor::{Constant, DType, Storage, Tensor, element_count};

use crate::Flaw;
use crate::proto::{TensorProto, TensorShapeProto};

/// TensorFlow's element types, numbered from 1. Its quantized types are plain integers.
const TYPES: &[(&str, Option<DType>)] = &[
    ("FLOAT", Some(DType::F32)),
    ("DOUBLE", Some(DType::F64)),
    ("INT32", Some(DType::I32)),
    ("UINT8", Some(DType::U8)),
    ("INT16", Some(DType::I16)),
    ("INT8", Some(DType::I8)),
    ("STRING", Some(DType::String)),
    ("COMPLEX64", Some(DType::C64)),
    ("INT64", Some(DType::I64)),
    ("BOOL", Some(DType::Bool)),
    ("QINT8", Some(DType::I8)),
    ("QUINT8", Some(DType::U8)),
    ("QINT32", Some(DType::I32)),
    ("BFLOAT16", Some(DType::BF16)),
    ("QINT16", Some(DType::I16)),
    ("QUINT16", Some(DType::U16)),
    ("UINT16", Some(DType::U16)),
    ("COMPLEX128", Some(DType::C128)),
    ("HALF", Some(DType::F16)),
    ("RESOURCE", Some(DType::Resource)),
    ("VARIANT", Some(DType::Variant)),
    ("UINT32", Some(DType::U32)),
    ("UINT64", Some(DType::U64)),
    ("FLOAT8_E5M2", Some(DType::F8E5M2)),
    ("FLOAT8_E4M3FN", Some(DType::F8E4M3)),
    ("FLOAT8_E4M3FNUZ", None),
    ("FLOAT8_E4M3B11FNUZ", None),
    ("FLOAT8_E5M2FNUZ", None),
    ("INT4", None),
    ("UINT4", None),
    ("INT2", None),
    ("UINT2", None),
    ("FLOAT4_E2M1FN", None),
];

/// Added to a type's number where a TensorFlow 1 variable is passed by reference.
const REFERENCE: u64 = 100;

/// The number that a name such as `DT_FLOAT` stands for.
pub(crate) fn type_number(name: &str) -> Option<u64> {
    let (name, offset) = match name.strip_prefix("DT_")? {
        "INVALID" => return Some(0),
        name => name
            .strip_suffix("_REF")
            .map_or((name, 0), |name| (name, REFERENCE)),
    };
    let index = TYPES.iter().position(|&(known, _)| known == name)?;
    Some(index as u64 + 1 + offset)
}

/// The element type that TensorFlow calls `name`, such as `DT_FLOAT`.
pub fn named_dtype(name: &str) -> Option<DType> {
    dtype(type_number(name)? as i32).ok()
}

pub(crate) fn dtype(number: i32) -> Result<DType, Flaw> {
    let index = (number as usize % REFERENCE as usize).checked_sub(1);
    match index.and_then(|index| TYPES.get(index)) {
        Some(&(_, Some(dtype))) => Ok(dtype),
        Some((name, None)) => Err(Flaw::Unsupported(format!("the element type DT_{name}"))),
        None => Err(Flaw::Unsupported(format!("the element type {number}"))),
    }
}

/// A stored tensor's shape, in which every size is known.
pub(crate) fn known_shape(shape: Option<&TensorShapeProto>) -> Result<Vec<usize>, Flaw> {
    let sizes = shape.map_or(Some(Vec::new()), TensorShapeProto::sizes);
    let sizes: Option<Vec<usize>> = sizes.and_then(|sizes| sizes.into_iter().collect());
    let sizes = sizes.ok_or_else(|| Flaw::Invalid("a stored tensor has no fixed shape".into()))?;
    element_count(&sizes)?;
    Ok(sizes)
}

/// The constant in `proto`, which was decoded from `file`.
pub(crate) fn constant(proto: TensorProto, file: &Storage) -> Result<Constant, Flaw> {
    let dtype = dtype(proto.dtype)?;
    let shape = known_shape(proto.tensor_shape.as_ref())?;
    if !proto.tensor_content.is_empty() {
        let content = file.adopt(proto.tensor_content);
        return Ok(Tensor::from_storage(dtype, shape, content)?.into());
    }
    // The list may be short. Its last value fills the rest, and zeros fill an empty one.
    let listed = listed_values(dtype, proto)?;
    let missing = element_count(&shape)?.checked_sub(listed.len());
    let Some(missing @ 1..) = missing else {
        return Ok(listed.reshaped(shape)?.into());
    };
    let filler = last_value(&listed).map_or_else(|| Tensor::zeros(dtype, []), Ok)?;
    if listed.len() <= 1 {
        return Ok(Constant::splat(&filler, shape)?);
    }
    let parts = [listed.into(), Constant::splat(&filler, [missing])?];
    Ok(Constant::concatenate(&parts, 0)?.reshaped(shape)?)
}

/// The values in the list that serves `dtype`, as a vector.
fn listed_values(dtype: DType, proto: TensorProto) -> Result<Tensor, Flaw> {
    let size = dtype.size().unwrap_or(1);
    let narrowed = |values: &mut dyn Iterator<Item = u64>| {
        let bytes = values.flat_map(|value| value.to_le_bytes().into_iter().take(size));
        Storage::from(bytes.collect::<Vec<u8>>())
    };
    let storage = match dtype {
        DType::String => {
            let strings = proto.string_val;
            return Ok(Tensor::from_strings([strings.len()], strings)?);
        }
        DType::F32 => Storage::from_vec(proto.float_val),
        DType::F64 => Storage::from_vec(proto.double_val),
        DType::C64 => Storage::from_vec(proto.scomplex_val),
        DType::C128 => Storage::from_vec(proto.dcomplex_val),
        DType::I64 => Storage::from_vec(proto.int64_val),
        DType::U64 => Storage::from_vec(proto.uint64_val),
        DType::F8E4M3 | DType::F8E5M2 => proto.float8_val.into(),
        DType::U32 => narrowed(&mut proto.uint32_val.into_iter()),
        DType::Bool => narrowed(&mut proto.bool_val.into_iter().map(u64::from)),
        DType::F16 | DType::BF16 => narrowed(&mut proto.half_val.iter().map(|&x| x as u64)),
        _ if dtype.is_integer() => narrowed(&mut proto.int_val.iter().map(|&x| x as u64)),
        _ => return Err(Flaw::Unsupported(format!("a constant of type {dtype}"))),
    };
    Ok(Tensor::from_storage(
        dtype,
        [storage.len() / size],
        storage,
    )?)
}

fn last_value(vector: &Tensor) -> Option<Tensor> {
    if let Some(strings) = vector.strings() {
        return Tensor::from_strings([], vec![strings.last()?.clone()]).ok();
    }
    let storage = vector.storage()?;
    let start = storage.len().checked_sub(vector.dtype().size()?)?;
    Tensor::from_storage(vector.dtype(), [], storage.slice(start..storage.len())?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{decode, to_binary};

    fn read(dtype: &str, size: u64, values: &str) -> Result<Constant, Flaw> {
        let text = format!("dtype: {dtype} tensor_shape {{ dim {{ size: {size} }} }} {values}");
        let binary = to_binary::<TensorProto>(text.as_bytes())?;
        constant(decode(&binary.into())?, &Storage::default())
    }

    fn numbers(dtype: &str, size: u64, values: &str) -> Vec<f64> {
        let constant = read(dtype, size, values).unwrap();
        constant.tensor().to_f64s().unwrap()
    }

    #[test]
    fn the_last_listed_value_repeats() {
        assert_eq!(
            numbers("DT_INT8", 4, "int_val: [7, -2]"),
            [7., -2., -2., -2.]
        );
        assert_eq!(numbers("DT_HALF", 2, "half_val: 15872"), [1.5, 1.5]);
        assert_eq!(numbers("DT_FLOAT", 2, ""), [0.0, 0.0]);
    }

    #[test]
    fn a_repeated_value_takes_no_memory() {
        let constant = read("DT_FLOAT", 1 << 35, "float_val: 3").unwrap();
        assert_eq!(constant.uniform(), Some(Tensor::scalar(3.0_f32)));
    }

    #[test]
    fn data_that_does_not_fit_the_shape_is_refused() {
        assert!(read("DT_INT32", 1, "int_val: [1, 2]").is_err());
        assert!(read("DT_INT32", 2, "tensor_content: 'abcd'").is_err());
    }
}
