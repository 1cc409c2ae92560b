"""Quantizes the example with litesmith and with TensorFlow, and prints their accuracy in LiteRT.

Needs the packages of tests/fixtures/requirements.txt, ai-edge-litert, and Fashion-MNIST.
"""

import argparse
import runpy
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

EXAMPLE = Path(__file__).parents[1] / "examples/fashion"
MODES = ["float32", "fp16", "dynamic", "int4", "int8", "int16x8"]
SAMPLES = 300


def with_litesmith(program: Path, mode: str, samples: np.ndarray) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        data, file = Path(folder, "samples.npy"), Path(folder, "model.tflite")
        np.save(data, samples)
        flags = [f"--quantize={mode}"] * (mode != "float32")
        flags += [f"--calibration={data}"] * mode.startswith("int")
        command = [str(program), "convert", str(EXAMPLE / "model"), f"-o={file}", *flags]
        subprocess.run(command, check=True, capture_output=True)
        return file.read_bytes()


def with_tensorflow(mode: str, samples: np.ndarray) -> bytes | None:
    if mode == "int4":
        return None
    converter = tf.lite.TFLiteConverter.from_saved_model(str(EXAMPLE / "model"), ["serve"])
    if mode != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if mode.startswith("int"):
        converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    if mode == "int16x8":
        wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide]
    return bytes(converter.convert())


def answers(file: bytes, images: np.ndarray) -> np.ndarray:
    runner = Interpreter(model_content=file).get_signature_runner("serve")
    return np.concatenate([runner(image=image[None])["probabilities"] for image in images])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--program", type=Path, default=Path("target/release/litesmith"))
    arguments = parser.parse_args()
    read_split = runpy.run_path(str(EXAMPLE / "train.py"))["read_split"]
    samples = read_split(arguments.data, "train")[0][:SAMPLES]
    images, labels = read_split(arguments.data, "t10k")
    model = tf.saved_model.load(str(EXAMPLE / "model"))
    exact = model.serve(images)["probabilities"].numpy().argmax(1)

    print("| `--quantize` | top-1, % | answers that changed | bytes |\n|---|---|---|---|")
    for mode in MODES:
        rows = []
        for file in (
            with_litesmith(arguments.program, mode, samples),
            with_tensorflow(mode, samples),
        ):
            if file:
                chosen = answers(file, images).argmax(1)
                top = f"{100 * np.mean(chosen == labels):.2f}"
                rows.append([top, str(np.sum(chosen != exact)), f"{len(file):,}"])
        print(f"| {mode} |", *(f"{' / '.join(cell)} |" for cell in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
