"""Interpreter: LiteRT's calls for testing a file, on litesmith's engine."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays import numpy_type
from .._errors import LitesmithWarning
from .._model import Model
from .._options import Path
from .._reports import Port

_UNALLOCATED = "tensors are not allocated; call allocate_tensors() first"


@dataclass
class _Tensor:
    """An input or an output of a signature."""

    index: int
    port: Port
    shape: tuple[int, ...]
    value: NDArray[Any] | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_type(self.port["element_type"])

    @property
    def declared(self) -> list[int]:
        return [-1 if size is None else size for size in self.port["shape"] or ()]

    def allocate(self) -> None:
        if self.value is None or self.value.shape != self.shape:
            self.value = np.full(self.shape, b"" if self.dtype == object else 0, self.dtype)

    def checked(self, value: ArrayLike) -> NDArray[Any]:
        """LiteRT converts nothing, so what passes here passes there."""
        array = np.asarray(value)
        if self.dtype == object and array.dtype.kind in "SUO":
            return array.astype(object)
        if array.dtype != self.dtype:
            raise ValueError(f"input {self.port['name']!r} is {self.dtype}, not {array.dtype}")
        return array

    def details(self) -> dict[str, Any]:
        levels = [found] if (found := self.port["quantization"]) else []
        scales = np.array([level["scale"] for level in levels], np.float32)
        return {
            "name": self.port["name"],
            "index": self.index,
            "shape": np.array(self.shape, np.int32),
            "shape_signature": np.array(self.declared, np.int32),
            "dtype": np.bytes_ if self.dtype == object else self.dtype.type,
            "quantization": (float(scales[0]), found["zero_point"]) if found else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": np.array([level["zero_point"] for level in levels], np.int32),
                "quantized_dimension": 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }


class SignatureRunner:
    """Calls one signature with arrays by name, of any size that it takes."""

    def __init__(
        self, model: Model, key: str, inputs: list[_Tensor], outputs: list[_Tensor]
    ) -> None:
        self._model, self._key, self._inputs, self._outputs = model, key, inputs, outputs

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        names = [tensor.port["name"] for tensor in self._inputs]
        if sorted(inputs) != sorted(names):
            raise ValueError(f"signature {self._key!r} takes {names}, not {list(inputs)}")
        arrays = {x.port["name"]: x.checked(inputs[x.port["name"]]) for x in self._inputs}
        return self._model.run(self._key, arrays)

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {tensor.port["name"]: tensor.details() for tensor in self._inputs}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {tensor.port["name"]: tensor.details() for tensor in self._outputs}


class Interpreter:
    """Runs a .tflite file. Its tensors are the inputs and outputs alone."""

    def __init__(
        self,
        model_path: Path | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Iterable[Any] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: Any = None,
        **others: Any,
    ) -> None:
        if (model_path is None) == (model_content is None):
            raise ValueError("give one of model_path and model_content")
        for name, value in {"experimental_delegates": experimental_delegates, **others}.items():
            if not name.startswith("experimental_"):
                raise TypeError(f"unexpected keyword argument {name!r}")
            if value:
                warnings.warn(f"{name} has no effect in litesmith", LitesmithWarning, stacklevel=2)
        # A copy, since scripts write their next model over the same path.
        if model_path is not None:
            with open(model_path, "rb") as file:
                model_content = file.read()
        is_plain = getattr(experimental_op_resolver_type, "name", None) == "BUILTIN_REF"
        self._model = Model(model_content, threads=num_threads, reference=is_plain)
        self._tensors: list[_Tensor] = []
        self._runners: dict[str, SignatureRunner] = {}
        for signature in self._model.signatures:
            inputs, outputs = self._add(signature["inputs"]), self._add(signature["outputs"])
            runner = SignatureRunner(self._model, signature["key"], inputs, outputs)
            self._runners |= dict.fromkeys((signature["key"], *signature["aliases"]), runner)
        self._first = next(iter(self._runners.values()))
        self._is_allocated = False

    def _add(self, ports: list[Port]) -> list[_Tensor]:
        start = len(self._tensors)
        for index, port in enumerate(ports, start):
            shape = tuple(1 if size is None else size for size in port["shape"] or ())
            self._tensors.append(_Tensor(index, port, shape))
        return self._tensors[start:]

    def allocate_tensors(self) -> None:
        for tensor in self._first._inputs + self._first._outputs:
            tensor.allocate()
        self._is_allocated = True

    def get_input_details(self) -> list[dict[str, Any]]:
        return [tensor.details() for tensor in self._first._inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [tensor.details() for tensor in self._first._outputs]

    def get_tensor_details(self) -> list[dict[str, Any]]:
        return self.get_input_details() + self.get_output_details()

    def resize_tensor_input(
        self, input_index: int, tensor_size: Iterable[int], strict: bool = False
    ) -> None:
        """Only dynamic dimensions can change, as if `strict` were always true."""
        tensor, shape = self._tensor(input_index), tuple(int(size) for size in tensor_size)
        pairs = zip(tensor.declared, shape, strict=False)
        fits = len(shape) == len(tensor.declared) and all(old in (-1, new) for old, new in pairs)
        if not fits and tensor.port["shape"] is not None:
            name = tensor.port["name"]
            raise RuntimeError(f"input {name!r} is {tensor.declared}, and cannot be {list(shape)}")
        if shape != tensor.shape:
            tensor.shape, tensor.value, self._is_allocated = shape, None, False

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        tensor = self._tensor(tensor_index)
        array = tensor.checked(value)
        if array.shape != tensor.shape:
            raise ValueError(
                f"input {tensor.port['name']!r} has the shape {list(tensor.shape)}, not "
                f"{list(array.shape)}; resize_tensor_input() changes dynamic dimensions"
            )
        self._value(tensor_index)[...] = array

    def get_tensor(self, tensor_index: int) -> NDArray[Any]:
        return self._value(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives the tensor itself, which can be written to."""
        return lambda: self._value(tensor_index)

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError(_UNALLOCATED)
        inputs = {tensor.port["name"]: self._value(tensor.index) for tensor in self._first._inputs}
        outputs = self._first(**inputs)
        for tensor in self._first._outputs:
            tensor.value = outputs[tensor.port["name"]]
            tensor.shape = tensor.value.shape

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {
                "inputs": sorted(runner.get_input_details()),
                "outputs": sorted(runner.get_output_details()),
            }
            for key, runner in self._runners.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        if signature_key is None and len(self._model.signatures) == 1:
            return self._first
        if signature_key not in self._runners:
            raise ValueError(f"give one of the keys {list(self._runners)}, not {signature_key!r}")
        return self._runners[signature_key]

    def reset_all_variables(self) -> None:
        self._model.reset()

    def _tensor(self, index: int) -> _Tensor:
        if not 0 <= index < len(self._tensors):
            raise ValueError(f"no tensor has the index {index}; see get_input_details()")
        return self._tensors[index]

    def _value(self, index: int) -> NDArray[Any]:
        value = self._tensor(index).value
        if value is None:
            raise ValueError(_UNALLOCATED)
        return value
