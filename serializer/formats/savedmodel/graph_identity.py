"""Whether two graphs differ only in the names that TensorFlow and Keras generate.

Those names hold counters, so building one model twice gives two graphs. Here every node, function
and resource is numbered in the order of its first use, and what remains is compared. Distinct
names stay distinct, so a doubtful case counts as a difference.
"""

import contextlib
from collections.abc import Iterable, MutableMapping

from google.protobuf.message import DecodeError, Message

from savedflow.protos.graph_pb2 import AttrValue, FunctionDef, NodeDef
from savedflow.protos.object_graph_pb2 import (
    SavedObjectGraph,
    StructuredValue,
    TrackableObjectGraph,
)
from savedflow.protos.saved_model_pb2 import MetaGraphDef, TensorInfo
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.snapshot import Snapshot, graph_of

_LABELS = ("shared_name", "_gradient_op_type")
_COMMENTS = ("debug_name", "_user_specified_name", "_class")  # the last only places a node


def same_graph(first: Snapshot, second: Snapshot) -> bool:
    return _anonymous(first) == _anonymous(second)


def _anonymous(snapshot: Snapshot) -> list[bytes]:
    metas = graph_file.parse(graph_of(snapshot), snapshot.graph_name).meta_graphs
    # Callers of a TF1 graph feed and fetch its nodes by name, so there the names count.
    return [
        part
        for meta in metas
        for part in (
            _Renamer(meta).parts() if meta.HasField("object_graph_def") else [_bytes(meta)]
        )
    ]


def _bytes(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def _strip_spec_names(value: StructuredValue) -> None:
    """A trace's tensors are passed by position or by key. A signature's keys are compared."""
    if value.HasField("tensor_spec_value"):
        value.tensor_spec_value.name = ""
    for inner in (*value.list_value.values, *value.tuple_value.values):
        _strip_spec_names(inner)
    for inner in value.dict_value.fields.values():
        _strip_spec_names(inner)


class _LocalNames:
    """The names of one graph or function."""

    def __init__(self, names: Iterable[str]) -> None:
        self._new = {name: f"#{number}" for number, name in enumerate(names)}

    def __call__(self, reference: str) -> str:
        mark = "^" if reference.startswith("^") else ""
        name, colon, output = reference.removeprefix(mark).partition(":")
        return f"{mark}{self._new.get(name, name)}{colon}{output}"


class _Renamer:
    """Changes ``meta`` in place."""

    def __init__(self, meta: MetaGraphDef) -> None:
        self._meta = meta
        self._library = {f.signature.name: f for f in meta.graph_def.library.function}
        self._used: list[FunctionDef] = []
        self._functions: dict[str, str] = {}
        self._labels: dict[bytes, bytes] = {b"": b""}

    def parts(self) -> list[bytes]:
        meta, graph = self._meta, self._meta.graph_def
        self._strip_saved_names()
        scope = _LocalNames([node.name for node in graph.node])
        self._nodes(graph.node, scope)
        self._entry_points(scope)
        self._objects(meta.object_graph_def, scope)
        parts = []
        for function in self._used:  # which grows as calls are found
            parts.append(self._body(function))
        for gradient in graph.library.registered_gradients:
            gradient.gradient_func = self._function(gradient.gradient_func)
            gradient.registered_op_type = self._label(gradient.registered_op_type.encode()).decode()
        for name in self._library:
            self._function(name)
        parts += map(self._body, self._used[len(parts) :])
        specs = meta.object_graph_def.concrete_functions
        parts += sorted(self._function(name).encode() + _bytes(specs[name]) for name in specs)
        specs.clear()
        graph.library.ClearField("function")
        return [*parts, _bytes(meta)]

    def _function(self, name: str) -> str:
        if name in self._library and name not in self._functions:
            self._functions[name] = f"#{len(self._used)}"
            self._used.append(self._library[name])
        return self._functions.get(name, name)

    def _label(self, label: bytes) -> bytes:
        return self._labels.setdefault(label, b"#%d" % len(self._labels))

    def _nodes(self, nodes: Iterable[NodeDef], scope: _LocalNames) -> None:
        for node in nodes:
            node.name, node.op = scope(node.name), self._function(node.op)
            node.input[:] = [*map(scope, node.input)]
            node.ClearField("experimental_debug_info")
            self._attributes(node.attr)

    def _attributes(self, attributes: MutableMapping[str, AttrValue]) -> None:
        for key in sorted(attributes):
            value = attributes[key]
            if key in _COMMENTS:
                del attributes[key]
            elif key in _LABELS:
                value.s = self._label(value.s)
            for call in [value.func] if value.HasField("func") else value.list.func:
                call.name = self._function(call.name)

    def _body(self, function: FunctionDef) -> bytes:
        signature = function.signature
        arguments = [argument.name for argument in signature.input_arg]
        scope = _LocalNames([*arguments, *(node.name for node in function.node_def)])
        self._nodes(function.node_def, scope)
        for attributes in (function.attr, *(own.attr for own in function.arg_attr.values())):
            self._attributes(attributes)
        results = [scope(function.ret.get(output.name, "")) for output in signature.output_arg]
        effects = sorted(map(scope, function.control_ret.values()))
        for argument in (*signature.input_arg, *signature.output_arg):
            argument.ClearField("name")
        function.ret.clear()
        function.control_ret.clear()
        signature.ClearField("name")
        signature.control_output[:] = [*results, "and", *effects]
        return _bytes(function)

    def _entry_points(self, scope: _LocalNames) -> None:
        def rename(tensor: TensorInfo) -> None:
            if tensor.HasField("name"):
                tensor.name = scope(tensor.name)
            for field, name in tensor.coo_sparse.ListFields():
                setattr(tensor.coo_sparse, field.name, scope(name))
            for component in tensor.composite_tensor.components:
                rename(component)

        for signature in self._meta.signature_def.values():
            for tensor in (*signature.inputs.values(), *signature.outputs.values()):
                rename(tensor)
        for asset in self._meta.asset_file_def:
            rename(asset.tensor_info)
        saver = self._meta.saver_def
        for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
            setattr(saver, field, scope(getattr(saver, field)))
        for collection in self._meta.collection_def.values():
            if collection.HasField("node_list"):
                collection.node_list.value[:] = [*map(scope, collection.node_list.value)]

    def _objects(self, objects: SavedObjectGraph, scope: _LocalNames) -> None:
        for trace in objects.concrete_functions.values():
            _strip_spec_names(trace.canonicalized_input_signature)
            _strip_spec_names(trace.output_signature)
        functions = (node for node in objects.nodes if node.HasField("function"))
        internal = {child.node_id for function in functions for child in function.children}
        for number, node in enumerate(objects.nodes):
            kind = node.WhichOneof("kind")
            if kind == "variable":
                node.variable.name = ""
            elif kind == "constant":
                node.constant.operation = scope(node.constant.operation)
            elif kind == "function":
                traces = node.function.concrete_functions
                traces[:] = [*map(self._function, traces)]
                _strip_spec_names(node.function.function_spec.input_signature)
            elif kind == "bare_concrete_function":
                bare = node.bare_concrete_function
                bare.concrete_function_name = self._function(bare.concrete_function_name)
                if number in internal:  # one trace of a function, which nobody calls by keyword
                    bare.ClearField("argument_keywords")

    def _strip_saved_names(self) -> None:
        """The saver's last input is the checkpoint's object graph, with each variable's name."""
        nodes = {node.name: node for node in self._meta.graph_def.node}
        saver = nodes.get(self._meta.saver_def.save_tensor_name.partition(":")[0])
        last = nodes.get(saver.input[-1]) if saver and saver.input else None
        if last and last.op == "Const" and len(texts := last.attr["value"].tensor.string_val) == 1:
            with contextlib.suppress(DecodeError):
                stored = TrackableObjectGraph.FromString(texts[0])
                for value in (value for node in stored.nodes for value in node.attributes):
                    value.full_name = ""
                texts[0] = _bytes(stored)
