"""Writes operators.txt from the operators that the installed TensorFlow registers.

Its argument is the path of allowlisted_flex_ops.cc in LiteRT's source.
"""

import re
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.types_pb2 import DataType
from tensorflow.python.framework import op_def_registry

# Input pipelines and embedding hardware have no part in a converted model.
LEFT_OUT = ("Dataset", "TPUEmbedding", "XlaSparse")


def describe_type(result: Any, definition: Any) -> str:
    if result.type_list_attr:
        return f"[{result.type_list_attr}]"
    defaults = {each.name: each.default_value.type for each in definition.attr}
    default = defaults.get(result.type_attr, result.type)
    parts = [result.type_attr, DataType.Name(default) if default else ""]
    count = f"*{result.number_attr}" if result.number_attr else ""
    return "=".join(filter(None, parts)) + count


def describe(definition: Any, flex: set[str]) -> str:
    words = [definition.name + "!" * definition.is_stateful + "+" * (definition.name in flex)]
    for result in definition.output_arg:
        name = f"{result.name}:" if len(definition.output_arg) > 1 else ""
        words.append(name + describe_type(result, definition))
    return " ".join(words)


def main() -> None:
    flex = set(re.findall(r'"(\w+)"', Path(sys.argv[1]).read_text()))
    names = [name for name in dir(tf.raw_ops) if not any(part in name for part in LEFT_OUT)]
    definitions = filter(None, map(op_def_registry.get, sorted(names)))
    lines = "".join(f"{describe(definition, flex)}\n" for definition in definitions)
    Path(__file__).with_name("operators.txt").write_text(lines)


if __name__ == "__main__":
    main()
