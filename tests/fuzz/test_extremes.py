"""Small files that ask for endless memory or work, a full disk, and an interrupt."""

import os
import resource
import signal
import subprocess

import numpy as np
import pytest
from fuzz import PROGRAM
from seeds import EXAMPLE

MOST_BYTES = 500 << 20
HANG = 300
FLOAT = "type: DT_FLOAT"
STRING = "type: DT_STRING"


def node(name, op, *inputs, key="node", **attributes):
    listed = "".join(f'input: "{each}" ' for each in inputs)
    pairs = (attributes or {"T": FLOAT}).items()
    entries = "".join(f'attr {{ key: "{key}" value {{ {value} }} }} ' for key, value in pairs)
    return f'{key} {{ name: "{name}" op: "{op}" {listed}{entries}}}\n'


def shape(*sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def constant(name, dtype, sizes, values, key="node"):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {shape(*sizes)} }} {values} }}"
    return node(name, "Const", key=key, dtype=f"type: {dtype}", value=tensor)


def integers(name, *values):
    return constant(name, "DT_INT32", [len(values)], " ".join(f"int_val: {n}" for n in values))


def placeholder(*sizes, dtype=FLOAT):
    return node("x", "Placeholder", dtype=dtype, shape=f"shape {{ {shape(*sizes)} }}")


def function(name, body, result, dtype="DT_FLOAT"):
    ports = f'input_arg {{ name: "x" {FLOAT} }} output_arg {{ name: "y" type: {dtype} }}'
    returned = f'ret {{ key: "y" value: "{result}" }}'
    return f'function {{ signature {{ name: "{name}" {ports} }} {body} {returned} }}\n'


def call(name, callee, argument, key="node_def"):
    return f'{key} {{ name: "{name}" op: "{callee}" input: "{argument}" }}\n'


def calling(callee, functions):
    return placeholder(1) + call("y", callee, "x", "node") + f"library {{ {functions} }}"


def doubling(depth):
    """Each function calls the next twice."""
    twice = (call("a", f"f{at + 1}", "x") + call("b", f"f{at + 1}", "a:y:0") for at in range(depth))
    functions = "".join(function(f"f{at}", body, "b:y:0") for at, body in enumerate(twice))
    last = function(f"f{depth}", node("a", "Sin", "x", key="node_def"), "a:y:0")
    return calling("f0", functions + last)


def adding(big):
    return placeholder(1) + big + node("y", "AddV2", "x", "big")


def filled(*sizes):
    one = constant("one", "DT_FLOAT", [], "float_val: 1")
    return adding(integers("sizes", *sizes) + one + node("big", "Fill", "sizes", "one"))


def uniform(*sizes, name="big"):
    return constant(name, "DT_FLOAT", sizes, "float_val: 1")


def pool(name, image, side, padding):
    lists = {"ksize": [1, side, side, 1], "strides": [1] * 4}
    lists = {key: f"list {{ i: {values} }}" for key, values in lists.items()}
    return node(name, "MaxPool", image, T=FLOAT, padding=f's: "{padding}"', **lists)


def comparing(words):
    return placeholder(1, dtype=STRING) + words + node("y", "Equal", "x", "words", T=STRING)


def one_word(name, *sizes):
    return constant(name, "DT_STRING", sizes, 'string_val: "a"')


def endless(start):
    always = constant("true", "DT_BOOL", [], "bool_val: true", "node_def")
    functions = function("always", always, "true:output:0", "DT_BOOL")
    functions += function("step", node("a", "Sin", "x", key="node_def"), "a:y:0")
    parts = {"cond": 'func { name: "always" }', "body": 'func { name: "step" }'}
    loop = node("loop", "While", start, T=f"list {{ {FLOAT} }}", **parts)
    one = constant("one", "DT_FLOAT", [1], "float_val: 1")
    graph = placeholder(1) + one + loop + node("y", "AddV2", "x", "loop")
    return graph + f"library {{ {functions} }}"


def in_mlir(body, ty="tensor<f32>"):
    return f"func.func @main(%x: tensor<f32>) -> {ty} {{\n{body}\nreturn %y : {ty}\n}}"


HUGE = "tensor<500000x500000xf32>"
REFUSED = {
    "a terabyte in MLIR": in_mlir(f"%y = stablehlo.constant dense<1.0> : {HUGE}", HUGE),
    "MLIR that calls itself": in_mlir("%y = func.call @main(%x) : (tensor<f32>) -> tensor<f32>"),
    "MLIR without end": in_mlir('%y = "a.b"() {c = ' + "[" * 100_000),
    "a terabyte of weights": adding(uniform(500_000, 500_000)),
    "a terabyte that is filled": filled(500_000, 500_000),
    "a terabyte of input": placeholder(500_000, 500_000) + node("y", "Sin", "x"),
    "a billion of one string": comparing(one_word("words", 10**9)),
    "a billion axes": placeholder(3)
    + constant("axes", "DT_INT32", [10**9], "int_val: 0")
    + node("y", "Sum", "x", "axes"),
    "a function that calls itself": calling("f", function("f", call("a", "f", "x"), "a:y:0")),
    "calls that double at each level": doubling(60),
    "messages without end": placeholder(1) + "library { " + "function { " * 100_000,
}
CONVERTED = {
    "gigabytes from one number": adding(uniform(20_000, 20_000)),
    "gigabytes that are filled": filled(20_000, 20_000),
    "a constant that takes hours to pool": adding(
        uniform(1, 4000, 4000, 1, name="image") + pool("big", "image", 3600, "VALID")
    ),
    "an input that takes hours to pool": placeholder(1, 2000, 2000, 1)
    + pool("y", "x", 1000, "SAME"),
    "an input that takes hours to normalize": placeholder(1, 1, 1, 2 * 10**6)
    + node("y", "LRN", "x", T=FLOAT, depth_radius=f"i: {10**6}"),
    "a string that is tiled": comparing(
        integers("times", 10**8)
        + one_word("word", 1)
        + node("words", "Tile", "word", "times", T=STRING)
    ),
    "an input of many strings": placeholder(10**8, dtype=STRING)
    + integers("first", 0)
    + node("y", "Gather", "x", "first", Tparams=STRING),
    "a loop without end": endless("x"),
    "a loop of constants without end": endless("one"),
}


def convert(folder, model, limit, most):
    return restricted([PROGRAM, "convert", model, "-o", folder / "out"], limit, most)


def restricted(command, limit, most):
    def restrict():
        # So that a write past the limit fails as it does on a full disk.
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(limit, (most, most))

    return subprocess.run(
        command, capture_output=True, text=True, timeout=HANG, preexec_fn=restrict
    )


def convert_text(folder, text):
    (folder / "graph.pbtxt").write_text(text)
    return convert(folder, folder / "graph.pbtxt", resource.RLIMIT_DATA, MOST_BYTES)


@pytest.mark.parametrize("name", REFUSED)
def test_an_impossible_model_is_refused_in_little_memory(tmp_path, name):
    done = convert_text(tmp_path, REFUSED[name])
    assert done.returncode == 1 and done.stderr.startswith("× "), done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", CONVERTED)
def test_a_model_that_is_too_costly_to_run_is_written_small_and_unchecked(tmp_path, name):
    done = convert_text(tmp_path, CONVERTED[name])
    assert done.returncode == 0 and "not checked" in done.stdout, done.stderr
    assert (tmp_path / "out").stat().st_size < 10_000


def test_a_constant_past_the_limit_is_not_run(tmp_path):
    (tmp_path / "graph.pbtxt").write_text(adding(uniform(200_000, 200_000)))
    np.save(tmp_path / "x.npy", np.ones(1, np.float32))
    command = [PROGRAM, "run", tmp_path / "graph.pbtxt", "--inputs", tmp_path / "x.npy"]
    done = restricted(command, resource.RLIMIT_DATA, MOST_BYTES)
    assert done.returncode == 1 and "[200000, 200000] is too large" in done.stderr, done.stderr


def test_a_full_disk_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    done = convert(tmp_path, EXAMPLE / "model", resource.RLIMIT_FSIZE, 20_000)
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_old_file_and_no_other(tmp_path, number):
    def heed_signals():
        for each in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(each, signal.SIG_DFL)

    # The depfile's draft is on disk while the command waits for a reader of this pipe.
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "out.d").write_text("old")
    command = [PROGRAM, "convert", EXAMPLE / "model", "-o", "pipe", "--depfile", "out.d"]
    process = subprocess.Popen(command, cwd=tmp_path, preexec_fn=heed_signals)
    while len(list(tmp_path.iterdir())) == 2 and process.poll() is None:
        os.sched_yield()
    # The draft is listed for removal just after it is made.
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    process.send_signal(number)
    assert process.wait(HANG) == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.d", "pipe"]
    assert (tmp_path / "out.d").read_text() == "old"
