"""ONNX's protobuf messages, without the rest of its package.

``import onnx`` takes a third of the time of a small publication, mostly for ml_dtypes. protobuf
keeps one class for each message, so these are the very classes that ``onnx`` has, then or later.
"""

import importlib.util
from importlib.machinery import PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

from savedflow.serializer.extras import require

__all__ = [
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "TensorProto",
    "ValueInfoProto",
]


def _generated() -> ModuleType:
    package = importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    if not (spec and spec.loader):
        return require("onnx.onnx_pb", "onnx", "An ONNX model")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        TensorProto,
        ValueInfoProto,
    )
else:
    _module = _generated()
    globals().update({name: getattr(_module, name) for name in __all__})
