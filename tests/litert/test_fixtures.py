"""Converted fixtures give TensorFlow's answers in LiteRT, under its names and in its order."""

import contextlib
import json
from collections import Counter

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from conftest import KERNELS

from case import RECORDED, Case, plain

CASES = [
    pytest.param(family, case, id=f"{family.name}/{case.name}")
    for family in sorted(RECORDED.iterdir())
    for case in Case.read_index(family)
    if not case.kept
]


def assert_agrees(found, expected, case, where):
    found = plain(found)
    assert found.shape == expected.shape, where
    assert found.dtype == expected.dtype or found.dtype.kind == expected.dtype.kind == "S", where
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, expected, where)
    elif case.elementwise:
        smallest = np.finfo(np.float32).tiny
        np.testing.assert_allclose(found, expected, case.tolerance, smallest, err_msg=where)
    else:
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(found, expected, 0, case.tolerance * largest, err_msg=where)


def count_operators(path):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    builtins = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    names = [
        code.customCode.decode() if code.customCode else builtins[code.builtinCode]
        for code in model.operatorCodes or []
    ]
    operators = (operator for graph in model.subgraphs for operator in graph.operators or [])
    return Counter(names[operator.opcodeIndex] for operator in operators)


def assert_order(path, key, call):
    """Mobile apps address tensors by position."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    [signature] = [each for each in model.signatureDefs if each.signatureKey.decode() == key]
    graph = model.subgraphs[signature.subgraphIndex]
    for side, arrays in vars(call).items():
        tensors = {port.name.decode(): port.tensorIndex for port in getattr(signature, side) or []}
        assert tensors.keys() == arrays.keys()
        listed = getattr(graph, side)
        assert list([] if listed is None else listed) == [tensors[name] for name in arrays]


def assert_dynamic_where_sizes_differ(runner, calls):
    """Python resizes any input, but an app may resize only what the file marks as dynamic."""
    for name, port in runner.get_input_details().items():
        sizes = zip(*(call.inputs[name].shape for call in calls), strict=True)
        declared = [seen[0] if len(set(seen)) == 1 else -1 for seen in sizes]
        assert list(port["shape_signature"]) == declared, name


def assert_partitions_predicted(litesmith, path):
    """Gives the number of XNNPACK's partitions in the first subgraph, the one that LiteRT lists."""
    inspection = json.loads(litesmith("inspect", path, "--target=xnnpack", "--json").stdout)
    first = (inspection["signatures"][0]["key"], False)
    partitions = inspection["delegation"]["partitions"]
    predicted = sum((each["signature"], each["nested"]) == first for each in partitions)
    interpreter = Interpreter(str(path))
    # The delegate has divided the graph even where the default sizes then fail.
    with contextlib.suppress(RuntimeError):
        interpreter.allocate_tensors()
    names = [operator["op_name"] for operator in interpreter._get_ops_details()]
    assert predicted == names.count("DELEGATE")
    return predicted


@pytest.mark.parametrize(("family", "case"), CASES)
def test_fixture(litesmith, tmp_path, family, case):
    path = tmp_path / "model.tflite"
    command = ["convert", family / case.model, "-o", path, *case.flags()]
    if case.refused:
        litesmith(*command, status=1)
        assert not path.exists()
        return
    summary = json.loads(litesmith(*command, "--json").stdout)
    assert summary["operators"] == count_operators(path)
    assert_partitions_predicted(litesmith, path)

    calls = case.read_calls(family)
    keyed = list(zip(case.signatures or ["serving_default"] * len(calls), calls, strict=True))
    for kernels, resolver in KERNELS.items():
        interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
        runners = {key: interpreter.get_signature_runner(key) for key in dict(keyed)}
        for key, runner in runners.items():
            assert_dynamic_where_sizes_differ(runner, [call for k, call in keyed if k == key])
        for number, (key, call) in enumerate(keyed):
            assert_order(path, key, call)
            outputs = runners[key](**call.inputs)
            for name, expected in call.outputs.items():
                assert_agrees(outputs[name], expected, case, f"call {number}, {name}, {kernels}")
