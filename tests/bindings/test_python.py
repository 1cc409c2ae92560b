"""The package's own functions."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import typing

import numpy as np
import pytest
from example import ANSWERS, IMAGES, MODEL, PROGRAM, RECORDED, ROOT, in_litert

import litesmith
from litesmith import _flags, _options

FEW = IMAGES[:12]


def test_keywords_are_the_flags(tmp_path):
    np.save(tmp_path / "few.npy", FEW)
    flags = "--quantize int8 --effort fast --input-shape image=?,28,28,1 --input-type uint8"
    flags += " --input-range image=-1,254 --calibration few.npy -o theirs.tflite"
    subprocess.run([PROGRAM, "convert", MODEL, *flags.split()], cwd=tmp_path, check=True)
    result = litesmith.convert(
        MODEL,
        tmp_path / "ours.tflite",
        quantize="int8",
        effort="fast",
        input_shape={"image": (None, 28, 28, 1)},
        input_type=np.uint8,
        input_range={"image": (-1, 254)},
        calibration=FEW,
    )
    assert result.content == (tmp_path / "theirs.tflite").read_bytes()
    assert result.bytes == len(result.content)
    assert result.signatures[0]["inputs"][0]["quantization"] == {"scale": 1, "zero_point": 1}
    assert "uint8[?, 28, 28, 1]" in str(result)


@pytest.mark.parametrize(
    "command, keywords",
    [
        ("convert", _options.Converting),
        ("calibrate", _options.Calibrating),
        ("inspect", _options.Inspecting),
        ("verify", _options.Verifying),
        ("run", _options.Loading),
    ],
)
def test_every_flag_has_a_type(command, keywords):
    arguments = {"run": {"inputs"}}.get(command, {"calibration"})
    assert typing.get_type_hints(keywords).keys() == _flags.keywords(command) - arguments


def test_a_model_converts_in_memory_and_answers_as_tensorflow_did():
    content = litesmith.convert(MODEL).content
    model = litesmith.Model(content)
    for outputs in [model(FEW), model(image=FEW), model({"image": FEW.astype(float)})]:
        np.testing.assert_allclose(outputs["probabilities"], ANSWERS[:12], atol=1e-5)
    outputs = in_litert(content, image=FEW)
    np.testing.assert_allclose(outputs["probabilities"], ANSWERS[:12], atol=1e-5)
    assert litesmith.inspect(content).format == "tflite"
    checked = litesmith.verify(content, inputs=FEW, expect={"probabilities": ANSWERS[:12]})
    assert checked.outputs[0]["max_difference"] < 1e-5
    with pytest.raises(litesmith.CheckError):
        litesmith.verify(content, inputs=FEW, expect={"probabilities": ANSWERS[1:13]})


def test_strings_and_state_cross_over():
    lookup = litesmith.Model(RECORDED / "state/integers_to_strings")
    (port,) = lookup.signatures[0]["inputs"]
    outputs = lookup(np.zeros([size or 1 for size in port["shape"]], int))
    assert any(isinstance(output.flat[0], bytes) for output in outputs.values())

    model = litesmith.Model(RECORDED / "lstm/stateful")
    steps = np.ones([size or 1 for size in model.signatures[0]["inputs"][0]["shape"]])
    (first,), (second,) = model(steps).values(), model(steps).values()
    model.reset()
    np.testing.assert_array_equal(*model(steps).values(), first)
    assert not np.array_equal(first, second)
    runs = litesmith.calibrate(RECORDED / "lstm/stateful", [litesmith.Run([steps] * 3)] * 2)
    assert [(found["samples"], found["calls"]) for found in runs.signatures] == [(2, 6)]


def test_every_form_of_data_gives_the_same_statistics(tmp_path):
    def reusing_one_buffer():
        buffer = np.empty_like(FEW[0])
        for buffer[...] in FEW:
            yield buffer

    np.savez_compressed(tmp_path / "a.npz", image=np.asfortranarray(FEW[:7], ">f8"))
    np.save(tmp_path / "b.npy", FEW[7:, None].astype(np.uint8))
    expected = litesmith.calibrate(MODEL, FEW)
    assert expected.signatures[0]["samples"] == 12
    for data in [
        {"image": np.asfortranarray(FEW[::-1], float)},
        list(FEW),
        ([image[None]] for image in FEW),
        (("serve", {"image": image}) for image in FEW),
        reusing_one_buffer,
        tmp_path,
        [tmp_path / "a.npz", litesmith.Data(FEW[7:], signature="serving_default")],
    ]:
        assert litesmith.calibrate(MODEL, data) == expected
    halves = [litesmith.calibrate(MODEL, half) for half in (FEW[:5], FEW[5:])]
    assert halves[1].merge(halves[0]) == expected
    options = {"quantize": "int8", "effort": "fast"}
    from_data = litesmith.convert(MODEL, calibration=FEW, **options)
    assert litesmith.convert(MODEL, stats=halves, **options).content == from_data.content


def test_each_signature_takes_its_own_data():
    path = RECORDED / "containers/two_signatures"
    rng, parts = np.random.default_rng(0), []
    for count, signature in enumerate(litesmith.inspect(path).signatures, 3):
        shapes = {
            port["name"]: [size or 1 for size in port["shape"]] for port in signature["inputs"]
        }
        arrays = {name: rng.normal(size=[count, *shape]) for name, shape in shapes.items()}
        parts.append(litesmith.Data(arrays, signature["key"]))
    assert [found["samples"] for found in litesmith.calibrate(path, parts).signatures] == [3, 4]
    assert len(litesmith.convert(path, quantize="int8", calibration=parts).fidelity) >= 2


def test_errors_have_the_type_of_their_cause(tmp_path):
    with pytest.raises(litesmith.FileError, match="absent"):
        litesmith.convert("absent")
    with pytest.raises(litesmith.UnsupportedError) as caught:
        litesmith.convert(RECORDED / "containers/unsupported_operator.pb")
    assert "--allow-flex" in caught.value.help
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(TypeError, match="did you mean 'quantize'"):
        litesmith.convert(MODEL, quantise="int8")
    with pytest.raises(TypeError, match="as a string"):
        litesmith.convert(MODEL, runtime_version=2.20)
    with pytest.raises(litesmith.OptionsError, match="int16x8"):
        litesmith.convert(MODEL, quantize="int9")
    with pytest.raises(litesmith.OptionsError, match='the recipe "recipe"'):
        litesmith.convert(MODEL, recipe={"version": 1, "rules": [{}]})
    with pytest.raises(litesmith.ArraysError, match='"image" holds NaN in sample 1 '):
        litesmith.calibrate(MODEL, [FEW[0], FEW[1] * np.nan])
    with pytest.raises(litesmith.ArraysError, match="no calibration samples"):
        litesmith.calibrate(MODEL, [])

    def failing():
        yield from FEW
        raise KeyError("the user's own")

    with pytest.raises(KeyError, match="the user's own"):
        litesmith.convert(MODEL, tmp_path / "out", quantize="int8", calibration=failing())
    assert list(tmp_path.iterdir()) == []


def test_long_work_lets_other_threads_run_and_stops_on_ctrl_c(tmp_path):
    # No Python code runs for these samples, so only a thread that gets the GIL can end the work.
    np.lib.format.open_memmap(tmp_path / "many.npy", "w+", np.uint8, (2_000_000, 28, 28, 1))
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    started = threading.Event()
    interrupt = threading.Thread(
        target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True
    )
    interrupt.start()
    with pytest.raises(KeyboardInterrupt):
        litesmith.convert(
            MODEL,
            tmp_path / "out.tflite",
            quantize="int8",
            calibration=np.load(tmp_path / "many.npy", mmap_mode="r"),
            progress=lambda stage, done, total: done == 10 and started.set(),
        )
    assert [path.name for path in tmp_path.iterdir()] == ["many.npy"]


def test_the_package_carries_the_command():
    def run(*words):
        command = [sys.executable, "-m", "litesmith", *words]
        return subprocess.run(command, cwd=ROOT / "python", capture_output=True, text=True)

    assert run("--version").stdout == f"litesmith {litesmith.__version__}\n"
    assert (run("inspect", "absent").returncode, run("inspect").returncode) == (1, 2)
