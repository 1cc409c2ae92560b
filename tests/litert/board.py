"""Runs files in the real TFLite Micro."""

import faulthandler
import json
import multiprocessing

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_micro import runtime

PLAN = b"OfflineMemoryAllocation"
ROOMY = 1 << 22


def answers(path, calls, arena_bytes=ROOMY):
    """The outputs of each of these successive calls, which list their inputs in order."""
    interpreter = runtime.Interpreter.from_file(str(path), arena_size=arena_bytes)
    count, found = len(unpacked(path).subgraphs[0].outputs), []
    for inputs in calls:
        for position, values in enumerate(inputs):
            interpreter.set_input(values, position)
        interpreter.invoke()
        found.append([interpreter.get_output(position).copy() for position in range(count)])
    return found


def fits(path, arena_bytes):
    """Whether the tensors can be allocated. Too small an arena can crash the process that tries."""

    def load():
        faulthandler.disable()
        runtime.Interpreter.from_file(str(path), arena_size=arena_bytes)

    child = multiprocessing.get_context("fork").Process(target=load)
    child.start()
    child.join()
    return child.exitcode == 0


def arena(litesmith, path):
    """What `inspect` says, once it has proved to be enough, and at most 10% too much."""
    said = json.loads(litesmith("inspect", path, "--target", "micro", "--json").stdout)
    assert fits(path, said["arena_bytes"])
    assert not fits(path, int(said["arena_bytes"] / 1.1))
    return said["arena"]


def unpacked(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def has_plan(path):
    return any(entry.name == PLAN for entry in unpacked(path).metadata or [])


def noise(port, random):
    """An input for a port of a summary."""
    if port["element_type"] == "float32":
        return np.float32(random.normal(size=port["shape"]))
    info = np.iinfo(port["element_type"])
    return random.integers(info.min, info.max, port["shape"], info.dtype, endpoint=True)
