"""What quantization-aware models keep of their training, and the ranges that fill their gaps."""

import numpy as np
import pytest
from layers import File, decibels

from case import RECORDED, Case
from values import weights

FAMILY = RECORDED / "trained"
CASES = {case.name: case for case in Case.read_index(FAMILY)}


def convert(litesmith, folder, name, *flags):
    case, path = CASES[name], folder / "model.tflite"
    return File.converted(litesmith, FAMILY / case.model, path, *case.flags(), *flags)


def assert_faithful(file, name, least):
    for call in CASES[name].read_calls(FAMILY):
        for kernels, [found] in file.answers([call.inputs]).items():
            assert decibels(found, call.outputs["y0"]) > least, kernels


def test_scales_are_the_trained_ones(litesmith, tmp_path):
    file = convert(litesmith, tmp_path, "per_channel")
    [(images, filters, _)] = file.operators("CONV_2D")
    # Zero lies 107.1 steps above the start of the range from -2.1 to 2.9.
    np.testing.assert_allclose(images.quantization.scale, 5 / 255, 1e-6)
    assert images.quantization.zeroPoint == [107 - 128]
    limits = 1.3 * np.abs(weights(3, 3, 4, 5)).max((0, 1, 2))
    np.testing.assert_allclose(filters.quantization.scale, limits / 127, 1e-6)
    assert not file.notices


@pytest.mark.parametrize("mode", ["dynamic", "int8", "int16x8"])
def test_training_overrides_a_mode_and_needs_no_data(litesmith, tmp_path, mode):
    plain = convert(litesmith, tmp_path, "toolkit").path.read_bytes()
    assert convert(litesmith, tmp_path, "toolkit", "--quantize", mode).path.read_bytes() == plain


def test_fp16_keeps_the_model_in_float(litesmith, tmp_path):
    file = convert(litesmith, tmp_path, "per_channel", "--quantize", "fp16")
    assert not file.operators("QUANTIZE")
    assert_faithful(file, "per_channel", 40)


def test_integer_ends_have_the_trained_levels(litesmith, tmp_path):
    flags = ["--input-type", "int8", "--output-type", "int8"]
    file = convert(litesmith, tmp_path, "per_channel", *flags)
    assert not file.operators("QUANTIZE") and not file.operators("DEQUANTIZE")


def test_an_input_without_a_range_is_ranged_at_each_call(litesmith, tmp_path):
    file = convert(litesmith, tmp_path, "input_without_range")
    assert file.types("CONV_2D", 0) + file.types("CONV_2D", 1) == ["FLOAT32", "INT8"]
    assert "--input-range" in file.notices


def test_an_input_range_completes_a_model(litesmith, tmp_path):
    file = convert(litesmith, tmp_path, "input_without_range", "--input-range", "x0=-4,4")
    assert file.types("CONV_2D") == ["INT8"]
    assert_faithful(file, "input_without_range", 30)


def test_the_default_range_fills_only_gaps_and_lists_them(litesmith, tmp_path):
    file = convert(litesmith, tmp_path, "input_without_range", "--default-range", "-4,4")
    [(images, *_)], [[sums]] = file.operators("CONV_2D"), file.operators("DEQUANTIZE")
    np.testing.assert_allclose(images.quantization.scale, 8 / 255, 1e-6)
    np.testing.assert_allclose(sums.quantization.scale, 40 / 255, 1e-6)
    assert file.notices.endswith('range of "x0"')
    assert_faithful(file, "input_without_range", 30)


def test_weights_that_int8_cannot_hold_are_listed(litesmith, tmp_path):
    assert "symmetric levels" in convert(litesmith, tmp_path, "folded_in_training").notices


@pytest.mark.parametrize("name", ["per_channel", "weights_alone", "input_without_range", "toolkit"])
def test_a_microcontroller_gives_the_trained_answers(litesmith, tmp_path, name):
    file = convert(litesmith, tmp_path, name, "--target", "micro")
    [call, _] = CASES[name].read_calls(FAMILY)
    found = file.answers_in_micro([{"x0": image[None]} for image in call.inputs["x0"]])
    assert decibels(found[:, 0], call.outputs["y0"]) > 35


def test_calibration_completes_a_model(litesmith, tmp_path):
    np.savez(tmp_path / "samples.npz", x0=weights(32, 6, 6, 4))
    flags = ["--calibration", tmp_path / "samples.npz"]
    file = convert(litesmith, tmp_path, "input_without_range", *flags)
    [[sums]] = file.operators("DEQUANTIZE")
    np.testing.assert_allclose(sums.quantization.scale, 40 / 255, 1e-6)
    assert file.types("CONV_2D") == ["INT8"]
    assert_faithful(file, "input_without_range", 30)
