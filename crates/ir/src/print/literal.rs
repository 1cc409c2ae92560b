//! Numbers, strings, attributes and the elements of constants.

use std::fmt::{self, Display, Write};

use litesmith_tensor::{Constant, DType, Tensor, bf16, f16};

use super::types::{element_type, tensor_type};
use super::{Detail, joined};
use crate::ops::Attribute;
use crate::{Level, Sparsity, Type};

const ELIDED: &str = "dense_resource<__elided__>";

/// A string literal. Only printable ASCII stands for itself, so that it is safe on a terminal.
pub(super) struct Quoted<T>(pub T);

impl<T: AsRef<[u8]>> Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for &byte in self.0.as_ref() {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => f.write_char(byte.into())?,
                _ => write!(f, "\\{byte:02X}")?,
            }
        }
        f.write_char('"')
    }
}

pub(super) fn attribute(attribute: &Attribute, detail: Detail) -> String {
    fn list<T>(items: &[T], each: impl Fn(&T) -> String) -> String {
        format!("[{}]", joined(items.iter().map(each)))
    }
    let real = |value: &f32| format!("{} : f32", float(*value));
    match attribute {
        Attribute::Bool(value) => value.to_string(),
        Attribute::I32(value) => format!("{value} : i32"),
        Attribute::I64(value) => format!("{value} : i64"),
        Attribute::F32(value) => real(value),
        Attribute::Choice(_, name) => Quoted(name).to_string(),
        Attribute::DType(dtype) => element_type(*dtype),
        Attribute::Text(text) => Quoted(text).to_string(),
        Attribute::Bytes(bytes) => blob(bytes, detail),
        Attribute::Bools(values) => list(values, bool::to_string),
        Attribute::I32s(values) => list(values, i32::to_string),
        Attribute::I64s(values) => list(values, i64::to_string),
        Attribute::F32s(values) => list(values, real),
    }
}

pub(super) fn blob(bytes: &[u8], detail: Detail) -> String {
    match detail.shows(bytes.len()) {
        true => Quoted(bytes).to_string(),
        false => format!("{ELIDED} : tensor<{}xui8>", bytes.len()),
    }
}

/// A constant's elements, and their type.
pub(super) fn tensor(constant: &Constant, detail: Detail) -> String {
    let stored = tensor_type(&Type::fixed(constant.dtype(), constant.shape()), detail);
    format!("{} : {stored}", elements(constant, detail))
}

pub(super) fn sparsity(form: &Sparsity, detail: Detail) -> String {
    if matches!(detail, Detail::Abridged) {
        return "unit".to_owned();
    }
    let levels = joined(form.levels.iter().map(|level| match level {
        Level::Dense(size) => size.to_string(),
        Level::Compressed { segments, indices } => {
            format!("{{indices = {indices:?}, segments = {segments:?}}}")
        }
    }));
    let (blocks, order, values) = (
        &form.block_map,
        &form.traversal_order,
        tensor(&form.values, detail),
    );
    format!(
        "{{block_map = {blocks:?}, levels = [{levels}], traversal_order = {order:?}, values = {values}}}"
    )
}

fn elements(constant: &Constant, detail: Detail) -> String {
    // A stored constant and a splat are two values, so whole text keeps them apart.
    let is_splat = |element: &Tensor| {
        Constant::splat(element, constant.shape()).is_ok_and(|splat| splat == *constant)
    };
    if let Some(element) = constant
        .uniform()
        .filter(|element| matches!(detail, Detail::Abridged) || is_splat(element))
    {
        return format!("dense<{}>", literals(&element).concat());
    }
    if !detail.shows(constant.len()) {
        return ELIDED.to_owned();
    }
    let tensor = constant.tensor();
    let is_bytes = tensor.dtype().size().is_some() && tensor.dtype() != DType::Bool;
    match tensor.storage() {
        Some(bytes) if is_bytes && tensor.len() > Detail::SHORT => {
            format!("dense<\"0x{}\">", hexadecimal(bytes.iter()))
        }
        _ => format!(
            "dense<{}>",
            nested(literals(&tensor), tensor.shape(), ['[', ']'])
        ),
    }
}

/// Groups row-major items along each axis.
pub(super) fn nested(mut items: Vec<String>, shape: &[usize], [open, close]: [char; 2]) -> String {
    for &size in shape.iter().rev() {
        let group = |row: &[String]| format!("{open}{}{close}", row.join(", "));
        items = items.chunks(size.max(1)).map(group).collect();
    }
    items.concat()
}

fn literals(tensor: &Tensor) -> Vec<String> {
    let dtype = tensor.dtype();
    let Some(bytes) = tensor.storage() else {
        let strings = tensor.strings().unwrap_or_default().iter();
        return strings.map(|string| Quoted(string).to_string()).collect();
    };
    match dtype.size() {
        Some(size) => bytes.chunks(size).map(|cell| number(dtype, cell)).collect(),
        None => {
            let starts = (0..tensor.len()).map(|index| index * dtype.bits());
            let unpack = |bit: usize| integer(dtype, (bytes[bit / 8] >> (bit % 8)).into());
            starts.map(unpack).collect()
        }
    }
}

fn number(dtype: DType, cell: &[u8]) -> String {
    if dtype.is_complex() {
        let part = if dtype == DType::C64 {
            DType::F32
        } else {
            DType::F64
        };
        let (real, imaginary) = cell.split_at(cell.len() / 2);
        return format!("({}, {})", number(part, real), number(part, imaginary));
    }
    let bits = (cell.iter().rev()).fold(0, |bits: u64, &byte| bits << 8 | u64::from(byte));
    let digits = match dtype {
        DType::Bool => return (bits != 0).to_string(),
        _ if dtype.is_integer() => return integer(dtype, bits),
        DType::F64 => decimal(format!("{:?}", f64::from_bits(bits))),
        DType::F32 => decimal(format!("{:?}", f32::from_bits(bits as u32))),
        DType::F16 => decimal(format!("{:?}", f16::from_bits(bits as u16).to_f32())),
        DType::BF16 => decimal(format!("{:?}", bf16::from_bits(bits as u16).to_f32())),
        _ => None,
    };
    digits.unwrap_or_else(|| format!("0x{}", hexadecimal(cell.iter().rev())))
}

/// The integer in the low bits.
fn integer(dtype: DType, bits: u64) -> String {
    let unused = u64::BITS as usize - dtype.bits();
    match dtype.is_signed() {
        true => ((bits << unused).cast_signed() >> unused).to_string(),
        false => (bits << unused >> unused).to_string(),
    }
}

pub(super) fn float(value: f32) -> String {
    number(DType::F32, &value.to_le_bytes())
}

/// MLIR wants a point in every float, and has no words for infinity and NaN.
fn decimal(digits: String) -> Option<String> {
    match digits.contains('.') {
        true => Some(digits),
        false => digits.contains('e').then(|| digits.replace('e', ".0e")),
    }
}

fn hexadecimal<'a>(bytes: impl Iterator<Item = &'a u8>) -> String {
    let nibbles = bytes.flat_map(|byte| [byte >> 4, byte & 15]);
    let digit = |nibble| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
    nibbles.map(digit).collect()
}
