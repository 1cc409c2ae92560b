"""TFLiteConverter: where a model comes from, and the call of `litesmith.convert`."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from .. import _exporting
from .._arrays import in_order
from .._commands import convert, inspect
from .._errors import LitesmithWarning
from .._flags import Scratch
from .._options import Path
from .._reports import Conversion, Signature
from ._settings import Settings, Translation

Shapes = Mapping[str, Sequence[int | None]]


@dataclass
class _Source:
    # As in TensorFlow, a live model is exported with the weights that it has at `convert()`.
    put_on_disk: Callable[[Scratch], str]
    selection: dict[str, Any] = field(default_factory=dict)
    # For each signature, or under None for any, the order of the inputs in a sample that is a list.
    orders: dict[str | None, list[str]] = field(default_factory=dict)


class TFLiteConverter(Settings):
    """Converts a model to the bytes of a .tflite file. Start from one of the `from_` methods."""

    result: Conversion | None
    """The summary of the last conversion."""

    def __init__(self, source: _Source) -> None:
        super().__init__()
        self._source = source
        self.result = None

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: Path,
        signature_keys: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        *,
        input_arrays: Sequence[str] | None = None,
        input_shapes: Shapes | None = None,
        output_arrays: Sequence[str] | None = None,
        tag_set: Iterable[str] | None = None,
        signature_key: str | None = None,
    ) -> Self:
        """The keywords are those of version 1."""
        return cls._from_file(
            saved_model_dir,
            signature=signature_keys or signature_key,
            tags=tags or tag_set,
            **_cut(input_arrays, input_shapes, output_arrays),
        )

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: Path,
        input_arrays: Sequence[str],
        output_arrays: Sequence[str],
        input_shapes: Shapes | None = None,
    ) -> Self:
        return cls._from_file(graph_def_file, **_cut(input_arrays, input_shapes, output_arrays))

    @classmethod
    def from_keras_model_file(
        cls,
        model_file: Path,
        input_arrays: Sequence[str] | None = None,
        input_shapes: Shapes | None = None,
        output_arrays: Sequence[str] | None = None,
        custom_objects: Mapping[str, Any] | None = None,
    ) -> Self:
        if custom_objects:
            _warn("custom_objects has no effect; load the model, and use from_keras_model")
        return cls._from_file(model_file, **_cut(input_arrays, input_shapes, output_arrays))

    @classmethod
    def from_keras_model(cls, model: Any) -> Self:
        if isinstance(model, str | os.PathLike):
            return cls._from_file(model)
        orders: dict[str | None, list[str]] = {None: _exporting.keras_inputs(model)}
        return cls(_Source(lambda scratch: scratch.model(model), orders=orders))

    @classmethod
    def from_concrete_functions(cls, funcs: Iterable[Any], trackable_obj: Any = None) -> Self:
        functions = list(funcs)
        if not functions or not all(hasattr(f, "structured_input_signature") for f in functions):
            raise ValueError("give a list of concrete functions, from get_concrete_function()")

        def export(scratch: Scratch) -> str:
            return _exporting.export_functions(functions, trackable_obj, scratch.path("model"))

        orders = {
            function.graph.name: _exporting.function_inputs(function) for function in functions
        }
        return cls(_Source(export, orders=orders | {None: orders[functions[0].graph.name]}))

    @classmethod
    def from_session(
        cls, sess: Any, input_tensors: Sequence[Any], output_tensors: Sequence[Any]
    ) -> Self:
        graph = _exporting.frozen(sess, output_tensors)
        inputs, outputs = ([x.name for x in tensors] for tensors in (input_tensors, output_tensors))
        return cls(_Source(lambda scratch: scratch.model(graph), _cut(inputs, None, outputs)))

    @classmethod
    def _from_file(cls, path: Path, **selection: Any) -> Self:
        os.stat(path)  # A wrong path fails here, as it did.
        path = os.path.abspath(path)
        return cls(_Source(lambda scratch: scratch.model(path), selection))

    def get_input_arrays(self) -> list[str]:
        """The names of the inputs."""
        with Scratch() as scratch:
            signatures = self._signatures(self._source.put_on_disk(scratch))
        return [port["name"] for signature in signatures[:1] for port in signature["inputs"]]

    def convert(self) -> bytes:
        translation = Translation(self)
        for line in translation.warnings:
            _warn(line)
        keywords = dict(self._source.selection)
        with Scratch() as scratch:
            path = self._source.put_on_disk(scratch)
            signatures = self._signatures(path)
            # Keras exports one function under two keys. TensorFlow keeps one, and scripts that
            # call get_signature_runner() with no key depend on that.
            keys = {key for found in signatures for key in (found["key"], *found["aliases"])}
            if keys == {"serve", "serving_default"} and len(signatures) == 1:
                keywords["signature"] = keywords.get("signature") or "serving_default"
            # A SavedModel has lost the order of a live model's inputs.
            order = self._source.orders.get(None, [])
            if len(order) > 1 and [_names(found) for found in signatures] == [sorted(order)]:
                keywords["input"] = order
            if translation.takes_data and self.representative_dataset is not None:
                keywords["calibration"] = self._samples(signatures)
            self.result = convert(path, **(keywords | translation.keywords))
        for line in self.result.notices:
            _warn(line)
        return self.result.content

    def _signatures(self, path: str) -> list[Signature]:
        return inspect(path, **self._source.selection).signatures

    def _samples(self, signatures: list[Signature]) -> Iterator[Any]:
        dataset = getattr(self.representative_dataset, "input_gen", self.representative_dataset)
        declared = [_names(found) for found in signatures]

        def by_name(inputs: Any, key: str | None) -> Any:
            if not isinstance(inputs, list | tuple):
                return inputs
            order = self._source.orders.get(key) or self._source.orders.get(None, [])
            if len(order) == len(inputs) and (not declared or sorted(order) in declared):
                return dict(zip(order, inputs, strict=True))
            return in_order(inputs)

        for sample in dataset() if callable(dataset) else dataset:
            match sample:
                case tuple((str(key), inputs)):
                    yield key, by_name(inputs, key)
                case _:
                    yield by_name(sample, None)


def _names(signature: Signature) -> list[str]:
    return sorted(port["name"] for port in signature["inputs"])


def _cut(
    inputs: Sequence[str] | None, shapes: Shapes | None, outputs: Sequence[str] | None
) -> dict[str, Any]:
    shapes = {name: shape for name, shape in (shapes or {}).items() if shape is not None}
    return {"input": inputs, "input_shape": shapes, "output": outputs}


def _warn(message: str) -> None:
    warnings.warn(message, LitesmithWarning, stacklevel=3)
