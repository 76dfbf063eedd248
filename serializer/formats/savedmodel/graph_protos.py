"""Graphs and their functions, from protobuf and back. Only what is asked for gets converted.

A top-level graph calls a node's results ``node:2``. A function body calls them
``node:output:0``, by the op's name for that output and a position within it.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from savedflow.protos.graph_pb2 import FunctionDef, GraphDef, NodeDef, OpDef, OpList
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError, UnsupportedError, corrupt_graph
from savedflow.serializer.formats.savedmodel.attr_protos import (
    LazyMapping,
    StoredAttrs,
    decode_attr,
    encode_attrs,
)
from savedflow.serializer.graph.ir import Argument, Function, Node, Output
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.ops import OpSignature, Port

_PRODUCER = 1205  # TensorFlow 2.10's graph version; a low one would switch on legacy behaviour
_MIN_CONSUMER = 12  # the first version with today's function bodies


def decode_nodes(graph: GraphDef) -> Mapping[str, Node]:
    """The top-level nodes by name, in the order of the file."""
    return LazyMapping(
        {node.name: node for node in graph.node}, lambda n: _decode_node(n, Output.parse)
    )


def decode_library(graph: GraphDef, ops: OpList | None = None) -> Library:
    """``ops``, a meta graph's list of the ops that it uses, describes those that are custom."""
    functions = {function.signature.name: function for function in graph.library.function}
    library: Library = Library(
        LazyMapping(functions, lambda function: _decode_function(function, library, functions)),
        LazyMapping({op.name: op for op in ops.op} if ops else {}, _decode_op),
    )
    return library


def _decode_port(arg: OpDef.ArgDef) -> Port:
    dtype = DType.from_number(arg.type) if arg.type else None
    return Port(arg.name, dtype, arg.type_attr, arg.number_attr, arg.type_list_attr, arg.is_ref)


def _decode_op(op: OpDef) -> OpSignature:
    return OpSignature(
        op.name,
        tuple(map(_decode_port, op.input_arg)),
        tuple(map(_decode_port, op.output_arg)),
        {a.name: decode_attr(a.default_value) for a in op.attr if a.HasField("default_value")},
        op.is_stateful,
        tuple(a.name for a in op.attr if "func" in a.type),
    )


def _decode_node(proto: NodeDef, resolve: Callable[[str], Output]) -> Node:
    names = proto.input[:]
    return Node(
        proto.name,
        proto.op,
        tuple([resolve(name) for name in names if name[:1] != "^"]),
        StoredAttrs(proto.attr),
        tuple([name[1:] for name in names if name[:1] == "^"]),
        proto.device,
    )


def _decode_function(
    proto: FunctionDef, library: Library, functions: Mapping[str, FunctionDef]
) -> Function:
    name, nodes = proto.signature.name, {node.name: node for node in proto.node_def}

    def resolve(reference: str) -> Output:
        source, *rest = reference.split(":")
        if not rest:
            return Output(source)
        node, position = nodes[source], int(rest[1]) if len(rest) > 1 else 0
        callee = functions.get(node.op)
        signature = _decode_op(callee.signature) if callee else library.signature(node.op)
        if signature is None:  # nothing can run this op, so its positions do not matter
            return Output(source, position)
        for port in signature.outputs:
            if port.name == rest[0]:
                return Output(source, position)
            position += port.count(signature.with_defaults(StoredAttrs(node.attr)))
        raise KeyError(reference)

    def argument(arg: OpDef.ArgDef) -> Argument:
        if not arg.type:
            raise UnsupportedError(
                f"The function {name!r} leaves the type of {arg.name!r} open, which savedflow "
                'cannot fill in. Load the model with runtime="tensorflow".'
            )
        return Argument(arg.name, DType.from_number(arg.type))

    returns = dict(proto.ret)
    try:
        return Function(
            name,
            tuple(map(argument, proto.signature.input_arg)),
            tuple(map(argument, proto.signature.output_arg)),
            tuple(_decode_node(node, resolve) for node in nodes.values()),
            tuple(resolve(returns[arg.name]) for arg in proto.signature.output_arg),
            tuple(sorted(proto.control_ret.values())),
            StoredAttrs(proto.attr),
            {position: StoredAttrs(attrs.attr) for position, attrs in proto.arg_attr.items()},
        )
    except (KeyError, ValueError) as error:
        raise corrupt_graph(
            f"The function {name!r} refers to something that it does not hold ({error})"
        ) from error


def _top_level_name(output: Output) -> str:
    return str(output) if output.position else output.node


def encode_node(node: Node, spell: Callable[[Output], str] = _top_level_name) -> NodeDef:
    return NodeDef(
        name=node.name,
        op=node.op,
        input=[*map(spell, node.inputs), *(f"^{name}" for name in node.controls)],
        device=node.device,
        attr=encode_attrs(node.attrs),
    )


def encode_function(function: Function, library: Library | None = None) -> FunctionDef:
    """``library`` holds the functions that this one calls, and any custom ops."""
    known, nodes = library or Library(), {node.name: node for node in function.nodes}

    def spell(output: Output) -> str:
        if output.node not in nodes:
            return output.node
        node, position = nodes[output.node], output.position
        signature = known.require_signature(node.op)
        for port in signature.outputs:
            count = port.count(signature.with_defaults(node.attrs))
            if position < count:
                return f"{node.name}:{port.name}:{position}"
            position -= count
        raise CorruptModelError(f"The function {function.name!r} has no tensor {output}.")

    def arguments(items: Iterable[Argument]) -> list[dict[str, Any]]:
        return [{"name": item.name, "type": item.dtype.value} for item in items]

    return FunctionDef(
        signature=OpDef(
            name=function.name,
            input_arg=arguments(function.inputs),
            output_arg=arguments(function.outputs),
            is_stateful=known.is_stateful(function),
            control_output=function.effects,
        ),
        node_def=[encode_node(node, spell) for node in function.nodes],
        ret={a.name: spell(r) for a, r in zip(function.outputs, function.returns, strict=True)},
        control_ret={name: name for name in function.effects},
        attr=encode_attrs(function.attrs),
        arg_attr={
            position: FunctionDef.ArgAttrs(attr=encode_attrs(attrs))
            for position, attrs in function.input_attrs.items()
        },
    )


def encode_graph(nodes: Iterable[Node], library: Library) -> GraphDef:
    graph = GraphDef(versions={"producer": _PRODUCER, "min_consumer": _MIN_CONSUMER})
    graph.node.extend(map(encode_node, nodes))
    for name in sorted(library.functions):
        graph.library.function.append(encode_function(library.functions[name], library))
    return graph
