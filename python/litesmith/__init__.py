"""Converts models to optimized, quantized .tflite files for LiteRT, without TensorFlow.

Keywords are the flags of the `litesmith` command. `litesmith.lite` stands in for `tf.lite`.
"""

from . import _native, lite
from ._calibration import Data, Run
from ._commands import calibrate, convert, inspect, verify
from ._errors import (
    ArraysError,
    CheckError,
    DamagedError,
    Error,
    FileError,
    FormatError,
    InternalError,
    LitesmithWarning,
    OptionsError,
    RunError,
    UnsupportedError,
)
from ._model import Model
from ._reports import Conversion, Inspection, Port, Signature, Verification
from ._statistics import Statistics

__version__ = _native.VERSION

__all__ = [
    "ArraysError",
    "CheckError",
    "Conversion",
    "DamagedError",
    "Data",
    "Error",
    "FileError",
    "FormatError",
    "Inspection",
    "InternalError",
    "LitesmithWarning",
    "Model",
    "OptionsError",
    "Port",
    "Run",
    "RunError",
    "Signature",
    "Statistics",
    "UnsupportedError",
    "Verification",
    "calibrate",
    "convert",
    "inspect",
    "lite",
    "verify",
]
