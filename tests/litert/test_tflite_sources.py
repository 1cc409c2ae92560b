"""A .tflite file gives the same answers in LiteRT after it is converted, and keeps what it carries.

The sources are made with LiteRT's own schema classes, so that our writer has no part in them.
"""

import io
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from conftest import KERNELS

TYPE = schema.TensorType
RANDOM = np.random.default_rng(0)


def make(kind, **fields):
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(table, name)
        setattr(table, name, value)
    return table


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


class Source:
    def __init__(self):
        self.model = make("Model", version=3, buffers=[make("Buffer")], operatorCodes=[])
        self.model.subgraphs, self.model.metadata = [], []
        self.graph = self.subgraph()

    def subgraph(self):
        graph = make("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(graph)
        return graph

    def buffer(self, data):
        self.model.buffers.append(make("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, shape, data=None, **fields):
        buffer = 0 if data is None else self.buffer(data.tobytes())
        name = f"tensor{len(self.graph.tensors)}"
        self.graph.tensors.append(make("Tensor", shape=shape, buffer=buffer, name=name, **fields))
        return len(self.graph.tensors) - 1

    def input(self, shape, **fields):
        self.graph.inputs.append(self.tensor(shape, **fields))
        return self.graph.inputs[-1]

    def operator(self, kind, inputs, shape, options=None, version=1, **fields):
        code = getattr(schema.BuiltinOperator, kind)
        codes = self.model.operatorCodes
        short = min(code, 127)
        codes.append(
            make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=short, version=version)
        )
        self.graph.outputs = [self.tensor(shape)]
        operator = make("Operator", opcodeIndex=len(codes) - 1, inputs=inputs)
        operator.outputs = self.graph.outputs
        if hasattr(schema.BuiltinOptions, options or ""):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = make(options, **fields)
        elif options:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, options)
            operator.builtinOptions2 = make(options, **fields)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def pack(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def sparse_weights(source):
    def indices(values):
        return make("Uint8Vector", values=values)

    kind = schema.SparseIndexVector.Uint8Vector
    rows = make("DimensionMetadata", format=1, arraySegmentsType=kind, arrayIndicesType=kind)
    rows.arraySegments, rows.arrayIndices = indices([0, 1, 1, 3]), indices([1, 0, 1])
    levels = [make("DimensionMetadata", denseSize=3), rows, make("DimensionMetadata", denseSize=4)]
    form = make("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)
    weights = source.tensor([3, 8], floats(12), sparsity=form)
    dense = source.operator("DENSIFY", [weights], [3, 8])
    source.operator("MUL", [source.input([3, 8]), dense], [3, 8], "MulOptions")


def blockwise_weights(source):
    scales = source.tensor([4, 2], np.abs(floats(4, 2)).astype(np.float16), type=TYPE.FLOAT16)
    blocks = make("BlockwiseQuantization", scales=scales, zeroPoints=-1, blockSize=32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    quantization = make("QuantizationParameters", detailsType=kind, details=blocks)
    nibbles = RANDOM.integers(0, 256, 128, np.uint8)
    weights = source.tensor([4, 64], nibbles, type=TYPE.INT4, quantization=quantization)
    operands = [source.input([2, 64]), weights, source.tensor([4], floats(4))]
    source.operator("FULLY_CONNECTED", operands, [2, 4], "FullyConnectedOptions", version=12)


def recurrent_state(source):
    weights = [source.tensor(shape, floats(*shape)) for shape in ([3, 2], [3, 3], [3])]
    operands = [source.input([1, 2]), *weights, source.tensor([1, 3], isVariable=True)]
    tanh = schema.ActivationFunctionType.TANH
    source.operator("RNN", operands, [1, 3], "RNNOptions", fusedActivationFunction=tanh)


def shape_in_options(source):
    source.operator("RESHAPE", [source.input([2, 3])], [3, 2], "ReshapeOptions", newShape=[3, -1])


def composite(source):
    fields = {"name": "odml.example", "decompositionSubgraphIndex": 1, "compositeAttributes": []}
    options = "StableHLOCompositeOptions"
    source.operator("STABLEHLO_COMPOSITE", [source.input([4])], [4], options, **fields)
    source.graph = source.subgraph()
    source.operator("TANH", [source.input([4])], [4])


def stablehlo_padding(source):
    operands = [source.input([3]), source.tensor([], floats())]
    margins = {"edgePaddingLow": [1], "edgePaddingHigh": [0], "interiorPadding": [2]}
    source.operator("STABLEHLO_PAD", operands, [8], "StablehloPadOptions", **margins)


def beyond_the_table(source):
    operands = [source.input([2, 1, 2, 1, 2, 1, 2]), source.input([2, 1, 2, 1])]
    source.operator("MUL", operands, [2, 1, 2, 2, 2, 2, 2], "MulOptions")


def answers(content, kernels):
    """Two calls, so that state shows."""
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    random, results = np.random.default_rng(1), []
    for _ in range(2):
        for port in interpreter.get_input_details():
            value = random.uniform(-1, 1, port["shape"]).astype(np.float32)
            interpreter.set_tensor(port["index"], value)
        interpreter.invoke()
        ports = interpreter.get_output_details()
        results.append({port["name"]: interpreter.get_tensor(port["index"]) for port in ports})
    return results


def convert(litesmith, folder, content):
    (folder / "source.tflite").write_bytes(content)
    litesmith("convert", folder / "source.tflite", "-o", folder / "converted.tflite")
    return (folder / "converted.tflite").read_bytes()


def builtins(content):
    model = schema.ModelT.InitFromPackedBuf(content)
    graphs = [graph.operators for graph in model.subgraphs]
    return [[model.operatorCodes[op.opcodeIndex].builtinCode for op in ops] for ops in graphs]


@pytest.mark.parametrize(
    "build",
    [
        sparse_weights,
        blockwise_weights,
        recurrent_state,
        shape_in_options,
        composite,
        stablehlo_padding,
        beyond_the_table,
    ],
)
def test_operators_and_answers_stay(litesmith, tmp_path, build):
    source = Source()
    build(source)
    converted = convert(litesmith, tmp_path, source.pack())
    assert builtins(converted) == builtins(source.pack())
    for kernels in KERNELS.values():
        np.testing.assert_equal(answers(converted, kernels), answers(source.pack(), kernels))


def test_labels_and_metadata_stay_and_a_stale_memory_plan_goes(litesmith, tmp_path):
    source = Source()
    shape_in_options(source)
    plan = np.int32([0, 1, 2, 0, 32]).tobytes()
    for name, data in {"TFLITE_METADATA": b"described", "OfflineMemoryAllocation": plan}.items():
        source.model.metadata.append(make("Metadata", name=name, buffer=source.buffer(data)))
    file = io.BytesIO(source.pack())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")

    converted = convert(litesmith, tmp_path, file.getvalue())
    model = schema.ModelT.InitFromPackedBuf(converted)
    metadata = {each.name: bytes(model.buffers[each.buffer].data) for each in model.metadata}
    assert metadata == {
        b"TFLITE_METADATA": b"described",
        b"min_runtime_version": b"1.5.0".ljust(16, b"\0"),
    }
    assert zipfile.ZipFile(io.BytesIO(converted)).read("labels.txt") == b"cat\ndog\n"
    # Python forgives offsets that count from the wrong place, so they are checked directly.
    assert converted[int.from_bytes(converted[-6:-2], "little") :].startswith(b"PK\x01\x02")


def test_a_file_that_misstates_a_shape_is_blamed_for_it(litesmith, tmp_path):
    source = Source()
    step = source.tensor([1], np.int32([2]), type=TYPE.INT32)
    # Three elements with a gap after all but the last are five.
    spread = source.operator("DILATE", [source.input([3]), step, source.tensor([], floats())], [4])
    sizes = source.operator("SHAPE", [spread], [1], "ShapeOptions", outType=TYPE.INT32)
    source.graph.tensors[sizes].type = TYPE.INT32
    source.graph.outputs = [spread, sizes]
    path = tmp_path / "source.tflite"
    path.write_bytes(source.pack())
    done = litesmith("convert", path, "-o", tmp_path / "out.tflite", status=1)
    assert "float32[4] comes out as [5]" in done.stderr
