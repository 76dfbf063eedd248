"""A model of our objects as a whole SavedModel: object graph, serving graph and checkpoint."""

import dataclasses
import functools
import json
import re
from collections.abc import Mapping
from typing import Any

from savedflow.engine.objects.asset import Asset
from savedflow.engine.objects.exports import Export, export, function_spec
from savedflow.engine.objects.functions import ConcreteFunction
from savedflow.engine.objects.gathering import SIGNATURES, GatheredObject, Gathering
from savedflow.engine.objects.gradients import InnerTensor
from savedflow.engine.objects.module import FUNCTIONS, LoadedObject, Module
from savedflow.engine.objects.reviving import Constant
from savedflow.engine.objects.saveables import Saveable
from savedflow.engine.objects.serving_graph import ServingGraph, StateFunctions
from savedflow.engine.objects.signatures import Signatures
from savedflow.engine.objects.stored import current_value
from savedflow.engine.objects.tables import CREATE, LookupTable, Resource
from savedflow.engine.objects.variable import Variable
from savedflow.engine.tracing.session import unique_name
from savedflow.engine.tracing.traces import trace
from savedflow.serializer.errors import SavedflowError, TracingError
from savedflow.serializer.formats.savedmodel import checkpoint_graph as checkpoint
from savedflow.serializer.formats.savedmodel import object_graph as stored
from savedflow.serializer.formats.savedmodel.structure_protos import encode_structure
from savedflow.serializer.formats.savedmodel.writer import encode_saved_model
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.snapshot import ArrayTensor

_CONTAINERS = {
    Signatures: stored.SIGNATURE_MAP,
    Mapping: stored.DICT,
    list: stored.LIST,
    tuple: stored.TUPLE,
}


class ModelWriter:
    """``implied`` says that the user did not choose ``signatures``.

    Attributes:
        graph: The ``SavedModel`` message.
        assets: The bytes of each asset file, by its path in the model.
    """

    def __init__(
        self, gathering: Gathering, signatures: Mapping[str, Any], *, implied: bool
    ) -> None:
        self._gathering, self._entries = gathering, gathering.entries
        self.tensors: dict[str, ArrayTensor] = {}
        self.assets: dict[str, bytes] = {}
        self._variables: dict[str, int] = {}
        self._others: list[StateFunctions] = []
        exports = self._add_signatures(signatures, implied)
        self._separate_resources()
        self._write_checkpoint()
        assets = {n: e.obj for n, e in enumerate(self._entries) if isinstance(e.obj, Asset)}
        self._asset_indices = {number: index for index, number in enumerate(assets)}
        paths = {number: self._place(asset) for number, asset in assets.items()}
        self._serving = serving = ServingGraph(gathering, paths)
        served = {key: serving.signature(key, item) for key, item in exports.items()}
        saver = serving.saver(self.tensors, self._variables, self._others)
        objects = stored.encode_object_graph(list(map(self._node, self._entries)), self._traces())
        init_op = serving.init_op()
        gradients = {key: e.traces[0].function.name for key, e in gathering.gradients.items()}
        nodes, library = serving.nodes.values(), gathering.session.library
        self.graph = encode_saved_model(
            nodes, library, served, serving.assets, saver, init_op, objects, gradients
        )

    def _add_signatures(self, functions: Mapping[str, Any], implied: bool) -> dict[str, Export]:
        gathering, root = self._gathering, self._entries[0]
        paths = {key: f"The signature {key!r}" for key in sorted(functions)}
        traces = gathering.trace({path: functions[key] for key, path in paths.items()})
        root.children[SIGNATURES] = gathering.add(Signatures({}), "root.signatures")
        signature_map, exports = self._entries[-1], {}
        for key, path in paths.items():
            item = export(gathering.session, key, functions[key], traces[path], implied=implied)
            exports[key], signature_map.children[key] = item, gathering.add(item, path)
            self._entries[-1].traces = [item.trace]
        return exports

    def _separate_resources(self) -> None:
        """Tables of different origin may have one shared name, which would make them one table."""
        functions, owners = self._gathering.session.functions, dict[bytes, int]()

        def renamed(node: Node, owner: int) -> Node:
            signature = self._gathering.session.library.signature(node.op)
            if signature is None or "shared_name" not in signature.defaults:
                return node
            name = wanted = bytes(node.attrs.get("shared_name") or node.name.encode())  # type: ignore[arg-type]
            while owners.setdefault(name, owner) != owner:
                name = b"%s_%d" % (wanted, len(owners))
                wanted = name
            return dataclasses.replace(node, attrs={**node.attrs, "shared_name": name})

        for entry in self._entries:
            if isinstance(entry.obj, Resource):
                owner = id(entry.obj.cell if isinstance(entry.obj, LookupTable) else entry.obj)
                creator = self._entries[entry.children[CREATE]].traces[0].function
                nodes = tuple(renamed(node, owner) for node in creator.nodes)
                functions[creator.name] = dataclasses.replace(creator, nodes=nodes)

    def _key_paths(self) -> dict[int, str]:
        found = stored.first_paths(self._entries)
        paths = {number: checkpoint.key_path(names) for number, names in found.items()}
        for number, entry in enumerate(self._entries):
            for of, name, slot in entry.slots:
                paths.setdefault(slot, checkpoint.slot_path(paths[of], paths[number], name))
        return paths

    def _write_checkpoint(self) -> None:
        paths, nodes = self._key_paths(), []
        for number, entry in enumerate(self._entries):
            attributes = {}
            if isinstance(entry.obj, Variable):
                key = checkpoint.attribute_key(paths[number])
                self.tensors[key] = current_value(entry.obj.cell, entry.path)
                self._variables[key] = number
                attributes[checkpoint.VARIABLE_VALUE] = checkpoint.Attribute(key, entry.obj.name)
            for saveable in entry.saveables:
                self._write_saveable(saveable, checkpoint.attribute_key(paths[number], ""))
                for name in saveable.attributes:
                    key = checkpoint.attribute_key(paths[number], name)
                    attributes[name] = checkpoint.Attribute(key)
            nodes.append(checkpoint.CheckpointNode(entry.children, tuple(entry.slots), attributes))
        self.tensors[checkpoint.GRAPH_KEY] = checkpoint.encode_checkpoint_graph(nodes)

    def _write_saveable(self, saveable: Saveable, prefix: str) -> None:
        values = {suffix: ArrayTensor(value) for suffix, value in sorted(saveable.read().items())}
        self.tensors |= {prefix + suffix: value for suffix, value in values.items()}
        specs = {suffix: TensorSpec(None, value.dtype) for suffix, value in values.items()}
        session = self._gathering.session
        read = trace(session, saveable.read, (), name="read_state")
        write = trace(session, saveable.write, (specs,), name="write_state")
        self._others.append(StateFunctions([prefix + suffix for suffix in values], read, write))

    def _place(self, asset: Asset) -> str:
        """The asset's path in the model: its own, or numbered if other content has that."""
        contents, path, number = asset.contents(), asset.saved_path, 0
        while self._held(path) not in ({}, contents):
            number += 1
            path = f"{asset.saved_path}_{number}"
        self.assets |= {path + suffix: data for suffix, data in contents.items()}
        return path

    def _held(self, path: str) -> dict[str, bytes]:
        below = (name for name in self.assets if f"{name}/".startswith(f"{path}/"))
        return {name.removeprefix(path): self.assets[name] for name in below}

    def _traces(self) -> dict[str, stored.StoredTrace]:
        return {
            item.function.name: stored.StoredTrace(
                item.inputs, item.outputs, self._gathering.numbers(item)
            )
            for entry in (*self._entries, *self._gathering.gradients.values())
            for item in entry.traces
        }

    def _node(self, entry: GatheredObject) -> stored.ObjectNode:
        add = functools.partial(self._gathering.add, path="")
        saveables = {item.name: (add(item.save), add(item.restore)) for item in entry.saveables}
        kind = self._kind(entry.obj, add(entry.obj), entry)
        return stored.ObjectNode(kind, entry.children, tuple(entry.slots), saveables=saveables)

    def _kind(self, obj: Any, number: int, entry: GatheredObject) -> stored.Kind:
        names = tuple(item.function.name for item in entry.traces)
        if isinstance(obj, Variable):
            name = _scope_name(obj.name)
            return stored.VariableObject(obj.cell.dtype, obj.cell.shape, obj.trainable, name)
        if isinstance(obj, Asset):
            return stored.AssetObject(self._asset_indices[number])
        if isinstance(obj, Constant):
            return stored.ConstantObject(self._serving.constant_name(number))
        if isinstance(obj, InnerTensor):
            return obj.saved_kind(self._gathering.session)
        if isinstance(obj, Resource):
            return stored.ResourceObject()
        if isinstance(obj, Export):
            positional = int(len(obj.inputs) == 1)
            return stored.ConcreteFunctionObject(names[0], tuple(obj.inputs), positional)
        if isinstance(obj, ConcreteFunction):
            return dataclasses.replace(obj.kind, trace=names[0])
        if isinstance(obj, FUNCTIONS):
            return stored.FunctionObject(names, _storable(function_spec(obj), entry.path))
        return _user_object(entry)


def _scope_name(name: str) -> str:
    """TensorFlow cannot save a variable again whose name has other characters."""
    return (
        name
        if re.fullmatch(r"[A-Za-z0-9.][\w.\-/>]*", name, re.ASCII)
        else unique_name(f"v_{name}", ())
    )


def _storable(spec: stored.FunctionSpec | None, path: str) -> stored.FunctionSpec | None:
    try:
        encode_structure(spec and spec.arguments)
    except SavedflowError as error:
        raise TracingError(f"A default argument of {path} cannot be saved. {error}") from error
    return spec


def _user_object(entry: GatheredObject) -> stored.UserObject:
    obj, description = entry.obj, entry.description
    if description:
        metadata = "" if description.metadata is None else json.dumps(description.metadata)
        return stored.UserObject(description.identifier, metadata)
    if isinstance(obj, LoadedObject):
        return obj.revived.kind
    kinds = (name for kind, name in _CONTAINERS.items() if isinstance(obj, kind))
    return stored.UserObject(
        stored.GENERIC if isinstance(obj, Module) else next(kinds, stored.GENERIC)
    )
