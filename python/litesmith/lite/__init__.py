"""Stands in for `tf.lite`, of version 2 and of version 1."""

from . import constants, experimental
from ._converter import TFLiteConverter
from ._interpreter import Interpreter
from ._settings import OpsSet, Optimize, RepresentativeDataset, TargetSpec

__all__ = [
    "Interpreter",
    "OpsSet",
    "Optimize",
    "RepresentativeDataset",
    "TFLiteConverter",
    "TargetSpec",
    "constants",
    "experimental",
]
