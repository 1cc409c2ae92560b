"""Calibration on a real Dask cluster, whose workers are processes."""

import functools
import os

import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker
from example import ANSWERS, IMAGES, MODEL, in_litert, snippets

import litesmith


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as it,
    ):
        yield it


def read_or_die(path, grave):
    """Ends one worker, once: in the middle of a shard, when it has finished another."""
    worker = get_worker()
    for position, image in enumerate(np.load(path)):
        if position == 10 and worker.state.executed_count > 1 and claim(grave):
            os._exit(1)
        yield image


def claim(path):
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def test_the_result_is_one_machines_though_a_worker_is_lost(client, tmp_path):
    paths = [tmp_path / f"{number}.npy" for number in range(12)]
    for path, shard in zip(paths, np.split(IMAGES, 12), strict=True):
        np.save(path, shard)
    grave, steps = tmp_path / "grave", []
    shards = paths[:2] + [functools.partial(read_or_die, path, grave) for path in paths[2:]]
    workers = set(client.nthreads())
    found = litesmith.calibrate(MODEL, shards, client=client, progress=lambda *x: steps.append(x))
    assert grave.exists() and workers - set(client.nthreads())
    assert found.content == litesmith.calibrate(MODEL, IMAGES).content
    assert ("calibrating shards", 12, 12) in steps


def test_a_bad_shard_is_named(client):
    shards = [IMAGES[:2], client.submit(np.multiply, IMAGES[:2], np.nan)]
    with pytest.raises(litesmith.ArraysError, match="NaN in sample 0.*\n  in shard 1"):
        litesmith.calibrate(MODEL, shards, client=client)


def test_the_manuals_script_runs(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, shard in enumerate(np.split(IMAGES, 3)):
        np.savez(f"shard-{number}.npz", image=shard)
    script = snippets("docs/python.md")[1].replace("range(500)", "range(3)")
    script = script.replace("/data", str(tmp_path)).replace("/models/detector", str(MODEL))
    exec(script, {"litesmith": litesmith, "address": client.scheduler.address})
    found = in_litert((tmp_path / "detector.tflite").read_bytes(), image=IMAGES)
    assert np.abs(found["probabilities"] - ANSWERS).mean() < 0.01
