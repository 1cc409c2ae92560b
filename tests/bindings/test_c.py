"""The C API: its example, and what a careless caller gets."""

import ctypes
import json
import subprocess

import numpy as np
from example import ANSWERS, IMAGES, MODEL, PROGRAM, ROOT

CAPI = ROOT / "crates/capi"
REFUSED, USAGE = 1, 2


def test_the_example_converts_and_classifies(tmp_path):
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{CAPI / 'include'}"]
    library = [f"-L{PROGRAM.parent}", f"-Wl,-rpath,{PROGRAM.parent}", "-llitesmith_c"]
    program = tmp_path / "classify"
    subprocess.run(
        ["cc", *flags, CAPI / "examples/classify.c", *library, "-o", program], check=True
    )
    np.save(samples := tmp_path / "samples.npy", IMAGES[:40])

    def run(model):
        command = [program, model, samples, tmp_path / "out.tflite"]
        return subprocess.run(command, input=IMAGES[50].tobytes(), capture_output=True)

    name, *numbers = run(MODEL).stdout.split()
    assert name == b"probabilities"
    np.testing.assert_allclose(np.array(numbers, float), ANSWERS[50], atol=0.05)
    failed = run("absent")
    assert failed.returncode == REFUSED and b'cannot read "absent"' in failed.stderr


def test_bad_arguments_get_a_status_and_a_reason(tmp_path):
    c = ctypes.CDLL(str(PROGRAM.parent / "liblitesmith_c.so"))
    c.litesmith_last_error.restype = c.litesmith_model_signatures.restype = ctypes.c_char_p
    none, one = ctypes.c_size_t(0), ctypes.c_size_t(1)
    source, out = bytes(MODEL), bytes(tmp_path / "out.tflite")
    text, model, outputs = ctypes.c_char_p(), ctypes.c_void_p(), ctypes.c_void_p(1)

    def fails(status, expected, phrase):
        assert (status, phrase in c.litesmith_last_error()) == (expected, True)

    fails(c.litesmith_convert(None, out, None, none, None), USAGE, b"is null")
    fails(c.litesmith_convert(source, b"\xff", None, none, None), USAGE, b"UTF-8")
    flag = ctypes.byref(ctypes.c_char_p(b"--quantise=int8"))
    fails(c.litesmith_convert(source, out, flag, one, None), USAGE, b"--quantize")
    assert c.litesmith_convert(source, out, None, none, ctypes.byref(text)) == 0
    assert json.loads(text.value)["bytes"] == (tmp_path / "out.tflite").stat().st_size
    c.litesmith_text_free(text)

    assert c.litesmith_model_load(out, None, none, ctypes.byref(model)) == 0
    assert json.loads(c.litesmith_model_signatures(model))[0]["inputs"][0]["name"] == "image"
    fails(c.litesmith_model_run(model, None, None, none, ctypes.byref(outputs)), REFUSED, b"image")
    assert outputs.value is None
    fails(c.litesmith_model_run(None, None, None, none, ctypes.byref(outputs)), USAGE, b"`model`")
    c.litesmith_outputs_free(outputs)
    c.litesmith_model_free(model)
