"""LiteRT runs each operator at the limits that the table states, and as legalized beyond them."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from conftest import KERNELS, PROGRAM


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    subprocess.run([PROGRAM.parent / "examples/kernels", folder], check=True)
    return sorted(folder.glob("*.tflite"))


def check(path, kernels):
    """Compares with our engine's answers to the case before it was legalized."""
    arrays = dict(np.load(path.with_suffix(".npz")))
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    inputs = [(port, arrays[port["name"]]) for port in interpreter.get_input_details()]
    for port, value in inputs:
        interpreter.resize_tensor_input(port["index"], value.shape, strict=True)
    interpreter.allocate_tensors()
    for port, value in inputs:
        if value.size:
            interpreter.set_tensor(port["index"], value)
    interpreter.invoke()
    for port in interpreter.get_output_details():
        expected, tolerance = arrays[port["name"]], arrays["tolerance"]
        assert tuple(port["shape"]) == expected.shape
        if not expected.size:
            continue
        found = interpreter.get_tensor(port["index"])
        if port["quantization"][0]:
            np.testing.assert_allclose(found.astype(int), expected, 0, tolerance)
        elif expected.dtype.kind in "fc":
            np.testing.assert_allclose(found, expected, *[min(tolerance, 4e-3)] * 2)
        else:
            np.testing.assert_array_equal(found.astype(expected.dtype), expected)


@pytest.mark.parametrize("kernels", KERNELS)
def test_every_case_gives_the_engines_answers(cases, kernels):
    failures = []
    for path in cases:
        try:
            check(path, KERNELS[kernels])
        except (AssertionError, RuntimeError, ValueError) as error:
            failures.append(f"{path.stem}: {error}")
    assert cases
    assert not failures, "\n".join(failures)
