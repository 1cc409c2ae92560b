//! The functions of TensorFlow that are one of `keras.ops` under another name.

use litesmith_lower::source::{FromAttribute, Node};

/// Each function by its name within `tf`, and the operation that computes the same.
#[rustfmt::skip]
pub(super) const EQUIVALENTS: &[(&str, &str)] = &[
    ("__operators__.add", "Add"), ("math.add", "Add"), ("math.subtract", "Subtract"),
    ("math.multiply", "Multiply"), ("math.truediv", "Divide"), ("math.divide", "Divide"),
    ("math.divide_no_nan", "DivideNoNan"), ("math.floordiv", "FloorDivide"),
    ("compat.v1.floor_div", "FloorDivide"), ("math.floormod", "Mod"), ("math.pow", "Power"),
    ("math.maximum", "Maximum"), ("math.minimum", "Minimum"), ("math.atan2", "Arctan2"),
    ("__operators__.eq", "Equal"), ("math.equal", "Equal"), ("__operators__.ne", "NotEqual"),
    ("math.not_equal", "NotEqual"), ("math.less", "Less"), ("math.less_equal", "LessEqual"),
    ("math.greater", "Greater"), ("math.greater_equal", "GreaterEqual"),
    ("math.logical_and", "LogicalAnd"), ("math.logical_or", "LogicalOr"),
    ("math.logical_xor", "LogicalXor"), ("math.logical_not", "LogicalNot"),
    ("bitwise.bitwise_and", "BitwiseAnd"), ("bitwise.bitwise_or", "BitwiseOr"),
    ("bitwise.bitwise_xor", "BitwiseXor"), ("bitwise.invert", "BitwiseInvert"),
    ("bitwise.left_shift", "LeftShift"), ("bitwise.right_shift", "RightShift"),
    ("math.abs", "Absolute"), ("math.negative", "Negative"), ("math.sign", "Sign"),
    ("math.square", "Square"), ("math.sqrt", "Sqrt"), ("math.rsqrt", "Rsqrt"),
    ("math.reciprocal", "Reciprocal"), ("math.exp", "Exp"), ("math.expm1", "Expm1"),
    ("math.log", "Log"), ("math.log1p", "Log1p"), ("math.sin", "Sin"), ("math.cos", "Cos"),
    ("math.tan", "Tan"), ("math.asin", "Arcsin"), ("math.acos", "Arccos"), ("math.atan", "Arctan"),
    ("math.sinh", "Sinh"), ("math.cosh", "Cosh"), ("math.tanh", "Tanh"), ("math.asinh", "Arcsinh"),
    ("math.acosh", "Arccosh"), ("math.atanh", "Arctanh"), ("math.erf", "Erf"), ("math.erfc", "Erfc"),
    ("math.erfinv", "Erfinv"), ("math.lgamma", "Lgamma"), ("math.floor", "Floor"),
    ("math.ceil", "Ceil"), ("math.round", "Round"), ("math.rint", "Round"),
    ("math.is_nan", "Isnan"), ("math.is_inf", "Isinf"), ("math.is_finite", "Isfinite"),
    ("math.real", "Real"), ("math.imag", "Imag"), ("math.conj", "Conjugate"), ("math.angle", "Angle"),
    ("clip_by_value", "Clip"), ("cast", "Cast"), ("dtypes.saturate_cast", "SaturateCast"),
    ("identity", "Copy"), ("stop_gradient", "StopGradient"), ("convert_to_tensor", "ConvertToTensor"),
    ("zeros_like", "ZerosLike"), ("ones_like", "OnesLike"), ("where", "Where"),
];

/// Parameters of those functions, and what the operations call them.
#[rustfmt::skip]
const PARAMETERS: &[(&str, &str)] = &[
    ("keep_dims", "keepdims"), ("reduction_indices", "axis"), ("dim", "axis"), ("perm", "axes"),
    ("multiples", "repeats"), ("clip_value_min", "x_min"), ("clip_value_max", "x_max"),
    ("num_or_size_splits", "sizes"),
];

/// Makes the function that a node of Keras 2 calls its operator.
pub(crate) fn name_function(node: &mut Node) {
    let Some(function) = node.attribute("function").and_then(String::from_attribute) else {
        return;
    };
    // A layer's type says nothing of its function's.
    node.attributes
        .retain(|(name, _)| name != "function" && name != "dtype");
    let equivalent = EQUIVALENTS.iter().find(|(known, _)| *known == function);
    node.operator = equivalent.map_or(function, |(_, operation)| (*operation).into());
}

/// The name under which a node's lowering looks for a keyword argument.
pub(crate) fn parameter_name<'a>(node: &Node, name: &'a str) -> &'a str {
    let renamed = PARAMETERS.iter().find(|(known, _)| *known == name);
    let is_operation = node.domain == crate::lower::domain(crate::model::Family::Operation);
    renamed
        .filter(|_| is_operation)
        .map_or(name, |(_, renamed)| renamed)
}
