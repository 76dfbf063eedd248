"""Taking variables out of a stored graph, with the nodes that save, restore or update them."""

from collections import defaultdict
from collections.abc import Iterable, MutableSequence, Set
from typing import Any

from savedflow.protos import graph_pb2
from savedflow.protos import saved_model_pb2 as pb
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.graph.ops import CALL_OPS

_FIRST_SAVED = 3  # SaveV2 takes the prefix, the names and the slices, then the tensors


def cut_variables(meta: MetaGraph, nodes: Set[str], keys: Set[str]) -> None:
    """Patch ``meta.message``: no ``nodes`` are left in it, and its saver knows no ``keys``."""
    graph = meta.message.graph_def
    cutting = _Cutting(meta.origin, graph, {key.encode(errors="surrogateescape") for key in keys})
    gone = cutting.cut(graph.node, set(nodes))
    _clean_collections(meta.message, gone)


def remove_at(items: MutableSequence[Any], dropped: Iterable[int]) -> None:
    """Remove from a repeated field the items at these positions."""
    for position in sorted(dropped, reverse=True):
        del items[position]


def _producer(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]


class _Cutting:
    def __init__(self, origin: str, graph: graph_pb2.GraphDef, keys: Set[bytes]) -> None:
        self._origin, self._keys = origin, keys
        self._functions = {item.signature.name: item for item in graph.library.function}
        self._patched: dict[str, list[int]] = {}

    def cut(self, nodes: MutableSequence[graph_pb2.NodeDef], gone: set[str]) -> set[str]:
        """Remove ``gone``, which may name a function's arguments, and all that needs their data."""
        by_name = {node.name: node for node in nodes}
        users: defaultdict[str, list[graph_pb2.NodeDef]] = defaultdict(list)
        for node in nodes:
            for name in {_producer(item) for item in node.input if not item.startswith("^")}:
                users[name].append(node)
        listing = [node for node in nodes if node.op in ("RestoreV2", "SaveV2")]
        columns = {node.name: self._columns(node, by_name) for node in listing}
        for node in listing:
            if node.op == "RestoreV2":
                gone |= self._cut_restore(node, columns[node.name], users[node.name])
            else:
                remove_at(node.input, (_FIRST_SAVED + column for column in columns[node.name]))
            remove_at(node.attr["dtypes"].list.type, columns[node.name])
            if not node.attr["dtypes"].list.type:
                gone.add(node.name)
        lists = {
            _producer(item): columns[node.name] for node in listing for item in node.input[1:3]
        }
        for name, dropped in lists.items():
            _cut_strings(by_name[name], dropped)
        queue = list(gone)
        for name in queue:
            for user in users[name]:
                needs = any(_producer(item) == name for item in user.input if item[0] != "^")
                if needs and user.name not in gone and not self._is_saver_call(user):
                    gone.add(user.name)
                    queue.append(user.name)
        remove_at(nodes, [at for at, node in enumerate(nodes) if node.name in gone])
        for node in nodes:
            if self._is_saver_call(node):
                self._cut_call(node, gone)
            remove_at(
                node.input, [at for at, item in enumerate(node.input) if _producer(item) in gone]
            )
            if "_class" in node.attr:
                near = node.attr["_class"].list.s
                remove_at(
                    near,
                    [at for at, x in enumerate(near) if x.decode().removeprefix("loc:@") in gone],
                )
        return gone

    def _columns(self, node: graph_pb2.NodeDef, by_name: dict[str, graph_pb2.NodeDef]) -> list[int]:
        """The places of the dropped keys among the tensors that ``node`` saves or restores."""
        names = by_name.get(_producer(node.input[1])) if len(node.input) > 2 else None
        if names is None or names.op != "Const" or _producer(node.input[2]) not in by_name:
            raise self._unsupported(f"the names of {node.name!r} are not constants")
        return [at for at, key in enumerate(_strings(names)) if key in self._keys]

    def _cut_restore(
        self, node: graph_pb2.NodeDef, dropped: list[int], users: list[graph_pb2.NodeDef]
    ) -> set[str]:
        """Renumber the outputs that stay, and return the users of the others."""
        count, cut, gone = len(node.attr["dtypes"].list.type), set(dropped), set()
        numbers = {old: new for new, old in enumerate(n for n in range(count) if n not in cut)}
        for user in users if dropped else ():
            for at, item in enumerate(user.input):
                if item[0] != "^" and _producer(item) == node.name:
                    port, _, number = (item if ":" in item else f"{item}:0").rpartition(":")
                    if int(number) in numbers:
                        user.input[at] = f"{port}:{numbers[int(number)]}"
                    else:
                        gone.add(user.name)
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
        return gone

    def _is_saver_call(self, node: graph_pb2.NodeDef) -> bool:
        function = self._functions.get(node.attr["f"].func.name) if node.op in CALL_OPS else None
        return function is not None and (
            function.signature.name in self._patched
            or any(inner.op in ("RestoreV2", "SaveV2") for inner in function.node_def)
        )

    def _cut_call(self, call: graph_pb2.NodeDef, gone: Set[str]) -> None:
        function = self._functions[call.attr["f"].func.name]
        dropped = [at for at, x in enumerate(call.input) if x[0] != "^" and _producer(x) in gone]
        remove_at(call.attr["Tin"].list.type, dropped)
        if "_read_only_resource_inputs" in call.attr:
            del call.attr["_read_only_resource_inputs"]
        if function.signature.name in self._patched:
            if self._patched[function.signature.name] != dropped:
                raise self._unsupported(
                    f"{function.signature.name!r} saves several sets of variables"
                )
            return
        self._patched[function.signature.name] = dropped
        arguments = function.signature.input_arg
        staying = sorted(set(range(len(arguments))) - set(dropped))
        inner = self.cut(function.node_def, {arguments[at].name for at in dropped})
        if any(_producer(result) in inner for result in function.ret.values()):
            raise self._unsupported(f"{function.signature.name!r} returns some of it")
        remove_at(arguments, dropped)
        if "_input_shapes" in function.attr:
            remove_at(function.attr["_input_shapes"].list.shape, dropped)
        described = graph_pb2.FunctionDef(arg_attr=function.arg_attr).arg_attr
        identities = dict(function.resource_arg_unique_id)
        function.ClearField("arg_attr")
        function.ClearField("resource_arg_unique_id")
        for new, old in enumerate(staying):
            if old in described:
                function.arg_attr[new].CopyFrom(described[old])
            if old in identities:
                function.resource_arg_unique_id[new] = identities[old]
        effects = function.signature.control_output
        remove_at(effects, [at for at, n in enumerate(effects) if function.control_ret[n] in inner])
        for name in set(function.control_ret) - set(effects):
            del function.control_ret[name]

    def _unsupported(self, cause: str) -> UnsupportedError:
        return UnsupportedError(
            f"The optimizer's state cannot be cut from {self._origin}: {cause}. "
            "Export the model again without its optimizer."
        )


def _strings(constant: graph_pb2.NodeDef) -> list[bytes]:
    """A tensor may leave out the repeats of its last value."""
    tensor = constant.attr["value"].tensor
    count = tensor.tensor_shape.dim[0].size if tensor.tensor_shape.dim else 1
    values = list(tensor.string_val) or [b""]
    return values + values[-1:] * (count - len(values))


def _cut_strings(constant: graph_pb2.NodeDef, dropped: list[int]) -> None:
    if not dropped:
        return
    values, tensor = _strings(constant), constant.attr["value"].tensor
    remove_at(values, dropped)
    tensor.string_val[:] = values
    tensor.tensor_shape.dim[0].size = len(values)
    if "_output_shapes" in constant.attr:
        del constant.attr["_output_shapes"]


def _clean_collections(meta: pb.MetaGraphDef, gone: Set[str]) -> None:
    """Variables and control-flow contexts are stored as messages that spell out their tensors."""
    # Without its field's tag, this is a name behind its length, so no longer name contains it.
    framed = [pb.TensorInfo(name=f"{name}:0").SerializeToString()[1:] for name in gone]
    for name, collection in list(meta.collection_def.items()):
        kind = collection.WhichOneof("kind")
        if kind == "node_list":
            nodes = collection.node_list.value
            remove_at(nodes, [at for at, item in enumerate(nodes) if _producer(item) in gone])
        elif kind == "bytes_list":
            items = collection.bytes_list.value
            remove_at(items, [at for at, x in enumerate(items) if any(n in x for n in framed)])
        if name == "train_op":  # it would run, and train nothing
            del meta.collection_def[name]
