"""A TF2 model's object graph, brought back as objects."""

import collections
import functools
import graphlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from savedflow.engine.objects.asset import Asset
from savedflow.engine.objects.calls import Gradients, LoadedTrace
from savedflow.engine.objects.functions import ConcreteFunction, LoadedFunction
from savedflow.engine.objects.gradients import InnerTensor
from savedflow.engine.objects.module import CallableObject, LoadedObject, Revived
from savedflow.engine.objects.protocol import reviver_for
from savedflow.engine.objects.signatures import Signatures
from savedflow.engine.objects.tables import Resource
from savedflow.engine.objects.variable import Variable
from savedflow.engine.runtime.cells import VariableCell
from savedflow.engine.runtime.executor import Executor
from savedflow.engine.tracing.session import Capture
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import (
    InvalidArgumentError,
    SavedflowError,
)
from savedflow.serializer.formats.savedmodel import object_graph as stored
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.stored_variables import is_optimizer
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.limits import MAX_LIST_ITEMS, check_limit
from savedflow.serializer.snapshot import FetchedModel
from savedflow.serializer.storage.files import damaged


class Constant:
    """A tensor that saved functions captured. As an attribute it is a plain array."""

    def __init__(self, meta: MetaGraph, operation: str) -> None:
        self._meta, self._operation = meta, operation

    @functools.cached_property
    def node(self) -> Any:
        node = self._meta.nodes.get(self._operation)
        if (
            node is None
            or node.op != "Const"
            or not isinstance(node.attrs.get("value"), np.ndarray)
        ):
            raise damaged(self._meta.origin, f"its graph lacks the constant {self._operation!r}")
        return node

    def captured(self) -> tuple[Capture, Array]:
        value, (dtype,) = self.node.attrs["value"], self._meta.library.output_types(self.node)
        return Capture(self, TensorSpec(value.shape, dtype)), value


class Revival:
    """Makes every node first and links them afterwards, so that cycles need no care."""

    def __init__(
        self, model: FetchedModel, meta: MetaGraph, graph: stored.ObjectGraph, executor: Executor
    ) -> None:
        self._model, self._meta, self._graph, self._executor = model, meta, graph, executor
        self._nodes = graph.nodes
        self._signature_keys = {
            child: key
            for node in self._nodes
            if _identifier(node) == stored.SIGNATURE_MAP
            for key, child in node.children.items()
        }
        self._signature_maps: dict[int, dict[str, Any]] = {}
        self.objects: list[Any] = []
        self._gradients = Gradients(meta.library)
        self._gradients.traces |= {key: self._trace(name) for key, name in meta.gradients.items()}
        self.objects += [self._make(number, node) for number, node in enumerate(self._nodes)]
        self._link()
        served = self._nodes[0].children.get("signatures")
        if served is not None and not isinstance(self.objects[served], Signatures):
            raise damaged(meta.origin, "its signatures are not a map of functions")
        if not all(isinstance(self.objects[n], ConcreteFunction) for n in self._signature_keys):
            raise damaged(meta.origin, "one of its signatures is not a function")

    def _name(self, number: int) -> str:
        return ".".join(self._graph.paths.get(number, ())) or f"node {number}"

    def _trace(self, name: str) -> LoadedTrace:
        return LoadedTrace(name, self._graph, self.objects, self._executor, self._gradients)

    def _make(self, number: int, node: stored.ObjectNode) -> Any:
        match kind := node.kind:
            case stored.VariableObject():
                cell = VariableCell(kind.dtype, kind.shape, kind.name or self._name(number))
                return Variable.of(cell, trainable=kind.trainable)
            case stored.AssetObject(index):
                if not 0 <= index < len(self._meta.assets):
                    raise damaged(self._meta.origin, f"it has no asset number {index}")
                return Asset.fetched(self._model, self._meta.assets[index].path)
            case stored.ConstantObject(operation):
                return Constant(self._meta, operation)
            case stored.CapturedTensorObject():
                return InnerTensor(self._gradients, kind)
            case stored.ResourceObject():
                return Resource()
            case stored.FunctionObject(traces, spec):
                return LoadedFunction(self._name(number), list(map(self._trace, traces)), spec)
            case stored.ConcreteFunctionObject():
                key = self._signature_keys.get(number)
                served = self._meta.signatures.get(key or "")
                is_served = served and self._graph.paths.get(number) == ("signatures", key)
                defaults = served.defaults if served and is_served else {}
                name, trace = key or self._name(number), self._trace(kind.trace)
                return ConcreteFunction(name, trace, kind, defaults, nested=key is None)
        return self._make_user_object(number, node)

    def _make_user_object(self, number: int, node: stored.ObjectNode) -> Any:
        identifier = _identifier(node)
        if identifier in (stored.LIST, stored.TUPLE):
            return []
        if identifier == stored.DICT:
            return {}
        if identifier == stored.SIGNATURE_MAP:
            return Signatures(self._signature_maps.setdefault(number, {}))
        revived = Revived()
        if isinstance(node.kind, stored.UserObject):
            revived = Revived(node.kind, is_optimizer("", node))
        return (CallableObject if "__call__" in node.children else LoadedObject)(revived)

    def _children(self, number: int) -> dict[str, Any]:
        found = {name: self.objects[child] for name, child in self._nodes[number].children.items()}
        return {
            name: child.captured()[1] if isinstance(child, Constant) else child
            for name, child in found.items()
        }

    def _sequence(self, number: int) -> list[Any]:
        """Items that TensorFlow does not track, such as numbers, leave gaps."""
        items = {int(key): item for key, item in self._children(number).items() if key.isdecimal()}
        length = max(items, default=-1) + 1
        check_limit(length, MAX_LIST_ITEMS, self._meta.origin, "items in one list")
        return [items.get(place) for place in range(length)]

    def _tuple(self, number: int) -> tuple[Any, ...]:
        items, children = self._sequence(number), self._nodes[number].children
        fields = [name for name in children if not name.isdecimal()]
        places = [children.get(str(place)) for place in range(len(items))]
        if not items or [children[name] for name in fields] != places:
            return tuple(items)
        declare: Any = collections.namedtuple
        named: tuple[Any, ...] = declare("Fields", fields, rename=True)(*items)
        return named

    def _link(self) -> None:
        """Tuples cannot be filled afterwards, so they are built first, from the inside out."""
        tuples = {n for n, node in enumerate(self._nodes) if _identifier(node) == stored.TUPLE}
        inner = {number: tuples & set(self._nodes[number].children.values()) for number in tuples}
        for number in in_order(inner, self._meta.origin):
            self.objects[number] = self._tuple(number)
        for number in range(len(self._nodes)):
            self._fill(number)

    def _fill(self, number: int) -> None:
        obj, node = self.objects[number], self._nodes[number]
        if _identifier(node) == stored.LIST:
            obj[:] = self._sequence(number)
        elif _identifier(node) in (stored.DICT, stored.SIGNATURE_MAP):
            self._signature_maps.get(number, obj).update(self._children(number))
        elif isinstance(obj, LoadedObject):
            vars(obj).update(self._children(number))
            slots = [(self.objects[of], name, self.objects[slot]) for of, name, slot in node.slots]
            obj.revived.slots = slots

    def root(self) -> Any:
        """TensorFlow also saves a lone function or variable, and gives that the signatures."""
        root, children = self.objects[0], self._children(0)
        if isinstance(root, LoadedFunction | ConcreteFunction):
            children["__call__"], root = root, CallableObject()
            vars(root).update(children)
        elif isinstance(root, Variable) and "signatures" in children:
            vars(root)["signatures"] = children["signatures"]
        return root

    def apply_revivers(self) -> bool:
        """Replace each object that has a reviver, children first. Returns whether any had."""
        revivers = {
            number: reviver
            for number, node in enumerate(self._nodes)
            if isinstance(self.objects[number], LoadedObject)
            and (reviver := reviver_for(_identifier(node)))
        }
        if not revivers:
            return False
        plain = list(self.objects)
        for number in self._children_first():
            if _identifier(self._nodes[number]) == stored.TUPLE:
                self.objects[number] = self._tuple(number)
                continue
            self._fill(number)
            if number in revivers:
                self.objects[number] = self._revive(number, revivers[number])
        self._mend_cycles(plain)
        return True

    def _revive(self, number: int, reviver: Callable[[Any, Mapping[str, Any]], Any]) -> Any:
        plain, children = self.objects[number], self._children(number)
        signatures = children.pop("signatures", None) if number == 0 else None
        try:
            obj = reviver(plain.saved_metadata, children)
        except SavedflowError:
            raise
        except Exception as error:  # the user's own code
            raise InvalidArgumentError(
                f"The reviver of {plain.saved_identifier!r} failed on {self._name(number)} of "
                f"{self._meta.origin}: {type(error).__name__}: {error}. Correct it, or load "
                "without registering it."
            ) from error
        if signatures is not None and hasattr(obj, "__dict__"):
            vars(obj).setdefault("signatures", signatures)
        return obj

    def _mend_cycles(self, plain: list[Any]) -> None:
        """In a cycle, some object was handed its parent before that was replaced."""
        pairs = list(zip(plain, self.objects, strict=True))
        replaced = {id(old): new for old, new in pairs if old is not new}
        for number, (old, new) in enumerate(pairs):
            if old is new:
                self._fill(number)
            elif hasattr(new, "__dict__"):
                stale = {name: id(item) for name, item in vars(new).items() if id(item) in replaced}
                vars(new).update({name: replaced[key] for name, key in stale.items()})

    def _children_first(self) -> list[int]:
        order, seen = [], {0}
        stack = [(0, iter(self._nodes[0].children.values()))]
        while stack:
            child = next((child for child in stack[-1][1] if child not in seen), None)
            if child is None:
                order.append(stack.pop()[0])
            else:
                seen.add(child)
                stack.append((child, iter(self._nodes[child].children.values())))
        return order


def in_order(needs: Mapping[int, set[int]], origin: str) -> list[int]:
    """The nodes, each after those that it needs."""
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise damaged(origin, f"its nodes {error.args[1]} each need the next to exist") from error


def _identifier(node: stored.ObjectNode) -> str:
    return node.kind.identifier if isinstance(node.kind, stored.UserObject) else ""
