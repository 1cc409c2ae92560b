"""Converts SavedModels with litesmith and with TensorFlow, and prints a Markdown table.

Needs the packages of tests/fixtures/requirements.txt and ai-edge-litert, and an idle machine.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from engine import random_inputs

SECONDS_OF_CALLS = 3


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def operator_count(file: Path) -> int:
    model = schema.Model.GetRootAs(file.read_bytes())
    return sum(model.Subgraphs(i).OperatorsLength() for i in range(model.SubgraphsLength()))


def caller(file: Path) -> Callable[[], object]:
    """One call in LiteRT, with XNNPACK on one thread."""
    runner = Interpreter(str(file), num_threads=1).get_signature_runner("serving_default")
    inputs = random_inputs(file)
    return lambda: runner(**inputs)


def latencies(files: list[Path]) -> list[float]:
    """The median of each file's calls. They take turns, so that noise hits all alike."""
    callers, rounds = [caller(file) for file in files], []
    deadline = time.perf_counter() + SECONDS_OF_CALLS
    while time.perf_counter() < deadline:
        rounds.append([seconds(call) for call in callers])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def measure(program: Path, model: Path, folder: Path) -> list[tuple[float, float]]:
    """Ours and TensorFlow's: seconds to convert, operators, and milliseconds for a call."""
    ours, theirs = folder / "ours.tflite", folder / "theirs.tflite"

    def convert() -> None:
        subprocess.run([program, "convert", model, "-o", ours], check=True, capture_output=True)

    def convert_with_tensorflow() -> None:
        theirs.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(model)).convert())

    times = statistics.median(seconds(convert) for _ in range(3)), seconds(convert_with_tensorflow)
    our_call, their_call = latencies([ours, theirs])
    return [
        times,
        (operator_count(ours), operator_count(theirs)),
        (1e3 * our_call, 1e3 * their_call),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="SAVED_MODEL")
    parser.add_argument("--program", type=Path, default=Path("target/release/litesmith"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = {m.name: measure(arguments.program, m, Path(folder)) for m in arguments.models}

    print("| model | seconds to convert | operators | ms for a call |\n|---|---|---|---|")
    for name, row in rows.items():
        print(f"| {name} |", *(f"{ours:.3g} / {theirs:.3g} |" for ours, theirs in row))
    columns = zip(*rows.values(), strict=True)
    means = [statistics.geometric_mean(a / b for a, b in column) for column in columns]
    print("| geometric mean of the ratios |", *(f"{mean:.3g} |" for mean in means))


if __name__ == "__main__":
    main()
