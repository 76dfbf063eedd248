"""A revived TF2 model's state: its resources, its checkpoint and its initializers."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from savedflow.engine.objects.module import LoadedObject
from savedflow.engine.objects.reviving import in_order
from savedflow.engine.objects.saveables import Saveable, only_trace
from savedflow.engine.objects.stored import Reader, StoredModel, current_value
from savedflow.engine.objects.tables import CREATE, INITIALIZE, LookupTable, Resource
from savedflow.engine.objects.variable import Variable
from savedflow.engine.runtime.cells import TableCell, VariableCell, value_of
from savedflow.serializer.errors import ExecutionError, SavedflowError, UnsupportedError
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    GRAPH_KEY,
    VARIABLE_VALUE,
    Attribute,
    pair_nodes,
    read_checkpoint_graph,
)
from savedflow.serializer.formats.savedmodel.object_graph import ObjectGraph
from savedflow.serializer.graph.specs import fits
from savedflow.serializer.snapshot import ArrayTensor, FetchedModel
from savedflow.serializer.storage.files import damaged, missing

_ATTRIBUTES = ".ATTRIBUTES/"


def restore_state(
    model: FetchedModel, graph: ObjectGraph, objects: Sequence[Any], *, variables: bool
) -> StoredModel:
    """In TensorFlow's order: create resources, restore the checkpoint, run initializers."""
    resources = _resources(graph, objects, model.origin)
    for resource in resources:
        _create(resource)
    checkpoint = _Restoration(model, graph, objects)
    if variables:
        checkpoint.restore()
    _refuse_registered_savers(graph, objects)
    for resource in resources:
        if resource.revived.saveables and not variables:
            resource.failure = resource.failure or ExecutionError(
                "A mutable table has no entries, as the model was loaded without its checkpoint. "
                "Load it again with restore_variables=True."
            )
    for resource in resources:
        if INITIALIZE in vars(resource) and resource.failure is None:
            deferred = UnsupportedError if variables else SavedflowError
            with _deferring(deferred, resource, vars(resource)[INITIALIZE]):
                only_trace(vars(resource)[INITIALIZE])([])
    return checkpoint.stored()


def _refuse_registered_savers(graph: ObjectGraph, objects: Sequence[Any]) -> None:
    """Only the Python code that such a saver names knows what its tensors mean."""
    for node, obj in zip(graph.nodes, objects, strict=True):
        if not node.registered_saver:
            continue
        remedy = (
            f"It was checkpointed by the registered saver {node.registered_saver!r}. "
            'Import the code that registers it, and load the model with runtime="tensorflow".'
        )
        if isinstance(obj, Variable):
            obj.cell.remedy = remedy
        elif isinstance(obj, Resource):
            obj.failure = UnsupportedError(f"A table or other resource has no content. {remedy}")


def _resources(graph: ObjectGraph, objects: Sequence[Any], origin: str) -> list[Resource]:
    """Each after those that its creation captures."""
    creators = {
        number: vars(obj).get(CREATE)
        for number, obj in enumerate(objects)
        if isinstance(obj, Resource)
    }
    if None in creators.values():
        raise damaged(origin, "one of its resources has no function that creates it")
    needs = {
        number: set(only_trace(creator).stored.captures) & creators.keys()
        for number, creator in creators.items()
    }
    return [objects[number] for number in in_order(needs, origin)]


def _create(resource: Resource) -> None:
    """A TF1 model's initializer poses as a resource, whose creation need not even run."""
    creator = vars(resource)[CREATE]
    with _deferring(UnsupportedError, resource, creator):
        trace = only_trace(creator)
        if "Placeholder" not in trace.needed_ops():
            resource.handle = trace([])
    made = resource.handle
    if getattr(made, "shape", None) == () and isinstance(made[()], TableCell):
        LookupTable.adopt(resource)


@contextlib.contextmanager
def _deferring(kind: type[SavedflowError], obj: object, function: Any) -> Iterator[None]:
    """The model loads without the resources that ``function`` was to set up."""
    try:
        yield
    except kind as error:
        trace = only_trace(function)
        needed = trace.needed_ops()
        for resource in (obj, *trace.resources):
            if isinstance(resource, Resource) and resource.failure is None:
                resource.failure, resource.needed_ops = error, needed


class _Restoration:
    def __init__(self, model: FetchedModel, graph: ObjectGraph, objects: Sequence[Any]) -> None:
        self._model, self._graph, self._objects = model, graph, objects
        self._readers: list[Reader] = []
        self._taken: set[str] = set()
        self._complete = False
        for node, obj in zip(graph.nodes, objects, strict=True):
            if isinstance(obj, LoadedObject):
                obj.revived.saveables = [
                    Saveable(name, objects[save], objects[restore])
                    for name, (save, restore) in node.saveables.items()
                ]

    def restore(self) -> None:
        nodes = read_checkpoint_graph(self._model.tensors)
        variables = [obj for obj in self._objects if isinstance(obj, Variable)]
        if variables and not nodes:
            raise missing(
                f"{self._model.origin}/variables ({GRAPH_KEY})", "the model has variables"
            )
        pairs = pair_nodes(self._graph.nodes, nodes)
        stored = [(self._objects[own], nodes[other].attributes) for own, other in pairs.items()]
        for obj, attributes in stored:
            if isinstance(obj, Variable) and VARIABLE_VALUE in attributes:
                self._restore_variable(obj.cell, attributes[VARIABLE_VALUE].key)
        self._complete = all(variable.cell.initialized for variable in variables)
        for obj, attributes in stored:
            if isinstance(obj, LoadedObject) and attributes:
                self._restore_object(obj, attributes)

    def _take(self, key: str) -> ArrayTensor:
        if key not in self._model.tensors:
            raise damaged(self._model.origin, f"its checkpoint lacks the tensor {key!r}")
        return self._model.tensors[key]

    def _restore_variable(self, cell: VariableCell, key: str) -> None:
        tensor = self._take(key)
        if tensor.dtype is not cell.dtype or not fits(cell.shape, tensor.shape):
            raise damaged(
                self._model.origin,
                f"its checkpoint holds {key!r} as {tensor.dtype} {tensor.shape}, "
                f"but its graph needs {cell.dtype} {cell.shape}",
            )
        cell.assign(value_of(tensor), copy=False)
        self._taken.add(key)
        self._readers.append(lambda: {key: current_value(cell, repr(cell.name))})

    def _restore_object(self, obj: LoadedObject, attributes: Mapping[str, Attribute]) -> None:
        name, (key, _) = next(iter(attributes.items()))
        if isinstance(obj, LookupTable) and not obj.revived.saveables:
            obj.revived.saveables = [obj.saveable(name)]
        prefix = key.rpartition(_ATTRIBUTES)[0] + _ATTRIBUTES
        for saveable in obj.revived.saveables:
            with _deferring(UnsupportedError, obj, saveable.restore):
                keys = {suffix: prefix + suffix for suffix in saveable.suffixes}
                saveable.write({suffix: self._take(key).array for suffix, key in keys.items()})
                self._taken.update(keys.values())
                self._readers.append(functools.partial(_read, saveable, prefix))

    def stored(self) -> StoredModel:
        tensors = self._model.tensors
        rest = {key: tensor for key, tensor in tensors.items() if key not in self._taken}
        model = dataclasses.replace(self._model, tensors=rest)
        return StoredModel(model, self._readers if self._complete else None, self._objects)


def _read(saveable: Saveable, prefix: str) -> dict[str, ArrayTensor]:
    return {prefix + suffix: ArrayTensor(value) for suffix, value in saveable.read().items()}
