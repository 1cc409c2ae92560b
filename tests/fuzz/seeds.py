"""Sound files of every kind that litesmith parses, each with the commands that read it."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from case import RECORDED, Case

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/fashion"
DEFINING = ROOT / "examples/own-operator"
STORED = ROOT / "crates/cli/tests/stored"
CASES = [
    (family, case)
    for family in sorted(RECORDED.iterdir())
    for case in Case.read_index(family)
    if not case.refused
]
CONVERT = ["convert", "-o=out.tflite"]
QUICK_INT8 = ["--quantize=int8", "--effort=fast", "--no-verify"]


@dataclass
class Seed:
    """The file to damage, and commands to run in the folder that it is in."""

    victim: Path
    commands: list[list[str]]


def copy(source: Path, folder: Path) -> Path:
    path = folder / ("victim" + source.suffix)
    return Path(shutil.copytree(source, path) if source.is_dir() else shutil.copy(source, path))


def fixture(folder: Path, random: Random, is_wanted: Callable[[Path], bool]) -> tuple[Path, Case]:
    """Copies a case's model, and writes its first call's inputs."""
    family, case = random.choice([each for each in CASES if is_wanted(each[0] / each[1].model)])
    inputs = {} if case.kept else case.read_calls(family)[0].inputs
    np.savez(folder / "in.npz", allow_pickle=False, **inputs)
    return copy(family / case.model, folder), case


def calling(model: str, case: Case) -> list[str]:
    return ["run", model, "--inputs=in.npz", *(f"--signature={k}" for k in case.signatures[:1])]


def source(*suffixes: str) -> Callable[[Path, Path, Random], Seed]:
    def make(_: Path, folder: Path, random: Random) -> Seed:
        model, case = fixture(folder, random, lambda path: path.suffix in suffixes)
        files = sorted(path for path in model.rglob("*") if path.is_file())
        graphs = [path for path in files if path.name in ("saved_model.pb", "config.json")]
        flags = random.choice([[], [], ["--quantize=dynamic"], ["--target=gpu"]])
        commands = [[*CONVERT, model.name, *case.flags(), *flags], calling("out.tflite", case)]
        return Seed(random.choice(graphs * 3 * len(files) + files or [model]), commands)

    return make


def written(command: str, name: str) -> Callable[[Path, Path, Random], Seed]:
    """What litesmith itself writes for a fixture."""

    def make(program: Path, folder: Path, random: Random) -> Seed:
        while not (folder / name).exists():
            model, case = fixture(folder, random, lambda _: True)
            modes = [[], ["--quantize=dynamic"], ["--quantize=int8", "--default-range=-4,4"]]
            flags = [*random.choice(modes), "--no-verify"] if command == "convert" else []
            words = [command, model.name, f"-o={name}", *case.flags(), *flags]
            subprocess.run([program, *words], cwd=folder, capture_output=True)
            shutil.rmtree(model) if model.is_dir() else model.unlink()
        looks = [
            ["inspect", "--wire"],
            ["opt"],
            ["inspect", "--target=micro"],
            ["report", "-o=out.html"],
        ]
        commands = [[*CONVERT, name], calling(name, case), [*random.choice(looks), name]]
        return Seed(folder / name, commands)

    return make


def beside_the_example(_: Path, folder: Path, random: Random) -> Seed:
    """The files that flags name."""
    images = np.load(EXAMPLE / "samples.npz")["image"][:2]
    np.savez(folder / "in.npz", image=images)
    np.save(folder / "in.npy", images)
    (folder / "labels.txt").write_text("".join(f"class {number}\n" for number in range(10)))
    (folder / "images").mkdir()
    image = "images/a." + random.choice(["png", "jpg", "bmp", "webp"])
    Image.fromarray(images[0, ..., 0].astype(np.uint8)).save(folder / image)
    shutil.copy(DEFINING / "ops.mlir", folder)
    for path in EXAMPLE / "recipe.json", STORED / "target-1.json", STORED / "version_1.stats":
        shutil.copy(path, folder)
    convert = [*CONVERT, str(EXAMPLE / "model")]
    uses = {
        "in.npz": [*convert, *QUICK_INT8, "--calibration=in.npz"],
        "in.npy": ["run", str(EXAMPLE / "model"), "--inputs=in.npy"],
        image: [*convert, *QUICK_INT8, "--calibration=images", "--normalize=0,1"],
        "ops.mlir": [*CONVERT, str(DEFINING / "model.onnx"), "--ops=ops.mlir"],
        "labels.txt": [*convert, "--no-verify", "--labels=labels.txt"],
        "recipe.json": [*convert, *QUICK_INT8[1:], "--recipe=recipe.json", "--calibration=in.npz"],
        "target-1.json": [*convert, "--no-verify", "--target=target-1.json"],
        "version_1.stats": [*convert, *QUICK_INT8, "--stats=version_1.stats"],
    }
    name = random.choice(list(uses))
    return Seed(folder / name, [uses[name]])


def archive(_: Path, folder: Path, random: Random) -> Seed:
    packing = random.choice(["zip", "tar", "gztar"])
    model = RECORDED / "containers/two_signatures"
    path = Path(shutil.make_archive(str(folder / "victim"), packing, model))
    return Seed(path, [[*CONVERT, path.name]])


KINDS = {
    "saved_model": source(""),
    "graph_def": source(".pb", ".pbtxt"),
    "keras": source(".keras"),
    "hdf5": source(".h5"),
    "onnx": source(".onnx"),
    "tflite": written("convert", "written.tflite"),
    "mlir": source(".mlir"),
    "stablehlo": source(".mlirbc"),
    "printed": written("opt", "written.mlir"),
    "flags": beside_the_example,
    "archive": archive,
}
