"""Files for microcontrollers run in the real TFLite Micro, in the arena that we state."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from itertools import takewhile

import board
import numpy as np
import pytest
from conftest import PROGRAM
from kernel_cases import LITERT, MICRO
from network import Network, tangle

from case import RECORDED, Case

INTEGERS = ["--input-type", "int8", "--output-type", "int8"]
PRECISIONS = {
    "float": [],
    "int8": ["--quantize", "int8", *INTEGERS],
    "int8 inside": ["--quantize", "int8"],
    "int16": ["--quantize", "int16x8", "--input-type", "int16", "--output-type", "int16"],
}


def convert(litesmith, folder, net, outputs, precision, target="micro"):
    source, path = net.write(folder / "source.tflite", *outputs), folder / "model.tflite"
    flags = PRECISIONS[precision]
    if flags:
        shape = (32, *net.shape(net.main.inputs[0]))
        np.savez(folder / "samples.npz", x=np.float32(net.random.normal(size=shape)))
        flags = [*flags, "--calibration", folder / "samples.npz", "--effort", "fast"]
    done = litesmith("convert", source, "-o", path, "--target", target, "--json", *flags)
    return path, json.loads(done.stdout)


def ours(litesmith, path, summary, values):
    inputs, outputs = path.with_name("inputs.npy"), path.with_name("outputs.npz")
    np.save(inputs, values)
    litesmith("run", path, "--target", "micro", "--inputs", inputs, "-o", outputs)
    with np.load(outputs) as found:
        return [found[port["name"]] for port in summary["signatures"][0]["outputs"]]


def first_input(summary):
    return summary["signatures"][0]["inputs"][0]


def chain():
    """Layers as a MobileNet begins, which the runtime's own planner places badly."""
    net = Network()
    x = net.conv(net.input(1, 32, 32, 3), 8, 3, stride=2)
    x = net.conv(net.conv(net.depthwise(x), 16), 16, 3, stride=2)
    return net, [net.softmax(net.dense(net.mean(net.conv(x, 32)), 4))]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("seed", range(3))
def test_a_planned_file_gives_our_answers_in_the_stated_arena(litesmith, tmp_path, seed, precision):
    net, outputs = tangle(seed)
    path, summary = convert(litesmith, tmp_path, net, outputs, precision)
    arena = board.arena(litesmith, path)
    assert arena["planned"] and arena["bytes"] == summary["arena_bytes"]
    assert arena["bytes"] == arena["tensor_bytes"] + arena["overhead_bytes"]
    values = board.noise(first_input(summary), net.random)
    [found] = board.answers(path, [[values]], arena["bytes"])
    for each, expected in zip(found, ours(litesmith, path, summary, values), strict=True):
        tolerance = 1e-4 * np.abs(expected).max() if precision == "float" else 0
        np.testing.assert_allclose(each, expected, 0, tolerance, strict=True)


@pytest.mark.parametrize("name", [name for name in MICRO if "near_a_tie" not in name])
def test_the_arena_of_another_writers_file_is_known(litesmith, tmp_path, name):
    operator, path = MICRO[name](0), tmp_path / "model.tflite"
    if name in LITERT:
        operator.in_litert(path)
    operator.write(path)
    assert not board.arena(litesmith, path)["planned"]


def test_a_chain_needs_room_for_its_largest_layer_only(litesmith, tmp_path):
    path, _ = convert(litesmith, tmp_path, *chain(), "int8")
    assert board.arena(litesmith, path)["tensor_bytes"] == 16 * 16 * (8 + 16)


def test_elementwise_operators_and_reshapes_work_in_place(litesmith, tmp_path):
    net = Network()
    x = net.softmax(net.reshape(net.elementwise("TANH", net.input(40, 50)), 50, 40))
    path, _ = convert(litesmith, tmp_path, net, [net.elementwise("MUL", x, x)], "float")
    assert board.arena(litesmith, path)["tensor_bytes"] == 40 * 50 * 4


def test_each_wide_branch_is_finished_before_the_next_begins(litesmith, tmp_path):
    net = Network()
    x = net.input(1, 8, 8, 1)
    wide = [net.conv(x, 64) for _ in range(3)]
    path, _ = convert(litesmith, tmp_path, net, [net.conv(y, 1, 3) for y in wide], "float")
    assert board.arena(litesmith, path)["tensor_bytes"] == 8 * 8 * 4 * (64 + 3)


def test_dense_weights_have_one_scale(litesmith, tmp_path):
    net = Network()
    path, _ = convert(litesmith, tmp_path, net, [net.dense(net.input(1, 64), 32)], "int8")
    tensors = board.unpacked(path).subgraphs[0].tensors
    [weights] = (tensor for tensor in tensors if list(tensor.shape) == [32, 64])
    assert len(weights.quantization.scale) == 1


def test_a_streaming_model_matches_over_a_thousand_calls(litesmith, tmp_path):
    net = Network()
    x = net.elementwise("TANH", net.dense(net.remember(net.input(1, 1, 1, 10), 3), 12))
    x = net.dense(net.remember(net.reshape(x, 1, 1, 1, 12), 5), 4)
    path, summary = convert(litesmith, tmp_path, net, [net.elementwise("LOGISTIC", x)], "int8")
    arena = board.arena(litesmith, path)
    assert arena["state_bytes"] == 2 * 10 + 4 * 12
    calls = [[board.noise(first_input(summary), net.random)] for _ in range(1000)]
    found = np.array([outputs[0] for outputs in board.answers(path, calls, arena["bytes"])])
    assert len(np.unique(found)) > 100
    command, frames = [PROGRAM.parent / "examples/stream", path], np.array(calls)
    done = subprocess.run(command, input=frames.tobytes(), capture_output=True)
    assert done.stdout == found.tobytes(), done.stderr


@pytest.mark.parametrize(
    "name",
    ["lstm/stateful", "state/read_write_read", "state/written_in_loop_and_branch"],
)
def test_state_and_control_flow_give_tensorflows_answers(litesmith, tmp_path, name):
    family, path = RECORDED / name.split("/")[0], tmp_path / "model.tflite"
    [case] = (case for case in Case.read_index(family) if f"{family.name}/{case.name}" == name)
    calls = case.read_calls(family)
    shapes = {name: values.shape for name, values in calls[0].inputs.items()}
    calls = list(takewhile(lambda c: all(x.shape == shapes[k] for k, x in c.inputs.items()), calls))
    flags = replace(case, input_shapes=shapes).flags()
    litesmith("convert", family / case.model, "-o", path, "--target", "micro", *flags)
    arena = board.arena(litesmith, path)
    found = board.answers(path, [list(call.inputs.values()) for call in calls], arena["bytes"])
    for outputs, call in zip(found, calls, strict=True):
        for each, expected in zip(outputs, call.outputs.values(), strict=True):
            np.testing.assert_allclose(each, expected, 1e-5, 1e-5)


def test_a_plan_is_made_again_or_dropped_when_a_file_is_converted(litesmith, tmp_path):
    path, summary = convert(litesmith, tmp_path, *tangle(0), "int8")
    litesmith("convert", path, "-o", tmp_path / "plain.tflite")
    assert board.has_plan(path) and not board.has_plan(tmp_path / "plain.tflite")
    again = tmp_path / "again.tflite"
    litesmith("convert", path, "-o", again, "--target", "micro")
    calls = [[board.noise(first_input(summary), np.random.default_rng(0))]]
    np.testing.assert_equal(board.answers(again, calls), board.answers(path, calls))


def test_vela_places_every_operator_on_an_ethos_u55(litesmith, tmp_path):
    path, summary = convert(litesmith, tmp_path, *chain(), "int8", target="ethos-u")
    assert not board.has_plan(path) and summary["arena_bytes"] is None
    vela = [sys.executable, "-m", "ethosu.vela", "--accelerator-config", "ethos-u55-128"]
    done = subprocess.run([*vela, "--output-dir", tmp_path, path], capture_output=True, text=True)
    assert re.search(r"CPU operators = 0 ", done.stdout), done.stdout + done.stderr
    litesmith("embed", tmp_path / "model_vela.tflite", "-o", tmp_path)
    assert "resolver.AddEthosU()" in (tmp_path / "model_vela_model.cc").read_text()
