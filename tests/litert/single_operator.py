"""Models of one operator, written with LiteRT's own schema, and run in each runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro import runtime

Array = np.ndarray[Any, Any]


@dataclass
class Tensor:
    """An input, unless it is constant or variable. A result needs only a type and a grid."""

    values: Array
    scale: Sequence[float] = ()
    zero_point: int = 0
    axis: int = 0
    constant: bool = False
    variable: bool = False
    nibbles: bool = False

    @property
    def is_input(self) -> bool:
        return not (self.constant or self.variable)


@dataclass
class Operator:
    """A builtin with the name and fields of its options, or a custom operator with its bytes."""

    code: str
    operands: Sequence[Tensor | None]
    results: Sequence[Tensor]
    table: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    intermediates: Sequence[Tensor] = ()
    custom: bytes = b""

    def inputs(self) -> dict[str, Array]:
        given = enumerate(self.operands)
        return {f"t{at}": each.values for at, each in given if each and each.is_input}

    def write(self, path: Path) -> None:
        model, graph, operator = schema.ModelT(), schema.SubGraphT(), schema.OperatorT()
        model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
        graph.tensors, graph.operators = [], [operator]

        def add(name: str, tensor: Tensor | None) -> int:
            if tensor is None:
                return -1
            graph.tensors.append(describe(name, tensor, model.buffers))
            return len(graph.tensors) - 1

        operator.inputs = [add(f"t{at}", each) for at, each in enumerate(self.operands)]
        operator.outputs = [add(f"r{at}", each) for at, each in enumerate(self.results)]
        operator.intermediates = [add(f"i{at}", each) for at, each in enumerate(self.intermediates)]
        given = zip(operator.inputs, self.operands, strict=True)
        graph.inputs = [index for index, each in given if each and each.is_input]
        graph.outputs = operator.outputs

        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, "CUSTOM" if self.custom else self.code)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        model.operatorCodes = [code]
        if self.custom:
            code.customCode, operator.customOptions = self.code, list(self.custom)
        if self.table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{self.table}Options")
            operator.builtinOptions = getattr(schema, f"{self.table}OptionsT")()
            for name, value in self.options.items():
                assert hasattr(operator.builtinOptions, name), name
                setattr(operator.builtinOptions, name, value)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())

    def in_litert(self, path: Path) -> list[Array]:
        """Runs the reference kernels. The file that is left declares the shapes that they found."""
        self.write(path)
        interpreter = Interpreter(
            model_content=path.read_bytes(),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        )
        interpreter.allocate_tensors()
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], self.inputs()[port["name"]])
        interpreter.invoke()
        found = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
        self.results = [
            Tensor(values, result.scale, result.zero_point)
            for result, values in zip(self.results, found, strict=True)
        ]
        self.write(path)
        return found

    def in_micro(self, path: Path) -> list[Array]:
        """Runs TFLite Micro, which needs the results' shapes to be declared."""
        self.write(path)
        interpreter = runtime.Interpreter.from_file(str(path), arena_size=1 << 20)
        for position, values in enumerate(self.inputs().values()):
            interpreter.set_input(values, position)
        interpreter.invoke()
        return [interpreter.get_output(at) for at in range(len(self.results))]

    def in_litesmith(
        self, litesmith: Callable[..., object], path: Path, *flags: str
    ) -> list[Array]:
        inputs, outputs = path.with_name("inputs.npz"), path.with_name("outputs.npz")
        np.savez(inputs, allow_pickle=False, **self.inputs())
        litesmith("run", path, "--inputs", inputs, "-o", outputs, *flags)
        with np.load(outputs) as found:
            return [found[f"r{at}"] for at in range(len(self.results))]


def describe(name: str, tensor: Tensor, buffers: list[Any]) -> Any:
    described = schema.TensorT()
    described.name, described.shape = name, list(tensor.values.shape)
    name = "INT4" if tensor.nibbles else tensor.values.dtype.name.upper()
    described.type = getattr(schema.TensorType, name)
    described.isVariable, described.hasRank = tensor.variable, True
    if len(tensor.scale):
        grid = described.quantization = schema.QuantizationParametersT()
        grid.scale, grid.quantizedDimension = list(tensor.scale), tensor.axis
        grid.zeroPoint = [tensor.zero_point] * len(tensor.scale)
    if tensor.constant:
        described.buffer = len(buffers)
        buffers.append(schema.BufferT())
        buffers[-1].data = np.frombuffer(tensor.values.tobytes(), np.uint8)
    if tensor.nibbles:
        low, high = (buffers[-1].data & 15).reshape(-1, 2).T
        buffers[-1].data = low | high << 4
    return described
