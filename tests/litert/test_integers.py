"""Files with integer activations answer in LiteRT as their float sources do, and as we state."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from conftest import KERNELS, ROOT
from float_graph import RELU, RELU6, Graph, write
from layers import File, decibels, normal

from case import RECORDED, Case

FASHION = ROOT / "examples/fashion"


def answers(path, samples, resolver=KERNELS["with XNNPACK"], key="serving_default"):
    """The first output for each sample, as real numbers whatever the types at the edges."""
    runner = Interpreter(str(path), experimental_op_resolver_type=resolver).get_signature_runner(
        key
    )
    ports, (name, output) = runner.get_input_details(), min(runner.get_output_details().items())

    def stored(values, port):
        scale, zero_point = port["quantization"]
        if scale:
            limits = np.iinfo(port["dtype"])
            values = np.clip(np.round(values / scale) + zero_point, limits.min, limits.max)
        return values.astype(port["dtype"])

    found = [
        runner(**{n: stored(samples[n][at : at + 1], port) for n, port in ports.items()})[name]
        for at in range(len(next(iter(samples.values()))))
    ]
    scale, zero_point = output["quantization"]
    return (np.float64(np.concatenate(found)) - zero_point) * (scale or 1)


@dataclass
class Result:
    file: File
    summary: dict
    expected: np.ndarray
    found: list

    def decibels(self, first=0):
        """With the worse set of kernels, from this position along the last axis."""
        return min(decibels(found[..., first:], self.expected[..., first:]) for found in self.found)


@pytest.fixture
def quantize(litesmith, tmp_path):
    """Calibrates on the first half of the samples, and runs the other."""

    def run(graph, samples, *flags):
        source, path = write(tmp_path / "float.tflite", graph), tmp_path / "model.tflite"
        halves = {name: np.split(values, 2) for name, values in samples.items()}
        np.savez(tmp_path / "samples.npz", **{name: both[0] for name, both in halves.items()})
        flags = flags if "--quantize" in flags else ("--quantize", "int8", *flags)
        data = ["--calibration", tmp_path / "samples.npz"]
        summary = json.loads(
            litesmith("convert", source, "-o", path, "--json", *data, *flags).stdout
        )
        unseen = {name: both[1] for name, both in halves.items()}
        found = [answers(path, unseen, resolver) for resolver in KERNELS.values()]
        file = File(path, "\n".join(summary["notices"]))
        return Result(file, summary, answers(source, unseen), found)

    return run


def images(count=96, channels=8):
    """Smooth, with related channels, as photographs are."""
    walks = np.cumsum(normal(count, 8, 8, 3), 1) / 2 + 1
    return {"x": np.float32(walks @ normal(3, channels) + 0.1 * normal(count, 8, 8, channels))}


def network(gains=1.0, activation=RELU):
    """Three convolutions. `gains` make the inner channels uneven, and leave the answers alone."""
    graph, gains = Graph(), np.float32(np.broadcast_to(gains, 16))
    x = graph.input("x", 1, 8, 8, 8)
    x = graph.convolution(x, normal(16, 3, 3, 8) / 40 * gains[:, None, None, None], activation)
    x = graph.convolution(x, normal(16, 3, 3, 16) / 8 / gains, RELU)
    graph.outputs["y"] = graph.convolution(x, normal(4, 1, 1, 16))
    return graph


@pytest.mark.parametrize("activation", [RELU, RELU6])
def test_narrow_channels_get_their_share_of_levels(quantize, activation):
    uneven = network(np.geomspace(1, 1 / 30, 16), activation)
    fast, best = (quantize(uneven, images(), "--effort", effort) for effort in ("fast", "best"))
    assert best.decibels() > fast.decibels() + 6


@pytest.mark.parametrize("mode", ["int16x8", "int4"])
def test_compensated_rounding_beats_the_nearest(quantize, mode):
    flags = ["--quantize", mode, "--effort"]
    fast, best = (quantize(network(), images(), *flags, effort) for effort in ("fast", "best"))
    assert best.decibels() > fast.decibels() + 4


def test_values_that_no_output_needs_are_clipped(quantize):
    graph = Graph()
    wide = graph.dense(graph.input("x", 1, 32, 16), normal(24, 16), np.float32([-90] + [0] * 23))
    graph.outputs["y"] = graph.dense(graph.apply("HARD_SWISH", wide), normal(4, 24))
    samples = {"x": normal(64, 32, 16)}
    fast, best = (quantize(graph, samples, "--effort", effort) for effort in ("fast", "best"))
    assert best.decibels() > fast.decibels() + 3


def test_pruned_weights_stay_zero(quantize):
    graph, weights = Graph(), normal(32, 3, 3, 8) * (normal(32, 3, 3, 8, seed=1) > 0)
    graph.outputs["y"] = graph.convolution(graph.input("x", 1, 8, 8, 8), weights)
    file = quantize(graph, images(), "--quantize", "int16x8").file
    stored = Interpreter(str(file.path))
    [index] = (
        t["index"] for t in stored.get_tensor_details() if tuple(t["shape"]) == weights.shape
    )
    assert not stored.get_tensor(index)[weights == 0].any()


def test_the_file_does_not_depend_on_threads(quantize):
    files = {quantize(network(), images(), "--threads", n).file.path.read_bytes() for n in "13"}
    assert len(files) == 1


def detector():
    """Boxes in pixels beside scores that are mostly near 0, as YOLO's head has them."""
    graph = Graph()
    features = graph.dense(graph.input("x", 1, 100, 16), normal(32, 16) / 4, activation=RELU)
    boxes = graph.apply("LOGISTIC", graph.dense(features, normal(4, 32) / 4))
    logits = graph.dense(features, normal(20, 32) / 4, np.full(20, -6, np.float32))
    pixels = graph.apply("MUL", boxes, np.float32(640))
    graph.outputs["y"] = graph.join(pixels, graph.apply("LOGISTIC", logits))
    return graph, {"x": normal(32, 100, 16)}


def test_a_detector_keeps_its_scores(quantize, tmp_path):
    result = quantize(*detector())
    assert result.decibels(first=4) > 20
    assert result.file.types("FULLY_CONNECTED") == ["INT8"] * len(
        result.file.types("FULLY_CONNECTED")
    )
    assert "CONCATENATION stays in float" in result.file.notices
    [fidelity], seen = result.summary["fidelity"], {"x": detector()[1]["x"][:16]}
    found, expected = (
        answers(path, seen) for path in (result.file.path, tmp_path / "float.tflite")
    )
    scores = decibels(found[..., 4:], expected[..., 4:])
    assert fidelity["parts_sqnr_db"][1] == pytest.approx(scores, abs=1.5)


def test_lost_scores_are_stated_where_the_output_must_be_integer(quantize):
    result = quantize(*detector(), "--output-type", "int8")
    assert "leave the outputs in float32" in result.file.notices
    [fidelity] = result.summary["fidelity"]
    assert fidelity["parts_sqnr_db"][1] < 3 < 25 < fidelity["sqnr_db"]


@pytest.mark.parametrize("depth", [-1e4, -3e38])
@pytest.mark.parametrize("spelling", ["product", "input", "selection"])
@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_attention_survives_its_mask(quantize, depth, spelling, mode):
    graph, hidden = Graph(), np.float32(np.arange(12) >= np.arange(48)[:, None, None] % 9 + 3)
    scores = graph.dense(graph.input("x", 1, 12, 16), normal(12, 16) / 3)
    mask = graph.input("mask", 1, 1, 12)
    if spelling == "selection":
        shown = graph.apply("LESS", mask, np.float32(0.5), dtype=np.bool_)
        masked = graph.apply("SELECT_V2", shown, scores, np.float32(depth))
    elif spelling == "product":
        masked = graph.apply("ADD", scores, graph.apply("MUL", mask, np.float32(depth)))
    else:
        masked, hidden = graph.apply("ADD", scores, mask), hidden * np.float32(depth)
    graph.outputs["y"] = graph.softmax(masked)
    result = quantize(graph, {"x": normal(48, 12, 16), "mask": hidden}, "--quantize", mode)
    assert result.file.types("SOFTMAX") == ["INT8" if mode == "int8" else "INT16"]
    assert result.decibels() > 27
    assert all(abs(found * (hidden[24:] != 0)).max() < 1e-4 for found in result.found)


def test_a_mask_works_though_no_sample_had_padding(quantize):
    graph = Graph()
    scores = graph.dense(graph.input("x", 1, 12, 16), normal(12, 16) / 3)
    hidden = graph.apply("SUB", np.float32(1), graph.input("mask", 1, 1, 12))
    masked = graph.apply("ADD", scores, graph.apply("MUL", hidden, np.float32(-1e9)))
    graph.outputs["y"] = graph.softmax(masked)
    shown = np.ones((48, 1, 12), np.float32)
    shown[24:, :, 7:] = 0
    assert quantize(graph, {"x": normal(48, 12, 16), "mask": shown}).decibels() > 27


def test_a_spectrum_stays_in_float_until_its_logarithm(quantize):
    graph = Graph()
    power = graph.apply("SQUARE", graph.input("x", 1, 8, 32))
    bands = graph.dense(power, np.eye(32, dtype=np.float32) + np.eye(32, k=1, dtype=np.float32))
    graph.outputs["y"] = graph.dense(graph.apply("LOG", bands), normal(4, 32))
    result = quantize(graph, {"x": normal(48, 8, 32) * np.geomspace(1, 1e-3, 32, dtype="f4")})
    assert "LOG stays in float" in result.file.notices
    assert result.file.types("FULLY_CONNECTED") == ["FLOAT32", "INT8"]
    assert result.decibels() > 28


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("effort", ["fast", "best"])
def test_dead_channels_keep_their_bias_and_dead_layers_load(quantize, mode, effort):
    graph, weights = Graph(), normal(8, 16) * np.float32([1e-20, 0, 1e-9, 1, 1, 1, 1, 1])[:, None]
    x = graph.input("x", 1, 16)
    silent = graph.dense(x, normal(8, 16, seed=1), np.full(8, -99, np.float32), RELU)
    graph.outputs["y"] = graph.apply("ADD", graph.dense(x, weights, np.full(8, 5, "f4")), silent)
    result = quantize(graph, {"x": normal(64, 16)}, "--quantize", mode, "--effort", effort)
    assert all(abs(found[:, :3] - 5).max() < 0.2 for found in result.found)


def test_int16_pixels_are_shuffled_without_floats(quantize):
    graph, options = Graph(), schema.DepthToSpaceOptionsT()
    options.blockSize = 2
    phases = graph.convolution(graph.input("x", 1, 8, 8, 8), normal(12, 1, 1, 8))
    graph.outputs["y"] = graph.apply(
        "DEPTH_TO_SPACE", phases, shape=(1, 16, 16, 3), options=options
    )
    result = quantize(graph, images(16), "--quantize", "int16x8")
    assert result.file.types("TRANSPOSE") == ["INT16"]
    assert result.decibels() > 40


def test_a_long_sum_does_not_overflow(quantize):
    graph, depth = Graph(), 100_000
    graph.outputs["y"] = graph.dense(graph.input("x", 1, depth), np.ones((2, depth), np.float32))
    levels = np.float32([0, 0.3, 0.6, 1] * 2)[:, None].repeat(depth, 1)
    assert quantize(graph, {"x": levels}, "--effort", "fast").decibels() > 35


@pytest.mark.parametrize(
    ("mode", "edge"),
    [
        ("int8", "int8"),
        ("int8", "uint8"),
        ("int8", "int16"),
        ("int16x8", "int16"),
        ("int16x8", "uint8"),
    ],
)
def test_inputs_and_outputs_can_be_integers(quantize, mode, edge):
    flags = ["--quantize", mode, "--input-type", edge, "--output-type", edge]
    result = quantize(network(), images(), *flags)
    [signature] = result.summary["signatures"]
    assert [port["element_type"] for port in signature["inputs"] + signature["outputs"]] == [
        edge
    ] * 2
    assert result.decibels() > 28
    if mode.startswith(edge):
        assert set(result.summary["operators"]) == {"CONV_2D"}


def test_integer_edges_take_the_place_of_a_file_s_conversions(litesmith, quantize, tmp_path):
    first, path = quantize(network(), images()), tmp_path / "edges.tflite"
    flags = ["--input-type", "int8", "--output-type", "int8", "--json"]
    summary = json.loads(litesmith("convert", first.file.path, "-o", path, *flags).stdout)
    assert summary["operators"] == {"CONV_2D": 3}
    assert decibels(answers(path, images(4)), answers(first.file.path, images(4))) > 60


def test_a_stated_input_range_sets_the_scale(quantize):
    result = quantize(network(), images(), "--input-type", "uint8", "--input-range", "x=-51,76.5")
    [port] = result.summary["signatures"][0]["inputs"]
    assert port["quantization"] == {"scale": 0.5, "zero_point": 102}


def test_signatures_store_shared_weights_once(litesmith, tmp_path):
    graphs, weights = [Graph("one"), Graph("other")], normal(128, 256)
    for graph, activation in zip(graphs, (0, RELU), strict=True):
        graph.outputs["y"] = graph.dense(graph.input("x", 1, 256), weights, activation=activation)
    source, path = write(tmp_path / "float.tflite", *graphs), tmp_path / "model.tflite"
    samples, flags = {"x": np.cumsum(normal(200, 256), 1)}, ["--quantize", "int8"]
    for graph, gain in zip(graphs, (1, 2), strict=True):
        np.save(tmp_path / f"{graph.key}.npy", samples["x"] * gain)
        flags += ["--calibration", f"{graph.key}={tmp_path / graph.key}.npy"]
    litesmith("convert", source, "-o", path, *flags)
    assert path.stat().st_size < 1.5 * weights.size
    for graph in graphs:
        found, expected = (answers(file, samples, key=graph.key) for file in (path, source))
        assert decibels(found, expected) > 25


def test_only_sensitive_layers_are_raised_to_a_stated_fidelity(quantize):
    graph = Graph()
    calm = graph.dense(graph.input("x", 1, 16, 64), normal(64, 64) / 8, activation=RELU)
    calm = graph.dense(calm, normal(64, 64, seed=1) / 8)
    lifted = graph.apply("ADD", calm, np.full(64, 300, np.float32) * np.sign(normal(64)))
    graph.outputs["y"] = graph.apply("SIN", lifted)
    samples = {"x": normal(64, 16, 64)}
    assert quantize(graph, samples).decibels() < 15
    result = quantize(graph, samples, "--min-sqnr", "25")
    assert result.decibels() > 25 - 1.5
    assert "INT8" in result.file.types("FULLY_CONNECTED")
    assert "to keep the fidelity" in result.file.notices


def test_a_fidelity_out_of_reach_is_an_error(litesmith, tmp_path):
    source, path = write(tmp_path / "float.tflite", network()), tmp_path / "model.tflite"
    np.savez(tmp_path / "samples.npz", **images(16))
    flags = ["--min-sqnr", "150", "--calibration", tmp_path / "samples.npz"]
    done = litesmith("convert", source, "-o", path, *flags, status=3)
    assert "short of the 150 dB" in done.stderr
    assert not path.exists()


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_the_example_keeps_the_stated_fidelity_and_its_accuracy(litesmith, tmp_path, mode):
    samples, path = {"image": np.load(FASHION / "samples.npz")["image"][:64]}, tmp_path / "m.tflite"
    np.savez(tmp_path / "samples.npz", **samples)
    flags = ["--quantize", mode, "--calibration", tmp_path / "samples.npz", "--json"]
    summary = json.loads(litesmith("convert", FASHION / "model", "-o", path, *flags).stdout)
    [fidelity], expected = summary["fidelity"], np.load(FASHION / "answers.npz")["probabilities"]
    assert fidelity["samples"] == 64
    for resolver in KERNELS.values():
        found = decibels(answers(path, samples, resolver), expected[:64])
        assert found == pytest.approx(fidelity["sqnr_db"], abs=1.5)
    chosen = answers(path, dict(np.load(FASHION / "samples.npz"))).argmax(1)
    assert (chosen == expected.argmax(1)).mean() > 0.98


def float_fixtures():
    """Those of one signature with finite float inputs, each with its first call."""
    for family in sorted(RECORDED.iterdir()):
        for case in Case.read_index(family):
            if not (case.kept or case.refused or case.signatures):
                call = case.read_calls(family)[0]
                floats = [each for each in call.inputs.values() if each.dtype == np.float32]
                if floats and all(each.size and np.isfinite(each).all() for each in floats):
                    yield pytest.param(family, case, call, id=f"{family.name}/{case.name}")


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize(("family", "case", "call"), list(float_fixtures()))
def test_litert_runs_each_fixture_as_faithfully_as_stated(
    litesmith, tmp_path, family, case, call, mode
):
    path, data = tmp_path / "model.tflite", tmp_path / "samples.npz"
    np.savez(data, **{name: values[None] for name, values in call.inputs.items()})
    flags = [*case.flags(), "--quantize", mode, "--calibration", data, "--no-verify", "--json"]
    summary = json.loads(litesmith("convert", family / case.model, "-o", path, *flags).stdout)
    for kernels, resolver in KERNELS.items():
        interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
        outputs = interpreter.get_signature_runner("serving_default")(**call.inputs)
        for fidelity in summary["fidelity"]:
            found, expected = outputs[fidelity["output"]], call.outputs[fidelity["output"]]
            finite = np.isfinite(expected)
            if found.shape == expected.shape and expected[finite].any():
                # Kernels round differently, and one call has few elements to average that over.
                least = min(fidelity["sqnr_db"], 40) - 8
                assert decibels(found[finite], expected[finite]) > least, (fidelity, kernels)
