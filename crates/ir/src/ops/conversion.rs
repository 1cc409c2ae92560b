//! Changes of element type and of storage.

use super::declare::prelude::*;

operators! {
    /// A change of element type or of storage.
    Conversion;

    /// Converts each element. Floats are rounded toward zero, and integers wrap.
    Cast(input) {
        attributes {
            /// A file states it as the type of the result.
            to: DType,
        }
        infer: |op, x| Ok(vec![x.ty(0).with_dtype(op.to)]),
        tflite: builtin(53, "CAST"),
    }

    /// Reads the same bytes as another type. The last axis makes up for a change of width.
    Bitcast(input) {
        attributes {
            /// A file states it as the type of the result.
            to: DType,
        }
        infer: bitcast,
        tflite: builtin(159, "BITCAST"),
    }

    /// Stores real or quantized numbers in the result's quantized type.
    Quantize(input) {
        infer: unchanged,
        quantize: Quantizing::Boundary,
        tflite: builtin(114, "QUANTIZE"),
    }

    /// The real numbers that quantized or float16 elements stand for.
    Dequantize(input) {
        infer: |_, x| Ok(vec![x.ty(0).with_dtype(DType::F32)]),
        quantize: Quantizing::Boundary,
        tflite: builtin(6, "DEQUANTIZE"),
    }

    /// Rounds floats to the levels that a trained range has in `num_bits`.
    FakeQuant(input) {
        attributes {
            min: f32 => 0,
            max: f32 => 1,
            num_bits: i32 => 2,
            narrow_range: bool => 3,
        }
        infer: unchanged,
        quantize: Quantizing::Boundary,
        tflite: builtin_with(80, "FAKE_QUANT", First(58)),
    }

    /// The dense form of a sparse constant.
    Densify(input) {
        infer: unchanged,
        quantize: Quantizing::Boundary,
        tflite: builtin(124, "DENSIFY"),
    }
}

fn bitcast(op: &Bitcast, x: &Inference) -> Result<Vec<Type>> {
    let sizes = x.ty(0).dtype.size().zip(op.to.size());
    let (from, to) = sizes.ok_or_else(|| fault!("it takes whole-byte types"))?;
    let mut dims = x.dims(0).to_vec();
    if from > to {
        dims.push((from / to).into());
    } else if from < to {
        unify(&dims.pop().unwrap_or(Dim::new(1)), &(to / from).into())?;
    }
    Ok(vec![Type::new(op.to, dims)])
}
