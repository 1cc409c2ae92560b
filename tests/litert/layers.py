"""Float files of one layer, and what a converted file holds and answers in LiteRT."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from conftest import KERNELS
from single_operator import Operator, Tensor
from tflite_micro import runtime

TYPES = {code: name for name, code in vars(schema.TensorType).items() if name.isupper()}
BUILTINS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
RELU = {"fusedActivationFunction": schema.ActivationFunctionType.RELU}
WINDOW = {"strideW": 1, "strideH": 1, "dilationWFactor": 1, "dilationHFactor": 1}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def constant(values):
    return Tensor(np.asarray(values), constant=True)


def layer(code, table, options, operands, shape):
    return Operator(code, operands, [Tensor(np.zeros(shape, np.float32))], table, options)


def dense(weights):
    units, depth = weights.shape
    operands = [Tensor(normal(9, depth)), constant(weights), constant(normal(units))]
    return layer("FULLY_CONNECTED", "FullyConnected", RELU, operands, (9, units))


def convolution(weights, groups=1, dilation=1):
    units, _, _, depth = weights.shape
    operands = [Tensor(normal(2, 6, 6, depth * groups)), constant(weights), constant(normal(units))]
    options = WINDOW | RELU | {"dilationWFactor": dilation}
    return layer("CONV_2D", "Conv2D", options, operands, (2, 6, 6, units))


def depthwise(weights):
    units = weights.shape[-1]
    operands = [Tensor(normal(2, 6, 6, units)), constant(weights), constant(normal(units))]
    options = WINDOW | {"depthMultiplier": 1}
    return layer("DEPTHWISE_CONV_2D", "DepthwiseConv2D", options, operands, (2, 6, 6, units))


def transposed(weights):
    shape, images = (1, 8, 8, len(weights)), normal(1, 4, 4, weights.shape[-1])
    operands = [constant(np.int32(shape)), constant(weights), Tensor(images)]
    return layer("TRANSPOSE_CONV", "TransposeConv", {"strideW": 2, "strideH": 2}, operands, shape)


def volume(weights):
    """It stays a CONV_3D if it is over 16 frames deep."""
    *_, depth, units = weights.shape
    options = WINDOW | {"strideD": 1, "dilationDFactor": 1}
    operands = [Tensor(normal(1, 3, 4, 4, depth)), constant(weights)]
    return layer("CONV_3D", "Conv3D", options, operands, (1, 3, 4, 4, units))


def product(weights):
    batch, depth, units = weights.shape
    operands = [Tensor(normal(batch, 5, depth)), constant(weights)]
    return layer("BATCH_MATMUL", "BatchMatMul", {}, operands, (batch, 5, units))


def embedding(table):
    indices = np.int64([[0, 3, len(table) - 1], [3, 2, 1]])
    return layer("GATHER", "Gather", {}, [constant(table), Tensor(indices)], (2, 3, table.shape[1]))


def decibels(found, expected):
    """The ratio of signal to noise."""
    noise = np.sum((np.float64(found) - expected) ** 2)
    return 10 * np.log10(np.sum(np.float64(expected) ** 2) / max(noise, 1e-30))


@dataclass
class File:
    """A `.tflite` file, with the notices of the conversion that wrote it."""

    path: Path
    notices: str = ""

    @classmethod
    def converted(cls, litesmith, source, path, *flags):
        summary = json.loads(litesmith("convert", source, "-o", path, "--json", *flags).stdout)
        return cls(path, "\n".join(summary["notices"]))

    def operators(self, name):
        """The operands of each such operator, in any subgraph."""
        model = schema.ModelT.InitFromPackedBuf(self.path.read_bytes())
        return [
            [graph.tensors[index] for index in operator.inputs if index >= 0]
            for graph in model.subgraphs
            for operator in graph.operators or []
            if BUILTINS[model.operatorCodes[operator.opcodeIndex].builtinCode] == name
        ]

    def types(self, name, position=0):
        return [TYPES[operands[position].type] for operands in self.operators(name)]

    def largest_constant(self):
        model = schema.ModelT.InitFromPackedBuf(self.path.read_bytes())
        constants = [tensor for tensor in model.subgraphs[0].tensors if tensor.buffer]
        return max(constants, key=lambda tensor: np.prod(tensor.shape))

    def answers(self, calls):
        """For each set of kernels, the first output of each of these successive calls."""
        found = {}
        for kernels, resolver in KERNELS.items():
            interpreter = Interpreter(str(self.path), experimental_op_resolver_type=resolver)
            runner = interpreter.get_signature_runner()
            found[kernels] = np.array([min(runner(**call).items())[1] for call in calls])
        return found

    def answers_in_micro(self, calls):
        """The first output of each of these successive calls, in TFLite Micro."""
        interpreter, found = runtime.Interpreter.from_file(str(self.path), arena_size=1 << 20), []
        for call in calls:
            for position, values in enumerate(call.values()):
                interpreter.set_input(values, position)
            interpreter.invoke()
            found.append(interpreter.get_output(0).copy())
        return np.array(found)

    def is_delegated(self):
        """Whether XNNPACK takes the file's one layer. A partition lists the layer's bias."""
        interpreter = Interpreter(str(self.path))
        interpreter.allocate_tensors()
        inputs = {op["op_name"]: op["inputs"] for op in interpreter._get_ops_details()}
        [bias] = (each[-1] for name, each in inputs.items() if "CONV" in name or "FULLY" in name)
        return bias in inputs.get("DELEGATE", [])
