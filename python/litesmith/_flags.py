"""Turns keywords into the command's flags, by their values alone, so that any new flag works."""

import difflib
import functools
import json
import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from . import _exporting, _native
from ._arrays import named, type_name, unpickled
from ._errors import Error
from ._statistics import Statistics

_NOT_KEYWORDS = {"help", "json"}


@functools.cache
def keywords(command: str) -> set[str]:
    flags = (flag.split()[0] for flag in dict(_native.flags())[command])
    return {flag[2:].replace("-", "_") for flag in flags if flag[:2] == "--"} - _NOT_KEYWORDS


class Scratch:
    """A private folder for what a caller has in memory and a flag takes as a file."""

    def __init__(self) -> None:
        self._folder: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if self._folder is None:
            return
        self._remove()
        if isinstance(error, Error):
            prefix = f"{self._folder}{os.sep}"
            error.message = error.message.replace(prefix, "")
            error.details = [line.replace(prefix, "") for line in error.details]

    def path(self, name: str) -> str:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="litesmith-"))
            self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return str(self._folder / name)

    def saved(self, name: str, content: bytes) -> str:
        Path(path := self.path(name)).write_bytes(content)
        return path

    def model(self, model: Any, name: str = "model") -> str:
        """The path of a model that is on disk, in bytes, or alive in Keras."""
        if isinstance(model, str | os.PathLike):
            return os.fsdecode(model)
        if isinstance(model, bytes | bytearray | memoryview):
            return self.saved(name, bytes(model))
        return _exporting.export_keras(model, self.path(name))

    def flags(self, command: str, options: Mapping[str, Any]) -> list[str]:
        words = []
        for keyword, value in options.items():
            if keyword not in keywords(command):
                near = difflib.get_close_matches(keyword, keywords(command), 1)
                hint = f"; did you mean {near[0]!r}?" if near else ""
                raise TypeError(f"unexpected keyword argument {keyword!r}{hint}")
            flag = "--" + keyword.replace("_", "-")
            if isinstance(value, bool | np.bool_):
                words += [flag] if value else []
            elif value is not None:
                words += [f"{flag}={text}" for text in _texts(self._on_disk(keyword, value))]
        return words

    def _on_disk(self, keyword: str, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            return value
        match keyword:
            case "against":
                return self.model(value, keyword)
            case "recipe":
                return self.saved(keyword, json.dumps(value, indent=1).encode())
            case "runtime_version":
                raise TypeError('give runtime_version as a string such as "2.20", which is not 2.2')
            case "labels":
                return self.saved("labels.txt", "".join(f"{line}\n" for line in value).encode())
            case "input_type" | "output_type":
                return type_name(value)
            case "inputs" | "expect":
                # Unlike numpy.savez, this takes any name.
                with zipfile.ZipFile(self.path(keyword), "w") as archive:
                    for name, array in named(value).items():
                        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                            np.save(member, unpickled(array))
                return self.path(keyword)
            case "stats":
                return [
                    self.saved(f"stats{n}", x.content) if isinstance(x, Statistics) else x
                    for n, x in enumerate([value] if isinstance(value, Statistics) else value)
                ]
        return value


def _texts(value: Any) -> list[str]:
    """A text for each time that the flag is given."""
    if isinstance(value, Mapping):
        return [f"{name}={_joined(item)}" for name, item in value.items()]
    leaves = list(_leaves(value))
    if leaves and all(leaf is None or isinstance(leaf, Real) for leaf in leaves):
        return [_joined(leaves)]
    return [_joined(leaf) for leaf in leaves]


def _joined(value: Any) -> str:
    texts = (os.fsdecode(x) if isinstance(x, os.PathLike) else str(x) for x in _leaves(value))
    return ",".join(texts)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
