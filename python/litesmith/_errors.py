"""The exceptions: one for each kind of error in the command's JSON."""

import json
from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """What went wrong, where, and what to do about it. Options go by their flags' names."""

    def __init__(self, message: str, details: Sequence[str] = (), help: str | None = None) -> None:
        Exception.__init__(self, message)
        self.message = message
        self.details = list(details)
        self.help = help

    def __str__(self) -> str:
        help = [f"help: {self.help}"] if self.help else []
        return "\n".join([self.message, *(f"  {line}" for line in self.details), *help])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.details, self.help)


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error, ValueError):
    """The path holds no model, or one in a format that litesmith does not read."""


class DamagedError(Error, ValueError):
    """The model is truncated, damaged or inconsistent."""


class UnsupportedError(Error):
    """The model needs something that litesmith or LiteRT lacks."""


class OptionsError(Error, ValueError):
    """The options are wrong, contradict the model, or leave out what it needs."""


class ArraysError(Error, ValueError):
    """The arrays or samples cannot be read, or do not fit the model's inputs."""


class RunError(Error, RuntimeError):
    """The model failed while it ran."""


class CheckError(Error):
    """Answers differ, or fall short of a stated fidelity."""


class InternalError(Error):
    """litesmith itself is at fault."""


class LitesmithWarning(UserWarning):
    """A setting has no effect, or the result differs from what was asked for."""


_KINDS: dict[str, type[Error]] = {
    "io": FileError,
    "format": FormatError,
    "damaged": DamagedError,
    "unsupported": UnsupportedError,
    "options": OptionsError,
    "arrays": ArraysError,
    "run": RunError,
    "check": CheckError,
    "internal": InternalError,
}


def from_json(text: str) -> Error:
    """The exception for an error of the compiled module, which calls this."""
    fields = json.loads(text)
    kind = _KINDS.get(fields["kind"], Error)
    return kind(fields["message"], fields.get("details", ()), fields.get("help"))
