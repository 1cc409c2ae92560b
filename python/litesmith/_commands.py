"""The commands, as functions."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path as FilePath
from typing import Any, TypeAlias, Unpack

from . import _native
from ._calibration import Samples, Sorted
from ._flags import Scratch
from ._options import Calibrating, Converting, Inspecting, Path, Verifying
from ._reports import Conversion, Inspection, Report, Verification
from ._statistics import Statistics

Listener: TypeAlias = Callable[[str, int, int | None], object]


def convert(
    model: Any,
    destination: Path | None = None,
    *,
    calibration: Samples | None = None,
    progress: Listener | None = None,
    **options: Unpack[Converting],
) -> Conversion:
    """Converts a model to a .tflite file, or with no `destination` to the result's `content`.

    `model` is a path, the bytes of a file, or a Keras model. `calibration` is a path, stacked
    samples as an array or a dict of them, or an iterable of samples, which is read once.
    `progress` is called with a stage, the steps that are done, and their total or None.
    """
    with Scratch() as scratch:
        path = scratch.path("converted.tflite") if destination is None else destination
        reply = _call("convert", model, options, scratch, path, calibration, progress)
        result = Conversion(*reply)
        if destination is None:
            result._take_into_memory()
        return result


def calibrate(
    model: Any,
    calibration: Samples | None = None,
    destination: Path | None = None,
    *,
    client: Any = None,
    progress: Listener | None = None,
    **options: Unpack[Calibrating],
) -> Statistics:
    """Runs a model on calibration data, and gives statistics that can be merged and stored.

    With a Dask `client`, `calibration` is a list of shards, each of which a worker reads for
    itself: a path, a function that gives samples, or a future or delayed object that holds some.
    """
    notices = []
    if client is not None:
        from ._cluster import calibrate_shards

        stored: Any = options.pop("stats", None) or []
        found = calibrate_shards(client, model, calibration, options, progress)
        stored = [stored] if isinstance(stored, str | os.PathLike | Statistics) else stored
        options["stats"], options["normalize"] = [found, *stored], None
        calibration, notices = None, found.notices
    with Scratch() as scratch:
        path = scratch.path("statistics") if destination is None else destination
        report = Report(*_call("calibrate", model, options, scratch, path, calibration, progress))
        return Statistics(FilePath(path).read_bytes(), notices + report.notices)


def inspect(model: Any, **options: Unpack[Inspecting]) -> Inspection:
    """Says what is in a model: its signatures, operators and sizes."""
    with Scratch() as scratch:
        return Inspection(*_call("inspect", model, options, scratch))


def verify(model: Any, **options: Unpack[Verifying]) -> Verification:
    """Compares a model with its source, `against`, or with the answers `expect` to `inputs`.

    Raises CheckError if they differ.
    """
    with Scratch() as scratch:
        return Verification(*_call("verify", model, options, scratch))


def _call(
    command: str,
    model: Any,
    options: Mapping[str, Any],
    scratch: Scratch,
    destination: Path | None = None,
    calibration: Samples | None = None,
    progress: Listener | None = None,
) -> tuple[str, str]:
    words = [command, *scratch.flags(command, options)]
    if destination is not None:
        words.append(f"-o={os.fsdecode(destination)}")
    data = Sorted()
    if calibration is not None:
        data.add(calibration)
    words += [f"--calibration={key}={x}" if key else f"--calibration={x}" for key, x in data.paths]
    return _native.call([*words, "--", scratch.model(model)], data.stacks, data.streams, progress)
