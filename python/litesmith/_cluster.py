"""Calibration on a Dask cluster: a task for each shard, and a tree of tasks that merge.

Every task is a pure function of its arguments, so Dask redoes whatever a lost worker held, and
merging is exact, so the result does not depend on who did what.
"""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import dask
import distributed

from ._calibration import Data
from ._commands import Listener, calibrate
from ._errors import ArraysError, Error
from ._statistics import Statistics

# Each input of a merge may hold 64 MiB of samples for each signature.
_FAN_IN = 4


def calibrate_shards(
    client: distributed.Client,
    model: Any,
    shards: Any,
    options: Mapping[str, Any],
    progress: Listener | None,
) -> Statistics:
    if not isinstance(model, str | os.PathLike | bytes):
        raise TypeError("on a cluster, a model is bytes or a path that every worker can read")
    if not isinstance(shards, list | tuple):
        shards = [] if shards is None else [shards]
    if not shards:
        raise ArraysError("there are no shards to calibrate on")
    # A worker already runs a task on each of its threads.
    options = {"threads": 1, **options}
    model = dask.delayed(_absolute(model), traverse=False)
    level = leaves = [
        dask.delayed(_calibrate_shard)(model, _absolute(shard), number, options)
        for number, shard in enumerate(shards)
    ]
    # These are watched in place of the shards' results, which would then have to stay in memory.
    signals = [dask.delayed(_finished)(leaf) for leaf in leaves]
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [dask.delayed(Statistics.merge)(*group) for group in groups]
    root, *watched = futures = client.compute(level + signals)
    try:
        for done, future in enumerate(distributed.as_completed(watched, loop=client.loop), 1):
            future.result()
            if progress is not None:
                progress("calibrating shards", done, len(shards))
        merged: Statistics = root.result()
        return merged
    finally:
        client.cancel(futures)


def _absolute(source: Any) -> Any:
    """Workers have working folders of their own."""
    if isinstance(source, Data):
        return dataclasses.replace(source, samples=_absolute(source.samples))
    return os.path.abspath(source) if isinstance(source, str | os.PathLike) else source


def _calibrate_shard(model: Any, shard: Any, number: int, options: Mapping[str, Any]) -> Statistics:
    try:
        found = calibrate(model, shard, **options)
    except Error as error:
        error.details.append(f"in shard {number}")
        raise
    return Statistics(found.content, (f"in shard {number}, {line}" for line in found.notices))


def _finished(_: Statistics) -> None:
    """A task that ends when its argument's has."""
