//! Functions of matching elements of two tensors.

use super::declare::prelude::*;

operators! {
    /// A function of matching elements of two tensors, which broadcast.
    Binary;

    /// The sum.
    Add(left, right) {
        attributes {
            activation: Activation => 0,
            /// Whether int16 scales are powers of two.
            pot_scale_int16: bool = true => 1,
        }
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(0, "ADD", First(11)),
        kernel: takes(F32 | I32 | I64 | QUANTIZED).broadcasts(6).unless(shifts_only),
        versions: [1 "1.5", 2 "1.14" if On(I8), 3 "2.4" if On(I16), 4 "2.6" if On(I64)],
    }

    /// The difference.
    Sub(left, right) {
        attributes {
            activation: Activation => 0,
            /// Whether int16 scales are powers of two.
            pot_scale_int16: bool = true => 1,
        }
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(41, "SUB", First(28)),
        kernel: takes(F32 | I32 | I64 | QUANTIZED).broadcasts(5),
        versions: [
            1 "1.6",
            2 "1.14" if On(I8),
            3 "2.3" if All(&[RankAbove(4), When(|x| x.broadcasts())]),
            4 "2.4" if On(I64),
            5 "2.4" if On(I16),
        ],
    }

    /// The product.
    Mul(left, right) {
        attributes {
            activation: Activation => 0,
        }
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(18, "MUL", First(21)),
        kernel: takes(F32 | I32 | I64 | U32 | C64 | QUANTIZED).broadcasts(6),
        versions: [
            1 "1.5",
            2 "1.14" if On(I8),
            3 "1.15" if When(magnifies),
            4 "2.3" if On(I16),
            5 "2.6" if On(I64),
            6 "2.11" if On(C64),
            7 "2.13" if On(U32),
        ],
    }

    /// The quotient. That of integers is rounded toward zero.
    Div(left, right) {
        attributes {
            activation: Activation => 0,
        }
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(42, "DIV", First(29)),
        kernel: takes(F32 | I32 | QUANTIZED).broadcasts(5),
        versions: [1 "1.6", 2 "2.3" if All(&[RankAbove(4), When(|x| x.broadcasts())])],
    }

    /// The quotient, rounded down.
    FloorDiv(left, right) {
        infer: arithmetic,
        tflite: builtin(90, "FLOOR_DIV"),
        kernel: takes(I8 | I16 | I32).broadcasts(4),
        versions: [1 "1.14", 3 "2.13" if On(I8 | I16)],
    }

    /// The remainder, with the sign of the divisor.
    FloorMod(left, right) {
        infer: arithmetic,
        tflite: builtin(95, "FLOOR_MOD"),
        kernel: takes(F32 | I8 | I16 | I32 | I64).broadcasts(4),
        versions: [1 "1.13", 2 "2.13" if On(I8 | I16)],
    }

    /// The power.
    Pow(left, right) {
        infer: arithmetic,
        tflite: builtin(78, "POW"),
        kernel: takes(F32 | I32).broadcasts(4),
        versions: [1 "1.10"],
    }

    /// The larger.
    Maximum(left, right) {
        infer: arithmetic,
        quantize: Quantizing::SameScale,
        tflite: builtin(55, "MAXIMUM"),
        kernel: takes(COPIED | I16 | Q16).rank(5).broadcasts(5),
        versions: [
            1 "1.14",
            2 "1.14" if On(I8),
            3 "2.3" if All(&[RankAbove(4), When(|x| x.broadcasts())]),
            4 "2.3" if On(I16),
        ],
    }

    /// The smaller.
    Minimum(left, right) {
        infer: arithmetic,
        quantize: Quantizing::SameScale,
        tflite: builtin(57, "MINIMUM"),
        kernel: takes(COPIED | I16 | Q16).rank(5).broadcasts(5),
        versions: [
            1 "1.14",
            2 "1.14" if On(I8),
            3 "2.3" if All(&[RankAbove(4), When(|x| x.broadcasts())]),
            4 "2.3" if On(I16),
        ],
    }

    /// The square of the difference.
    SquaredDifference(left, right) {
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin(99, "SQUARED_DIFFERENCE"),
        kernel: takes(F32 | I32 | QI8).broadcasts(4),
        versions: [1 "1.13.1", 2 "2.5" if On(I8)],
    }

    /// The angle of the point `(right, left)`.
    Atan2(left, right) {
        infer: arithmetic,
        tflite: builtin(156, "ATAN2"),
        kernel: takes(F32 | F64).broadcasts(0),
        versions: [1 "2.10"],
    }

    /// `left` where it is positive, else `left` times `right`.
    Prelu(left, right) {
        infer: prelu,
        quantize: Quantizing::OwnScale,
        tflite: builtin(54, "PRELU"),
        kernel: takes(F32 | Q8).broadcasts(4).unless(widens_input),
        versions: [1 "1.8"],
    }

    /// The bitwise exclusive or.
    BitwiseXor(left, right) {
        infer: arithmetic,
        tflite: builtin(160, "BITWISE_XOR"),
        kernel: takes(I8 | I16 | I32 | U8 | U16 | U32).broadcasts(4),
        versions: [1 "2.13"],
    }

    /// Shifts bits down, keeping the sign.
    RightShift(left, right) {
        infer: arithmetic,
        tflite: builtin(161, "RIGHT_SHIFT"),
        kernel: takes(I8 | I16 | I32 | U8 | U16 | U32).broadcasts(4),
        versions: [1 "2.13"],
    }

    /// Whether both are true.
    LogicalAnd(left, right) {
        infer: logical,
        tflite: builtin(86, "LOGICAL_AND"),
        kernel: takes(BOOL).broadcasts(4),
        versions: [1 "1.11"],
    }

    /// Whether either is true.
    LogicalOr(left, right) {
        infer: logical,
        tflite: builtin(84, "LOGICAL_OR"),
        kernel: takes(BOOL).broadcasts(4),
        versions: [1 "1.11"],
    }

    /// Whether `left == right`.
    Equal(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(71, "EQUAL"),
        kernel: takes(F32 | I32 | I64 | Q8 | BOOL | STRING).broadcasts(4).unless(coarse_scales),
        versions: [1 "1.14", 2 "1.14" if On(I8), 3 "2.3" if On(STRING)],
    }

    /// Whether `left != right`.
    NotEqual(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(72, "NOT_EQUAL"),
        kernel: takes(F32 | I32 | I64 | Q8 | BOOL | STRING).broadcasts(4).unless(coarse_scales),
        versions: [1 "1.14", 2 "1.14" if On(I8), 3 "2.3" if On(STRING)],
    }

    /// Whether `left < right`.
    Less(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(58, "LESS"),
        kernel: takes(F32 | I32 | I64 | Q8).broadcasts(4).unless(coarse_scales),
        versions: [1 "1.14", 2 "1.14" if On(I8)],
    }

    /// Whether `left <= right`.
    LessEqual(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(63, "LESS_EQUAL"),
        kernel: takes(F32 | I32 | I64 | Q8).broadcasts(4).unless(coarse_scales),
        versions: [1 "1.14", 2 "1.14" if On(I8)],
    }

    /// Whether `left > right`.
    Greater(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(61, "GREATER"),
        kernel: takes(F32 | I32 | I64 | Q8).broadcasts(4).unless(coarse_scales),
        versions: [1 "1.14", 2 "1.14" if On(I8)],
    }

    /// Whether `left >= right`.
    GreaterEqual(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(62, "GREATER_EQUAL"),
        kernel: takes(F32 | I32 | I64 | Q8).broadcasts(4).unless(coarse_scales),
        versions: [1 "1.14", 2 "1.14" if On(I8)],
    }
}

fn arithmetic<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    x.same_dtype(0, 1)?;
    x.like(0, broadcast(x.dims(0), x.dims(1))?)
}

/// The slopes of an int16 input are int8.
fn prelu(op: &Prelu, x: &Inference) -> Result<Vec<Type>> {
    match x.ty(1).is_quantized() {
        true => x.like(0, broadcast(x.dims(0), x.dims(1))?),
        false => arithmetic(op, x),
    }
}

fn comparison<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    Ok(vec![arithmetic(&(), x)?[0].with_dtype(DType::Bool)])
}

fn logical<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    ensure!(x.ty(0).dtype == DType::Bool, "it takes booleans");
    arithmetic(&(), x)
}

fn scales(x: Instance) -> impl Iterator<Item = f32> {
    x.types()
        .filter_map(|ty| match ty.quantization.as_deref()? {
            crate::Quantization::PerTensor { scale, .. } => Some(*scale),
            _ => None,
        })
}

/// Whether a quantized product is multiplied by 1 or more on its way to the result's scale.
fn magnifies(x: Instance) -> bool {
    matches!(scales(x).collect::<Vec<_>>()[..], [left, right, result] if left * right >= result)
}

fn coarse_scales(x: Instance) -> Option<&'static str> {
    let coarse = scales(x).any(|scale| scale >= 1.0);
    coarse.then_some("needs scales below 1")
}

fn widens_input(x: Instance) -> Option<&'static str> {
    let widens = !x.result().is_compatible(x.ty(0));
    widens.then_some("cannot broadcast its input")
}

/// The path for scales that are powers of two crashes where it must broadcast.
fn shifts_only(x: Instance) -> Option<&'static str> {
    let shifts = x.op::<Add>().pot_scale_int16 && x.ty(0).dtype == DType::I16;
    (shifts && x.broadcasts()).then_some("cannot broadcast int16 with pot_scale_int16")
}
