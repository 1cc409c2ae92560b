"""Narrow weights give the float layer's answers in LiteRT, as nearly as their width allows."""

import json

import numpy as np
import pytest
from layers import (
    TYPES,
    File,
    convolution,
    decibels,
    dense,
    depthwise,
    embedding,
    normal,
    product,
    transposed,
    volume,
)

# Each layer, and the type of its weights under `int4`.
LAYERS = {
    "dense": (dense(normal(24, 64)), "INT4"),
    "dense without blocks": (dense(normal(24, 50)), "INT4"),
    "dense of odd depth": (dense(normal(24, 51)), "INT8"),
    "dense of few units": (dense(normal(3, 512)), "INT4"),
    "pointwise": (convolution(normal(24, 1, 1, 64)), "INT4"),
    "convolution": (convolution(normal(16, 3, 3, 8)), "INT4"),
    "dilated": (convolution(normal(16, 3, 3, 8), dilation=2), "INT4"),
    "dilated to one channel": (convolution(normal(1, 3, 3, 128), dilation=2), "INT4"),
    "grouped": (convolution(normal(16, 3, 3, 8), groups=2), "INT4"),
    "depthwise": (depthwise(normal(1, 5, 5, 48)), "INT8"),
    "transposed": (transposed(normal(8, 3, 3, 16)), "INT8"),
    "volume": (volume(normal(17, 1, 2, 8, 6)), "INT8"),
    "product": (product(normal(2, 32, 24)), "INT8"),
    "embedding": (embedding(normal(40, 64)), "INT4"),
    "embedding without blocks": (embedding(normal(60, 18)), "INT4"),
    "wide embedding": (embedding(normal(5, 800)), "INT4"),
}
# Each mode's type, and the decibels that rounding normal numbers to it leaves, less a margin.
MODES = {
    "fp16": ("FLOAT16", 68),
    "bf16": ("BFLOAT16", 50),
    "dynamic": ("INT8", 35),
    "int4": ("INT4", 15),
}


def convert(litesmith, folder, operator, *flags):
    [expected] = operator.in_litert(folder / "float.tflite")
    path = folder / "narrow.tflite"
    return File.converted(litesmith, folder / "float.tflite", path, *flags), expected


def recipe(folder, **settings):
    path = folder / "recipe.json"
    path.write_text(json.dumps({"version": 1, "rules": [settings]}))
    return path


def assert_faithful(file, operator, expected, least):
    for kernels, [found] in file.answers([operator.inputs()]).items():
        assert decibels(found, expected) > least, kernels


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_in_every_mode(litesmith, tmp_path, name, mode):
    (operator, narrowest), (dtype, least) = LAYERS[name], MODES[mode]
    file, expected = convert(litesmith, tmp_path, operator, "--quantize", mode)
    assert TYPES[file.largest_constant().type] == (narrowest if mode == "int4" else dtype)
    assert_faithful(file, operator, expected, least)

    # The engine and the reader take the file too.
    [theirs] = file.answers([operator.inputs()])["without XNNPACK"]
    [ours] = operator.in_litesmith(litesmith, file.path)
    assert decibels(ours, theirs) > 35
    again = File.converted(litesmith, file.path, tmp_path / "again.tflite")
    assert again.largest_constant().type == file.largest_constant().type
    [kept] = again.answers([operator.inputs()])["without XNNPACK"]
    np.testing.assert_allclose(kept, theirs, atol=1e-4)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["dense", "pointwise", "convolution", "grouped", "depthwise"])
def test_losing_xnnpack_is_told(litesmith, tmp_path, name, mode):
    file, _ = convert(litesmith, tmp_path, LAYERS[name][0], "--quantize", mode)
    assert "XNNPACK" in file.notices or file.is_delegated()
    if mode in ("fp16", "dynamic") or (mode == "int4" and name in ("dense", "pointwise")):
        assert file.is_delegated() and not file.notices


def test_blocks_hold_what_one_scale_loses(litesmith, tmp_path):
    """Half of the inputs are large and have small weights."""
    factors = np.repeat(np.float32([1, 0.02]), 32)
    operator = dense(normal(24, 64) * factors)
    operator.operands[0].values /= factors
    file, expected = convert(litesmith, tmp_path, operator, "--quantize", "int4")
    assert file.largest_constant().quantization.details.blockSize == 32
    assert_faithful(file, operator, expected, 7)
    with_xnnpack, without = file.answers([operator.inputs()]).values()
    assert decibels(with_xnnpack, without) > 60


@pytest.mark.parametrize("name", ["dense", "convolution", "embedding"])
def test_weights_only_leave_activations_exact(litesmith, tmp_path, name):
    """Weights that are whole numbers up to 127 lose nothing, so nor may the answer."""
    make = {"dense": dense, "convolution": convolution, "embedding": embedding}[name]
    weights = np.round(normal(*{"convolution": (16, 3, 3, 8)}.get(name, (24, 64))) * 20)
    weights.reshape(len(weights), -1)[:, 0] = 127
    rules = recipe(tmp_path, precision="dynamic", weights_only=True)
    file, expected = convert(litesmith, tmp_path, make(weights), "--recipe", rules)
    assert TYPES[file.largest_constant().type] == "INT8"
    assert_faithful(file, make(weights), expected, 110)


@pytest.mark.parametrize(("mode", "gain"), [("dynamic", 3), ("int4", 3)])
def test_errors_cancel_on_positive_inputs(litesmith, tmp_path, mode, gain):
    operator, found = convolution(normal(16, 3, 3, 16)), {}
    operator.operands[0].values = np.abs(operator.operands[0].values) + 1
    for effort in ("fast", "best"):
        flags = ["--quantize", mode, "--effort", effort]
        file, expected = convert(litesmith, tmp_path, operator, *flags)
        found[effort] = decibels(file.answers([operator.inputs()])["with XNNPACK"], expected)
    assert found["best"] > found["fast"] + gain


@pytest.mark.parametrize(
    ("mode", "factor", "reason"),
    [("fp16", 1e5, "overflow"), ("fp16", 1e-7, "underflow"), ("dynamic", np.inf, "infinity")],
)
def test_weights_that_do_not_fit_stay_float32(litesmith, tmp_path, mode, factor, reason):
    operator = embedding(normal(40, 64) * np.float32(factor))
    file, expected = convert(litesmith, tmp_path, operator, "--quantize", mode)
    assert reason in file.notices
    for [found] in file.answers([operator.inputs()]).values():
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("factor", [1e-9, 1e7])
def test_blocks_give_way_where_their_scales_would_not_fit(litesmith, tmp_path, factor):
    operator = embedding(normal(40, 64) * np.float32(factor))
    file, expected = convert(litesmith, tmp_path, operator, "--quantize", "int4")
    assert_faithful(file, operator, expected, 15)


@pytest.mark.parametrize(
    "flags",
    [
        ["--quantize", "fp16"],
        ["--quantize", "bf16"],
        ["--sparse"],
        ["--quantize", "fp16", "--sparse"],
    ],
)
def test_narrow_and_sparse_sources_can_be_quantized(litesmith, tmp_path, flags):
    weights = normal(32, 3, 3, 16)
    operator = convolution(weights * (np.abs(weights) > 1.2))
    source, expected = convert(litesmith, tmp_path, operator, *flags)
    file = File.converted(litesmith, source.path, tmp_path / "int8.tflite", "--quantize", "dynamic")
    assert file.types("CONV_2D", 1) == ["INT8"]
    assert_faithful(file, operator, expected, 35)


@pytest.mark.parametrize("mode", ["fp16", "dynamic"])
def test_a_wide_depthwise_window_is_split_and_stays_narrow(litesmith, tmp_path, mode):
    operator, (dtype, least) = depthwise(normal(1, 7, 7, 48)), MODES[mode]
    file, expected = convert(litesmith, tmp_path, operator, "--quantize", mode)
    windows = [list(operands[1].shape[1:3]) for operands in file.operators("DEPTHWISE_CONV_2D")]
    assert sum(map(np.prod, windows)) == 49 and max(map(np.prod, windows)) <= 25
    assert set(file.types("DEQUANTIZE")) == {dtype}
    assert_faithful(file, operator, expected, least)


@pytest.mark.parametrize("flags", [("--target", "gpu"), ("--runtime-version", "1.9")])
def test_a_wide_depthwise_window_stays_whole_without_xnnpack(litesmith, tmp_path, flags):
    file, _ = convert(litesmith, tmp_path, depthwise(normal(1, 7, 7, 48)), *flags)
    assert len(file.operators("DEPTHWISE_CONV_2D")) == 1
