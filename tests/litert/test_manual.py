"""Each command of the manual runs, on stand-ins for the files that it names."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import PROGRAM, ROOT
from PIL import Image

from case import RECORDED

EXAMPLE = ROOT / "examples/fashion"
STAND_INS = {
    "model": EXAMPLE / "model",
    "saved_model": EXAMPLE / "model",
    "pruned_model": EXAMPLE / "model",
    "kws": EXAMPLE / "model",
    "recipe.json": EXAMPLE / "recipe.json",
    "trained_model": RECORDED / "trained/toolkit",
    "model.keras": RECORDED / "keras_models/stored.keras",
    "model.h5": RECORDED / "keras_models/nested_h5.h5",
    "lambda.keras": RECORDED / "keras_models/lambda.keras",
    "model.mlirbc": RECORDED / "jax_models/activations.mlirbc",
    "model.onnx": RECORDED / "onnx_images/channels_last.onnx",
}
FROZEN = """
node { name: "image" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "logits" op: "Relu" input: "image" attr { key: "T" value { type: DT_FLOAT } } }
"""
# Other tests build, install and benchmark.
OURS = ("litesmith ", "vela ", "source ", "cd ")


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(OURS)]


@pytest.fixture(scope="module")
def stand_ins(litesmith, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name, path in STAND_INS.items():
        (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / name)
    images = np.load(EXAMPLE / "samples.npz")["image"][:16]
    for name in "photos", "shard0", "shard1":
        (folder / name).mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image[..., 0].astype(np.uint8)).save(folder / f"photos/{number}.png")
        np.save(folder / f"shard{number % 2}/{number}.npy", image[None])
    for name in "samples", "clips", "examples/fashion/samples":
        np.savez(folder / name, image=images)
    np.savez(folder / "in", image=images[:1])
    np.savez(folder / "clip", image=(images[:1] - 128).astype(np.int8))
    np.savez(folder / "out", probabilities=np.load(EXAMPLE / "answers.npz")["probabilities"][:1])
    (folder / "classes.txt").write_text("".join(f"class {number}\n" for number in range(10)))
    (folder / "frozen.pb").write_text(FROZEN)
    litesmith("convert", folder / "model", "-o", folder / "model.tflite")
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in sorted(ROOT.glob("docs/*.md")) if commands(page)],
    ids=lambda p: p.name,
)
def test_a_pages_commands_run(stand_ins, tmp_path, page):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    path = os.pathsep.join([str(PROGRAM.parent), f"{sys.prefix}/bin", os.environ["PATH"]])
    script = ["bash", "-exc", "\n".join(commands(page))]
    done = subprocess.run(
        script, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
