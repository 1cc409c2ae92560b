"""What calibration has seen of a model."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import _native


class Statistics:
    """The range of each tensor, and some of the samples, for `convert(..., stats=...)`."""

    content: bytes
    """The contents of the file that `litesmith calibrate` writes."""

    notices: list[str]
    """Warnings about the data."""

    def __init__(self, content: bytes, notices: Iterable[str] = ()) -> None:
        self.content = content
        self.notices = list(dict.fromkeys(notices))

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Statistics":
        return cls(Path(path).read_bytes()).merge()

    def merge(self, *others: "Statistics") -> "Statistics":
        """What one run over all their samples gives, in whatever order they are merged."""
        content, _ = _native.merge(self.content, [other.content for other in others])
        return Statistics(content, (line for part in (self, *others) for line in part.notices))

    @property
    def signatures(self) -> list[dict[str, Any]]:
        """For each signature, what `litesmith calibrate --json` says of it."""
        return list(json.loads(_native.merge(self.content, [])[1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Statistics) and self.content == other.content

    def __hash__(self) -> int:
        return hash(self.content)

    def __repr__(self) -> str:
        return f"<Statistics of {len(self.content)} bytes>"
