"""`litesmith run` agrees with the runtimes' reference kernels: exactly, for integer results."""

import numpy as np
import pytest
from kernel_cases import LITERT, MICRO


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", LITERT)
def test_kernel(litesmith, tmp_path, name, seed):
    operator, path = LITERT[name](seed), tmp_path / "model.tflite"
    answers = operator.in_litert(path)
    for found, expected in zip(operator.in_litesmith(litesmith, path), answers, strict=True):
        if expected.dtype.kind in "fc":
            tolerance = 1e-5 * np.abs(expected).max()
            np.testing.assert_allclose(found, expected, 0, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", MICRO)
def test_micro_kernel(litesmith, tmp_path, name, seed):
    operator, path = MICRO[name](seed), tmp_path / "model.tflite"
    if name in LITERT:
        operator.in_litert(path)
    answers = operator.in_micro(path)
    ours = operator.in_litesmith(litesmith, path, "--target", "micro")
    for found, expected in zip(ours, answers, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
