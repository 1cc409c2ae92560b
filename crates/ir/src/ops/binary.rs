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
    }

    /// The product.
    Mul(left, right) {
        attributes {
            activation: Activation => 0,
        }
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(18, "MUL", First(21)),
    }

    /// The quotient. That of integers is rounded toward zero.
    Div(left, right) {
        attributes {
            activation: Activation => 0,
        }
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin_with(42, "DIV", First(29)),
    }

    /// The quotient, rounded down.
    FloorDiv(left, right) {
        infer: arithmetic,
        tflite: builtin(90, "FLOOR_DIV"),
    }

    /// The remainder, with the sign of the divisor.
    FloorMod(left, right) {
        infer: arithmetic,
        tflite: builtin(95, "FLOOR_MOD"),
    }

    /// The power.
    Pow(left, right) {
        infer: arithmetic,
        tflite: builtin(78, "POW"),
    }

    /// The larger.
    Maximum(left, right) {
        infer: arithmetic,
        quantize: Quantizing::SameScale,
        tflite: builtin(55, "MAXIMUM"),
    }

    /// The smaller.
    Minimum(left, right) {
        infer: arithmetic,
        quantize: Quantizing::SameScale,
        tflite: builtin(57, "MINIMUM"),
    }

    /// The square of the difference.
    SquaredDifference(left, right) {
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin(99, "SQUARED_DIFFERENCE"),
    }

    /// The angle of the point `(right, left)`.
    Atan2(left, right) {
        infer: arithmetic,
        tflite: builtin(156, "ATAN2"),
    }

    /// `left` where it is positive, else `left` times `right`.
    Prelu(left, right) {
        infer: arithmetic,
        quantize: Quantizing::OwnScale,
        tflite: builtin(54, "PRELU"),
    }

    /// The bitwise exclusive or.
    BitwiseXor(left, right) {
        infer: arithmetic,
        tflite: builtin(160, "BITWISE_XOR"),
    }

    /// Shifts bits down, keeping the sign.
    RightShift(left, right) {
        infer: arithmetic,
        tflite: builtin(161, "RIGHT_SHIFT"),
    }

    /// Whether both are true.
    LogicalAnd(left, right) {
        infer: logical,
        tflite: builtin(86, "LOGICAL_AND"),
    }

    /// Whether either is true.
    LogicalOr(left, right) {
        infer: logical,
        tflite: builtin(84, "LOGICAL_OR"),
    }

    /// Whether `left == right`.
    Equal(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(71, "EQUAL"),
    }

    /// Whether `left != right`.
    NotEqual(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(72, "NOT_EQUAL"),
    }

    /// Whether `left < right`.
    Less(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(58, "LESS"),
    }

    /// Whether `left <= right`.
    LessEqual(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(63, "LESS_EQUAL"),
    }

    /// Whether `left > right`.
    Greater(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(61, "GREATER"),
    }

    /// Whether `left >= right`.
    GreaterEqual(left, right) {
        infer: comparison,
        quantize: Quantizing::OwnScale,
        tflite: builtin(62, "GREATER_EQUAL"),
    }
}

fn arithmetic<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    x.same_dtype(0, 1)?;
    x.like(0, broadcast(x.dims(0), x.dims(1))?)
}

fn comparison<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    Ok(vec![arithmetic(&(), x)?[0].with_dtype(DType::Bool)])
}

fn logical<T>(_: &T, x: &Inference) -> Result<Vec<Type>> {
    ensure!(x.ty(0).dtype == DType::Bool, "it takes booleans");
    arithmetic(&(), x)
}
