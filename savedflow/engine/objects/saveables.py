"""State that an object checkpoints through functions of its own, as a mutable table does."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.engine.objects.calls import LoadedTrace, tensor_specs
from savedflow.engine.objects.functions import ConcreteFunction, LoadedFunction
from savedflow.engine.tracing import state
from savedflow.engine.tracing.functions import TracedFunction
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.savedmodel.checkpoint_graph import key_path
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.storage.files import damaged

BY_DICT = ".TENSORS"


@dataclass(frozen=True, eq=False)
class Saveable:
    """A pair of functions that take an object's state out and put it back, also in a trace.

    Attributes:
        name: ``BY_DICT`` if ``save`` returns a dict from checkpoint attribute to tensor. Any other
            name is the one attribute, and ``save`` takes its key and lists tensors with theirs.
    """

    name: str
    save: Any
    restore: Any

    @functools.cached_property
    def attributes(self) -> tuple[str, ...]:
        """Its names in the checkpoint's object graph."""
        return tuple(sorted(self._state())) if self.name == BY_DICT else (self.name,)

    @functools.cached_property
    def suffixes(self) -> tuple[str, ...]:
        """What follows ``.ATTRIBUTES/`` in each tensor's key, in the order of ``restore``."""
        if self.name == BY_DICT:
            return tuple(key_path([name]) for name in self.attributes)
        parts = self._state()
        if any(part["slice_spec"] != b"" for part in parts):
            raise _sliced()
        return tuple(key_path([self.name]) + part["name"].item().decode() for part in parts)

    def read(self) -> dict[str, Any]:
        """The state, by suffix."""
        found = self._state()
        if self.name == BY_DICT:
            tensors = [found[name] for name in self.attributes]
        else:
            tensors = [part["tensor"] for part in found]
        return dict(zip(self.suffixes, tensors, strict=True))

    def write(self, tensors: Mapping[str, Any]) -> None:
        if isinstance(self.restore, TracedFunction):
            self.restore(dict(zip(self.attributes, map(tensors.get, self.suffixes), strict=True)))
            return
        trace = only_trace(self.restore)
        specs = tensor_specs(trace.stored.inputs)
        if len(specs) != len(self.suffixes):
            raise damaged("The model", f"{trace.name} cannot restore {', '.join(self.suffixes)}")
        trace(
            [
                state.conform(TensorSpec(None, spec.type), tensors[suffix], f"The saved {suffix!r}")
                for suffix, spec in zip(self.suffixes, specs, strict=True)
            ]
        )

    def _state(self) -> Any:
        if isinstance(self.save, TracedFunction):
            return self.save()
        if self.name != BY_DICT:
            return only_trace(self.save)([np.array(b"", dtype=object)])
        found = only_trace(self.save)([])
        if any(isinstance(value, Mapping) for value in found.values()):
            raise _sliced()
        return found


def only_trace(function: Any) -> LoadedTrace:
    """The trace of a loaded function that a loader calls, which has just one."""
    if isinstance(function, ConcreteFunction):
        return function.trace
    if not isinstance(function, LoadedFunction) or not function.traces:
        raise damaged("The model", f"its loader is to call {function!r}, which has no trace")
    return function.traces[0]


def _sliced() -> UnsupportedError:
    return UnsupportedError(
        "An object of this model checkpoints its state in slices, which savedflow cannot restore. "
        'Load the model with runtime="tensorflow".'
    )
