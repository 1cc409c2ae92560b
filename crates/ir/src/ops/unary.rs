//! Functions of each element of one tensor.

use super::declare::prelude::*;

operators! {
    /// A function of each element of one tensor.
    Unary;

    /// The absolute value.
    Abs(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(101, "ABS"),
        kernel: takes(F32 | I32 | QI8 | Q16).any_rank(),
        versions: [1 "1.13", 2 "2.4" if On(I8), 3 "2.5" if On(I16), 5 "2.12" if On(I32)],
    }

    /// The negation.
    Neg(input) {
        infer: unchanged,
        tflite: builtin(59, "NEG"),
        kernel: takes(F32 | I32 | I64).any_rank(),
        versions: [1 "1.9"],
    }

    /// -1, 0 or 1, by the sign.
    Sign(input) {
        infer: unchanged,
        tflite: builtin(158, "SIGN"),
        kernel: takes(F32 | F64 | I32).any_rank(),
        versions: [1 "2.11", 2 "2.12" if On(I32)],
    }

    /// The square.
    Square(input) {
        infer: unchanged,
        tflite: builtin(92, "SQUARE"),
        kernel: takes(F32).any_rank(),
        versions: [1 "1.12"],
    }

    /// The square root.
    Sqrt(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(75, "SQRT"),
        kernel: takes(F32 | QI8 | Q16).any_rank(),
        versions: [1 "1.10", 2 "2.21" if On(I8 | I16)],
    }

    /// One over the square root.
    Rsqrt(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(76, "RSQRT"),
        kernel: takes(F32 | QI8 | Q16).any_rank(),
        versions: [1 "1.10", 2 "2.5" if On(I8), 3 "2.15" if On(I16)],
    }

    /// The exponential.
    Exp(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(47, "EXP"),
        kernel: takes(F32 | QI8 | Q16).any_rank(),
        versions: [1 "1.7", 2 "2.12" if On(I8 | I16)],
    }

    /// The natural logarithm.
    Log(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(73, "LOG"),
        kernel: takes(F32 | QI8 | Q16).any_rank(),
        versions: [1 "1.14", 2 "2.15" if On(I8 | I16)],
    }

    /// The sine.
    Sin(input) {
        infer: unchanged,
        tflite: builtin(66, "SIN"),
        kernel: takes(F32).any_rank(),
        versions: [1 "1.9"],
    }

    /// The cosine.
    Cos(input) {
        infer: unchanged,
        tflite: builtin(108, "COS"),
        kernel: takes(F32).any_rank(),
        versions: [1 "1.14"],
    }

    /// Rounds down.
    Floor(input) {
        infer: unchanged,
        tflite: builtin(8, "FLOOR"),
        kernel: takes(F32).any_rank(),
        versions: [1 "1.9"],
    }

    /// Rounds up.
    Ceil(input) {
        infer: unchanged,
        tflite: builtin(104, "CEIL"),
        kernel: takes(F32).any_rank(),
        versions: [1 "1.14"],
    }

    /// Rounds to the nearest integer, and a tie to the even one.
    Round(input) {
        infer: unchanged,
        tflite: builtin(116, "ROUND"),
        kernel: takes(F32).any_rank(),
        versions: [1 "1.14"],
    }

    /// The negation of a boolean.
    LogicalNot(input) {
        infer: logical_not,
        tflite: builtin(87, "LOGICAL_NOT"),
        kernel: takes(BOOL).any_rank(),
        versions: [1 "1.11"],
    }

    /// Clamps from 0 up.
    Relu(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(19, "RELU"),
        kernel: takes(F32 | QUANTIZED).any_rank(),
        versions: [1 "1.5", 2 "2.1" if On(I8 | U8), 3 "2.5" if On(I16)],
    }

    /// Clamps between 0 and 6.
    Relu6(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(21, "RELU6"),
        kernel: takes(F32 | QUANTIZED).any_rank(),
        versions: [1 "1.5", 2 "1.14" if On(I8), 3 "2.5" if On(I16)],
    }

    /// Clamps between -1 and 1.
    ReluN1To1(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(20, "RELU_N1_TO_1"),
        kernel: takes(F32 | Q8).any_rank(),
        versions: [1 "1.5"],
    }

    /// Clamps between 0 and 1.
    Relu0To1(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(152, "RELU_0_TO_1"),
        kernel: takes(F32 | Q8).any_rank(),
        versions: [1 "2.10"],
    }

    /// `x` where it is positive, else `alpha x`.
    LeakyRelu(input) {
        attributes {
            alpha: f32 => 0,
        }
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(98, "LEAKY_RELU", First(75)),
        kernel: takes(F32 | QUANTIZED).any_rank(),
        versions: [1 "1.13.1", 2 "2.3" if On(I16)],
    }

    /// `x` where it is positive, else `exp(x) - 1`.
    Elu(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(111, "ELU"),
        kernel: takes(F32 | QI8).any_rank(),
        versions: [1 "1.14"],
    }

    /// `1 / (1 + exp(-x))`.
    Logistic(input) {
        infer: unchanged,
        quantize: Quantizing::Range(0.0, 1.0),
        tflite: builtin(14, "LOGISTIC"),
        kernel: takes(F32 | QUANTIZED).any_rank(),
        versions: [1 "1.14", 2 "1.14" if On(I8), 3 "2.3" if On(I16)],
    }

    /// The hyperbolic tangent.
    Tanh(input) {
        infer: unchanged,
        quantize: Quantizing::Range(-1.0, 1.0),
        tflite: builtin(28, "TANH"),
        kernel: takes(F32 | QUANTIZED).any_rank(),
        versions: [1 "1.14", 2 "1.14" if On(I8), 3 "2.3" if On(I16)],
    }

    /// `x relu6(x + 3) / 6`.
    HardSwish(input) {
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin(117, "HARD_SWISH"),
        kernel: takes(F32 | Q8).any_rank(),
        versions: [1 "1.15"],
    }

    /// `x` times the normal distribution function of `x`, or its approximation by tanh.
    Gelu(input) {
        attributes {
            approximate: bool => 0,
        }
        infer: unchanged,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(150, "GELU", First(116)),
        kernel: takes(F32 | QUANTIZED).any_rank(),
        versions: [1 "2.9", 2 "2.9" if On(I8 | U8 | I16)],
    }

    /// The error function.
    Erf(input) {
        infer: unchanged,
    }

    /// `1 - erf(x)`, accurate where that is small.
    Erfc(input) {
        infer: unchanged,
    }

    /// The real part.
    Real(input) {
        infer: real_valued,
        tflite: builtin(134, "REAL"),
        kernel: takes(C64 | C128).any_rank(),
        versions: [1 "2.5"],
    }

    /// The imaginary part.
    Imag(input) {
        infer: real_valued,
        tflite: builtin(133, "IMAG"),
        kernel: takes(C64 | C128).any_rank(),
        versions: [1 "2.5"],
    }

    /// The magnitude of a complex number.
    ComplexAbs(input) {
        infer: real_valued,
        tflite: builtin(135, "COMPLEX_ABS"),
        kernel: takes(C64 | C128).any_rank(),
        versions: [1 "2.5"],
    }

    /// How many of the sorted boundaries are at most `x`.
    Bucketize(input) {
        attributes {
            boundaries: Vec<f32> => 0,
        }
        infer: |_, x| Ok(vec![x.ty(0).with_dtype(DType::I32)]),
        tflite: builtin_with(147, "BUCKETIZE", First(115)),
        kernel: takes(F32 | F64 | I32 | I64).any_rank(),
        versions: [1 "2.8"],
    }
}

fn logical_not(_: &LogicalNot, x: &Inference) -> Result<Vec<Type>> {
    ensure!(x.ty(0).dtype == DType::Bool, "it takes booleans");
    x.like(0, x.dims(0))
}

fn real_valued<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    let dtype = match x.ty(0).dtype {
        DType::C64 => DType::F32,
        DType::C128 => DType::F64,
        _ => return Err(fault!("it takes complex numbers")),
    };
    Ok(vec![x.ty(0).with_dtype(dtype)])
}
