"""A sparse file is smaller than the dense one, and answers as it does in LiteRT."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from layers import (
    File,
    convolution,
    decibels,
    dense,
    depthwise,
    embedding,
    normal,
    product,
    transposed,
    volume,
)


def pruned(*shape, block=(1, 1), kept=0.12):
    """Blocks span the first axis and the last. The mask leaves negative zeros, as training does."""
    blocks = [shape[0] // block[0], *shape[1:-1], shape[-1] // block[1]]
    mask = np.random.default_rng(shape).random(blocks) < kept
    return normal(*shape) * mask.repeat(block[0], 0).repeat(block[1], -1)


LAYERS = {
    "dense": dense(pruned(64, 256)),
    "dense 1x4": dense(pruned(64, 256, block=(1, 4))),
    "dense 1x16": dense(pruned(64, 256, block=(1, 16))),
    "dense 8x1": dense(pruned(64, 256, block=(8, 1))),
    "dense too deep for its kernel": dense(pruned(8, 4160, block=(1, 16))),
    "convolution": convolution(pruned(32, 3, 3, 32)),
    "convolution 4x4": convolution(pruned(32, 3, 3, 32, block=(4, 4))),
    "depthwise": depthwise(pruned(1, 9, 9, 96)),
    "transposed": transposed(pruned(16, 3, 3, 64)),
    "volume": volume(pruned(17, 1, 2, 16, 16)),
    "product": product(pruned(2, 64, 64)),
    "embedding": embedding(pruned(128, 64)),
}
# XNNPACK would leave these unpacked, since it does not take what reads their floats.
WIDENED = {
    "fp16": ["transposed", "volume", "product", "embedding"],
    "dynamic": ["transposed", "volume", "product"],
    "int8": ["volume"],
    "int16x8": ["volume"],
}


def both(litesmith, folder, operator, mode=None):
    source, samples = folder / "float.tflite", folder / "samples.npz"
    operator.write(source)
    np.savez(samples, **{name: each[None] for name, each in operator.inputs().items()})
    flags = ["--quantize", mode, "--effort", "fast"] if mode else []
    flags += ["--calibration", samples] * (mode in ("int8", "int16x8"))
    return (
        File.converted(litesmith, source, folder / "dense.tflite", *flags),
        File.converted(litesmith, source, folder / "sparse.tflite", *flags, "--sparse"),
    )


# These constants are stored as activations are: in int16, or with a zero point.
UNLIKE_WEIGHTS = [("embedding", "int8"), ("embedding", "int16x8"), ("product", "int16x8")]
CASES = [(name, mode) for name in LAYERS for mode in [None, *WIDENED]]


@pytest.mark.parametrize(("name", "mode"), [case for case in CASES if case not in UNLIKE_WEIGHTS])
def test_answers_are_the_dense_file_s(litesmith, tmp_path, name, mode):
    operator = LAYERS[name]
    full, sparse = both(litesmith, tmp_path, operator, mode)
    if name in WIDENED.get(mode, []):
        assert "stay dense" in sparse.notices
        assert sparse.path.read_bytes() == full.path.read_bytes()
        return
    assert sparse.path.stat().st_size < 0.85 * full.path.stat().st_size
    calls = [operator.inputs()] * 2
    expected = full.answers(calls)["without XNNPACK"]
    # Integer kernels may round a sum to the next level.
    least = 45 if mode in ("dynamic", "int8") else 80
    for kernels, found in sparse.answers(calls).items():
        assert decibels(found, expected) > least, kernels
    assert decibels(operator.in_litesmith(litesmith, sparse.path), expected[0]) > least


@pytest.mark.parametrize(
    ("name", "mode", "block", "has_kernel"),
    [
        ("dense", None, [], True),
        ("dense 1x4", None, [4], True),
        ("dense 1x16", "int8", [16], True),
        ("dense 1x16", "dynamic", [16], True),
        ("dense 8x1", None, [8], False),
        ("convolution 4x4", "fp16", [4, 4], False),
    ],
)
def test_the_block_is_the_one_that_was_pruned(litesmith, tmp_path, name, mode, block, has_kernel):
    _, sparse = both(litesmith, tmp_path, LAYERS[name], mode)
    weights = sparse.largest_constant()
    levels = weights.sparsity.dimMetadata[len(weights.shape) :]
    assert [level.denseSize for level in levels] == block
    assert len(sparse.operators("DENSIFY")) == (not has_kernel)


def test_too_few_zeros_stay_dense(litesmith, tmp_path):
    full, sparse = both(litesmith, tmp_path, dense(pruned(64, 256, kept=0.9)))
    assert sparse.path.read_bytes() == full.path.read_bytes()
    assert "enough zeros" in sparse.notices


def test_run_rounds_as_the_sparse_int8_kernel_does(litesmith, tmp_path):
    operator = dense(pruned(2048, 64, block=(1, 16), kept=0.25))
    _, sparse = both(litesmith, tmp_path, operator, "int8")
    assert not sparse.operators("DENSIFY")
    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(str(sparse.path), experimental_op_resolver_type=kernels)
    expected = interpreter.get_signature_runner()(**operator.inputs())["r0"]
    np.testing.assert_array_equal(operator.in_litesmith(litesmith, sparse.path)[0], expected)
