"""Writes one network with the operator ScaledSwish for TensorFlow, ONNX and Keras.

Also writes samples, and NumPy's answers to them. Needs tests/fixtures/requirements.txt.
"""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf

HERE = Path(__file__).parent
BETA = 1.7

rng = np.random.default_rng(0)
shapes = {"first": (6, 8), "scale": (8,), "second": (8, 3)}
weights = {name: rng.normal(size=shape).astype(np.float32) / 2 for name, shape in shapes.items()}

x = rng.normal(size=(64, 6)).astype(np.float32)
hidden = x @ weights["first"]
y = hidden / (1 + np.exp(-BETA * hidden)) * weights["scale"] @ weights["second"]
np.savez(HERE / "samples.npz", x=x)
np.savez(HERE / "answers.npz", y=y)

with tf.Graph().as_default() as graph:
    first, scale, second = (tf.constant(w, name=name) for name, w in weights.items())
    product = tf.compat.v1.placeholder(tf.float32, [None, 6], "x") @ first
    tf.matmul(tf.multiply(product, scale, name="swish"), second, name="y")
definition = graph.as_graph_def()
definition.ClearField("debug_info")
[swish] = [node for node in definition.node if node.name == "swish"]
swish.op, swish.attr["beta"].f = "ScaledSwish", BETA
(HERE / "model.pb").write_bytes(definition.SerializeToString(deterministic=True))

model = onnx.parser.parse_model(f"""
    <ir_version: 9, opset_import: ["": 18, "com.example": 1]>
    network (float[batch, 6] x) => (float[batch, 3] y) {{
        hidden = MatMul(x, first)
        swish = com.example.ScaledSwish<beta = {BETA}>(hidden, scale)
        y = MatMul(swish, second)
    }}""")
model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
onnx.save(model, HERE / "model.onnx")


class ScaledSwish(keras.layers.Layer):
    def __init__(self, beta: float, **settings: Any) -> None:
        super().__init__(**settings)
        self.beta, self.scale = beta, self.add_weight(shapes["scale"])

    def call(self, x: Any) -> Any:
        return x * keras.ops.sigmoid(self.beta * x) * self.scale


layers = [keras.layers.Dense(8, use_bias=False), ScaledSwish(beta=BETA)]
layers.append(keras.layers.Dense(3, use_bias=False, name="y"))
network = keras.Sequential([keras.Input((6,), name="x"), *layers])
network.set_weights(list(weights.values()))
network.save(HERE / "model.keras")
