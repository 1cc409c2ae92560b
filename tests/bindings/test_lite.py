"""Scripts written for tf.lite, with LiteRT as the judge of what they make."""

import enum
import subprocess
import sys
import types

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT
from example import ANSWERS, IMAGES, MODEL, RECORDED, ROOT

import litesmith
from litesmith import LitesmithWarning, lite

# As TensorFlow's are: an enum of another class, and types that have a name.
TheirOptimize = enum.Enum("Optimize", {"DEFAULT": "DEFAULT"})
INT16X8 = lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8


def their_type(name):
    return types.SimpleNamespace(name=name)


def representative_data_gen():
    for image in IMAGES[100:140]:
        yield [image[None]]


def evaluate(interpreter):
    """The loop of TensorFlow's guides."""
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    answers = []
    for image in IMAGES[:20]:
        if source["dtype"] != np.float32:
            scale, zero_point = source["quantization"]
            image = np.round(image / scale + zero_point)
        interpreter.set_tensor(source["index"], image[None].astype(source["dtype"]))
        interpreter.invoke()
        answer = interpreter.tensor(result["index"])()[0].astype(np.float32)
        scale, zero_point = result["quantization"]
        answers.append((answer - zero_point) * (scale or 1))
    return np.array(answers)


@pytest.mark.parametrize(
    "settings, spec, stored, edges",
    [
        ({}, {}, "int8", np.float32),
        ({}, {"supported_types": [their_type("float16")]}, "float16", np.float32),
        ({"representative_dataset": representative_data_gen}, {}, "int32", np.float32),
        (
            {
                "representative_dataset": lite.RepresentativeDataset(representative_data_gen),
                "inference_input_type": their_type("uint8"),
                "inference_output_type": np.uint8,
            },
            {"supported_ops": [lite.OpsSet.TFLITE_BUILTINS_INT8]},
            "int32",
            np.uint8,
        ),
        (
            {"representative_dataset": lambda: ({"image": x[None]} for x in IMAGES[100:140])},
            {"supported_ops": [INT16X8]},
            "int16",
            np.float32,
        ),
    ],
    ids=["dynamic", "fp16", "int8", "integer only", "16x8"],
)
def test_the_guides_scripts_run(settings, spec, stored, edges):
    converter = lite.TFLiteConverter.from_saved_model(MODEL)
    converter.optimizations = [TheirOptimize.DEFAULT]
    vars(converter).update(settings)
    vars(converter.target_spec).update(spec)
    content = converter.convert()

    theirs, ours = LiteRT(model_content=content), lite.Interpreter(model_content=content)
    assert stored in {tensor["dtype"].__name__ for tensor in theirs.get_tensor_details()}
    assert ours.get_signature_list() == theirs.get_signature_list()
    assert theirs.get_signature_runner()
    for details in ("get_input_details", "get_output_details"):
        (expected,), (found,) = getattr(theirs, details)(), getattr(ours, details)()
        assert found["dtype"] == edges
        np.testing.assert_equal(found | {"index": 0}, expected | {"index": 0})
    for interpreter in (theirs, ours):
        noise = evaluate(interpreter) - ANSWERS[:20]
        assert np.sum(noise**2) < np.sum(ANSWERS[:20] ** 2) / 100


def test_version_1_gives_a_frozen_graph_uint8_edges():
    converter = lite.TFLiteConverter.from_frozen_graph(
        RECORDED / "containers/binary_graph.pb", ["x0"], ["y0"]
    )
    converter.inference_type = lite.constants.QUANTIZED_UINT8
    converter.quantized_input_stats = {converter.get_input_arrays()[0]: (100.0, 64.0)}
    converter.default_ranges_stats = (-6, 6)
    with pytest.warns(LitesmithWarning) as warned:
        interpreter = LiteRT(model_content=converter.convert())
    assert "computes in int8" in str(warned[0].message)
    assert interpreter.get_input_details()[0]["quantization"] == (1 / 64, 100)
    assert interpreter.get_output_details()[0]["dtype"] == np.uint8


@pytest.mark.filterwarnings("error")
def test_private_settings_are_heeded_or_warn():
    converter = lite.TFLiteConverter.from_saved_model(MODEL, ["serve"], {"serve"})
    converter.optimizations = {lite.Optimize.DEFAULT}
    converter.experimental_new_converter = True
    converter._experimental_lower_tensor_list_ops = False
    converter._experimental_calibrate_only = False
    converter._experimental_disable_per_channel = True
    converter.representative_dataset = lambda: [("serve", {"image": IMAGES[:20]})]
    converter.options["effort"] = "fast"
    tensors = litesmith.inspect(converter.convert()).tensors
    assert {group["granularity"] for group in tensors} == {None, "per_tensor"}
    assert converter.result.signatures[0]["key"] == "serve"

    for name, value in [
        ("_experimental_calibrate_only", True),
        ("experimental_new_converter", False),
        ("optimisations", [lite.Optimize.DEFAULT]),
        ("representative_dataset", representative_data_gen),
    ]:
        converter = lite.TFLiteConverter.from_saved_model(MODEL)
        setattr(converter, name, value)
        with pytest.warns(LitesmithWarning, match=f"{name}.* has no effect"):
            converter.convert()


def test_the_interpreter_resizes_and_refuses_as_litert_does(tmp_path):
    litesmith.convert(MODEL, path := tmp_path / "model.tflite")
    for interpreter in (LiteRT(model_path=str(path)), lite.Interpreter(model_path=path)):
        source = interpreter.get_input_details()[0]["index"]
        with pytest.raises(RuntimeError):
            interpreter.invoke()
        interpreter.allocate_tensors()
        for wrong in (IMAGES[:3], IMAGES[:1].astype(float)):
            with pytest.raises(ValueError):
                interpreter.set_tensor(source, wrong)
        interpreter.resize_tensor_input(source, [3, 28, 28, 1])
        interpreter.allocate_tensors()
        interpreter.tensor(source)()[...] = IMAGES[:3]
        interpreter.invoke()
        found = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_allclose(found, ANSWERS[:3], atol=1e-5)
        found = interpreter.get_signature_runner("serve")(image=IMAGES[:5])
        np.testing.assert_allclose(found["probabilities"], ANSWERS[:5], atol=1e-5)


def test_a_model_on_disk_needs_nothing_but_numpy():
    script = f"""
import sys, numpy
before = set(sys.modules)
from litesmith import lite
lite.Interpreter(model_content=lite.TFLiteConverter.from_saved_model({str(MODEL)!r}).convert())
added = {{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
assert added <= {{"litesmith", "numpy"}}, added
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "python", check=True)
