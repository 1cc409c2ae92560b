"""Runs litesmith on damaged files. Each must be refused with a message, or work.

    PYTHONPATH=tests/fixtures python tests/fuzz/fuzz.py --seeds 0 10000 --keep findings

A kind and a seed decide the file, so a finding can be made again.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

from mutations import mutated
from seeds import KINDS, ROOT

PROGRAM = Path(os.environ.get("LITESMITH", ROOT / "target/debug/litesmith")).resolve()
# Processor time, so that a busy machine fails no case. A debug build needs some of it.
MOST_SECONDS = 60
MOST_BYTES = 8 << 30
SOUND = ("worked", "refused")


def outcome(command: list[str], folder: Path, seconds: int) -> str:
    """One of `SOUND`, or else the fault."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))

    before = set(folder.iterdir())
    words = [str(PROGRAM), *command, "--json"]
    done = subprocess.run(words, cwd=folder, capture_output=True, preexec_fn=limit, timeout=600)
    said = " ".join(done.stderr.decode(errors="replace").split())[:400]
    if done.returncode not in (0, 1):
        return f"status {done.returncode}: {said}"
    error = json.loads(done.stdout).get("error")
    if done.returncode == 0:
        return "worked"
    if error["kind"] == "internal":
        return f"internal error: {said}"
    return "refused" if set(folder.iterdir()) == before else "a refusal left a file"


def trial(kind: str, number: int, seconds: int = MOST_SECONDS, keep: Path | None = None) -> str:
    """The first fault of a seed's commands, or else how the first of them ended."""
    random = Random(f"{kind} {number}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seed = KINDS[kind](PROGRAM, folder, random)
        for _ in range(random.choice([1, 1, 2, 4])):
            seed.victim.write_bytes(mutated(seed.victim.read_bytes(), random))
        outcomes = []
        for command in seed.commands:
            outcomes.append(outcome(command, folder, seconds))
            if outcomes[-1] not in SOUND:
                if keep:
                    shutil.copytree(folder, keep / f"{kind}-{number}", dirs_exist_ok=True)
                    (keep / f"{kind}-{number}/command").write_text(shlex.join(command))
                return f"{outcomes[-1]} ({shlex.join(command)})"
        return outcomes[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 100], metavar=("FROM", "TO"))
    parser.add_argument("--seconds", type=int, default=MOST_SECONDS, help="for one command")
    parser.add_argument("--keep", type=Path, help="a folder for the files that show a fault")
    arguments = parser.parse_args()
    counts = {kind: Counter[str]() for kind in arguments.kinds}
    try:
        for number in range(*arguments.seeds):
            for kind, count in counts.items():
                found = trial(kind, number, arguments.seconds, arguments.keep)
                count[found if found in SOUND else "faults"] += 1
                if found not in SOUND:
                    print(f"{kind}-{number}: {found}", flush=True)
    finally:
        for kind, count in counts.items():
            print(f"{kind}: {count.total()} files,", dict(sorted(count.items())))
    return any(count["faults"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())
