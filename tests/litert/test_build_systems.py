"""Depfiles and completions, in the programs that read them."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import PROGRAM, ROOT

from case import RECORDED

EXAMPLE = ROOT / "examples/fashion"
AWKWARD = "my módel #1 $HOME a:b"
WEIGHTS = "variables/variables.data-00000-of-00001"


def run(*words, cwd):
    env = os.environ | {"PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rebuilds_after_a_change(build, product, sources, cwd):
    assert "wrote" in run(*build, cwd=cwd)
    for source in sources:
        assert "wrote" not in run(*build, cwd=cwd)
        os.utime(source, ns=(0, product.stat().st_mtime_ns + 1))
        assert "wrote" in run(*build, cwd=cwd)


@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("make", "Makefile", "out.tflite:\n\tsh convert.sh\n-include out.d\n"),
        (
            "ninja",
            "build.ninja",
            "rule convert\n  command = sh convert.sh\n  depfile = out.d\n"
            "build out.tflite: convert\n",
        ),
    ],
)
def test_shards_and_calibration_data_cause_a_rebuild(tmp_path, tool, name, text):
    shutil.copytree(EXAMPLE / "model", tmp_path / AWKWARD)
    shutil.copy(EXAMPLE / "samples.npz", tmp_path)
    flags = "--quantize int8 --effort fast --calibration samples.npz --no-verify"
    command = f"litesmith convert '{AWKWARD}' -o out.tflite --depfile out.d {flags}"
    (tmp_path / "convert.sh").write_text(command)
    (tmp_path / name).write_text(text)
    sources = [tmp_path / AWKWARD / WEIGHTS, tmp_path / "samples.npz"]
    rebuilds_after_a_change([tool], tmp_path / "out.tflite", sources, tmp_path)


def test_a_keras_folders_vocabularies_are_listed(tmp_path):
    shutil.unpack_archive(RECORDED / "keras_layers/categories.keras", tmp_path / "net", "zip")
    run("litesmith", "convert", "net", "--depfile", "out.d", cwd=tmp_path)
    vocabularies = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("vocabulary.txt")}
    assert vocabularies and vocabularies <= set((tmp_path / "out.d").read_text().split())


def test_a_path_that_make_would_run_is_refused(tmp_path):
    shutil.copytree(EXAMPLE / "model", tmp_path / "a;touch b")
    words = [PROGRAM, "convert", "a;touch b", "-o", "out.tflite", "--depfile", "out.d"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "would misread the path" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a;touch b"]


def test_the_manuals_cmake_recipe(tmp_path):
    manual = (ROOT / "docs/build-systems.md").read_text()
    recipe = re.search(r"```cmake\n(.*?)```", manual, re.DOTALL)[1]
    head = "cmake_minimum_required(VERSION 3.21)\nproject(example NONE)\n"
    (tmp_path / "CMakeLists.txt").write_text(head + recipe)
    shutil.copytree(EXAMPLE / "model", tmp_path / "model")
    run("cmake", "-G", "Ninja", "-B", "build", cwd=tmp_path)
    product, sources = tmp_path / "build/model.tflite", [tmp_path / "model" / WEIGHTS]
    rebuilds_after_a_change(["cmake", "--build", "build"], product, sources, tmp_path)


def test_bash_completes_a_flag(tmp_path):
    script = """source <(litesmith completions bash)
    COMP_WORDS=(litesmith convert --no-v) COMP_CWORD=2
    _litesmith litesmith --no-v convert
    echo "${COMPREPLY[@]}"
    """
    assert run("bash", "-c", script, cwd=tmp_path).split() == ["--no-verify"]
