"""The report's page, in headless Chromium."""

import shutil
import subprocess

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from conftest import PROGRAM, ROOT
from playwright.sync_api import sync_playwright

EXAMPLE = ROOT / "examples/fashion"
HOSTILE = '</script><img src=x onerror="document.title=1"><!-- /* scripts */'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def report(browser, folder, *words):
    """The page, which must load nothing else and raise no error."""
    path, events = folder / "report.html", []
    subprocess.run([PROGRAM, "report", *words, "-o", path], check=True)
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    for kind in ("pageerror", "console", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    return page


def rows(page):
    return [row.split("\t") for row in page.locator("#layers tbody tr").all_inner_texts()]


def residual_chain(path, count):
    """Operators that each add the last two results, and every tenth a cosine."""
    graph = schema.SubGraphT()
    graph.tensors, graph.operators = [], []
    for position in range(count + 1):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = HOSTILE if position == 7 else f"layer_{position}", [1, 250]
        graph.tensors.append(tensor)
    for position in range(count):
        operator = schema.OperatorT()
        operator.opcodeIndex = int(position % 10 == 0)
        operator.inputs = [position] if operator.opcodeIndex else [position, position - 1]
        operator.outputs = [position + 1]
        graph.operators.append(operator)
    graph.inputs, graph.outputs = [0], [count]
    model = schema.ModelT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    model.operatorCodes = [schema.OperatorCodeT(), schema.OperatorCodeT()]
    model.operatorCodes[1].builtinCode = schema.BuiltinOperator.COS
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def test_a_thousand_operators_can_be_searched_and_names_stay_text(browser, tmp_path):
    page = report(browser, tmp_path, residual_chain(tmp_path / "<b>chain.tflite", 1000))
    assert page.inner_text("h1") == "<b>chain.tflite"
    assert page.locator(".box").count() == 1002
    assert "3.00 kB" in page.inner_text("#totals")

    page.fill("#search", "layer_987")
    box, viewport = (page.locator(part).bounding_box() for part in (".box.chosen", "#viewport"))
    assert viewport["y"] < box["y"] < viewport["y"] + viewport["height"]
    assert "layer_987" in page.inner_text("#details")

    page.fill("#search", "onerror")
    assert HOSTILE in page.inner_text("#details")
    assert page.locator("img").count() == 0 and page.title().endswith("litesmith report")
    page.click("#more")
    assert len(rows(page)) == 1000


def results(path, image):
    """Each tensor that LiteRT computes, as real numbers, by name."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.get_signature_runner("serving_default")(image=image)
    found = {}
    for tensor in interpreter.get_tensor_details():
        scale, zero_point = tensor["quantization"]
        values = interpreter.get_tensor(tensor["index"]).astype(np.float64)
        found[tensor["name"]] = (values - zero_point) * (scale or 1)
    return found


def test_the_error_of_each_layer_is_what_litert_shows(browser, tmp_path):
    image = np.load(EXAMPLE / "samples.npz")["image"][:16]
    np.savez(tmp_path / "in.npz", image=image)
    plain, small = tmp_path / "float.tflite", tmp_path / "int8.tflite"
    flags = ["--quantize", "int8", "--effort", "fast", "--calibration", tmp_path / "in.npz"]
    subprocess.run([PROGRAM, "convert", EXAMPLE / "model", "-o", plain], check=True)
    subprocess.run([PROGRAM, "convert", EXAMPLE / "model", "-o", small, *flags], check=True)
    against = ["--against", EXAMPLE / "model", "--inputs", tmp_path / "in.npz"]
    page = report(browser, tmp_path, small, *against)

    figures = [float(row[-1].split()[0].replace("exact", "inf")) for row in rows(page)]
    assert figures == sorted(figures)
    expected, found = results(plain, image), results(small, image)
    names = [row.get_attribute("title") for row in page.locator("#layers tbody tr").all()]
    shared = [pair for pair in zip(names, figures, strict=True) if "Relu" in pair[0]]
    assert len(shared) == 3
    for name, figure in shared:
        noise = np.sum((expected[name] - found[name]) ** 2)
        assert figure == pytest.approx(10 * np.log10(np.sum(expected[name] ** 2) / noise), abs=1)
