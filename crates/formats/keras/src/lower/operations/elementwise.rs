//! Operations on each element by itself, with NumPy's rules for types.

use std::f64::consts::{LN_2, LN_10, PI};

use litesmith_compose::elementary::{cbrt, is_nan, log_add_exp, truncate};

use crate::lower::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Add", |cx| arithmetic(cx, "AddV2", "LogicalOr")),
    Lowering::single("Multiply", |cx| arithmetic(cx, "Mul", "LogicalAnd")),
    Lowering::single("Maximum", |cx| arithmetic(cx, "Maximum", "LogicalOr")),
    Lowering::single("Minimum", |cx| arithmetic(cx, "Minimum", "LogicalAnd")),
    Lowering::single("Subtract", |cx| binary(cx, "Sub")),
    Lowering::single("Divide", |cx| real_binary(cx, "RealDiv")),
    Lowering::single("TrueDivide", |cx| real_binary(cx, "RealDiv")),
    Lowering::single("DivideNoNan", |cx| real_binary(cx, "DivNoNan")),
    Lowering::single("FloorDivide", |cx| binary(cx, "FloorDiv")),
    Lowering::single("Mod", |cx| binary(cx, "FloorMod")),
    Lowering::single("Fmod", |cx| binary(cx, "TruncateMod")),
    Lowering::single("Power", |cx| binary(cx, "Pow")),
    Lowering::single("FloatPower", |cx| real_binary(cx, "Pow")),
    Lowering::single("Arctan2", |cx| real_binary(cx, "Atan2")),
    Lowering::single("Nextafter", |cx| real_binary(cx, "NextAfter")),
    Lowering::single("Gammainc", |cx| real_binary(cx, "Igamma")),
    Lowering::single("Fmax", |cx| of_numbers(cx, "Maximum")),
    Lowering::single("Fmin", |cx| of_numbers(cx, "Minimum")),
    Lowering::single("Hypot", hypotenuse),
    Lowering::single("Ldexp", |cx| {
        real_pair(cx).and_then(|[x, y]| cx.mul(x, cx.pow(2.0, y)?))
    }),
    Lowering::single("Logaddexp", |cx| {
        real_pair(cx).and_then(|[x, y]| log_add_exp(cx, x, y))
    }),
    Lowering::single("Logaddexp2", |cx| {
        let [x, y] = real_pair(cx)?;
        cx.div(log_add_exp(cx, cx.mul(x, LN_2)?, cx.mul(y, LN_2)?)?, LN_2)
    }),
    Lowering::single("Heaviside", step),
    Lowering::single("Copysign", copy_sign),
    Lowering::single("math.squared_difference", |cx| {
        binary(cx, "SquaredDifference")
    }),
    Lowering::single("math.multiply_no_nan", |cx| binary(cx, "MulNoNan")),
    Lowering::single("math.xlogy", |cx| binary(cx, "Xlogy")),
    Lowering::single("math.xdivy", |cx| binary(cx, "Xdivy")),
    Lowering::single("math.scalar_mul", |cx| binary(cx, "Mul")),
    Lowering::single("realdiv", |cx| binary(cx, "RealDiv")),
    Lowering::single("compat.v1.div", |cx| {
        match cx.dtype(pair(cx)?[0]).is_float() {
            true => binary(cx, "RealDiv"),
            false => binary(cx, "FloorDiv"),
        }
    }),
    Lowering::single("math.add_n", |cx| {
        tensorflow(cx, "AddN", &several(cx)?, &[])
    }),
    Lowering::single("Equal", |cx| binary(cx, "Equal")),
    Lowering::single("NotEqual", |cx| binary(cx, "NotEqual")),
    Lowering::single("Less", |cx| binary(cx, "Less")),
    Lowering::single("LessEqual", |cx| binary(cx, "LessEqual")),
    Lowering::single("Greater", |cx| binary(cx, "Greater")),
    Lowering::single("GreaterEqual", |cx| binary(cx, "GreaterEqual")),
    Lowering::single("Isclose", is_close),
    Lowering::single("AllClose", |cx| {
        cx.reduce_all(cx.flatten(is_close(cx)?)?, &[0], false)
    }),
    Lowering::single("LogicalAnd", |cx| logical(cx, "LogicalAnd")),
    Lowering::single("LogicalOr", |cx| logical(cx, "LogicalOr")),
    Lowering::single("LogicalXor", |cx| logical(cx, "NotEqual")),
    Lowering::single("LogicalNot", |cx| cx.not(truth(cx, operand(cx)?)?)),
    Lowering::single("BitwiseAnd", |cx| {
        arithmetic(cx, "BitwiseAnd", "LogicalAnd")
    }),
    Lowering::single("BitwiseOr", |cx| arithmetic(cx, "BitwiseOr", "LogicalOr")),
    Lowering::single("BitwiseXor", |cx| arithmetic(cx, "BitwiseXor", "NotEqual")),
    Lowering::single("BitwiseInvert", invert),
    Lowering::single("BitwiseNot", invert),
    Lowering::single("LeftShift", |cx| binary(cx, "LeftShift")),
    Lowering::single("RightShift", |cx| binary(cx, "RightShift")),
    Lowering::single("BitwiseLeftShift", |cx| binary(cx, "LeftShift")),
    Lowering::single("BitwiseRightShift", |cx| binary(cx, "RightShift")),
    Lowering::single("Absolute", magnitude),
    Lowering::single("Abs", magnitude),
    Lowering::single("Fabs", |cx| real_unary(cx, "Abs")),
    Lowering::single("Negative", |cx| cx.neg(operand(cx)?)),
    Lowering::single("Sign", |cx| cx.sign(operand(cx)?)),
    Lowering::single("Square", square),
    Lowering::single("Sqrt", |cx| real_unary(cx, "Sqrt")),
    Lowering::single("Rsqrt", |cx| real_unary(cx, "Rsqrt")),
    Lowering::single("Cbrt", |cx| cbrt(cx, real_operand(cx)?)),
    Lowering::single("Reciprocal", |cx| real_unary(cx, "Reciprocal")),
    Lowering::single("Exp", |cx| real_unary(cx, "Exp")),
    Lowering::single("Exp2", |cx| cx.pow(2.0, real_operand(cx)?)),
    Lowering::single("Expm1", |cx| real_unary(cx, "Expm1")),
    Lowering::single("Log", |cx| real_unary(cx, "Log")),
    Lowering::single("Log2", |cx| cx.div(real_unary(cx, "Log")?, LN_2)),
    Lowering::single("Log10", |cx| cx.div(real_unary(cx, "Log")?, LN_10)),
    Lowering::single("Log1p", |cx| real_unary(cx, "Log1p")),
    Lowering::single("Sin", |cx| real_unary(cx, "Sin")),
    Lowering::single("Cos", |cx| real_unary(cx, "Cos")),
    Lowering::single("Tan", |cx| real_unary(cx, "Tan")),
    Lowering::single("Arcsin", |cx| real_unary(cx, "Asin")),
    Lowering::single("Arccos", |cx| real_unary(cx, "Acos")),
    Lowering::single("Arctan", |cx| real_unary(cx, "Atan")),
    Lowering::single("Sinh", |cx| real_unary(cx, "Sinh")),
    Lowering::single("Cosh", |cx| real_unary(cx, "Cosh")),
    Lowering::single("Tanh", |cx| real_unary(cx, "Tanh")),
    Lowering::single("Arcsinh", |cx| real_unary(cx, "Asinh")),
    Lowering::single("Arccosh", |cx| real_unary(cx, "Acosh")),
    Lowering::single("Arctanh", |cx| real_unary(cx, "Atanh")),
    Lowering::single("Sinc", |cx| {
        let angle = cx.mul(real_operand(cx)?, PI)?;
        cx.select(cx.equal(angle, 0.0)?, 1.0, cx.div(cx.sin(angle)?, angle)?)
    }),
    Lowering::single("Deg2rad", |cx| cx.mul(real_operand(cx)?, PI / 180.0)),
    Lowering::single("Rad2deg", |cx| cx.mul(real_operand(cx)?, 180.0 / PI)),
    Lowering::single("Erf", |cx| real_unary(cx, "Erf")),
    Lowering::single("Erfc", |cx| real_unary(cx, "Erfc")),
    Lowering::single("Erfinv", |cx| real_unary(cx, "Erfinv")),
    Lowering::single("Lgamma", |cx| real_unary(cx, "Lgamma")),
    Lowering::single("I0", |cx| real_unary(cx, "BesselI0")),
    Lowering::single("Floor", |cx| real_unary(cx, "Floor")),
    Lowering::single("Ceil", |cx| real_unary(cx, "Ceil")),
    Lowering::single("Trunc", |cx| in_floats(cx, &|x| truncate(cx, x))),
    Lowering::single("Round", round),
    Lowering::single("Isnan", |cx| real_unary(cx, "IsNan")),
    Lowering::single("Isinf", |cx| real_unary(cx, "IsInf")),
    Lowering::single("Isfinite", |cx| real_unary(cx, "IsFinite")),
    Lowering::single("Isposinf", |cx| {
        cx.greater(real_operand(cx)?, f64::from(f32::MAX))
    }),
    Lowering::single("Isneginf", |cx| {
        cx.less(real_operand(cx)?, f64::from(f32::MIN))
    }),
    Lowering::single("Signbit", |cx| sign_bit(cx, real_operand(cx)?)),
    Lowering::single("NanToNum", replace_non_numbers),
    Lowering::single("Real", |cx| tensorflow(cx, "Real", &[operand(cx)?], &[])),
    Lowering::single("Imag", |cx| tensorflow(cx, "Imag", &[operand(cx)?], &[])),
    Lowering::single("Angle", |cx| real_unary(cx, "Angle")),
    Lowering::single("Conjugate", |cx| {
        tensorflow(cx, "Conj", &[operand(cx)?], &[])
    }),
    Lowering::single("Conj", |cx| tensorflow(cx, "Conj", &[operand(cx)?], &[])),
    Lowering::single("dtypes.complex", |cx| binary(cx, "Complex")),
    Lowering::single("Clip", clip),
    Lowering::single("Where", choose),
    Lowering::single("Select", choose_first),
    Lowering::single("Cast", convert),
    Lowering::single("Array", convert),
    Lowering::single("ConvertToTensor", |cx| {
        require_off(cx, "sparse").and(require_off(cx, "ragged"))?;
        convert(cx)
    })
    .ignoring(&["dtype_hint"]),
    Lowering::single("SaturateCast", |cx| {
        saturated(cx, operand(cx)?, dtype(cx, "dtype")?.unwrap_or_default())
    }),
    Lowering::single("Copy", operand),
    Lowering::single("StopGradient", operand),
    Lowering::single("ZerosLike", |cx| filled(cx, &Attribute::Int(0))),
    Lowering::single("EmptyLike", |cx| filled(cx, &Attribute::Int(0))),
    Lowering::single("OnesLike", |cx| filled(cx, &Attribute::Int(1))),
    Lowering::single("FullLike", |cx| filled(cx, &argument(cx, 1, "fill_value")?)),
];

/// The first argument as one tensor, in float32 if it is a float.
pub(super) fn operand(cx: &Context) -> Result<Value> {
    working(cx, tensor(cx, &first_argument(cx)?)?)
}

/// The first argument as floats, unless it is complex.
pub(super) fn real_operand(cx: &Context) -> Result<Value> {
    inexact(cx, operand(cx)?)
}

fn inexact(b: &Builder, x: Value) -> Result<Value> {
    if b.dtype(x).is_complex() {
        Ok(x)
    } else {
        real(b, x)
    }
}

/// The tensors that the first argument lists, in their common type.
pub(super) fn several(cx: &Context) -> Result<Vec<Value>> {
    match first_argument(cx)? {
        Attribute::List(parts) if !parts.is_empty() => promoted(cx, &Vec::from_iter(&parts)),
        only => promoted(cx, &[&only]),
    }
}

/// Both operands, in their common type. TensorFlow's functions have many names for the second.
pub(super) fn pair(cx: &Context) -> Result<[Value; 2]> {
    let (first, mut second) = (first_argument(cx)?, None);
    let is_positional = cx.node().attribute("0").is_some();
    for name in ["1", "x2", "y", "b", "other", "imag"]
        .into_iter()
        .chain(is_positional.then_some("x"))
    {
        second = second.or(setting(cx, name)?);
    }
    let both = promoted(
        cx,
        &[
            &first,
            &second.ok_or_else(|| fault!("the file lacks its second operand, as Keras 2 saves == and != (tf.equal keeps it)"))?,
        ],
    )?;
    Ok([both[0], both[1]])
}

pub(super) fn real_pair(cx: &Context) -> Result<[Value; 2]> {
    let [x, y] = pair(cx)?;
    Ok([inexact(cx, x)?, inexact(cx, y)?])
}

fn binary(cx: &Context, operator: &str) -> Result<Value> {
    tensorflow(cx, operator, &pair(cx)?, &[])
}

/// An operator that has another name for booleans.
fn arithmetic(cx: &Context, on_numbers: &str, on_booleans: &str) -> Result<Value> {
    let pair = pair(cx)?;
    let operator = if cx.dtype(pair[0]) == DType::Bool {
        on_booleans
    } else {
        on_numbers
    };
    tensorflow(cx, operator, &pair, &[])
}

fn real_binary(cx: &Context, operator: &str) -> Result<Value> {
    // TensorFlow divides wide integers in float64.
    let pair = pair(cx)?;
    let result = tensorflow(
        cx,
        operator,
        &[inexact(cx, pair[0])?, inexact(cx, pair[1])?],
        &[],
    )?;
    match cx.dtype(pair[0]) {
        DType::I32 | DType::I64 if is_keras_2(cx) => cx.cast(result, DType::F64),
        _ => Ok(result),
    }
}

fn real_unary(cx: &Context, operator: &str) -> Result<Value> {
    tensorflow(cx, operator, &[real_operand(cx)?], &[])
}

fn logical(cx: &Context, operator: &str) -> Result<Value> {
    let [x, y] = pair(cx)?;
    tensorflow(cx, operator, &[truth(cx, x)?, truth(cx, y)?], &[])
}

fn invert(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    tensorflow(
        cx,
        if cx.dtype(x) == DType::Bool {
            "LogicalNot"
        } else {
            "Invert"
        },
        &[x],
        &[],
    )
}

fn magnitude(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    match cx.dtype(x) {
        dtype if dtype.is_complex() => cx.op(ops::ComplexAbs, [x]),
        dtype if dtype.is_unsigned() || dtype == DType::Bool => Ok(x),
        _ => cx.abs(x),
    }
}

/// An operator that takes the other operand where one is not a number.
fn of_numbers(cx: &Context, operator: &str) -> Result<Value> {
    let [x, y] = pair(cx)?;
    let either = |one, other| cx.select(cx.not_equal(one, one)?, other, one);
    tensorflow(cx, operator, &[either(x, y)?, either(y, x)?], &[])
}

/// Scaled by the larger side, so that no square overflows.
fn hypotenuse(cx: &Context) -> Result<Value> {
    let [x, y] = real_pair(cx)?;
    let (x, y) = (cx.abs(x)?, cx.abs(y)?);
    let larger = cx.maximum(x, y)?;
    let ratio = cx.select(cx.equal(x, y)?, 1.0, cx.div(cx.minimum(x, y)?, larger)?)?;
    cx.mul(larger, cx.sqrt(cx.add(cx.square(ratio)?, 1.0)?)?)
}

fn step(cx: &Context) -> Result<Value> {
    let [x, middle] = real_pair(cx)?;
    let rest = cx.select(cx.equal(x, 0.0)?, middle, x)?;
    cx.select(
        cx.less(x, 0.0)?,
        0.0,
        cx.select(cx.greater(x, 0.0)?, 1.0, rest)?,
    )
}

fn sign_bit(b: &Builder, x: Value) -> Result<Value> {
    b.less(b.bitcast(x, DType::I32)?, 0.0)
}

fn copy_sign(cx: &Context) -> Result<Value> {
    let [x, y] = real_pair(cx)?;
    cx.mul(
        cx.abs(x)?,
        cx.select(sign_bit(cx, y)?, cx.scalar(DType::F32, -1.0)?, 1.0)?,
    )
}

fn is_close(cx: &Context) -> Result<Value> {
    let [x, y] = real_pair(cx)?;
    let tolerance = |position: usize, name, default| {
        number(cx, &position.to_string(), number(cx, name, default)?)
    };
    let bound = cx.add(
        cx.mul(cx.abs(y)?, tolerance(2, "rtol", 1e-5)?)?,
        tolerance(3, "atol", 1e-8)?,
    )?;
    let near = cx.less_equal(
        cx.abs(cx.sub(x, y)?)?,
        cx.minimum(bound, f64::from(f32::MAX))?,
    )?;
    let close = cx.or(near, cx.equal(x, y)?)?;
    match flag(cx, "equal_nan", false)? {
        true => cx.or(close, cx.and(is_nan(cx, x)?, is_nan(cx, y)?)?),
        false => Ok(close),
    }
}

fn square(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    match cx.dtype(x) {
        DType::Bool => cx.cast(x, DType::I32),
        _ => cx.square(x),
    }
}

/// A function that leaves integers alone.
fn in_floats(cx: &Context, function: &dyn Fn(Value) -> Result<Value>) -> Result<Value> {
    let x = operand(cx)?;
    if cx.dtype(x).is_float() {
        function(x)
    } else {
        Ok(x)
    }
}

fn round(cx: &Context) -> Result<Value> {
    let factor = 10_f64.powi(integer(cx, "decimals", 0)? as i32);
    let rounded = |x| cx.div(cx.round(cx.mul(x, factor)?)?, factor);
    match factor < 1.0 {
        true => cx.cast(rounded(real_operand(cx)?)?, cx.dtype(operand(cx)?)),
        false => in_floats(cx, &rounded),
    }
}

fn replace_non_numbers(cx: &Context) -> Result<Value> {
    let (largest, blank) = (f64::from(f32::MAX), number(cx, "nan", 0.0)?);
    let (high, low) = (
        number(cx, "posinf", largest)?,
        number(cx, "neginf", -largest)?,
    );
    in_floats(cx, &|x| {
        let finite = cx.select(
            cx.less(x, -largest)?,
            low,
            cx.select(cx.greater(x, largest)?, high, x)?,
        )?;
        cx.select(is_nan(cx, x)?, blank, finite)
    })
}

fn clip(cx: &Context) -> Result<Value> {
    let x = operand(cx)?;
    let bound = |position, name| tensor_as(cx, &argument(cx, position, name)?, cx.dtype(x));
    cx.clamp(x, bound(1, "x_min")?, bound(2, "x_max")?)
}

fn choose(cx: &Context) -> Result<Value> {
    let condition = truth(cx, tensor(cx, &argument(cx, 0, "condition")?)?)?;
    let branch = |position, name, other| {
        Result::<_>::Ok(optional_argument(cx, position, name)?.or(setting(cx, other)?))
    };
    match (branch(1, "x1", "x")?, branch(2, "x2", "y")?) {
        (Some(then), Some(otherwise)) => {
            let both = promoted(cx, &[&then, &otherwise])?;
            cx.select(condition, both[0], both[1])
        }
        _ if is_keras_2(cx) => cx.op(ops::Where, [condition]),
        _ => Err(fault!("it needs both values to choose from")),
    }
}

fn choose_first(cx: &Context) -> Result<Value> {
    let (conditions, choices) = (argument(cx, 0, "condlist")?, argument(cx, 1, "choicelist")?);
    let (Attribute::List(conditions), Attribute::List(mut choices)) = (conditions, choices) else {
        return Err(fault!("it takes lists of conditions and of values"));
    };
    ensure!(
        conditions.len() == choices.len(),
        "it takes a value for each condition"
    );
    choices.push(optional_argument(cx, 2, "default")?.unwrap_or(Attribute::Int(0)));
    let values = promoted(cx, &Vec::from_iter(&choices))?;
    let mut cases = conditions.iter().zip(&values).rev();
    cases.try_fold(values[conditions.len()], |otherwise, (condition, &then)| {
        cx.select(truth(cx, tensor(cx, condition)?)?, then, otherwise)
    })
}

fn convert(cx: &Context) -> Result<Value> {
    let x = tensor(cx, &first_argument(cx)?)?;
    dtype(cx, "dtype")?.map_or(Ok(x), |dtype| cx.cast(x, dtype))
}

fn filled(cx: &Context, filler: &Attribute) -> Result<Value> {
    let like = operand(cx)?;
    let filler = tensor_as(cx, filler, dtype(cx, "dtype")?.unwrap_or(cx.dtype(like)))?;
    cx.broadcast_to(filler, &cx.shape(like), &[like])
}
