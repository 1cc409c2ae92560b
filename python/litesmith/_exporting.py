"""Has a framework write its live model to disk. Nothing else here imports one."""

import contextlib
import io
import sys
from collections.abc import Sequence
from typing import Any


def export_keras(model: Any, path: str) -> str:
    """Writes a Keras model at or beside `path`, and says where."""
    origins = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    if not origins & {"keras", "tf_keras"}:
        raise TypeError(f"a {type(model).__name__} is not a path, a model's bytes or a Keras model")
    if not hasattr(model, "compute_output_spec"):
        import tensorflow as tf

        tf.saved_model.save(model, path)  # Keras 2
    elif sys.modules["keras"].backend.backend() != "tensorflow" and not _has_own_code(model):
        # Exporting would need TensorFlow beside JAX or PyTorch, and the configuration is enough.
        model.save(path := f"{path}.keras")
    else:
        with contextlib.redirect_stdout(io.StringIO()):
            model.export(path)
    return path


def _has_own_code(layer: Any) -> bool:
    kind = type(layer)
    is_foreign = not kind.__module__.startswith("keras.") or kind.__name__ == "Lambda"
    return is_foreign or any(map(_has_own_code, getattr(layer, "layers", ())))


def keras_inputs(model: Any) -> list[str]:
    """The names of a model's inputs in its own order, or none if it does not declare them."""
    return [tensor.name.split(":")[0] for tensor in getattr(model, "inputs", None) or ()]


def export_functions(functions: Sequence[Any], owner: Any, path: str) -> str:
    """Writes concrete functions as the signatures of a SavedModel."""
    import tensorflow as tf

    holder = tf.Module()
    holder.captured = [variable for function in functions for variable in function.variables]
    captures = (tensor for function in functions for tensor in function.captured_inputs)
    if sum(tensor.dtype == tf.resource for tensor in captures) > len(holder.captured):
        holder.owner = owner  # Only it knows how its tables are filled.
    keys = [function.graph.name for function in functions]
    keys = keys if len(keys) > 1 else ["serving_default"]
    if len(set(keys)) < len(keys):
        raise ValueError(f"each function becomes a signature, so their names must differ: {keys}")
    tf.saved_model.save(holder, path, signatures=dict(zip(keys, functions, strict=True)))
    return path


def function_inputs(function: Any) -> list[str]:
    """The names of a concrete function's tensor arguments, in order."""
    import tensorflow as tf

    arguments = tf.nest.flatten(function.structured_input_signature)
    return [spec.name for spec in arguments if isinstance(spec, tf.TensorSpec)]


def frozen(session: Any, outputs: Sequence[Any]) -> bytes:
    """The graph of a version 1 session, with its variables as constants."""
    import tensorflow as tf

    freeze = tf.compat.v1.graph_util.convert_variables_to_constants
    graph = freeze(session, session.graph_def, [tensor.op.name for tensor in outputs])
    return bytes(graph.SerializeToString())
