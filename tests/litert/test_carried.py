"""LSTMs, loops, branches and variables in integers, against TensorFlow's float answers."""

import numpy as np
import pytest
from layers import File, decibels

from case import RECORDED, Case

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def convert(litesmith, folder, name, *flags):
    """Calibrates on normal numbers, as the recorded inputs are. Gives the recorded calls too."""
    family = RECORDED / name.split("/")[0]
    [case] = (case for case in Case.read_index(family) if f"{family.name}/{case.name}" == name)
    calls, random = case.read_calls(family), np.random.default_rng(0)
    samples = {key: random.normal(size=(96, *x.shape)) for key, x in calls[-1].inputs.items()}
    np.savez(folder / "samples.npz", **samples)
    if "int8" in flags or "int16x8" in flags:
        flags += ("--calibration", folder / "samples.npz")
    path = folder / "model.tflite"
    return File.converted(litesmith, family / case.model, path, *case.flags(), *flags), calls


def expected(calls):
    return np.array([min(call.outputs.items())[1] for call in calls])


def assert_faithful(file, calls, least):
    for kernels, found in file.answers([call.inputs for call in calls]).items():
        assert decibels(found, expected(calls)) > least, kernels


@pytest.mark.parametrize("name", ["last_step", "bidirectional", "keras_2_time_major"])
def test_an_int8_lstm_forgets_the_last_call(litesmith, tmp_path, name):
    file, calls = convert(litesmith, tmp_path, f"lstm/{name}", "--quantize", "int8")
    assert set(file.types(LSTM)) == {"INT8"}
    assert_faithful(file, calls, 28)
    again = File.converted(litesmith, file.path, tmp_path / "again.tflite")
    for each in (file, again):
        for first, _, third in each.answers([call.inputs for call in [*calls, calls[0]]]).values():
            np.testing.assert_array_equal(first, third)


def test_an_int8_lstm_takes_any_length(litesmith, tmp_path):
    file, calls = convert(litesmith, tmp_path, "lstm/stacked_at_any_length", "--quantize", "int8")
    assert file.types(LSTM) == ["INT8", "INT8"]
    assert_faithful(file, calls, 20)


def test_an_int8_lstm_runs_on_a_microcontroller(litesmith, tmp_path):
    flags = ["--quantize", "int8", "--target", "micro"]
    file, calls = convert(litesmith, tmp_path, "lstm/last_step", *flags)
    found = file.answers_in_micro([call.inputs for call in calls * 2])
    assert decibels(found[:2], expected(calls)) > 28
    np.testing.assert_array_equal(found[:2], found[2:])


@pytest.mark.parametrize(
    ("mode", "types", "least"),
    [
        ("fp16", ["FLOAT32", "FLOAT32"], 60),
        ("dynamic", ["FLOAT32", "INT8"], 32),
        ("int4", ["FLOAT32", "INT8"], 32),
        ("int16x8", ["FLOAT32", "FLOAT32"], 38),
    ],
)
def test_an_lstm_in_other_modes(litesmith, tmp_path, mode, types, least):
    file, calls = convert(litesmith, tmp_path, "layered/lstm", "--quantize", mode)
    assert file.types(LSTM, 0) + file.types(LSTM, 1) == types
    assert len(file.operators("DEQUANTIZE")) >= 8 or "INT8" in types
    assert_faithful(file, calls, least)


@pytest.mark.parametrize(("mode", "dtype"), [("int8", "INT8"), ("int16x8", "INT16")])
@pytest.mark.parametrize("name", ["loop", "branch", "streaming"])
def test_nothing_between_the_ends_is_float(litesmith, tmp_path, name, mode, dtype):
    file, calls = convert(litesmith, tmp_path, f"layered/{name}", "--quantize", mode)
    assert set(file.types("FULLY_CONNECTED")) == {dtype}
    assert set(file.types("ASSIGN_VARIABLE", 1)) <= {dtype}
    assert len(file.operators("DEQUANTIZE")) == 1
    assert_faithful(file, calls, 27)


@pytest.mark.parametrize("mode", ["fp16", "dynamic"])
@pytest.mark.parametrize("name", ["loop", "branch"])
def test_weights_inside_bodies_are_narrow(litesmith, tmp_path, name, mode):
    plain, _ = convert(litesmith, tmp_path, f"layered/{name}")
    size = plain.path.stat().st_size
    file, calls = convert(litesmith, tmp_path, f"layered/{name}", "--quantize", mode)
    assert file.path.stat().st_size < size - 2000
    assert_faithful(file, calls, 35)


def test_a_streaming_model_keeps_its_state_on_a_microcontroller(litesmith, tmp_path):
    flags = ["--quantize", "int8", "--target", "micro"]
    file, calls = convert(litesmith, tmp_path, "layered/streaming", *flags)
    assert file.types("ASSIGN_VARIABLE", 1) == ["INT8"] * 4
    found = file.answers_in_micro([call.inputs for call in calls])
    assert decibels(found, expected(calls)) > 27
