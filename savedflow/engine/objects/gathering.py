"""Everything that one save writes, found from the root, numbered and traced."""

import dataclasses
import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from savedflow.engine.objects.calls import LoadedTrace
from savedflow.engine.objects.functions import ConcreteFunction, LoadedFunction
from savedflow.engine.objects.gradients import InnerTensor, used_gradients
from savedflow.engine.objects.graph_model import GraphModel, GraphSignature
from savedflow.engine.objects.module import FUNCTIONS, LoadedObject, children, is_tracked
from savedflow.engine.objects.protocol import Description, SaveContext
from savedflow.engine.objects.reviving import Constant
from savedflow.engine.objects.saveables import Saveable
from savedflow.engine.objects.variable import Variable
from savedflow.engine.runtime.cells import VariableCell
from savedflow.engine.tracing.functions import TracedFunction, trace_all, untraced_error
from savedflow.engine.tracing.session import Session, Trace, unique_name
from savedflow.serializer.errors import TracingError
from savedflow.serializer.formats.savedmodel.object_graph import Slot

SIGNATURES = "signatures"
CAPTURED = "_captured"
_NAMELESS = (Constant, InnerTensor)  # nodes that only functions refer to


@dataclasses.dataclass(eq=False)
class GatheredObject:
    """One node of the object graph to be. ``path`` is for messages."""

    obj: Any
    path: str
    description: Description | None = None
    children: dict[str, int] = dataclasses.field(default_factory=dict)
    slots: list[Slot] = dataclasses.field(default_factory=list)
    traces: Sequence[Trace] = ()

    @property
    def saveables(self) -> Sequence[Saveable]:
        return self.obj.revived.saveables if isinstance(self.obj, LoadedObject) else ()


def is_optimizer(name: object, obj: object) -> bool:
    return name == "optimizer" or (isinstance(obj, LoadedObject) and obj.revived.is_optimizer)


def _key(obj: object) -> Hashable:
    """Each access to a method gives a new object, and those compare equal."""
    return obj if isinstance(obj, TracedFunction) else id(obj)


class Gathering:
    """The model itself is only read. The root's signatures are left to the caller."""

    def __init__(self, root: object, context: SaveContext) -> None:
        self.session = Session()
        self.entries: list[GatheredObject] = []
        self.gradients: dict[str, GatheredObject] = {}
        self._context = context
        self._numbers: dict[Hashable, int] = {}
        self._expanded = 0
        self.add(root, "root")
        self._expand()

    def number(self, obj: object) -> int | None:
        if isinstance(obj, VariableCell):
            obj = Variable.of(obj)
        return self._numbers.get(_key(obj))

    def numbers(self, trace: Trace) -> tuple[int, ...]:
        """The nodes that ``trace`` captures."""
        return tuple(self.add(capture.source, "") for capture in trace.captures)

    def add(self, obj: object, path: str) -> int:
        if isinstance(obj, GraphModel | GraphSignature):
            raise TracingError(
                f"{path} is from a TF1 model, which can only be saved again as it was loaded, "
                "by itself and with its own signatures."
            )
        if isinstance(obj, VariableCell):
            obj = Variable.of(obj)
        number = self._numbers.setdefault(_key(obj), len(self.entries))
        if number == len(self.entries):
            self.entries.append(GatheredObject(obj, path))
        return number

    def _expand(self) -> None:
        while self._expanded < len(self.entries):
            entry = self.entries[self._expanded]
            self._expanded += 1
            if not isinstance(entry.obj, _NAMELESS):
                self._link(entry)

    def _link(self, entry: GatheredObject) -> None:
        found = children(entry.obj)
        entry.description = self._context.describe(entry.obj, entry.path)
        if entry.description:
            found |= _contributed(entry.description, entry.path)
        if entry is self.entries[0]:
            found.pop(SIGNATURES, None)
        for name, child in found.items():
            if not isinstance(name, str):
                raise TracingError(
                    f"{entry.path} holds a {type(child).__name__} under the key {name!r}. "
                    "A saved dict needs strings as keys."
                )
            if self._context.options.include_optimizer or not is_optimizer(name, child):
                entry.children[name] = self.add(child, _path(entry, name))
        for saveable in entry.saveables:
            self.add(saveable.save, f"{entry.path} (its save function)")
            self.add(saveable.restore, f"{entry.path} (its restore function)")

    def trace(self, others: Mapping[str, Any]) -> dict[str, Sequence[Trace]]:
        """Trace every function, and add what they capture. ``others``, by path, get no node."""
        outside = [GatheredObject(function, path) for path, function in others.items()]
        count = 0
        while count < len(self.entries) + len(self.session.adopted):
            count = len(self.entries) + len(self.session.adopted)
            functions = [e for e in (*self.entries, *outside) if isinstance(e.obj, FUNCTIONS)]
            self._trace(functions)
            self.gradients = {
                name: GatheredObject(loaded, "a custom gradient", traces=[self._adopt(loaded)])
                for name, loaded in used_gradients(self.session).items()
            }
            self._add_slots()
            self._add_captures([*functions, *self.gradients.values()])
            self._expand()
        return {entry.path: entry.traces for entry in outside}

    def _trace(self, entries: Sequence[GatheredObject]) -> None:
        new = trace_all(self.session, (e.obj for e in entries if isinstance(e.obj, TracedFunction)))
        for entry in entries:
            if isinstance(entry.obj, TracedFunction):
                entry.traces = new[entry.obj]
                if not entry.traces:
                    raise untraced_error(entry.path)
            elif isinstance(entry.obj, LoadedFunction):
                entry.traces = entry.traces or [self._adopt(trace) for trace in entry.obj.traces]
            elif isinstance(entry.obj, ConcreteFunction):
                entry.traces = entry.traces or [self._adopt(entry.obj.trace)]
            else:
                self.add(entry.obj, entry.path)

    def _adopt(self, loaded: LoadedTrace) -> Trace:
        function = self.session.functions[self.session.adopt(loaded.library, loaded.name)]
        return Trace(function, loaded.stored.inputs, loaded.stored.outputs, tuple(loaded.captures))

    def _add_slots(self) -> None:
        """A slot is kept as long as the variable that it is for."""
        for entry in [entry for entry in self.entries if isinstance(entry.obj, LoadedObject)]:
            entry.slots = [
                Slot(number, name, self.add(slot, f"{entry.path} (its slot {name!r})"))
                for variable, name, slot in entry.obj.revived.slots
                if (number := self.number(variable)) is not None
            ]

    def _add_captures(self, functions: Iterable[GatheredObject]) -> None:
        """TensorFlow restores only what the root leads to, so strays go in a list on the root."""
        for entry in functions:
            for capture in (capture for trace in entry.traces for capture in trace.captures):
                if self.number(capture.source) is None:
                    number = self.add(capture.source, f"that {entry.path} captures")
                    if not isinstance(capture.source, _NAMELESS):
                        strays = self._strays.children
                        strays[str(len(strays))] = number

    @functools.cached_property
    def _strays(self) -> GatheredObject:
        root = self.entries[0]
        name = unique_name(CAPTURED, root.children)
        root.children[name] = self.add([], f"root.{name}")
        return self.entries[-1]


def _path(parent: GatheredObject, name: str) -> str:
    if isinstance(parent.obj, Mapping):
        return f"{parent.path}[{name!r}]"
    return f"{parent.path}[{name}]" if name.isdecimal() else f"{parent.path}.{name}"


def _contributed(description: Description, path: str) -> dict[str, Any]:
    for name, function in description.functions.items():
        if not isinstance(function, FUNCTIONS):
            raise TracingError(
                f"The saver of {path} gives a {type(function).__name__} as the function {name!r}. "
                "Wrap it in savedflow.function."
            )
    for name, child in description.children.items():
        if child is not None and not is_tracked(child):
            raise TracingError(
                f"The saver of {path} gives a {type(child).__name__} as the child {name!r}, which "
                "cannot be saved. Put arrays in a Variable, and plain values in the metadata."
            )
    present = {name: child for name, child in description.children.items() if child is not None}
    return {**present, **description.functions}
