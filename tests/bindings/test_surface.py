"""What users depend on, a line for each thing, beside the snapshots in tests/surface."""

import enum
import inspect
import json
import os
import re
import subprocess

import numpy as np
import pytest
from example import IMAGES, MODEL, PROGRAM, RECORDED, ROOT

import litesmith
from litesmith import _native


def flags(_):
    return [f"{command} {flag}" for command, all in _native.flags() for flag in all]


NAMED = ("operators", "metadata", "shapes", "rewrites")


def json_fields(folder):
    def fields(value, path):
        yield path
        if isinstance(value, list):
            for item in value:
                yield from fields(item, f"{path}[]")
        # The keys of these are names from the model.
        elif isinstance(value, dict) and not path.endswith(NAMED):
            for key, item in value.items():
                yield from fields(item, f"{path}.{key}")

    np.save(folder / "few.npy", IMAGES[:12])
    unsupported = RECORDED / "containers/unsupported_operator.pb"
    for line in [
        f"convert {MODEL} --quantize int8 --calibration few.npy --input-type int8 -o int8.tflite",
        f"convert {MODEL} --target micro -o float.tflite",
        f"convert {unsupported}",
        f"calibrate {MODEL} --calibration few.npy -o stats",
        "inspect int8.tflite --target micro",
        "inspect float.tflite --target gpu",
        f"inspect {unsupported}",
        "run float.tflite --inputs one.npy",
        "bench float.tflite",
        f"verify float.tflite --against {MODEL}",
        "inspect float.tflite --wire",
        f"report int8.tflite --against {MODEL} -o page.html",
        f"opt {MODEL} --passes recognize -o model.mlir",
        "opt --list-passes",
        "ops",
    ]:
        np.save(folder / "one.npy", IMAGES[:1])
        done = subprocess.run([PROGRAM, *line.split(), "--json"], cwd=folder, capture_output=True)
        printed = json.loads(done.stdout)
        assert ("error" in printed) == (line == f"convert {unsupported}"), done.stderr
        yield from fields(printed, line.split()[0])


def rust(_):
    """As rustfmt leaves the source, an item starts a line, and its members are indented."""
    sources = ROOT / "crates/litesmith/src"
    uses = re.findall(r"^pub use ([^;]+);", (sources / "lib.rs").read_text(), re.M)
    exported = {name for use in uses for name in re.findall(r"(\w+)\s*(?:[,}]|$)", use)}
    item = re.compile(r"^((?:#\[.*\n)*)((?:pub|impl)\b[^{;]*)(?:;|\{\}|\{\n((?s:.*?))^\})", re.M)
    for path in sources.rglob("*.rs"):
        text = re.sub(r"^ *//.*\n", "", path.read_text(), flags=re.M)
        for attributes, head, body in item.findall(text):
            head = _one_line(head)
            if declared := re.match(r"pub (struct|enum|trait|type|fn|const) (\w+)", head):
                kind, name = declared.groups()
            elif declared := re.match(r"impl(?:<.*?>)? (?:.* for )?(\w+)", head):
                kind, name = "impl", declared[1]
            if not declared or name not in exported:
                continue
            if kind != "impl" or " for " in head:
                yield re.sub(r"\(.*", "", head) if kind == "struct" else head
            for derived in re.findall(r"derive\((.*)\)", attributes):
                yield from (f"impl {trait} for {name}" for trait in derived.split(", "))
            if "non_exhaustive" in attributes:
                yield f"{name}: non_exhaustive"
            member = {
                "struct": r"^    (pub \w+: .*),",
                "enum": r"^    (\w.*),",
                "impl": r"^    (pub (?:const )?fn [^{]*|pub const [^=]*)",
            }.get(kind, "(?!)")
            yield from (f"{name}: {_one_line(x)}" for x in re.findall(member, body, re.M))


def _one_line(code):
    line = " ".join(code.split()).replace("( ", "(").replace(", )", ")").rstrip(",")
    return line.replace("(mut self", "(self")


def python(_, owner=litesmith, path="litesmith"):
    if inspect.ismodule(owner):
        names = owner.__all__
    elif issubclass(owner, enum.Enum):
        names = owner.__members__
    else:
        ours = [kind for kind in owner.__mro__ if kind.__module__.startswith("litesmith")]
        names = {name for kind in ours for name in (*vars(kind), *inspect.get_annotations(kind))}
        names = [name for name in names if name[0] != "_" or name in ("__init__", "__call__")]
        bases = (kind.__name__ for kind in owner.__mro__[1:])
        yield from (f"{path} is {name}" for name in bases if name.endswith("Error"))
    for name in names:
        member, where = getattr(owner, name, None), f"{path}.{name}"
        if inspect.isfunction(member) or inspect.ismethod(member):
            signature = inspect.signature(member)
            bare = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
            yield f"{where}{inspect.Signature(bare)}"
            continue
        yield where
        is_ours = inspect.isclass(member) and member.__module__.startswith("litesmith")
        if is_ours or inspect.ismodule(member):
            yield from python(_, member, where)


@pytest.mark.parametrize("surface", [flags, json_fields, rust, python])
def test_the_surface_is_as_recorded(surface, tmp_path):
    path, found = ROOT / f"tests/surface/{surface.__name__}.txt", set(surface(tmp_path))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text("".join(f"{line}\n" for line in sorted(found)))
    recorded = set(path.read_text().splitlines())
    assert recorded - found == set(), "these have changed or gone, which may break users"
    assert found - recorded == set(), "these are new; run .ci/snapshots to record them"
