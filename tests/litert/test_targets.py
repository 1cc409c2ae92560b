"""Files for a target answer as TensorFlow does, and divide as LiteRT divides them."""

import json
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from conftest import KERNELS, ROOT
from test_fixtures import assert_agrees, assert_partitions_predicted

from case import RECORDED, Case

FASHION = ROOT / "examples/fashion"


def convert_fixture(litesmith, folder, name, *flags):
    """Converts at the sizes of a recorded call, checks its answers, and gives the summary."""
    family, name = name.split("/")
    [case] = [case for case in Case.read_index(RECORDED / family) if case.name == name]
    call, path = case.read_calls(RECORDED / family)[0], folder / "model.tflite"
    case.input_shapes = {name: list(array.shape) for name, array in call.inputs.items()}
    command = ["convert", RECORDED / family / case.model, "-o", path, *case.flags(), *flags]
    summary = json.loads(litesmith(*command, "--json").stdout)
    for kernels, resolver in KERNELS.items():
        interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
        outputs = interpreter.get_signature_runner("serving_default")(**call.inputs)
        for output, expected in call.outputs.items():
            assert_agrees(outputs[output], expected, case, f"{output}, {kernels}")
    return summary, schema.ModelT.InitFromPackedBuf(path.read_bytes())


def inner_tensors(model):
    graph = model.subgraphs[0]
    ends = {*graph.inputs, *graph.outputs}
    return [tensor for index, tensor in enumerate(graph.tensors) if index not in ends]


@pytest.mark.parametrize(
    "name",
    [
        "accelerated/shifted_windows",
        "accelerated/class_token",
        "accelerated/large_sums",
        "networks/encoder",
        "networks/segmenter_of_any_size",
        "networks/squeeze_and_excite",
        "lstm/bidirectional",
        "lstm/keras_2_at_any_length",
    ],
)
def test_a_gpu_gets_only_what_it_takes(litesmith, tmp_path, name):
    summary, model = convert_fixture(litesmith, tmp_path, name, "--target=gpu")
    assert not summary["operators"].keys() & {"GATHER_ND", "BROADCAST_TO", "WHILE"}
    for tensor in inner_tensors(model):
        assert tensor.type != schema.TensorType.INT64
        assert tensor.shape is None or len(tensor.shape) <= 4
    assert summary["float16"]["finite"]
    assert bool(summary["float16"]["rescaled"]) == (name == "accelerated/large_sums")
    left_out = {group["operator"] for group in summary["delegation"]["left_out"]}
    assert left_out == ({"LESS", "ADD", "SELECT_V2", "GATHER"} if "encoder" in name else set())


def test_rescaled_sums_are_within_float16_in_litert(litesmith, tmp_path):
    def largest_sum(*flags):
        _, model = convert_fixture(litesmith, tmp_path, "accelerated/large_sums", *flags)
        interpreter = Interpreter(
            str(tmp_path / "model.tflite"),
            experimental_op_resolver_type=KERNELS["without XNNPACK"],
            experimental_preserve_all_tensors=True,
        )
        interpreter.allocate_tensors()
        [port] = interpreter.get_input_details()
        image = np.random.default_rng(0).uniform(-1, 2, port["shape"]).astype(np.float32)
        interpreter.set_tensor(port["index"], image)
        interpreter.invoke()
        means = [
            interpreter.get_tensor(int(operator.inputs[0]))
            for operator in model.subgraphs[0].operators
            if model.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.MEAN
        ]
        assert len(means) == 2
        return max(np.abs(terms).sum(axis=(1, 2)).max() for terms in means)

    assert largest_sum() > np.finfo(np.float16).max > largest_sum("--target=gpu")


def test_int64_is_narrowed_unless_it_is_a_hash(litesmith, tmp_path):
    def has_int64(name):
        summary, model = convert_fixture(litesmith, tmp_path, name, "--target=gpu")
        types = [tensor.type for tensor in inner_tensors(model)]
        return schema.TensorType.INT64 in types, any("int32" in n for n in summary["notices"])

    assert has_int64("accelerated/positions") == (False, True)
    assert has_int64("accelerated/hashed") == (True, False)


@pytest.mark.parametrize("name", ["accelerated/shifted_windows", "lstm/last_step"])
def test_xnnpack_gets_everything_in_one_partition(litesmith, tmp_path, name):
    summary, _ = convert_fixture(litesmith, tmp_path, name, "--target=xnnpack")
    assert summary["delegation"]["left_out"] == []
    assert assert_partitions_predicted(litesmith, tmp_path / "model.tflite") == 1


@pytest.mark.parametrize("target", ["litert", "xnnpack"])
@pytest.mark.parametrize("mode", ["fp16", "bf16", "dynamic", "int4", "int8", "int16x8"])
@pytest.mark.parametrize("name", ["squeeze_and_excite", "encoder"])
def test_partitions_of_quantized_files(litesmith, tmp_path, name, mode, target):
    family, path = RECORDED / "networks", tmp_path / "model.tflite"
    [case] = [case for case in Case.read_index(family) if case.name == name]
    command = ["convert", family / case.model, "-o", path, "--quantize", mode, "--target", target]
    if mode in ("int8", "int16x8"):
        np.savez(tmp_path / "samples.npz", **case.read_calls(family)[1].inputs)
        command += ["--calibration", tmp_path / "samples.npz", "--effort=fast"]
    if (mode, target) == ("int16x8", "xnnpack"):
        assert "does not compute in int16" in litesmith(*command, status=1).stderr
        return
    litesmith(*command, "--no-verify")
    partitions = assert_partitions_predicted(litesmith, path)
    if (name, mode, target) == ("squeeze_and_excite", "int8", "xnnpack"):
        assert partitions == 1


def test_an_old_runtime_gets_old_operators(litesmith, tmp_path):
    newest, _ = convert_fixture(litesmith, tmp_path, "networks/encoder")
    assert (newest["oldest_runtime"], newest["operators"]["GELU"]) == ("2.9.0", 1)
    summary, model = convert_fixture(
        litesmith, tmp_path, "networks/encoder", "--runtime-version=2.3"
    )
    assert summary["oldest_runtime"] == "2.3.0"
    assert "GELU" not in summary["operators"]
    [stated] = [entry for entry in model.metadata if entry.name == b"min_runtime_version"]
    assert bytes(model.buffers[stated.buffer].data).rstrip(b"\0") == b"2.3.0"


class Table:
    """A table of the metadata, whose fields go by their positions in TensorFlow's schema."""

    def __init__(self, blob, position):
        self.table = flatbuffers.Table(blob, position)

    def at(self, slot):
        return self.table.Offset(4 + 2 * slot)

    def byte(self, slot):
        return self.table.Bytes[self.table.Pos + self.at(slot)]

    def text(self, slot):
        return self.table.String(self.table.Pos + self.at(slot)).decode()

    def floats(self, slot):
        kind = flatbuffers.number_types.Float32Flags
        return list(self.table.GetVectorAsNumpy(kind, self.at(slot)))

    def child(self, slot):
        return Table(self.table.Bytes, self.table.Indirect(self.table.Pos + self.at(slot)))

    def only(self, slot):
        assert self.table.VectorLen(self.at(slot)) == 1
        return Table(self.table.Bytes, self.table.Indirect(self.table.Vector(self.at(slot))))


def test_labels_and_normalization_become_metadata(litesmith, tmp_path):
    labels, path = [f"étoffe {number}" for number in range(10)], tmp_path / "model.tflite"
    (tmp_path / "names.txt").write_text("\r\n".join(labels) + "\r\n\r\n", encoding="utf-8-sig")
    flags = ["--labels", tmp_path / "names.txt", "--normalize=2,255"]
    litesmith("convert", FASHION / "model", "-o", path, *flags)
    Interpreter(str(path)).allocate_tensors()

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    [entry] = [entry for entry in model.metadata if entry.name == b"TFLITE_METADATA"]
    blob = bytes(model.buffers[entry.buffer].data)
    assert blob[4:8] == b"M001"
    subgraph = Table(blob, int.from_bytes(blob[:4], "little")).only(3)
    image, scores = subgraph.only(2), subgraph.only(3)
    normalization = image.only(4).child(1)
    assert (normalization.floats(0), normalization.floats(1)) == ([2], [255])
    image_properties, grey, axis_labels = 2, 2, 2
    assert (image.child(3).byte(0), image.child(3).child(1).byte(0)) == (image_properties, grey)
    assert scores.only(6).byte(2) == axis_labels
    with zipfile.ZipFile(path) as archive:
        assert archive.read(scores.only(6).text(0)).decode().splitlines() == labels
