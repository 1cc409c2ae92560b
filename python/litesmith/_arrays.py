"""Takes NumPy's arrays apart for the compiled module, and puts them together again."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import ArraysError

Inputs: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
"""A lone array, arrays by name, or a list of arrays in the order of the inputs."""

Parts: TypeAlias = tuple[str, str, list[int], Any]
"""A name, an element type, a shape, and a buffer of bytes or a list of byte strings."""


def is_array(value: object) -> bool:
    """Whether it is an array of NumPy or of any framework."""
    return hasattr(value, "__array__")


def in_order(arrays: Any) -> dict[str, Any]:
    """Under the names that numpy.savez gives unnamed arrays, which go to the inputs in order."""
    return {f"arr_{position}": array for position, array in enumerate(arrays)}


def named(inputs: Any) -> dict[str, NDArray[Any]]:
    if isinstance(inputs, Mapping):
        arrays = inputs
    elif isinstance(inputs, list | tuple) and any(np.ndim(x) for x in inputs if is_array(x)):
        arrays = in_order(inputs)
    else:
        arrays = in_order([inputs])
    return {str(name): _plain(str(name), array) for name, array in arrays.items()}


def _plain(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as cause:
        raise ArraysError(f'"{name}" is not an array', [str(cause)]) from None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind in "biufcSU":
        return array
    if array.dtype.kind in "OT" and all(isinstance(x, str | bytes) for x in array.flat):
        return array
    raise ArraysError(
        f'"{name}" is a {type(value).__name__} of {array.dtype.name}, not of numbers or strings',
        help="give an array for each input",
    )


def _encoded(strings: NDArray[Any]) -> list[bytes]:
    return [x.encode() if isinstance(x, str) else bytes(x) for x in strings.flat]


def unpickled(array: NDArray[Any]) -> NDArray[Any]:
    """An array that NumPy saves without pickling it. Strings that are objects become UTF-8."""
    if array.dtype.kind not in "OT":
        return array
    return np.array(_encoded(array), "S").reshape(array.shape)


def taken_apart(arrays: Mapping[str, NDArray[Any]]) -> list[Parts]:
    """An array that is row-major and little-endian, as nearly all are, is not copied."""

    def parts(name: str, array: NDArray[Any]) -> Parts:
        if array.dtype.kind in "SUOT":
            return name, "string", list(array.shape), _encoded(array)
        flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1)
        return name, array.dtype.name, list(array.shape), flat.view(np.uint8)

    return [parts(name, array) for name, array in arrays.items()]


def numpy_type(element_type: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so that becomes float32."""
    return np.dtype({"string": "object", "bfloat16": "float32"}.get(element_type, element_type))


def put_together(element_type: str, shape: list[int], elements: Any) -> NDArray[Any]:
    if element_type == "bfloat16":
        elements = np.frombuffer(elements, np.uint16).astype(np.uint32) << 16
    if element_type == "string":
        return np.array(elements, object).reshape(shape)
    return np.frombuffer(elements, numpy_type(element_type)).reshape(shape)


def type_name(dtype: Any) -> str:
    """NumPy's name for a type of NumPy or of TensorFlow."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "name", None)
    return name if isinstance(name, str) else np.dtype(dtype).name
