//! Converting elements from one type to another.

use litesmith_tensor::{Complex64, DType};

use crate::error::fits;
use crate::{Result, View, ViewMut};

/// Converts each element. Floats truncate and saturate to integers, integers wrap, and a complex
/// number gives its real part.
pub fn cast(input: View, output: &mut ViewMut) -> Result {
    fits(input.len() == output.len())?;
    match input.dtype {
        dtype if dtype == output.dtype => {
            output.bytes.copy_from_slice(input.bytes);
            Ok(())
        }
        DType::I2 | DType::I4 | DType::U4 => output.store(&unpacked(input)),
        DType::F8E4M3 | DType::F8E5M2 => {
            let decode = |&bits| float8(input.dtype, bits);
            output.store(&input.bytes.iter().map(decode).collect::<Vec<_>>())
        }
        dtype if dtype.is_complex() => output.store(&input.widened::<Complex64>()?),
        DType::F32 | DType::F16 | DType::BF16 => output.store(&input.widened::<f32>()?),
        DType::F64 => output.store(&input.widened::<f64>()?),
        DType::U64 if !output.dtype.is_integer() => output.store(&input.widened::<f64>()?),
        _ => output.store(&input.widened::<i64>()?),
    }
}

/// Integers under a byte wide, which are packed low bits first.
fn unpacked(input: View) -> Vec<i64> {
    let bits = input.dtype.bits();
    let element = |index: usize| {
        let highest = input.bytes[index * bits / 8] << (8 - bits - index * bits % 8);
        match input.dtype.is_signed() {
            true => i64::from(highest.cast_signed() >> (8 - bits)),
            false => i64::from(highest >> (8 - bits)),
        }
    };
    (0..input.len()).map(element).collect()
}

fn float8(dtype: DType, bits: u8) -> f32 {
    let widened = |bits: u16| litesmith_tensor::f16::from_bits(bits).to_f32();
    let (sign, magnitude) = (u16::from(bits & 0x80) << 8, u16::from(bits & 0x7f));
    match dtype {
        DType::F8E5M2 => widened(sign | magnitude << 8),
        _ if magnitude == 0x7f => f32::NAN,
        // The exponent's bias is 7 here and 15 in a float16.
        _ => widened(sign | magnitude << 7) * 256.0,
    }
}
