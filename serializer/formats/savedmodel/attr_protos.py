"""The attributes of nodes and functions, from protobuf and back."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from savedflow.protos import graph_pb2
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.formats.savedmodel.tensor_protos import (
    decode_shape,
    decode_tensor,
    encode_shape,
    encode_tensor,
)
from savedflow.serializer.graph.ir import AttrItem, AttrValue, FunctionRef, Shape

_Stored = TypeVar("_Stored")
_Decoded = TypeVar("_Decoded")


class LazyMapping(Mapping[str, _Decoded], Generic[_Stored, _Decoded]):
    """Decodes an item when it is first read: most never are, and constants can be large."""

    def __init__(self, stored: Mapping[str, _Stored], decode: Callable[[_Stored], _Decoded]):
        self.stored, self._decode = stored, decode
        self._decoded: dict[str, _Decoded] = {}

    def __getitem__(self, name: str) -> _Decoded:
        if name not in self._decoded:
            if name not in self.stored:  # reading a protobuf map would add the key
                raise KeyError(name)
            self._decoded.setdefault(name, self._decode(self.stored[name]))
        return self._decoded[name]

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


class StoredAttrs(LazyMapping[graph_pb2.AttrValue, AttrValue]):
    def __init__(self, stored: Mapping[str, graph_pb2.AttrValue]) -> None:
        super().__init__(stored, decode_attr)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.stored))


_DECODERS: dict[str, Callable[[Any], AttrItem]] = {
    "s": bytes,
    "i": int,
    "f": float,
    "b": bool,
    "type": DType.from_number,
    "shape": lambda shape: Shape(decode_shape(shape)),
    "tensor": decode_tensor,
    "func": lambda func: FunctionRef(func.name, StoredAttrs(func.attr)),
}


def decode_attr(proto: graph_pb2.AttrValue) -> AttrValue:
    kind = proto.WhichOneof("value")
    if kind == "placeholder":
        raise UnsupportedError(
            f"The graph holds a function with the open attribute ${proto.placeholder}, which "
            'savedflow cannot fill in. Load the model with runtime="tensorflow".'
        )
    if kind is None or kind == "list":
        fields = proto.list.ListFields()
        return tuple(_DECODERS[field.name](item) for field, items in fields for item in items)
    return _DECODERS[kind](getattr(proto, kind))


def _encode_item(item: object) -> tuple[str, Any]:
    match item:
        case bool() | np.bool_():
            return "b", bool(item)
        case int() | np.integer():
            return "i", int(item)
        case float() | np.floating():
            return "f", float(item)
        case bytes():
            return "s", item
        case DType():
            return "type", item.value
        case Shape():
            return "shape", encode_shape(item.dims)
        case np.ndarray():
            return "tensor", encode_tensor(item)
        case FunctionRef():
            return "func", graph_pb2.NameAttrList(name=item.name, attr=encode_attrs(item.attrs))
    raise InvalidArgumentError(f"{item!r} cannot be an attribute of a node.")


def encode_attr(value: AttrValue) -> graph_pb2.AttrValue:
    if not isinstance(value, tuple):
        kind, item = _encode_item(value)
        return graph_pb2.AttrValue(**{kind: item})
    proto = graph_pb2.AttrValue(list={})
    for kind, item in map(_encode_item, value):
        getattr(proto.list, kind).append(item)
    return proto


def encode_attrs(attrs: Mapping[str, AttrValue]) -> Mapping[str, graph_pb2.AttrValue]:
    """Attributes that came from a file go back as they were stored."""
    if isinstance(attrs, StoredAttrs):
        return dict(attrs.stored)
    return {name: encode_attr(value) for name, value in attrs.items()}
