//! The functions of TensorFlow that another lowering covers, most often one of `keras.ops`.

use litesmith_lower::source::{FromAttribute, Node};

use crate::lower::domain;
use crate::model::Family;
use crate::version::Version;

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
    ("math.reduce_sum", "Sum"), ("math.reduce_prod", "Prod"), ("math.reduce_max", "Max"),
    ("math.reduce_min", "Min"), ("math.reduce_all", "All"), ("math.reduce_any", "Any"),
    ("math.reduce_variance", "Var"), ("math.reduce_std", "Std"), ("nn.moments", "Moments"),
    ("math.reduce_logsumexp", "Logsumexp"), ("math.count_nonzero", "CountNonzero"), ("norm", "Norm"),
    ("math.reduce_euclidean_norm", "Norm"), ("math.argmax", "Argmax"), ("math.argmin", "Argmin"),
    ("math.cumsum", "Cumsum"), ("math.cumprod", "Cumprod"), ("sort", "Sort"), ("argsort", "Argsort"),
    ("math.top_k", "TopK"), ("math.in_top_k", "InTopK"), ("math.unsorted_segment_sum", "SegmentSum"),
    ("math.unsorted_segment_max", "SegmentMax"), ("math.unsorted_segment_min", "SegmentMin"),
    ("math.unsorted_segment_prod", "SegmentProd"),
    ("reshape", "Reshape"), ("expand_dims", "ExpandDims"), ("squeeze", "Squeeze"),
    ("transpose", "Transpose"), ("reverse", "Flip"), ("roll", "Roll"), ("concat", "Concatenate"),
    ("stack", "Stack"), ("unstack", "Unstack"), ("tile", "Tile"), ("repeat", "Repeat"),
    ("broadcast_to", "BroadcastTo"), ("pad", "Pad"), ("range", "Arange"),
    ("__operators__.getitem", "GetItem"), ("slice", "Slice"), ("one_hot", "OneHot"),
    ("scatter_nd", "Scatter"), ("tensor_scatter_nd_update", "ScatterUpdate"),
    ("linalg.matmul", "Matmul"), ("tensordot", "Tensordot"),
    ("linalg.cross", "Cross"), ("linalg.det", "Det"), ("linalg.inv", "Inv"),
    ("linalg.cholesky", "Cholesky"), ("linalg.solve", "Solve"),
    ("nn.relu", "Relu"), ("nn.relu6", "Relu6"), ("nn.leaky_relu", "LeakyRelu"), ("nn.elu", "Elu"),
    ("nn.selu", "Selu"), ("nn.gelu", "Gelu"), ("nn.silu", "Silu"), ("nn.swish", "Silu"),
    ("math.sigmoid", "Sigmoid"), ("math.log_sigmoid", "LogSigmoid"), ("math.softplus", "Softplus"),
    ("nn.softsign", "Softsign"), ("nn.softmax", "Softmax"), ("nn.log_softmax", "LogSoftmax"),
    ("nn.max_pool1d", "nn.max_pool"), ("nn.max_pool2d", "nn.max_pool"), ("nn.max_pool3d", "nn.max_pool"),
    ("nn.avg_pool1d", "nn.avg_pool"), ("nn.avg_pool2d", "nn.avg_pool"), ("nn.avg_pool3d", "nn.avg_pool"),
    ("nn.conv1d", "nn.convolution"), ("nn.conv2d", "nn.convolution"), ("nn.conv3d", "nn.convolution"),
    ("nn.depth_to_space", "DepthToSpace"), ("nn.space_to_depth", "SpaceToDepth"),
    ("image.rgb_to_grayscale", "RGBToGrayscale"), ("image.rgb_to_hsv", "RGBToHSV"),
    ("image.hsv_to_rgb", "HSVToRGB"),
];

/// Keras 2 records many calls under TensorFlow 1's name for the function.
const OLD_PREFIX: &str = "compat.v1.";

/// The functions that TensorFlow 1 has with the same meaning.
#[rustfmt::skip]
const UNCHANGED: &[&str] = &[
    "transpose", "squeeze", "pad", "shape", "size", "gather", "gather_nd", "norm", "boolean_mask",
    "expand_dims", "zeros_like", "ones_like", "nn.moments", "nn.embedding_lookup", "nn.max_pool",
    "nn.avg_pool", "nn.conv1d", "nn.conv2d", "nn.depthwise_conv2d", "math.in_top_k",
    "nn.depth_to_space", "nn.space_to_depth", "nn.softmax",
];

/// Parameters of TensorFlow's functions, and the names under which the lowerings look for them.
#[rustfmt::skip]
const PARAMETERS: &[(&str, &str)] = &[
    ("keep_dims", "keepdims"), ("reduction_indices", "axis"), ("dim", "axis"), ("perm", "axes"),
    ("multiples", "repeats"), ("clip_value_min", "x_min"), ("clip_value_max", "x_max"),
    ("paddings", "pad_width"), ("limit", "stop"), ("delta", "step"), ("slice_spec", "key"),
    ("begin", "start_indices"), ("depth", "num_classes"), ("filter", "filters"), ("rhs", "x2"),
    ("stride", "strides"), ("squeeze_dims", "axis"),
];

/// Makes the function that a node of Keras 2 calls its operator.
pub(crate) fn name_function(node: &mut Node) {
    let Some(function) = node.attribute("function").and_then(String::from_attribute) else {
        return;
    };
    // A layer's type says nothing of its function's.
    node.attributes
        .retain(|(name, _)| name != "function" && name != "dtype");
    let modern = function
        .strip_prefix(OLD_PREFIX)
        .filter(|name| UNCHANGED.contains(name));
    let function = modern.unwrap_or(&function);
    let equivalent = EQUIVALENTS.iter().find(|(known, _)| *known == function);
    node.operator = equivalent
        .map_or(function, |(_, operation)| operation)
        .into();
}

/// The name under which a node's lowering looks for a keyword argument.
pub(crate) fn parameter_name<'a>(node: &Node, name: &'a str) -> &'a str {
    let is_function = node.domain == domain(Family::Operation) && node.version < Version::KERAS_3.0;
    let renamed = PARAMETERS
        .iter()
        .find(|(known, _)| is_function && *known == name);
    renamed.map_or(name, |(_, renamed)| renamed)
}
