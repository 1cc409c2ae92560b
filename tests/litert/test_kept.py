"""Flex and custom operators are written as TensorFlow's converter writes them."""

from itertools import groupby

import pytest
from ai_edge_litert import schema_py_generated as schema

from case import RECORDED, Case
from kept import kept_operators

FAMILY = RECORDED / "custom"
CASES = {case.name: case for case in Case.read_index(FAMILY) if case.kept}


def converted(litesmith, folder, case):
    path = folder / "model.tflite"
    litesmith("convert", FAMILY / case.model, "-o", path, *case.flags())
    return path.read_bytes()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_operators_and_shapes_are_tensorflows(litesmith, tmp_path, case):
    file = converted(litesmith, tmp_path, case)
    assert kept_operators(file) == case.kept

    graph = schema.ModelT.InitFromPackedBuf(file).subgraphs[0]
    for call in case.read_calls(FAMILY):
        for index, answer in zip(graph.outputs, call.outputs.values(), strict=True):
            tensor = graph.tensors[index]
            sizes = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
            pairs = zip([] if sizes is None else sizes, answer.shape, strict=True)
            assert all(declared in (-1, size) for declared, size in pairs)


def test_independent_flex_operators_form_one_group(litesmith, tmp_path):
    model = schema.ModelT.InitFromPackedBuf(converted(litesmith, tmp_path, CASES["flex"]))
    codes = [model.operatorCodes[each.opcodeIndex] for each in model.subgraphs[0].operators]
    groups = [is_flex for is_flex, _ in groupby(bool(code.customCode) for code in codes)]
    assert groups == [False, True, False]
