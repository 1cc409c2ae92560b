//! The operators that come with TFLite Micro: how each is registered, and what it always takes
//! from the arena on a 64-bit host, in a build that can decompress weights.

/// One of the runtime's reference kernels.
pub struct Kernel {
    /// LiteRT's name for a builtin, or a custom operator's own.
    pub name: &'static str,
    /// What follows `Add` in the name of the resolver's method.
    pub method: &'static str,
    /// The bytes of its parsed options.
    pub options: u64,
    /// The bytes that it keeps whatever its operands, where that is known.
    pub data: Option<u64>,
    /// How often it asks for a full description of each tensor while it is prepared.
    pub descriptions: u64,
}

impl Kernel {
    pub fn named(name: &str) -> Option<&'static Self> {
        let position = KERNELS.binary_search_by_key(&name, |kernel| kernel.name);
        Some(&KERNELS[position.ok()?])
    }

    /// Options hold flags, 32-bit numbers or, for a handle, pointers.
    pub fn options_alignment(&self) -> u64 {
        match self.options {
            ..4 => 1,
            _ if self.name == "VAR_HANDLE" => 8,
            _ => 4,
        }
    }
}

const fn counted(
    name: &'static str,
    method: &'static str,
    options: u64,
    data: u64,
    descriptions: u64,
) -> Kernel {
    Kernel {
        name,
        method,
        options,
        data: Some(data),
        descriptions,
    }
}

const fn uncounted(name: &'static str, method: &'static str) -> Kernel {
    Kernel {
        data: None,
        ..counted(name, method, 0, 0, 1)
    }
}

/// In order of name.
const KERNELS: &[Kernel] = &[
    counted("ABS", "Abs", 0, 28, 1),
    counted("ADD", "Add", 8, 60, 1),
    counted("ADD_N", "AddN", 0, 0, 1),
    counted("ARG_MAX", "ArgMax", 4, 0, 0),
    counted("ARG_MIN", "ArgMin", 4, 0, 0),
    counted("ASSIGN_VARIABLE", "AssignVariable", 0, 4, 1),
    counted("AVERAGE_POOL_2D", "AveragePool2D", 40, 32, 1),
    counted("BATCH_MATMUL", "BatchMatMul", 3, 32, 1),
    counted("BATCH_TO_SPACE_ND", "BatchToSpaceNd", 0, 0, 1),
    counted("BROADCAST_ARGS", "BroadcastArgs", 0, 0, 1),
    counted("BROADCAST_TO", "BroadcastTo", 0, 0, 1),
    counted("CALL_ONCE", "CallOnce", 4, 8, 1),
    counted("CAST", "Cast", 8, 0, 1),
    counted("CEIL", "Ceil", 0, 0, 1),
    counted("CIRCULAR_BUFFER", "CircularBuffer", 0, 8, 1),
    counted("CONCATENATION", "Concatenation", 8, 80, 1),
    counted("CONV_2D", "Conv2D", 28, 80, 2),
    counted("COS", "Cos", 0, 0, 1),
    counted("CUMSUM", "CumSum", 2, 0, 1),
    counted("DEPTHWISE_CONV_2D", "DepthwiseConv2D", 28, 80, 2),
    counted("DEPTH_TO_SPACE", "DepthToSpace", 4, 0, 1),
    counted("DEQUANTIZE", "Dequantize", 0, 32, 1),
    counted("DIV", "Div", 4, 28, 1),
    counted("DYNAMIC_UPDATE_SLICE", "DynamicUpdateSlice", 0, 0, 1),
    counted("ELU", "Elu", 0, 256, 1),
    counted("EMBEDDING_LOOKUP", "EmbeddingLookup", 0, 0, 1),
    counted("EQUAL", "Equal", 0, 32, 1),
    counted("EXP", "Exp", 0, 0, 1),
    counted("EXPAND_DIMS", "ExpandDims", 0, 0, 1),
    counted("FILL", "Fill", 0, 0, 1),
    counted("FLOOR", "Floor", 0, 0, 0),
    counted("FLOOR_DIV", "FloorDiv", 0, 0, 1),
    counted("FLOOR_MOD", "FloorMod", 0, 0, 1),
    counted("FULLY_CONNECTED", "FullyConnected", 40, 72, 1),
    counted("GATHER", "Gather", 8, 0, 1),
    counted("GATHER_ND", "GatherNd", 0, 0, 1),
    counted("GREATER", "Greater", 0, 32, 1),
    counted("GREATER_EQUAL", "GreaterEqual", 0, 32, 1),
    counted("HARD_SWISH", "HardSwish", 0, 20, 1),
    counted("IF", "If", 8, 8, 0),
    counted("L2_NORMALIZATION", "L2Normalization", 4, 4, 1),
    counted("L2_POOL_2D", "L2Pool2D", 40, 0, 1),
    counted("LEAKY_RELU", "LeakyRelu", 4, 24, 1),
    counted("LESS", "Less", 0, 32, 1),
    counted("LESS_EQUAL", "LessEqual", 0, 32, 1),
    counted("LOG", "Log", 0, 0, 1),
    counted("LOGICAL_AND", "LogicalAnd", 0, 0, 0),
    counted("LOGICAL_NOT", "LogicalNot", 0, 0, 1),
    counted("LOGICAL_OR", "LogicalOr", 0, 0, 0),
    counted("LOGISTIC", "Logistic", 0, 16, 1),
    counted("LOG_SOFTMAX", "LogSoftmax", 0, 0, 1),
    counted("MAXIMUM", "Maximum", 0, 0, 0),
    counted("MAX_POOL_2D", "MaxPool2D", 40, 32, 1),
    counted("MEAN", "Mean", 1, 44, 2),
    counted("MINIMUM", "Minimum", 0, 0, 0),
    counted("MIRROR_PAD", "MirrorPad", 4, 20, 1),
    counted("MUL", "Mul", 4, 36, 1),
    counted("NEG", "Neg", 0, 0, 0),
    counted("NOT_EQUAL", "NotEqual", 0, 32, 1),
    counted("PACK", "Pack", 8, 0, 0),
    counted("PAD", "Pad", 0, 56, 1),
    counted("PADV2", "PadV2", 0, 56, 1),
    counted("PRELU", "Prelu", 0, 28, 1),
    counted("QUANTIZE", "Quantize", 0, 32, 1),
    counted("READ_VARIABLE", "ReadVariable", 0, 0, 1),
    counted("REDUCE_ALL", "ReduceAll", 1, 44, 2),
    counted("REDUCE_MAX", "ReduceMax", 1, 44, 2),
    counted("REDUCE_MIN", "ReduceMin", 1, 44, 2),
    counted("RELU", "Relu", 0, 28, 1),
    counted("RELU6", "Relu6", 0, 8, 1),
    counted("RESHAPE", "Reshape", 36, 0, 1),
    counted("RESIZE_BILINEAR", "ResizeBilinear", 2, 0, 1),
    counted("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", 2, 0, 1),
    counted("REVERSE_V2", "ReverseV2", 0, 0, 1),
    counted("ROUND", "Round", 0, 0, 1),
    counted("RSQRT", "Rsqrt", 0, 28, 1),
    counted("SELECT_V2", "SelectV2", 0, 1, 1),
    counted("SHAPE", "Shape", 4, 0, 1),
    counted("SIN", "Sin", 0, 0, 1),
    counted("SLICE", "Slice", 0, 0, 1),
    counted("SOFTMAX", "Softmax", 4, 80, 1),
    counted("SPACE_TO_BATCH_ND", "SpaceToBatchNd", 0, 4, 1),
    counted("SPACE_TO_DEPTH", "SpaceToDepth", 4, 0, 1),
    counted("SPLIT", "Split", 4, 0, 0),
    counted("SPLIT_V", "SplitV", 4, 0, 0),
    counted("SQRT", "Sqrt", 0, 0, 1),
    counted("SQUARE", "Square", 0, 0, 1),
    counted("SQUARED_DIFFERENCE", "SquaredDifference", 0, 112, 1),
    counted("SQUEEZE", "Squeeze", 36, 0, 1),
    counted("STRIDED_SLICE", "StridedSlice", 24, 84, 1),
    counted("SUB", "Sub", 8, 52, 1),
    counted("SUM", "Sum", 1, 44, 2),
    counted("SVDF", "Svdf", 12, 36, 1),
    uncounted("SignalDelay", "Delay"),
    uncounted("SignalEnergy", "Energy"),
    uncounted("SignalFftAutoScale", "FftAutoScale"),
    uncounted("SignalFilterBank", "FilterBank"),
    uncounted("SignalFilterBankLog", "FilterBankLog"),
    uncounted(
        "SignalFilterBankSpectralSubtraction",
        "FilterBankSpectralSubtraction",
    ),
    uncounted("SignalFilterBankSquareRoot", "FilterBankSquareRoot"),
    uncounted("SignalFramer", "Framer"),
    uncounted("SignalIrfft", "Irfft"),
    uncounted("SignalOverlapAdd", "OverlapAdd"),
    uncounted("SignalPCAN", "PCAN"),
    uncounted("SignalRfft", "Rfft"),
    uncounted("SignalStacker", "Stacker"),
    uncounted("SignalWindow", "Window"),
    counted("TANH", "Tanh", 0, 16, 2),
    counted(
        "TFLite_Detection_PostProcess",
        "DetectionPostprocess",
        0,
        112,
        1,
    ),
    counted("TRANSPOSE", "Transpose", 0, 0, 1),
    counted("TRANSPOSE_CONV", "TransposeConv", 20, 88, 2),
    counted(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        "UnidirectionalSequenceLSTM",
        16,
        688,
        1,
    ),
    counted("UNPACK", "Unpack", 8, 0, 0),
    counted("VAR_HANDLE", "VarHandle", 16, 4, 1),
    counted("WHILE", "While", 8, 8, 0),
    counted("ZEROS_LIKE", "ZerosLike", 0, 0, 1),
    counted("ethos-u", "EthosU", 0, 12, 0),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target_file::built_in;

    #[test]
    fn each_operator_of_the_target_has_a_kernel() {
        assert!(KERNELS.is_sorted_by_key(|kernel| kernel.name));
        let operators = built_in("micro").unwrap().operators.unwrap();
        assert!(
            operators
                .keys()
                .eq(KERNELS.iter().map(|kernel| kernel.name))
        );
    }
}
