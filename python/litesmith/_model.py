"""A model that can be called with NumPy arrays."""

import json
from collections.abc import Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import named, put_together, taken_apart
from ._errors import ArraysError
from ._flags import Scratch
from ._options import Loading
from ._reports import Signature


class Model:
    """A model of any format in litesmith's engine. Its variables last from one call to the next.

    Weights are read from its files, which must not be rewritten in place while it lasts.
    """

    signatures: list[Signature]

    def __init__(self, model: Any, **options: Unpack[Loading]) -> None:
        self._scratch = Scratch()
        words = [*self._scratch.flags("run", options), "--", self._scratch.model(model)]
        self._runner = _native.Runner(words)
        self.signatures = json.loads(self._runner.signatures)

    def __call__(self, /, *arrays: Any, **by_name: ArrayLike) -> dict[str, NDArray[Any]]:
        """Calls the only signature, or serving_default. Arrays go in order, or by name."""
        return self.run(None, *arrays, **by_name)

    def run(
        self, signature: str | None, /, *arrays: Any, **by_name: ArrayLike
    ) -> dict[str, NDArray[Any]]:
        """Calls the signature with this key, and gives its outputs by name."""
        if len(arrays) == 1 and isinstance(lone := arrays[0], Mapping):
            arrays, by_name = (), {**lone, **by_name}
        # Where there is no such signature, the compiled module says which there are.
        if arrays and (found := self._signature(signature)):
            names = [port["name"] for port in found["inputs"]]
            if len(arrays) > len(names) or by_name.keys() & names[: len(arrays)]:
                count = len(arrays) + len(by_name)
                raise ArraysError(f"the {count} arrays are not one for each of the inputs {names}")
            by_name = dict(zip(names, arrays, strict=False)) | by_name
        outputs = self._runner.run(signature, taken_apart(named(by_name)))
        return {name: put_together(dtype, shape, data) for name, dtype, shape, data in outputs}

    def reset(self) -> None:
        """Returns the variables to their values before the first call."""
        self._runner.reset()

    def _signature(self, key: str | None) -> Signature | None:
        if key is None and len(self.signatures) == 1:
            return self.signatures[0]
        key = "serving_default" if key is None else key
        return next((s for s in self.signatures if key in (s["key"], *s["aliases"])), None)
