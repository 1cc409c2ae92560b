"""Sorts what a caller gives as calibration data into paths, stacked arrays and streams."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, Union

from ._arrays import Inputs, Parts, is_array, named, taken_apart
from ._errors import ArraysError

Samples: TypeAlias = Union[
    str, "os.PathLike[str]", "Data", Inputs, Iterable[Any], Callable[[], Iterable[Any]]
]
Call: TypeAlias = tuple[str | None, list[Parts], bool]


@dataclass(frozen=True)
class Data:
    """Calibration data for one signature, or one of several parts in a list."""

    samples: Samples
    signature: str | None = None


@dataclass(frozen=True)
class Run:
    """An item of an iterable, for a model with state: calls in order, from its first state."""

    calls: Iterable[Any]


@dataclass
class Sorted:
    """Each part of the data with the key of its signature, if it has one."""

    paths: list[tuple[str | None, str]] = field(default_factory=list)
    stacks: list[tuple[str | None, list[Parts]]] = field(default_factory=list)
    streams: list[tuple[str | None, Iterator[Call]]] = field(default_factory=list)

    def add(self, samples: Any, signature: str | None = None) -> None:
        if isinstance(samples, Data):
            self.add(samples.samples, samples.signature or signature)
        elif isinstance(samples, str | os.PathLike):
            self.paths.append((signature, os.fspath(samples)))
        elif is_array(samples) or isinstance(samples, Mapping):
            self.stacks.append((signature, taken_apart(named(samples))))
        elif isinstance(samples, list | tuple) and samples and all(map(_is_part, samples)):
            for part in samples:
                self.add(part, signature)
        elif isinstance(samples, Iterable):
            self.streams.append((signature, _calls(samples)))
        elif callable(samples):
            self.add(samples(), signature)
        else:
            raise ArraysError(
                f"a {type(samples).__name__} is not calibration data",
                help="give a path, an array, a dict of arrays, or an iterable of samples",
            )


def _is_part(item: object) -> bool:
    return isinstance(item, str | os.PathLike | Data)


def _calls(items: Iterable[Any]) -> Iterator[Call]:
    for item in items:
        if isinstance(item, Run):
            for position, call in enumerate(item.calls):
                yield *_call(call), position == 0
        else:
            yield *_call(item), False


def _call(item: Any) -> tuple[str | None, list[Parts]]:
    match item:
        case (str(signature), inputs) if not isinstance(inputs, str):
            return signature, taken_apart(named(inputs))
        case _:
            return None, taken_apart(named(item))
