"""Rewrite the table of op signatures from the installed TensorFlow's op registry."""

import json
from pathlib import Path

from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session as c_api

TABLE = Path(__file__).parents[1] / "serializer" / "graph" / "op_signatures.json"


def default(value, kind):
    """Its kind, its value in JSON, and whether it is a list."""
    plain = {
        "string": ("s", lambda s: s.decode("latin-1")),
        "int": ("i", int),
        "float": ("f", repr),
        "bool": ("b", bool),
        "type": ("type", int),
        "shape": ("shape", lambda s: None if s.unknown_rank else [d.size for d in s.dim]),
        "func": ("func", lambda f: f.name),
    }
    item = kind.removeprefix("list(").removesuffix(")")
    if item not in plain:
        return None
    field, convert = plain[item]
    if item != kind:
        return [item, [convert(v) for v in getattr(value.list, field)], True]
    return [item, convert(getattr(value, field)), False]


def port(arg):
    return [arg.name, arg.type, arg.type_attr, arg.number_attr, arg.type_list_attr, arg.is_ref]


def row(op):
    defaults = {
        a.name: default(a.default_value, a.type) for a in op.attr if a.HasField("default_value")
    }
    return [
        [port(arg) for arg in op.input_arg],
        [port(arg) for arg in op.output_arg],
        {name: value for name, value in defaults.items() if value},
        op.is_stateful,
        *[a.name for a in op.attr if "func" in a.type],
    ]


def table():
    ops = op_def_pb2.OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList())).op
    lines = [
        f"{json.dumps(op.name)}:{json.dumps(row(op), separators=(',', ':'))}"
        for op in sorted(ops, key=lambda op: op.name)
        if not op.name.startswith("_")
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    TABLE.write_text(table())
