"""What the functions give: the command's JSON as attributes, and its text when printed."""

import builtins
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict


class Quantization(TypedDict):
    scale: float
    zero_point: int


class Port(TypedDict):
    """An input or an output. A dynamic dimension is None."""

    name: str
    element_type: str
    shape: list[int | None] | None
    quantization: Quantization | None


class Signature(TypedDict):
    """One way to call a model."""

    key: str
    aliases: list[str]
    inputs: list[Port]
    outputs: list[Port]


class Report:
    json: dict[str, Any]
    """Every field, as `--json` prints them. Each is an attribute too."""

    def __init__(self, text: str, fields: str) -> None:
        self._text = text
        self.json = json.loads(fields)
        vars(self).update(self.json)

    def __str__(self) -> str:
        return self._text.rstrip()

    __repr__ = __str__

    if TYPE_CHECKING:

        def __getattr__(self, field: str) -> Any: ...


class Conversion(Report):
    """A converted model, and its summary."""

    path: str | None
    bytes: int
    source_format: str
    source_bytes: int
    signatures: list[Signature]
    operators: dict[str, int]
    fidelity: list[dict[str, Any]]
    check: dict[str, Any]
    notices: list[str]

    @property
    def content(self) -> builtins.bytes:
        """The .tflite file."""
        return self._content if self.path is None else Path(self.path).read_bytes()

    def _take_into_memory(self) -> None:
        self._content = self.content
        self._text = self._text.replace(f"wrote {self.path}", "made a .tflite file", 1)
        self.path = self.json["path"] = None


class Inspection(Report):
    """What is in a model."""

    format: str
    bytes: int
    signatures: list[Signature]
    operators: list[dict[str, Any]]
    tensors: list[dict[str, Any]]
    notices: list[str]
    obstacle: dict[str, Any] | None


class Verification(Report):
    """How closely a model's outputs agree with their standard."""

    min_sqnr: float | None
    outputs: list[dict[str, Any]]
    check: dict[str, Any]
