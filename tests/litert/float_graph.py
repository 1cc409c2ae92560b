"""Float files of a few operators, written with LiteRT's own schema."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from single_operator import Array, Tensor, describe

RELU, RELU6 = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6


class Graph:
    """One signature. Its tensors are numbers, and an array among the operands is a constant."""

    def __init__(self, key: str = "serving_default") -> None:
        self.key = key
        self.tensors: list[Tensor] = []
        self.steps: list[tuple[str, list[int], int, Any]] = []
        self.inputs: dict[str, int] = {}
        self.outputs: dict[str, int] = {}

    def tensor(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(self.tensors[tensor].values.shape)

    def input(self, name: str, *shape: int) -> int:
        self.inputs[name] = self.tensor(Tensor(np.zeros(shape, np.float32)))
        return self.inputs[name]

    def apply(
        self,
        code: str,
        *operands: int | Array,
        shape: Sequence[int] | None = None,
        dtype: type = np.float32,
        options: Any = None,
    ) -> int:
        """By default the result has the shape that the operands broadcast to."""
        used = [
            each if isinstance(each, int) else self.tensor(Tensor(np.asarray(each), constant=True))
            for each in operands
        ]
        shape = np.broadcast_shapes(*map(self.shape, used)) if shape is None else shape
        result = self.tensor(Tensor(np.zeros(shape, dtype)))
        self.steps.append((code, used, result, options))
        return result

    def dense(self, x: int, weights: Array, bias: Array | None = None, activation: int = 0) -> int:
        options = schema.FullyConnectedOptionsT()
        options.fusedActivationFunction, options.keepNumDims = activation, True
        bias = np.zeros(len(weights), np.float32) if bias is None else bias
        shape = (*self.shape(x)[:-1], len(weights))
        return self.apply("FULLY_CONNECTED", x, weights, bias, shape=shape, options=options)

    def convolution(self, x: int, weights: Array, activation: int = 0) -> int:
        options = schema.Conv2DOptionsT()
        options.fusedActivationFunction, options.strideH, options.strideW = activation, 1, 1
        shape, bias = (*self.shape(x)[:-1], len(weights)), np.zeros(len(weights), np.float32)
        return self.apply("CONV_2D", x, weights, bias, shape=shape, options=options)

    def join(self, *parts: int) -> int:
        """Along the last axis."""
        options = schema.ConcatenationOptionsT()
        options.axis = -1
        shape = (*self.shape(parts[0])[:-1], sum(self.shape(part)[-1] for part in parts))
        return self.apply("CONCATENATION", *parts, shape=shape, options=options)

    def softmax(self, x: int) -> int:
        options = schema.SoftmaxOptionsT()
        options.beta = 1.0
        return self.apply("SOFTMAX", x, options=options)


def write(path: Path, *graphs: Graph) -> Path:
    model = schema.ModelT()
    model.version, model.buffers = 3, [schema.BufferT()]
    model.subgraphs, model.signatureDefs, model.operatorCodes = [], [], []
    for graph in graphs:
        subgraph, signature = schema.SubGraphT(), schema.SignatureDefT()
        numbered = enumerate(graph.tensors)
        subgraph.tensors = [describe(f"t{at}", tensor, model.buffers) for at, tensor in numbered]
        subgraph.operators = [_operator(model, *step) for step in graph.steps]
        subgraph.inputs, subgraph.outputs = [*graph.inputs.values()], [*graph.outputs.values()]
        signature.signatureKey, signature.subgraphIndex = graph.key, len(model.subgraphs)
        signature.inputs, signature.outputs = _ports(graph.inputs), _ports(graph.outputs)
        model.subgraphs.append(subgraph)
        model.signatureDefs.append(signature)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def _operator(model: Any, name: str, operands: list[int], result: int, options: Any) -> Any:
    code, operator = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = getattr(schema.BuiltinOperator, name)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    operator.opcodeIndex = len(model.operatorCodes)
    operator.inputs, operator.outputs = operands, [result]
    model.operatorCodes.append(code)
    if options:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        operator.builtinOptions = options
    return operator


def _ports(tensors: dict[str, int]) -> list[Any]:
    ports = [schema.TensorMapT() for _ in tensors]
    for port, (name, tensor) in zip(ports, tensors.items(), strict=True):
        port.name, port.tensorIndex = name, tensor
    return ports
