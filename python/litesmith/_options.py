"""The keywords of each function, for type checkers. Each is the command's flag of that name.

Nothing reads these at run time: a keyword that is missing here works all the same.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from ._arrays import Inputs
from ._statistics import Statistics

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]


class Selection(TypedDict, total=False):
    signature: Names | None
    tags: Names | None
    input: Names | None
    output: Names | None
    input_shape: Mapping[str, Sequence[int | None]] | None
    ops: Path | Sequence[Path] | None
    channels_last: bool
    target: Path | None


class Inspecting(Selection, total=False):
    wire: bool


class Computing(Selection, total=False):
    threads: int | None


class Loading(Computing, total=False):
    reference: bool


class Verifying(Computing, total=False):
    against: Any
    expect: Path | Inputs | None
    inputs: Path | Inputs | None
    min_sqnr: float | None


class Sampling(Computing, total=False):
    normalize: Sequence[float] | Sequence[Sequence[float]] | None
    stats: Path | Statistics | Sequence[Path | Statistics] | None


class Calibrating(Sampling, total=False):
    no_samples: bool


class Converting(Sampling, total=False):
    allow_flex: bool
    allow_custom: bool
    no_verify: bool
    trace: Path | None
    runtime_version: str | None
    labels: Path | Sequence[str] | None
    depfile: Path | None
    disable: Names | None
    quantize: Literal["fp16", "bf16", "dynamic", "int8", "int16x8", "int4"] | None
    recipe: Path | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
    effort: Literal["fast", "best"] | None
    min_sqnr: float | None
    input_type: Any
    output_type: Any
    input_range: Mapping[str, Sequence[float]] | None
    default_range: Sequence[float] | None
    sparse: bool
