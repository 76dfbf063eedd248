"""State that an object checkpoints through functions of its own, as a mutable table does."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoint_graph import key_path
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.objects.arguments import convert
from savedflow.serializer.objects.calls import LoadedTrace, tensor_specs
from savedflow.serializer.objects.functions import ConcreteFunction, LoadedFunction
from savedflow.serializer.storage.files import damaged
from savedflow.serializer.tracing.functions import TracedFunction

_NO_PREFIX = np.array(b"", dtype=object)


@dataclass(frozen=True, eq=False)
class Saveable:
    """A pair of functions that take an object's state out and put it back, also in a trace.

    Attributes:
        name: Empty since TensorFlow 2.10, where ``save`` returns a dict. Before, it is the
            checkpoint attribute, and ``save`` takes a key and returns each tensor with its name.
    """

    name: str
    save: Any
    restore: Any

    @functools.cached_property
    def suffixes(self) -> tuple[str, ...]:
        """What follows ``.ATTRIBUTES/`` in each tensor's key, in the order of ``restore``."""
        if not self.name:
            return tuple(key_path([name]) for name in self.attributes)
        parts = only_trace(self.save)([_NO_PREFIX])
        if any(part["slice_spec"].item() for part in parts):
            raise _sliced()
        return tuple(key_path([self.name]) + part["name"].item().decode() for part in parts)

    @functools.cached_property
    def attributes(self) -> tuple[str, ...]:
        """Its names in the checkpoint's object graph."""
        return (self.name,) if self.name else tuple(sorted(self._call_save()))

    def read(self) -> dict[str, Any]:
        """The state, by suffix."""
        state = self._call_save()
        tensors = [p["tensor"] for p in state] if self.name else [state[k] for k in sorted(state)]
        return dict(zip(self.suffixes, tensors, strict=True))

    def write(self, tensors: Mapping[str, Any]) -> None:
        values = [tensors[suffix] for suffix in self.suffixes]
        if isinstance(self.restore, TracedFunction):
            self.restore(dict(zip(self.attributes, values, strict=True)))
            return
        trace = only_trace(self.restore)
        trace(self._converted(tensor_specs(trace.stored.inputs), values))

    def _converted(self, specs: Sequence[TensorSpec], values: Sequence[Any]) -> list[Any]:
        return [
            convert(TensorSpec(None, spec.type), value, f"The checkpoint's {suffix!r}")[0]
            for suffix, spec, value in zip(self.suffixes, specs, values, strict=True)
        ]

    def _call_save(self) -> Any:
        if isinstance(self.save, TracedFunction):
            return self.save()
        state = only_trace(self.save)([_NO_PREFIX] if self.name else [])
        if not self.name and any(isinstance(value, Mapping) for value in state.values()):
            raise _sliced()
        return state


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
