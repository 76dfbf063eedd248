"""What the gates ask of a model's graph, whatever its format."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, cast

from savedflow.releases.contents import Contents
from savedflow.serializer.graph.signatures import Signature

Findings = Callable[[], Iterable[str]]  # one sentence for each fault

_CLASSES = {"savedmodel": (".static", "StaticGates"), "onnx": (".onnx_graphs", "OnnxGates")}


class GraphGates(Protocol):
    """``narrowest_float`` is the narrowest type that a signature computes in."""

    @property
    def signatures(self) -> Mapping[str, Signature]: ...

    @property
    def narrowest_float(self) -> str: ...

    def keeps_state(self, key: str) -> bool:
        """Whether two calls of that signature may differ."""

    def read_only_by_others(self, key: str) -> set[str]:
        """The keys of the tensors that other signatures read, and this one does not."""

    def gates(self) -> dict[str, Findings]:
        """Those of ``STATIC_GATES`` that apply to the format."""

    def unless_run(self) -> dict[str, Findings]:
        """Those that a model has passed already if it has answered a request."""


def graph_gates(contents: Contents) -> GraphGates:
    module, name = _CLASSES[contents.format.layout]
    return cast(GraphGates, getattr(importlib.import_module(module, __package__), name)(contents))
