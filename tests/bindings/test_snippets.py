"""The manual's Python runs as it is written, on the example."""

import shutil

import numpy as np
import pytest
from example import ANSWERS, IMAGES, MODEL, in_litert, snippets

import litesmith


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "model", "model.keras":
        shutil.copytree(MODEL, name)


def run(page, **names):
    names["numpy"] = np
    exec(snippets(page)[0], names)
    return names


def assert_close(outputs):
    assert np.abs(outputs["probabilities"] - ANSWERS).mean() < 0.01


def test_the_package():
    assert_close(run("docs/python.md", x_train=IMAGES, x_test=IMAGES)["outputs"])


def test_the_migrated_script():
    assert run("README.md")["lite"] is litesmith.lite
    assert_close(in_litert(run("docs/migration.md")["tflite_model"], image=IMAGES))


def test_saved_samples():
    run("docs/calibration.md", x_train=IMAGES)
    converted = litesmith.convert("model", quantize="int8", calibration="samples.npz")
    assert_close(in_litert(converted.content, image=IMAGES))


def test_saved_inputs_and_answers():
    run("docs/commands.md", batch=IMAGES)
    run("docs/checking.md", stem=IMAGES, block1=IMAGES, block2=IMAGES, probabilities=1 - ANSWERS)
    with pytest.raises(litesmith.CheckError, match="probabilities"):
        litesmith.verify("model", inputs="in.npz", expect="out.npz")
