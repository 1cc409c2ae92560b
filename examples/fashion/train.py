"""Trains the example classifier on Fashion-MNIST, and records what TensorFlow makes of it."""

import argparse
import gzip
import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent
EPOCHS, BATCH, SAMPLES = 4, 128, 300


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Images, with pixels from 0 to 255, and their labels."""

    def read(name: str, header: int) -> np.ndarray:
        contents = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(contents, np.uint8, offset=header)

    images = read("images-idx3", header=16).reshape(-1, 28, 28, 1)
    return images.astype(np.float32), read("labels-idx1", header=8)


def network() -> keras.Model:
    layers = keras.layers
    image = keras.Input((28, 28, 1), name="image")
    x = layers.Rescaling(1 / 255)(image)
    for convolution in (
        layers.Conv2D(16, 3, strides=2, padding="same", use_bias=False),
        layers.Conv2D(32, 3, strides=2, padding="same", use_bias=False),
        layers.SeparableConv2D(64, 3, padding="same", use_bias=False),
    ):
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(convolution(x)))
    x = layers.Flatten()(layers.MaxPooling2D(3, strides=2)(x))
    return keras.Model(image, {"probabilities": layers.Dense(10, activation="softmax")(x)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the folder of the four .gz files; by default, where Debian installs them",
    )
    data = parser.parse_args().data
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    keras.utils.set_random_seed(0)

    images, labels = read_split(data, "train")
    model = network()
    rate = keras.optimizers.schedules.CosineDecay(0.01, EPOCHS * len(images) // BATCH)
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    model.fit(images, {"probabilities": labels}, BATCH, EPOCHS, verbose=2)
    shutil.rmtree(HERE / "model", ignore_errors=True)
    model.export(HERE / "model", verbose=False)
    (HERE / "model/fingerprint.pb").unlink()  # it differs on every run, and nothing needs it

    images, labels = read_split(data, "t10k")
    exported = tf.saved_model.load(HERE / "model")
    answers = exported.signatures["serving_default"](image=images)["probabilities"].numpy()
    right = answers.argmax(axis=1) == labels
    print(
        f"right: {right.mean():.1%} of the test set, {right[:SAMPLES].sum()} of {SAMPLES} samples"
    )
    np.savez_compressed(HERE / "samples.npz", image=images[:SAMPLES])
    np.savez(HERE / "answers.npz", probabilities=answers[:SAMPLES])
    np.save(HERE / "labels.npy", labels[:SAMPLES])


if __name__ == "__main__":
    main()
