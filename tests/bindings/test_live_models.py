"""Live models of TensorFlow and Keras. CI has neither; run this where both Keras 2 and 3 are."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from litesmith import lite

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore::litesmith.LitesmithWarning")

RNG = np.random.default_rng(0)
WIDE, NARROW = RNG.normal(0, 50, (2, 60, 8)).astype(np.float32) * np.float32([[[1]], [[0.01]]])


def check_order_and_answers(converter, expected):
    """The samples are lists, and the inputs `wide` and `narrow` are not in alphabetical order."""
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_output_type = tf.float32
    dataset = tf.data.Dataset.from_tensor_slices((WIDE, NARROW)).batch(1)
    converter.representative_dataset = lambda: ([wide, narrow] for wide, narrow in dataset)
    interpreter = Interpreter(model_content=converter.convert())
    assert [tensor["name"] for tensor in interpreter.get_input_details()] == ["wide", "narrow"]
    (found,) = interpreter.get_signature_runner()(wide=WIDE, narrow=NARROW).values()
    assert np.sum((found - expected) ** 2) < np.sum(np.square(expected)) / 300


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_keras_model_with_a_custom_layer(package):
    keras = pytest.importorskip(package)

    class Gate(keras.layers.Layer):
        def call(self, pair):
            return pair[0] * tf.sigmoid(pair[1])

    wide, narrow = keras.Input((8,), name="wide"), keras.Input((8,), name="narrow")
    model = keras.Model([wide, narrow], keras.layers.Dense(4)(Gate()([wide, narrow])))
    check_order_and_answers(lite.TFLiteConverter.from_keras_model(model), model([WIDE, NARROW]))


@pytest.mark.parametrize("is_owned", [False, True])
def test_a_concrete_function(is_owned):
    owner = tf.Module()
    owner.weights = tf.Variable(RNG.normal(size=(8, 4)).astype(np.float32))
    function = tf.function(lambda wide, narrow: (wide * tf.sigmoid(narrow)) @ owner.weights)
    concrete = function.get_concrete_function(*[tf.TensorSpec([None, 8])] * 2)
    converter = lite.TFLiteConverter.from_concrete_functions(
        [concrete], owner if is_owned else None
    )
    check_order_and_answers(converter, function(WIDE, NARROW))


def test_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = [
            tf.compat.v1.placeholder("float32", [None, 8], name) for name in ("wide", "narrow")
        ]
        output = inputs[0] * tf.sigmoid(inputs[1]) @ tf.Variable(tf.ones([8, 4]))
        session.run(tf.compat.v1.global_variables_initializer())
        expected = session.run(output, dict(zip(inputs, [WIDE, NARROW], strict=True)))
        converter = lite.TFLiteConverter.from_session(session, inputs, [output])
    check_order_and_answers(converter, expected)
