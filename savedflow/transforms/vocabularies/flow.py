"""Where each tensor of a model comes from and goes to, through calls and captures."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.serializer.collecting import reachable
from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.savedmodel.graph_edits import TOP, Wire
from savedflow.serializer.formats.savedmodel.object_graph import ConstantObject
from savedflow.serializer.graph.ir import Node, Output, Shape
from savedflow.serializer.graph.specs import Dims
from savedflow.transforms.matching.sides import Side

_OBJECTS = "#"  # stands for a function whose nodes are those of the object graph
_COPIES = frozenset({"Cast", "Identity", "IdentityN", "ReadVariableOp", "StopGradient"})
_CALLS = ("PartitionedCall", "If", "Case", "While")


@dataclass(frozen=True, eq=False)
class FlowStep:
    """A node of ``function``."""

    function: str
    node: Node
    inputs: tuple[Wire, ...]

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.node.attrs

    @property
    def path(self) -> tuple[str, ...]:
        """Its name, after its layers'. tf-keras may show a layer only in the function's name."""
        layers = re.findall("^__inference_(.+)_layer_call", self.function)
        return (*layers, *self.node.name.split("/"))

    def output(self, position: int = 0) -> Wire:
        return Wire(self.function, self.node.name, position)


class Flow:
    """One graph of all of a model's functions. A copy is a tensor that is only handed on.

    Attributes:
        steps: The nodes that compute something, which leaves out calls and other copying.
        keys: The checkpoint key of each variable's handle.
        open_inputs: The arguments that only a caller in Python supplies.
    """

    def __init__(self, side: Side) -> None:
        self.side, self.meta = side, side.serving.meta_graphs[0]
        self.steps: list[FlowStep] = []
        self.users: defaultdict[Wire, list[FlowStep]] = defaultdict(list)
        self.copies: defaultdict[Wire, list[Wire]] = defaultdict(list)
        self.feeders: defaultdict[Wire, list[Wire]] = defaultdict(list)
        self.shapes: dict[Wire, Dims] = {}
        self._makers: dict[tuple[str, str], FlowStep] = {}
        restored = side.serving.restored[self.meta].items()
        self.keys = {Wire(TOP, name): keys[0] for name, keys in restored if len(keys) == 1}
        self._add(TOP, self.meta.nodes.values())
        arguments = []
        for name, function in self.meta.library.functions.items():
            self._add(name, function.nodes)
            own = [Wire(name, argument.name) for argument in function.inputs]
            shapes: Any = function.attrs.get("_input_shapes")
            self._note_shapes(own, shapes)
            arguments += own
        self._link_captures()
        self.open_inputs = [value for value in arguments if value not in self.feeders]

    def _add(self, function: str, nodes: Iterable[Node]) -> None:
        library = self.meta.library
        for node in nodes:
            step = FlowStep(function, node, _values(function, node.inputs))
            self._makers[function, node.name] = step
            shapes = step.attrs.get("_output_shapes", ())
            self._note_shapes(map(step.output, range(len(shapes))), shapes)
            if node.op in _COPIES:
                self._link(step.inputs, map(step.output, range(len(step.inputs))))
            elif node.op.endswith(_CALLS) or node.op in library.functions:
                for callee in map(library.function, library.callees(node)):
                    arguments = [Wire(callee.name, argument.name) for argument in callee.inputs]
                    self._link(reversed(step.inputs), reversed(arguments))
                    results = _values(callee.name, callee.returns)
                    if not node.op.endswith("While") or callee.name == step.attrs["body"].name:
                        self._link(results, map(step.output, range(len(results))))
            else:
                self.steps.append(step)
                for value in dict.fromkeys(step.inputs):
                    self.users[value].append(step)

    def _note_shapes(self, values: Iterable[Wire], shapes: Iterable[Shape] | None) -> None:
        self.shapes.update(zip(values, (shape.dims for shape in shapes or ()), strict=False))

    def _link(self, sources: Iterable[Wire], targets: Iterable[Wire]) -> None:
        for source, target in zip(sources, targets, strict=False):
            self.copies[source].append(target)
            self.feeders[target].append(source)

    def _link_captures(self) -> None:
        """What the top-level graph hands to one function for an object, all others capture too."""
        library, objects = self.meta.library, self.meta.object_graph
        handles = {key: handle for handle, key in self.keys.items()}
        for variable in self.side.variables.values():
            if variable.key in handles:
                self._link([handles[variable.key]], [_object(variable.node)])
        for number, node in enumerate(objects.nodes if objects else ()):
            if isinstance(node.kind, ConstantObject):
                self._link([Wire(TOP, node.kind.operation)], [_object(number)])
        for name, captures in objects.captures.items() if objects else ():
            inputs = library.functions[name].inputs if name in library.functions else ()
            for number, argument in zip(reversed(captures), reversed(inputs), strict=False):
                value = Wire(name, argument.name)
                given = [x for x in self.feeders.get(value, ()) if x.function == TOP]
                if _object(number) not in self.feeders:
                    self._link(given, [_object(number)])
                self._link([_object(number)], [value])

    def maker(self, value: Wire) -> FlowStep | None:
        return self._makers.get((value.function, value.node))

    def origins(self, value: Wire) -> list[Wire]:
        """The tensors of which ``value`` is a copy, or else itself."""
        return [each for each in self.copied(value) if each not in self.feeders]

    def copied(self, value: Wire) -> Iterator[Wire]:
        return reachable([value], lambda each: self.feeders.get(each, ()))

    def is_stored(self, value: Wire) -> bool:
        return value in self.keys or self.constant(value) is not None

    def makers(self, value: Wire) -> list[FlowStep]:
        return [step for step in map(self.maker, self.origins(value)) if step]

    def takers(self, value: Wire) -> Iterator[FlowStep]:
        """The steps that take ``value``, or a copy of it."""
        for each in reachable([value], lambda each: self.copies.get(each, ())):
            yield from self.users.get(each, ())

    def constant(self, value: Wire) -> Array | None:
        """The content of a ``Const`` node."""
        step = self.maker(value)
        content = step.node.attrs.get("value") if step and step.op == "Const" else None
        return content if isinstance(content, np.ndarray) else None

    def content(self, value: Wire) -> Array | None:
        """That of a constant or a variable."""
        key = self.keys.get(value)
        return self.side.read(key) if key in self.side.tensors else self.constant(value)

    def layer_of(self, step: FlowStep) -> str | None:
        """The name of the innermost layer around a step, among those that Keras described."""
        names = {layer.get("name") for layer in self.side.layers.values()}
        return next((name for name in reversed(step.path[:-1]) if name in names), None)

    def of_object(self, number: int) -> list[Wire]:
        return self.origins(_object(number))

    @functools.cached_property
    def served(self) -> set[str]:
        """The functions that signatures run. Without signatures, any may be called."""
        library, serving = self.meta.library, self.side.serving
        if not serving.signatures:
            return {TOP, *library.functions}
        nodes = serving.nodes(serving.signatures)
        return {TOP, *(name for node in nodes for name in library.callees(node))}


def _values(function: str, outputs: Iterable[Output]) -> tuple[Wire, ...]:
    return tuple(Wire(function, output.node, output.position) for output in outputs)


def _object(number: int | str) -> Wire:
    return Wire(_OBJECTS, str(number))
