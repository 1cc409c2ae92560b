"""Times .tflite files in litesmith's engine and in LiteRT with XNNPACK; prints a Markdown table.

Needs numpy, ai-edge-litert and an idle machine. It calls the signature `serving_default`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

SECONDS_OF_CALLS = 0.7
LEAST_CALLS = 5
KEY = "serving_default"
# The size of a dynamic dimension other than the batch, which is 1.
DYNAMIC_SIZE = 16

Arrays = dict[str, np.ndarray]


def random_inputs(file: Path) -> Arrays:
    """Numbers from 0 to 2, which are also valid as indices."""
    rng, inputs = np.random.default_rng(0), {}
    for name, port in Interpreter(str(file)).get_signature_runner(KEY).get_input_details().items():
        sizes = enumerate(port["shape_signature"])
        shape = [size if size >= 0 else DYNAMIC_SIZE if axis else 1 for axis, size in sizes]
        inputs[name] = rng.uniform(0, 2, shape).astype(port["dtype"])
    return inputs


def litesmith_ms(program: Path, file: Path, inputs: Arrays, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "inputs.npz"
        np.savez(archive, allow_pickle=False, **inputs)
        flags = ["--inputs", str(archive), "--threads", str(threads), "--json"]
        done = subprocess.run([program, "bench", file, *flags], check=True, capture_output=True)
    return float(json.loads(done.stdout)["median_ms"])


def xnnpack_ms(file: Path, inputs: Arrays, threads: int) -> float:
    """Times `invoke` alone, so that Python's copying of inputs and outputs does not count."""
    interpreter = Interpreter(str(file), num_threads=threads)
    ports = interpreter.get_signature_runner(KEY).get_input_details()
    for name, values in inputs.items():
        interpreter.resize_tensor_input(ports[name]["index"], values.shape)
    interpreter.allocate_tensors()

    def call() -> float:
        for name, values in inputs.items():
            interpreter.set_tensor(ports[name]["index"], values)
        start = time.perf_counter()
        interpreter.invoke()
        return time.perf_counter() - start

    call()
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < SECONDS_OF_CALLS:
        times.append(call())
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.tflite")
    parser.add_argument("--program", type=Path, default=Path("target/release/litesmith"))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    arguments = parser.parse_args()

    print("| model |", *(f"ms at --threads {threads} |" for threads in arguments.threads))
    print("|---" * (1 + len(arguments.threads)) + "|")
    rows = []
    for file in arguments.files:
        inputs = random_inputs(file)
        row = [
            (litesmith_ms(arguments.program, file, inputs, count), xnnpack_ms(file, inputs, count))
            for count in arguments.threads
        ]
        print(f"| {file.stem} |", *(f"{ours:.3g} / {theirs:.3g} |" for ours, theirs in row))
        rows.append(row)
    columns = zip(*rows, strict=True)
    means = [statistics.geometric_mean(b / a for a, b in column) for column in columns]
    print("| times as fast, geometric mean |", *(f"{mean:.2f} |" for mean in means))


if __name__ == "__main__":
    main()
