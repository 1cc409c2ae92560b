"""The example, the fixtures, and the build that the tests of the bindings use."""

import os
import re
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("LITESMITH", ROOT / "target/debug/litesmith"))
RECORDED = ROOT / "tests/fixtures/recorded"
MODEL = ROOT / "examples/fashion/model"
SAMPLES = ROOT / "examples/fashion/samples.npz"
IMAGES = np.load(SAMPLES)["image"].astype(np.float32)
ANSWERS = np.load(ROOT / "examples/fashion/answers.npz")["probabilities"]


def in_litert(content, **inputs):
    runner = Interpreter(model_content=content).get_signature_runner("serving_default")
    return runner(**inputs)


def snippets(page):
    """The Python code on a page of the manual."""
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
