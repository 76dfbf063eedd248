"""Giving a stored graph other constants, and its tensors other shapes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from google.protobuf.message import Message

from savedflow.protos.tensor_pb2 import TensorShapeProto
from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.savedmodel.attr_protos import encode_attrs
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.tensor_protos import (
    decode_shape,
    encode_shape,
    encode_tensor,
)
from savedflow.serializer.graph.ir import Output

TOP = ""  # stands for the name of a function, and means the top-level graph

Sizes = tuple[int | None, ...]


class Wire(NamedTuple):
    """A result of a node, or an argument, of one function."""

    function: str
    node: str
    position: int = 0


class Resize(NamedTuple):
    """A shape before and after. A size that can no longer be told becomes ``None``."""

    old: Sizes
    new: Sizes

    @property
    def changes(self) -> list[tuple[int, int | None]]:
        return [(a, b) for a, b in zip(self.old, self.new, strict=True) if a != b and a is not None]

    def of(self, dims: Sizes) -> Sizes:
        """``dims`` may say less about the same tensor."""
        if len(dims) != len(self.old):
            return dims
        return tuple(
            b if n == a and a is not None else n for n, a, b in zip(dims, *self, strict=True)
        )


def common(shapes: Iterable[Sizes]) -> Sizes:
    """What all of these shapes have in common."""
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=False))


@dataclass
class GraphEdits:
    """
    Attributes:
        constants: New contents of ``Const`` nodes.
        operands: New constants for one input of one node each, which other nodes may share.
        attrs: New attributes of nodes.
        shapes: For a variable's handle, those of the variable.
        variables: The new shapes of nodes of the object graph.
    """

    constants: dict[Wire, Array] = field(default_factory=dict)
    operands: dict[tuple[Wire, int], Array] = field(default_factory=dict)
    attrs: dict[Wire, Mapping[str, Any]] = field(default_factory=dict)
    shapes: dict[Wire, Resize] = field(default_factory=dict)
    variables: dict[int, Resize] = field(default_factory=dict)

    def apply(self, meta: MetaGraph) -> None:
        message = meta.message
        self._nodes(TOP, message.graph_def.node)
        for signature in message.signature_def.values():
            for info in signature.outputs.values():
                self._resize(_value(TOP, Output.parse(info.name)), [info.tensor_shape])
        for number, resize in self.variables.items():
            _set_shapes(_shapes_in(message.object_graph_def.nodes[number].variable), resize)
        for function in message.graph_def.library.function:
            self._function(meta, function)

    def _resize(self, value: Wire, shapes: Iterable[Any]) -> None:
        if resize := self.shapes.get(value):
            _set_shapes(shapes, resize)

    def _nodes(self, function: str, nodes: Any) -> None:
        named = {node.name: node for node in nodes}
        uses = Counter(name.partition(":")[0] for node in nodes for name in node.input)
        for (value, at), content in self.operands.items():
            if value.function == function:
                inputs = named[value.node].input
                name, colon, port = inputs[at].partition(":")
                constant = named[name]
                if uses[name] > 1:
                    uses[name] -= 1
                    constant = nodes.add()
                    constant.CopyFrom(named[name])
                    constant.name = f"{value.node}/resized_{at}"
                    while constant.name in named:  # from an earlier edit
                        constant.name += "_"
                    inputs[at] = constant.name + colon + port
                constant.attr["value"].tensor.CopyFrom(encode_tensor(content))
        for name, node in named.items():
            value = Wire(function, name)
            for key, attr in encode_attrs(self.attrs.get(value, {})).items():
                node.attr[key].CopyFrom(attr)
            if value in self.constants:
                node.attr["value"].tensor.CopyFrom(encode_tensor(self.constants[value]))
            if node.op == "VarHandleOp" and "shape" in node.attr:
                self._resize(value, [node.attr["shape"].shape])
            for key in node.attr.keys() & {"_output_shapes", "output_shapes"}:
                for position, shape in enumerate(node.attr[key].list.shape):
                    self._resize(Wire(function, name, position), [shape])

    def _function(self, meta: MetaGraph, stored: Any) -> None:
        name = stored.signature.name
        function = meta.library.function(name)
        arguments = [Wire(name, argument.name) for argument in function.inputs]
        results = [_value(name, output) for output in function.returns]
        listed = stored.attr["_input_shapes"].list.shape if "_input_shapes" in stored.attr else ()
        if trace := meta.message.object_graph_def.concrete_functions.get(name):
            given = arguments[: len(arguments) - len(trace.bound_inputs)]
            self._specs(given, trace.canonicalized_input_signature)
            self._specs(results, trace.output_signature)
        for at, value in enumerate(arguments):
            attrs = stored.arg_attr[at].attr.values() if at in stored.arg_attr else ()
            holders = [stored.signature.input_arg[at], *attrs]
            self._resize(value, [*listed[at : at + 1], *_shapes_in(*holders)])
        for value, result in zip(results, stored.signature.output_arg, strict=True):
            self._resize(value, _shapes_in(result))
        self._nodes(name, stored.node_def)

    def _specs(self, values: Sequence[Wire], structure: Message) -> None:
        """Unless each tensor has one spec, specs are told apart by their shapes alone."""
        resizes = [self.shapes.get(value) for value in values]
        shapes = list(_shapes_in(structure)) if any(resizes) else []
        for at, shape in enumerate(shapes):
            dims = decode_shape(shape) or ()
            if len(shapes) == len(values):
                self._resize(values[at], [shape])
            elif any(resize and resize.of(dims) != dims for resize in resizes):
                options = (resize.of(dims) if resize else dims for resize in resizes)
                shape.CopyFrom(encode_shape(common(options)))


def _value(function: str, output: Output) -> Wire:
    return Wire(function, output.node, output.position)


def _set_shapes(shapes: Iterable[Any], resize: Resize) -> None:
    for shape in shapes:
        if dims := decode_shape(shape):
            shape.CopyFrom(encode_shape(resize.of(dims)))


def _shapes_in(*messages: Message) -> Iterator[TensorShapeProto]:
    """In the order in which TensorFlow flattens a structure."""
    for message in messages:
        if isinstance(message, TensorShapeProto):
            yield message
            continue
        for descriptor, held in message.ListFields():
            if isinstance(held, Mapping):
                yield from _shapes_in(*(held[key] for key in sorted(held)))
            elif descriptor.message_type:
                yield from _shapes_in(*([held] if isinstance(held, Message) else held))
