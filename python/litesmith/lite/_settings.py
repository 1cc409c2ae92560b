"""The converter's settings, and the keywords of `litesmith.convert` that they come to."""

import enum
from collections.abc import Callable, Iterable
from typing import Any

from .._arrays import type_name


class _Named(enum.Enum):
    def __str__(self) -> str:
        return self.name


class Optimize(_Named):
    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(_Named):
    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = (
        "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
    )
    EXPERIMENTAL_STABLEHLO_OPS = "EXPERIMENTAL_STABLEHLO_OPS"


class RepresentativeDataset:
    """A function that gives calibration samples."""

    def __init__(self, input_gen: Callable[[], Iterable[Any]]) -> None:
        self.input_gen = input_gen


class TargetSpec:
    """The operators and the types that the file may have."""

    def __init__(
        self,
        supported_ops: Iterable[Any] | None = None,
        supported_types: Iterable[Any] | None = None,
        experimental_select_user_tf_ops: Iterable[str] | None = None,
        experimental_supported_backends: Any = None,
    ) -> None:
        self.supported_ops: Any = supported_ops or {OpsSet.TFLITE_BUILTINS}
        self.supported_types: Any = supported_types or set()
        self.experimental_select_user_tf_ops: Any = experimental_select_user_tf_ops or set()
        self.experimental_supported_backends: Any = experimental_supported_backends


# Settings of which litesmith needs no telling, with the values that ask for what it does anyway.
_EITHER, _ON, _OFF = (True, False), (True,), (False,)
_NEEDLESS: dict[str, tuple[Any, ...]] = {
    "experimental_new_converter": _ON,
    "experimental_new_quantizer": _ON,
    "experimental_new_dynamic_range_quantizer": _ON,
    "_experimental_new_quantizer": _ON,
    "experimental_enable_resource_variables": _ON,
    "experimental_lower_to_saved_model": _EITHER,
    "exclude_conversion_metadata": _EITHER,
    "drop_control_dependency": _EITHER,
    "unfold_batchmatmul": _OFF,
    "output_format": (2,),
    # Scripts switch this off to get past lists that TensorFlow cannot lower.
    "_experimental_lower_tensor_list_ops": _EITHER,
    "_experimental_disable_batchmatmul_unfold": _ON,
    "_experimental_variable_quantization": _ON,
    "_experimental_use_buffer_offset": _EITHER,
    "_experimental_allow_all_select_tf_ops": _EITHER,
    "_experimental_low_bit_qat": _ON,
}
_OFF_BY_DEFAULT = {
    "_experimental_new_quantizer",
    "_experimental_variable_quantization",
    "_experimental_low_bit_qat",
}


class Settings:
    """The attributes of a TFLiteConverter."""

    def __init__(self) -> None:
        self.optimizations: Any = set()
        self.representative_dataset: Any = None
        self.target_spec: Any = TargetSpec()
        self.allow_custom_ops = False
        self.inference_input_type: Any = None
        self.inference_output_type: Any = None
        self.inference_type: Any = None
        self.quantized_input_stats: dict[str, tuple[float, float]] = {}
        self.default_ranges_stats: tuple[float, float] | None = None
        self.post_training_quantize = False
        self.target_ops: Any = None
        self._experimental_disable_per_channel = False
        self._experimental_disable_per_channel_quantization_for_dense_layers = False
        self._experimental_sparsify_model = False
        self.options: dict[str, Any] = {}
        """Keywords of `litesmith.convert`, which win over what the settings come to."""


class Translation:
    """The keywords for some settings, and a line for each setting that has no effect."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.keywords: dict[str, Any] = {}
        self.warnings: list[str] = []
        spec = settings.target_spec
        wishes = {Optimize(_name(wish)) for wish in _members(settings.optimizations)}
        self._sets = {OpsSet(_name(x)) for x in _members(settings.target_ops or spec.supported_ops)}
        self._types = {type_name(dtype) for dtype in _members(spec.supported_types)}
        is_sparse = Optimize.EXPERIMENTAL_SPARSITY in wishes
        self._quantizes = len(wishes) > is_sparse or settings.post_training_quantize
        self._inside = _type(settings.inference_type, "float32")
        self.keywords.update(
            quantize=self._precision(),
            sparse=bool(is_sparse or settings._experimental_sparsify_model),
            allow_flex=OpsSet.SELECT_TF_OPS in self._sets,
            allow_custom=bool(settings.allow_custom_ops),
            input_type=_type(settings.inference_input_type, self._inside),
            output_type=_type(settings.inference_output_type, self._inside),
        )
        self.keywords.update(settings.options)
        self.takes_data = self.keywords["quantize"] in ("int8", "int16x8") or any(
            key in settings.options for key in ("quantize", "recipe", "min_sqnr")
        )
        self._add_ranges()
        self._add_granularity()
        self._warn_of_the_rest()
        self.keywords.update(settings.options)

    def _precision(self) -> str | None:
        has_data = self._settings.representative_dataset is not None
        wants_int8 = OpsSet.TFLITE_BUILTINS_INT8 in self._sets or self._types == {"int8"}
        int16 = OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        halves = {"float16": "fp16", "bfloat16": "bf16"}
        half = next((halves[name] for name in halves if name in self._types), None)
        if self._inside not in ("float32", "int8", "uint8"):
            raise ValueError(f"inference_type cannot be {self._inside}")
        if self._inside == "uint8":
            self.warnings.append("the file computes in int8; only its edges are uint8")
        if self._inside != "float32":
            return "int8"
        if not self._quantizes:
            if half or wants_int8 or int16 in self._sets:
                self.warnings.append(f"target_spec's types have no effect {_UNLESS_OPTIMIZED}")
            return None
        if int16 in self._sets and has_data:
            return "int16x8"
        if int16 in self._sets:
            self.warnings.append("int16 activations need a representative_dataset, and stay floats")
        if half and OpsSet.TFLITE_BUILTINS_INT8 in self._sets:
            raise ValueError("supported_ops asks for int8, and supported_types for floats")
        if half and "int8" not in self._types:
            return half
        return "int8" if has_data or wants_int8 else "dynamic"

    def _add_ranges(self) -> None:
        settings, stored = self._settings, self.keywords["input_type"]
        is_integer = self.keywords["quantize"] in ("int8", "int16x8")
        if settings.quantized_input_stats and (is_integer or stored != "float32"):
            stored = self._inside if stored == "float32" else stored
            least, most = {"int8": (-128, 127), "int16": (-32768, 32767)}.get(stored, (0, 255))
            self.keywords["input_range"] = ranges = {}
            for name, (mean, deviation) in settings.quantized_input_stats.items():
                if not deviation > 0:
                    raise ValueError(f"the standard deviation of {name!r} must be above 0")
                ends = ((least - mean) / deviation, (most - mean) / deviation)
                ranges[name.removesuffix(":0")] = ends
        elif settings.quantized_input_stats:
            self.warnings.append("quantized_input_stats has no effect on float inputs")
        if is_integer:
            self.keywords["default_range"] = settings.default_ranges_stats
        elif settings.default_ranges_stats:
            self.warnings.append("default_ranges_stats has no effect without integer operators")

    def _add_granularity(self) -> None:
        settings, rule = self._settings, {"granularity": "tensor"}
        if self.keywords["quantize"] in (None, "fp16", "bf16"):
            return
        if settings._experimental_disable_per_channel:
            self.keywords["recipe"] = {"version": 1, "rules": [rule]}
        elif settings._experimental_disable_per_channel_quantization_for_dense_layers:
            dense = {"operators": ["FULLY_CONNECTED"], **rule}
            self.keywords["recipe"] = {"version": 1, "rules": [dense]}

    def _warn_of_the_rest(self) -> None:
        settings, unheeded = self._settings, []
        if settings.representative_dataset is not None and not self.takes_data:
            reason = "on float16 weights" if self._quantizes else _UNLESS_OPTIMIZED
            self.warnings.append(f"representative_dataset has no effect {reason}")
        heeded = vars(Settings()).keys() | {"_source", "result"}
        for name, value in vars(settings).items():
            is_unset = value is None or value is False
            if name in _NEEDLESS and value in _NEEDLESS[name] or name in heeded:
                continue
            if not is_unset or name in _NEEDLESS.keys() - _OFF_BY_DEFAULT:
                unheeded.append(f"{name} = {value!r}")
        for name, value in vars(settings.target_spec).items():
            if value and name not in ("supported_ops", "supported_types"):
                unheeded.append(f"target_spec.{name}")
        if OpsSet.EXPERIMENTAL_STABLEHLO_OPS in self._sets:
            unheeded.append(str(OpsSet.EXPERIMENTAL_STABLEHLO_OPS))
        others = self._types - {"float32", "float16", "bfloat16", "int8"}
        unheeded += [f"{name} in supported_types" for name in sorted(others)]
        self.warnings += [f"{setting} has no effect in litesmith" for setting in unheeded]


_UNLESS_OPTIMIZED = "without optimizations = [Optimize.DEFAULT]"


def _members(value: Any) -> list[Any]:
    """Scripts give a list, a set, or by mistake one member."""
    return (
        list(value) if isinstance(value, list | tuple | set | frozenset) else [value] * bool(value)
    )


def _name(member: Any) -> Any:
    """Of an enum of ours or of TensorFlow's."""
    return getattr(member, "name", member)


def _type(dtype: Any, default: str) -> str:
    return default if dtype is None else type_name(dtype).removeprefix("q")
