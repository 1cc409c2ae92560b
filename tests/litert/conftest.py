"""Runs the program under test."""

import os
import subprocess
from pathlib import Path

import pytest
from ai_edge_litert.interpreter import OpResolverType

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("LITESMITH", ROOT / "target/debug/litesmith")).resolve()
KERNELS = {
    "with XNNPACK": OpResolverType.AUTO,
    "without XNNPACK": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


@pytest.fixture(scope="session")
def litesmith():
    def run(*arguments, status=0):
        done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    return run
