"""Single operators with random operands, for comparing kernels with those of the runtimes."""

from dataclasses import replace
from functools import partial
from itertools import product as product_of

import numpy as np
from flatbuffers import flexbuffers
from single_operator import Operator, Tensor

SAME, VALID = 0, 1
RELU, RELU6, TANH = 1, 3, 4
BYTES = ["int8", "uint8"]
INT8 = ["int8"]
SIGNED = ["int8", "int16"]
GRIDS = [*BYTES, "int16"]
ALL = [*GRIDS, "float32"]
LITERT, MICRO = {}, {}


def case(dtypes, *variants, micro=()):
    """Registers a function of a `Draw`, and of a variant if there are any, for each type: those
    that LiteRT has a kernel for, and the quantized ones that TFLite Micro has one for."""

    def register(make):
        for cases, each in [(LITERT, dtypes), (MICRO, micro)]:
            for dtype, variant in product_of(each, [(one,) for one in variants] or [()]):
                name = "-".join(map(str, [make.__name__, dtype, *variant]))
                cases[name] = partial(_drawn, make, dtype, variant)
        return make

    return register


def _drawn(make, dtype, variant, seed):
    return make(Draw(dtype, seed), *variant)


class Draw:
    """Random tensors of one element type, on random grids."""

    def __init__(self, dtype, seed):
        self.dtype, self.random = np.dtype(dtype), np.random.default_rng(seed)
        self.real = self.dtype.kind == "f"

    def tensor(self, *shape, reach=4.0, dtype=None):
        """Stands for numbers up to about `reach`."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return Tensor(self.random.uniform(-reach, reach, shape).astype(dtype))
        info = np.iinfo(dtype)
        values = self.random.integers(info.min, info.max, shape, dtype, endpoint=True)
        scale = np.float32(reach * self.random.uniform(1.5, 2.5) / 2**info.bits)
        middle = (info.min + info.max + 1) // 2
        zero_point = middle + int(self.random.integers(-20, 20)) * (info.bits == 8)
        return Tensor(values, [scale], zero_point)

    def fixed(self, low, high):
        """A result whose grid the kernel dictates."""
        if self.real:
            return self.tensor()
        info = np.iinfo(self.dtype)
        low = -high if info.bits == 16 else low
        scale = (high - low) / 2**info.bits
        return Tensor(np.zeros((), self.dtype), [scale], int(info.min - low / scale))

    def weights(self, *shape, axis=None, dtype=None, reach=0.5):
        dtype = dtype or ("int8" if self.dtype == np.int16 else self.dtype)
        weights = replace(self.tensor(*shape, reach=reach, dtype=dtype), constant=True)
        if weights.values.dtype.kind == "i":
            weights.zero_point, weights.values = 0, np.maximum(weights.values, -127)
            if axis is not None:
                spread = self.random.uniform(0.5, 1, shape[axis])
                weights.scale, weights.axis = np.float32(weights.scale * spread), axis
        return weights

    def bias(self, size, source, weights):
        if not source.scale:
            return self.weights(size, dtype="float32")
        values = self.random.integers(-3000, 3000, size, "int64" if self.dtype == "i2" else "int32")
        return Tensor(values, np.float32(weights.scale) * source.scale[0], constant=True)


def ints(*values, shape=-1):
    return Tensor(np.array(values, np.int32).reshape(shape), constant=True)


def positive(tensor):
    return replace(tensor, values=np.maximum(tensor.values, tensor.zero_point + 1))


@case(ALL, "RELU", "RELU6", micro=SIGNED)
@case(SIGNED + ["float32"], "ABS", micro=SIGNED)
@case(SIGNED + ["float32"], "EXP", "NEG")
@case(BYTES + ["float32"], "HARD_SWISH", micro=INT8)
@case(BYTES + ["float32"], "RELU_N1_TO_1", "RELU_0_TO_1")
@case(["int8", "float32"], "ELU", micro=INT8)
def unary(draw, code):
    return Operator(code, [draw.tensor(4000)], [draw.tensor()])


@case(SIGNED + ["float32"], "LOG", "SQRT")
@case(SIGNED + ["float32"], "RSQRT", micro=INT8)
def of_positive_numbers(draw, code):
    return Operator(code, [positive(draw.tensor(4000))], [draw.tensor()])


@case(ALL, "LOGISTIC", "TANH", micro=SIGNED)
def saturating(draw, code):
    operand = draw.tensor(4000, reach=draw.random.uniform(1, 24))
    return Operator(code, [operand], [draw.fixed(-(code == "TANH"), 1)])


@case(["int16"], "LOGISTIC", "TANH", micro=["int16"])
def saturating_from_a_power_of_two(draw, code):
    operand = replace(draw.tensor(4000), scale=[2.0 ** draw.random.integers(-13, -9)])
    return Operator(code, [operand], [draw.fixed(-1, 1)])


@case(ALL, False, True)
def gelu(draw, approximate):
    options = {"approximate": approximate}
    return Operator("GELU", [draw.tensor(4000)], [draw.tensor()], "Gelu", options)


@case(ALL, 0.2, -1.5, micro=SIGNED)
def leaky_relu(draw, alpha):
    options = {"alpha": alpha}
    return Operator("LEAKY_RELU", [draw.tensor(4000)], [draw.tensor()], "LeakyRelu", options)


@case(ALL, "Add", "Sub", "Mul", micro=SIGNED)
@case(ALL, "Div", micro=INT8)
def arithmetic(draw, table):
    operands = [draw.tensor(9, 1, 50), draw.tensor(7, 50, reach=2)]
    if table == "Div":
        operands[1].values[operands[1].values == operands[1].zero_point] += 1
    options = {"fusedActivationFunction": RELU6}
    return Operator(table.upper(), operands, [draw.tensor(reach=8)], table, options)


@case(["int16"], "Add", "Sub", micro=["int16"])
def sum_of_powers_of_two(draw, table):
    operands = [replace(draw.tensor(3000), scale=[scale]) for scale in (2**-14, 2**-11)]
    options = {"potScaleInt16": True}
    return Operator(table.upper(), operands, [operands[1]], table, options)


@case(["int8", "float32"], "SQUARED_DIFFERENCE", micro=SIGNED)
@case(ALL, "PRELU", micro=SIGNED)
@case(GRIDS, "MAXIMUM", micro=SIGNED)
def binary(draw, code):
    narrow = draw.dtype == np.int16 and code == "PRELU"
    other = draw.tensor(50, reach=2, dtype="int8" if narrow else None)
    return Operator(code, [draw.tensor(60, 50), other], [draw.tensor(60, 50, reach=9)])


@case([], micro=INT8)
def sum_of_many(draw):
    first = draw.tensor(900)
    operands = [replace(first, values=draw.tensor(900).values) for _ in range(3)]
    return Operator("ADD_N", operands, [draw.tensor(900, reach=9)])


@case([], "exclusive", "reverse", micro=INT8)
def running_sum(draw, flag):
    operands = [draw.tensor(9, 5, 30), ints(1, shape=())]
    return Operator("CUMSUM", operands, [draw.tensor(9, 5, 30, reach=9)], "Cumsum", {flag: True})


@case(ALL, "LESS", "EQUAL", "GREATER_EQUAL", micro=INT8)
def comparison(draw, code):
    return Operator(code, [draw.tensor(60, 1), draw.tensor(50)], [Tensor(np.array(False))])


@case(ALL, 1.0, 0.3, micro=SIGNED)
def softmax(draw, beta):
    operand = draw.tensor(300, 11, reach=9)
    return Operator("SOFTMAX", [operand], [draw.fixed(0, 1)], "Softmax", {"beta": beta})


@case(INT8, micro=INT8)
def softmax_to_16_bits(draw):
    result = Tensor(np.zeros((), np.int16), [2**-16], -32768)
    return Operator("SOFTMAX", [draw.tensor(300, 11)], [result], "Softmax", {"beta": 1.0})


@case(BYTES + ["float32"], 1, 4, 40, micro=INT8)
def log_softmax(draw, reach):
    operand = draw.tensor(300, 11, reach=reach)
    return Operator("LOG_SOFTMAX", [operand], [draw.fixed(-255 / 16, 1 / 16)])


@case(BYTES + ["float32"], micro=INT8)
def l2_normalization(draw):
    return Operator("L2_NORMALIZATION", [draw.tensor(300, 11)], [draw.fixed(-1, 1)], "L2Norm")


@case(ALL, "MEAN", "SUM", micro=SIGNED)
@case(ALL, "REDUCE_MAX", micro=INT8)
@case(SIGNED + ["float32"], "REDUCE_PROD")
def reduction(draw, code):
    operand = draw.tensor(20, 3, 2, 30, reach=2)
    result = operand if code == "REDUCE_MAX" else draw.tensor()
    return Operator(code, [operand, ints(1, -2)], [result], "Reducer")


@case(GRIDS, "MEAN", "SUM", micro=SIGNED)
def reduction_of_images_on_one_grid(draw, code):
    operand = draw.tensor(9, 3, 5, 60)
    return Operator(code, [operand, ints(1, 2)], [operand], "Reducer", {"keepDims": True})


@case(GRIDS, "float32", *SIGNED, micro=SIGNED)
@case(INT8, "uint8", micro=INT8)
@case([], "int8", micro=["uint8"])
@case(SIGNED, "int32", micro=SIGNED)
def quantize(draw, source):
    if (source, draw.dtype) == ("int16", np.uint8):
        source = "uint8"
    return Operator("QUANTIZE", [draw.tensor(4000, dtype=source)], [draw.tensor(reach=3)])


@case([*GRIDS, "float16"], micro=GRIDS)
def dequantize(draw):
    return Operator("DEQUANTIZE", [draw.tensor(4000)], [draw.tensor(dtype="float32")])


@case(["float32"])
def fake_quant(draw):
    options = {"min": -1.3, "max": 2.9, "numBits": 6}
    return Operator("FAKE_QUANT", [draw.tensor(4000)], [draw.tensor()], "FakeQuant", options)


@case(["uint8", "int16"], micro=["int16"])
def concatenation_of_grids(draw):
    operands = [draw.tensor(50, 9), draw.tensor(50, 30, reach=2)]
    return Operator("CONCATENATION", operands, [draw.tensor()], "Concatenation", {"axis": 1})


@case(ALL, micro=SIGNED)
def pad(draw):
    operand = draw.tensor(3, 4)
    return Operator("PAD", [operand, ints(1, 0, 2, 3, shape=(2, 2))], [operand])


WINDOW = {"strideW": 2, "strideH": 1, "fusedActivationFunction": RELU}


@case(ALL, "AVERAGE_POOL_2D", "MAX_POOL_2D", micro=SIGNED)
@case(["float32"], "L2_POOL_2D")
def pool(draw, code):
    operand, options = draw.tensor(2, 9, 11, 19), {**WINDOW, "filterWidth": 4, "filterHeight": 3}
    return Operator(code, [operand], [operand], "Pool2D", options)


@case(ALL, "alignCorners", "halfPixelCenters", micro=INT8)
def resize_bilinear(draw, flag):
    operand = draw.tensor(2, 7, 11, 9)
    return Operator(
        "RESIZE_BILINEAR", [operand, ints(16, 6)], [operand], "ResizeBilinear", {flag: True}
    )


def product(draw, source, shape, axis, kind):
    """Weights and a bias. Real inputs meet 8-bit weights where `kind` says "dynamic"."""
    dtype = "int8" if "dynamic" in kind else "int16" if "wide weights" in kind else None
    weights = draw.weights(*shape, axis=axis if "channel" in kind else None, dtype=dtype)
    if "nibbles" in kind:
        scale = np.float32(weights.scale) * 16
        weights = replace(weights, values=weights.values >> 4, scale=scale, nibbles=True)
    bias = draw.bias(shape[axis], source, weights)
    if "narrow bias" in kind:
        bias.values = bias.values.astype(np.int32)
    return [weights, None if kind == "no bias" else bias]


def accumulator(operands):
    """The option that names the type of a bias, which LiteRT goes by."""
    types = {"int32": 2, "int64": 4}
    return {"quantizedBiasType": types.get(operands[-1] and operands[-1].values.dtype.name, 0)}


@case(ALL, "tensor", "grouped", micro=SIGNED)
@case(SIGNED, "channel", "channel nibbles", micro=INT8)
@case(["int16"], "channel, narrow bias", micro=["int16"])
@case(["float32"], "dynamic", "dynamic channel", "dynamic channel nibbles")
def conv(draw, kind):
    source = draw.tensor(2, 9, 11, 6)
    rest = product(draw, source, (20, 3, 2, 3 if kind == "grouped" else 6), 0, kind)
    options = {**WINDOW, "dilationHFactor": 2, **accumulator(rest)}
    return Operator("CONV_2D", [source, *rest], [draw.tensor(reach=12)], "Conv2D", options)


@case(ALL, "tensor", micro=SIGNED)
@case(SIGNED, "channel", micro=SIGNED)
@case(INT8, "channel nibbles", micro=INT8)
@case(["float32"], "dynamic channel")
def depthwise(draw, kind):
    source = draw.tensor(2, 9, 11, 10)
    operands = [source, *product(draw, source, (1, 3, 2, 20), 3, kind)]
    options = {**WINDOW, "depthMultiplier": 2, "padding": VALID}
    return Operator("DEPTHWISE_CONV_2D", operands, [draw.tensor()], "DepthwiseConv2D", options)


@case(ALL, "tensor", micro=SIGNED)
@case(SIGNED, "channel", micro=SIGNED)
@case(["float32"], "dynamic channel")
def transpose_conv(draw, kind):
    source = draw.tensor(2, 9, 6, 5)
    weights, bias = product(draw, source, (20, 3, 5, 5), 0, kind)
    operands = [ints(2, 9, 11, 20), weights, source, bias]
    return Operator("TRANSPOSE_CONV", operands, [draw.tensor(reach=12)], "TransposeConv", WINDOW)


@case(["float32"], "CONV_3D", "CONV_3D_TRANSPOSE")
def volume(draw, code):
    operands = [draw.tensor(2, 5, 6, 4, 3), draw.weights(2, 3, 2, 3, 3), draw.weights(3)]
    if code == "CONV_3D_TRANSPOSE":
        operands = [ints(2, 5, 6, 7, 3), operands[1], operands[0], operands[2]]
    options = {**WINDOW, "strideD": 1, "dilationHFactor": 2}
    return Operator(code, operands, [draw.tensor()], "Conv3D", options)


@case(ALL, "tensor", micro=SIGNED)
@case(SIGNED, "channel", "no bias", micro=SIGNED)
@case(SIGNED, "nibbles", micro=INT8)
@case(["int16"], "narrow bias", "channel, narrow bias", micro=["int16"])
@case(["int16"], "wide weights", "channel, wide weights")
@case(["float32"], "dynamic", "dynamic channel", "dynamic asymmetric", "dynamic channel nibbles")
def fully_connected(draw, kind):
    source = draw.tensor(3, 20, 33)
    operands = [source, *product(draw, source, (50, 33), 0, kind)]
    options = {"keepNumDims": True, "asymmetricQuantizeInputs": "asymmetric" in kind}
    options |= accumulator(operands)
    return Operator("FULLY_CONNECTED", operands, [draw.tensor(reach=12)], "FullyConnected", options)


@case(SIGNED + ["float32"], "adjX", "adjY", micro=SIGNED)
def batch_matmul(draw, flag):
    operands = [draw.tensor(3, 1, 17, 17), draw.tensor(2, 17, 17, reach=0.5)]
    return Operator("BATCH_MATMUL", operands, [draw.tensor(reach=9)], "BatchMatMul", {flag: True})


@case(["float32"], False, True)
def dynamic_batch_matmul(draw, asymmetric):
    operands = [draw.tensor(3, 9, 17), draw.weights(17, 20, dtype="int8")]
    options = {"asymmetricQuantizeInputs": asymmetric}
    return Operator("BATCH_MATMUL", operands, [draw.tensor()], "BatchMatMul", options)


@case(["float32"])
def embedding_of_bytes(draw):
    operands = [Tensor(ints(4, 0, 4, 2).values), draw.weights(5, 7, axis=0, dtype="int8")]
    return Operator("EMBEDDING_LOOKUP", operands, [draw.tensor()])


def state(draw, *shape, **grid):
    return replace(draw.tensor(*shape, **grid), variable=True)


def lstm_weights(draw, features, kind):
    """The 17 operands from the input weights to the projection's bias, and the output's size."""
    dtype = "int8" if "dynamic" in kind else None
    outputs = 5 if "projected" in kind else 8

    def bias(size):
        if draw.real:
            return draw.weights(size)
        wide = "int64" if draw.dtype == np.int16 else "int32"
        return Tensor(draw.random.integers(-3000, 3000, size, wide), [1e-4], constant=True)

    def peephole():
        return draw.weights(8, dtype=dtype if draw.real else "int16")

    weights = [draw.weights(8, size, dtype=dtype) for size in [features] * 4 + [outputs] * 4]
    weights += [peephole() if "peephole" in kind else None for _ in range(3)]
    weights += [bias(8) for _ in range(4)]
    weights += [draw.weights(5, 8, dtype=dtype), bias(5)] if outputs == 5 else [None, None]
    if "coupled" in kind:
        weights[0] = weights[4] = weights[8] = weights[11] = None
    return weights, outputs


@case(["int8", "float32"], "plain", "time major", "fine cell", micro=SIGNED)
@case(["int8", "float32"], "coupled peephole", "projected", "normalized")
@case(["float32"], "dynamic", "dynamic projected peephole", "single step")
def lstm(draw, kind):
    weights, outputs = lstm_weights(draw, 6, kind)
    hidden, cell = state(draw, 3, outputs, reach=1), state(draw, 3, 8)
    norms = [draw.weights(8, dtype=None if draw.real else "int16") for _ in range(4)]
    inner = []
    if not draw.real:
        scale = 2**-14 if kind == "fine cell" else 2**-11
        cell = Tensor(np.zeros((3, 8), np.int16), [scale], variable=True)
        inner = [draw.tensor(0, dtype="int16", reach=16) for _ in range(4)]
        same = replace(hidden, values=hidden.values.ravel()[:0], variable=False)
        inner.append(draw.tensor(0, reach=1) if outputs == 5 else same)
    rest = [*weights, hidden, cell, *(norms if kind == "normalized" else [None] * 4)]
    options = {"fusedActivationFunction": TANH, "cellClip": 1.5, "projClip": 0.6}
    results = [replace(hidden, variable=False)]
    if kind == "single step":
        return Operator("LSTM", [draw.tensor(3, 6), *rest], results, "LSTM", options)
    code, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    options["timeMajor"] = kind == "time major"
    steps = (7, 3) if options["timeMajor"] else (3, 7)
    results[0].values = np.zeros((*steps, outputs), draw.dtype)
    return Operator(code, [draw.tensor(*steps, 6), *rest], results, table, options, inner)


@case(["float32"], "separate", "merged", "stacked")
def bidirectional_lstm(draw, kind):
    operands = [draw.tensor(7, 3, 6), *lstm_weights(draw, 6, "peephole")[0]]
    operands += lstm_weights(draw, 6, "plain")[0]
    operands += [state(draw, 3, 8) for _ in range(4)]
    extra = [draw.tensor(7, 3, 6), *(draw.weights(8, 6) for _ in range(8))]
    operands += extra if kind == "stacked" else [None] * 9
    options = {"fusedActivationFunction": TANH, "mergeOutputs": kind == "merged"}
    results = [draw.tensor()] * (1 if kind == "merged" else 2)
    code, table = "BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTM"
    return Operator(code, operands, results, table, options)


@case(["float32"], "RNN", "SequenceRNN", "BidirectionalSequenceRNN")
def rnn(draw, table):
    def direction():
        return [draw.weights(8, 6), draw.weights(8, 8), draw.weights(8), state(draw, 3, 8)]

    code, source, rest = {
        "RNN": ("RNN", draw.tensor(3, 6), []),
        "SequenceRNN": ("UNIDIRECTIONAL_SEQUENCE_RNN", draw.tensor(3, 7, 6), []),
    }.get(table, ("BIDIRECTIONAL_SEQUENCE_RNN", draw.tensor(3, 7, 6), direction() + [None] * 3))
    results = [draw.tensor()] * (2 if rest else 1)
    options = {"fusedActivationFunction": TANH}
    return Operator(code, [source, *direction(), *rest], results, table, options)


@case(["int8", "float32"], "int16", micro=INT8)
@case([], "int8", micro=INT8)
def svdf(draw, state_type):
    wide = None if draw.real else state_type
    memory, time = state(draw, 3, 8 * 5, dtype=wide, reach=8), draw.weights(8, 5, dtype=wide)
    bias = draw.bias(4, memory, time)
    operands = [draw.tensor(3, 6), draw.weights(8, 6), time, bias, memory]
    options = {"rank": 2, "fusedActivationFunction": RELU}
    return Operator("SVDF", operands, [draw.tensor(3, 4, reach=0.1)], "SVDF", options)


@case(["float32"], 0.0, 0.5)
def non_max_suppression(draw, sigma):
    limits = [Tensor(np.array(x, np.float32), constant=True) for x in (0.4, 0.1, sigma)]
    operands = [draw.tensor(60, 4), draw.tensor(60), ints(40, shape=()), *limits]
    results = [ints(0), draw.tensor(), ints(0)]
    return Operator(
        "NON_MAX_SUPPRESSION_V5", operands, [replace(r, constant=False) for r in results]
    )


@case(["float32"], False, True)
def detection_post_process(draw, by_class):
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.3, "use_regular_nms": by_class}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    anchors = Tensor(np.abs(draw.tensor(80, 4, reach=1).values), constant=True)
    operands = [draw.tensor(1, 80, 4), draw.tensor(1, 80, 4), anchors]
    custom = bytes(flexbuffers.Dumps(options))
    return Operator("TFLite_Detection_PostProcess", operands, [draw.tensor()] * 4, custom=custom)


@case(["float32"])
def rfft(draw):
    result = Tensor(np.zeros((), np.complex64))
    return Operator("RFFT2D", [draw.tensor(2, 5, 20), ints(8, 16)], [result])


@case(["float32"], "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
def seeded(draw, code):
    operands, result = [Tensor(ints(5, 7).values)], draw.tensor()
    if code == "MULTINOMIAL":
        operands, result = [draw.tensor(3, 9), ints(11, shape=())], Tensor(np.zeros((), np.int64))
    return Operator(code, operands, [result], "Random", {"seed": 7, "seed2": (1 << 40) - 5})


# On these scales, some product of two bytes is rounded another way if the factor that brings it to
# the result's scale passes through float32.
TIE = (0.017258808, 0.010877679, 0.016456245)


@case(INT8, "BATCH_MATMUL", "FULLY_CONNECTED", "MUL", "SVDF", micro=INT8)
@case(["uint8"], "CONV_2D")
def every_product_near_a_tie(draw, code):
    middle = 128 * (draw.dtype == np.uint8)
    values = (np.arange(-127, 128) + middle).astype(draw.dtype)
    left, right, result = (Tensor(values.reshape(255, 1), [scale], middle) for scale in TIE)
    weights, bias = replace(right, constant=True), ints(*[0] * 255)
    bias.scale = [TIE[0] * TIE[1]]
    if code == "FULLY_CONNECTED":
        return Operator(code, [left, weights, bias], [result], "FullyConnected")
    if code == "CONV_2D":
        left.values, weights.values = values.reshape(1, 1, 255, 1), values.reshape(255, 1, 1, 1)
        options = {"strideW": 1, "strideH": 1}
        return Operator(code, [left, weights, bias], [result], "Conv2D", options)
    if code == "SVDF":
        time = Tensor(np.ones((255, 1), np.int16), [1.0], constant=True)
        memory = Tensor(np.zeros((255, 255), np.int16), result.scale, variable=True)
        operands = [left, weights, time, replace(bias, scale=result.scale), memory]
        return Operator(code, operands, [result], "SVDF", {"rank": 1, "fusedActivationFunction": 1})
    right.values = values.reshape(1, 255)
    return Operator(code, [left, right], [result], "Mul" if code == "MUL" else "BatchMatMul")


@case(INT8, micro=INT8)
def hard_swish_where_the_runtimes_differ(draw):
    values = np.arange(-127, 128, dtype=np.int8)
    return Operator(
        "HARD_SWISH", [Tensor(values, [0.058043264])], [Tensor(values, [0.019517308], -120)]
    )
