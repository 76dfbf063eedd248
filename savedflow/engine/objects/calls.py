"""One trace of a loaded model, run on the executor or called from a new trace."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

from savedflow.engine.runtime.executor import Executor
from savedflow.engine.runtime.pruning import function_ops, require_ops
from savedflow.engine.tracing import state
from savedflow.engine.tracing.builder import is_tracing
from savedflow.engine.tracing.session import Capture
from savedflow.engine.tracing.words import as_words
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.savedmodel.object_graph import ObjectGraph, StoredTrace
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.ir import Function
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.storage.files import damaged


@runtime_checkable
class Capturable(Protocol):
    """What a saved function can take besides its arguments."""

    def captured(self) -> tuple[Capture, Array]:
        """How a new trace refers to this, and the tensor that the executor is given."""


@runtime_checkable
class Fallible(Protocol):
    """A resource, whose creation or initialization may have needed what savedflow lacks."""

    needed_ops: frozenset[str]

    def require_ready(self) -> None: ...


def tensor_specs(structure: Any) -> list[TensorSpec]:
    """The dense tensors of a nest, without its Python values."""
    return [leaf for leaf in nesting.flatten(structure) if isinstance(leaf, TensorSpec)]


class Gradients:
    """One loaded model's custom gradients, by the name that its nodes use."""

    # A new trace knows only the library of a loaded function that it calls.
    _by_library: ClassVar["weakref.WeakValueDictionary[int, Gradients]"] = (
        weakref.WeakValueDictionary()
    )

    def __init__(self, library: Library) -> None:
        self.library = library
        self.traces: dict[str, LoadedTrace] = {}
        self._by_library[id(library)] = self

    @classmethod
    def of(cls, library: Library) -> "Gradients | None":
        return cls._by_library.get(id(library))


class LoadedTrace:
    """``objects`` holds the revived nodes by number; it is complete before the first call."""

    def __init__(
        self,
        name: str,
        graph: ObjectGraph,
        objects: Sequence[Any],
        executor: Executor,
        gradients: Gradients,
    ) -> None:
        self.name, self.library, self.gradients = name, executor.library, gradients
        self._graph, self._objects, self._executor = graph, objects, executor

    @functools.cached_property
    def stored(self) -> StoredTrace:
        return self._graph.trace(self.name)

    @functools.cached_property
    def captures(self) -> list[Capture]:
        return [capture for capture, _ in self._captured]

    @functools.cached_property
    def _captured(self) -> list[tuple[Capture, Array]]:
        for node in self.stored.captures:
            if not isinstance(self._objects[node], Capturable):
                raise UnsupportedError(
                    f"The function {self.name!r} needs node {node} of the object graph, whose type "
                    'savedflow does not know. Load the model with runtime="tensorflow".'
                )
        return [self._objects[node].captured() for node in self.stored.captures]

    @functools.cached_property
    def resources(self) -> list[Fallible]:
        sources = (self._objects[node] for node in self.stored.captures)
        return [source for source in sources if isinstance(source, Fallible)]

    @functools.cached_property
    def _results(self) -> list[TensorSpec]:
        specs = tensor_specs(self.stored.outputs)
        if len(specs) > len(self.library.function(self.name).outputs):
            raise damaged(self._graph.origin, f"its function {self.name!r} lacks outputs")
        return specs

    def __call__(self, arguments: Sequence[Any]) -> Any:
        """The nested results for flat ``arguments``, which already meet their specs."""
        specs = self._results
        if is_tracing():
            flat = state.call(self.library, self.name, arguments, self.captures, specs)
        else:
            flat = list(map(as_words, self._run(arguments)))
        results = iter(flat)
        return nesting.map_leaves(
            lambda leaf: next(results) if isinstance(leaf, TensorSpec) else leaf,
            self.stored.outputs,
        )

    def needed_ops(self) -> frozenset[str]:
        """The ops of this function, and of whatever kept one of its resources from loading."""
        own = frozenset(function_ops(self.library, self.name))
        return own.union(*(resource.needed_ops for resource in self.resources))

    def ready(self) -> tuple[Executor, Function, list[Array]]:
        """What a call needs besides its arguments."""
        for resource in self.resources:
            if resource.needed_ops:
                require_ops(self.needed_ops(), f"{self.name}, with what loads its state,")
            resource.require_ready()
        captured = [value for _, value in self._captured]
        return self._executor, self.library.function(self.name), captured

    def _run(self, arguments: Sequence[Array]) -> list[Any]:
        executor, function, captured = self.ready()
        return executor.call(function, [*arguments, *captured])
