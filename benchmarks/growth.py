"""Shows how a conversion's time grows with operators, weights and samples, as a Markdown table.

Needs numpy and an idle machine. Exits with 1 if a tenfold step takes over 12 times as long.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

MOST_GROWTH = 12
# How often each size runs in a round. Short runs vary more.
REPEATS = [10, 3, 1]
WIDTH = 16
EXAMPLE = Path(__file__).parents[1] / "examples/fashion"
FLOAT = b"\x30\x01"
RANDOM = np.random.default_rng(0)

Flags = list[str | Path]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: bytes | str) -> bytes:
    """A protobuf field that has a length."""
    body = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(body)) + body


def shape(*sizes: int) -> bytes:
    return b"".join(field(2, b"\x08" + varint(size)) for size in sizes)


def node(name: str, op: str, *inputs: str, **attributes: bytes) -> bytes:
    """A NodeDef. Operators other than constants and placeholders compute in float32."""
    attributes = attributes or {"T": FLOAT}
    entries = (field(5, field(1, key) + field(2, value)) for key, value in attributes.items())
    return field(1, name) + field(2, op) + b"".join([*(field(3, x) for x in inputs), *entries])


def weights(name: str, *sizes: int) -> bytes:
    values = RANDOM.standard_normal(sizes, np.float32) / np.float32(sizes[0] ** 0.5)
    tensor = b"\x08\x01" + field(2, shape(*sizes)) + field(4, values.tobytes())
    return node(name, "Const", dtype=FLOAT, value=field(8, tensor))


def layer(name: str, source: str, width: int = WIDTH) -> Iterator[bytes]:
    """Three operators."""
    yield weights(f"{name}/w", width, width)
    yield weights(f"{name}/b", width)
    yield node(f"{name}/product", "MatMul", source, f"{name}/w")
    yield node(f"{name}/sum", "BiasAdd", f"{name}/product", f"{name}/b")
    yield node(name, "Tanh", f"{name}/sum")


def graph(path: Path, nodes: Iterator[bytes], width: int = WIDTH, library: bytes = b"") -> Flags:
    with path.open("wb") as file:
        file.write(field(1, node("0", "Placeholder", dtype=FLOAT, shape=field(7, shape(1, width)))))
        file.writelines(field(1, each) for each in nodes)
        file.write(field(2, library))
    return [path]


def chain(path: Path, operators: int) -> Flags:
    layers = (layer(str(at + 1), str(at)) for at in range(operators // 3))
    return graph(path, itertools.chain.from_iterable(layers))


def fan(path: Path, operators: int, width: int = WIDTH) -> Flags:
    """Layers that all read the input, and are summed."""
    names = [f"branch{at}" for at in range(operators // 4)]
    total = node("total", "AddN", *names, T=FLOAT, N=b"\x18" + varint(len(names)))
    layers = (layer(name, "0", width) for name in names)
    return graph(path, itertools.chain(*layers, [total]), width)


def nested(path: Path, operators: int) -> Flags:
    """Each function calls the one before it ten times. The first has two operators."""

    def function(name: str, nodes: list[bytes], result: str) -> bytes:
        x, y = (field(1, argument) + b"\x18\x01" for argument in "xy")
        signature = field(1, field(1, name) + field(2, x) + field(3, y))
        body = b"".join(field(3, each) for each in nodes)
        return field(1, signature + body + field(4, field(1, "y") + field(2, result)))

    def call(name: str, callee: str, argument: str) -> bytes:
        return field(1, name) + field(2, callee) + field(3, argument)

    depth = len(str(operators)) - 1
    library = function("f0", [node("a", "Sin", "x"), node("b", "AddV2", "a:y:0", "x")], "b:z:0")
    for level in range(depth):
        calls = [call(f"c{at}", f"f{level}", f"c{at - 1}:y:0" if at else "x") for at in range(10)]
        library += function(f"f{level + 1}", calls, "c9:y:0")
    return graph(path, iter([call("y", f"f{depth}", "0")]), library=library)


def heavy(path: Path, megabytes: int) -> Flags:
    """A chain would forget its input at some depth, and from there on be checked on more calls."""
    return fan(path, 4 * megabytes, 512)


def calibrated(path: Path, samples: int) -> Flags:
    data = path.with_suffix(".npy")
    np.save(data, RANDOM.integers(0, 256, (samples, 28, 28, 1), np.uint8))
    return [EXAMPLE / "model", "--quantize=int8", "--calibration", data]


OPERATORS = [2_000, 20_000, 200_000]
SERIES: dict[str, tuple[Callable[[Path, int], Flags], list[int]]] = {
    "operators in a chain": (chain, OPERATORS),
    "operators in a fan": (fan, OPERATORS),
    "operators in nested functions": (nested, OPERATORS),
    "MiB of weights": (heavy, [8, 80, 800]),
    "calibration samples": (calibrated, [1_000, 10_000, 100_000]),
}


def measured(command: Flags) -> tuple[float, float]:
    """Seconds, and MiB of resident memory at the peak."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compared(commands: list[Flags], rounds: int) -> tuple[list[float], list[float]]:
    """Median seconds and peak MiB. The commands take turns, since a machine's speed drifts."""
    runs: list[list[tuple[float, float]]] = [[] for _ in commands]
    for _ in range(rounds):
        for own, command, repeats in zip(runs, commands, REPEATS, strict=True):
            own += [measured(command) for _ in range(repeats)]
    seconds = [statistics.median(each for each, _ in own) for own in runs]
    return seconds, [max(each for _, each in own) for own in runs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="*", default=[""], help="words of the rows to measure")
    parser.add_argument("--program", type=Path, default=Path("target/release/litesmith"))
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    arguments, worst = parser.parse_args(), 0.0
    print("| what grows | sizes | seconds | growth | peak MiB |\n|---|---|---|---|---|")
    for name, (make, sizes) in SERIES.items():
        if not any(word in name for word in arguments.series):
            continue
        # A child's peak memory starts from this process's, so the files are made in another.
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as maker:
            made = maker.map(make, [Path(folder, f"{size}.pb") for size in sizes], sizes)
            out = Path(folder, "out")
            commands = [[arguments.program, "convert", *flags, "-o", out] for flags in made]
            seconds, memory = compared(commands, arguments.rounds)
        growth = [later / earlier for earlier, later in itertools.pairwise(seconds)]
        worst = max(worst, *growth)
        figures: list[Sequence[float]] = [sizes, seconds, growth, memory]
        columns = zip(figures, [",", ".3g", ".1f", ".0f"], strict=True)
        cells = (" / ".join(format(each, style) for each in row) for row, style in columns)
        print(f"| {name} |", *(f"{cell} |" for cell in cells), flush=True)
    return worst > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
