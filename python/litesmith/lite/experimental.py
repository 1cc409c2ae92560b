"""What scripts take from `tf.lite.experimental`."""

import enum
from typing import Any

from .._commands import inspect

__all__ = ["Analyzer", "OpResolverType"]


class OpResolverType(enum.Enum):
    """Which kernels an Interpreter uses. Only BUILTIN_REF differs from the others."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Analyzer:
    @staticmethod
    def analyze(
        model_path: Any = None, model_content: bytes | None = None, gpu_compatibility: bool = False
    ) -> None:
        """Prints what `litesmith inspect` does."""
        print(inspect(model_path or model_content, target="gpu" if gpu_compatibility else None))
