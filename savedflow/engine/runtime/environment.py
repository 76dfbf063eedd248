"""All that a running graph can reach: its resources, its own files and its checkpoints."""

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from savedflow.engine.runtime.cells import TableCell, Value, VariableCell
from savedflow.serializer.graph.ir import Node

Checkpoints: TypeAlias = Callable[[str], Mapping[str, Value]]
_Cell = TypeVar("_Cell")

_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # TensorFlow's name for "never shared"


def resource_name(node: Node, scope: str) -> str | None:
    """The name by which nodes share a resource, or ``None`` if each run makes a new one.

    ``scope`` is the node's function, or empty for the top-level graph.
    """
    container, shared = node.attrs.get("container"), node.attrs.get("shared_name")
    if node.op.startswith("Anonymous") or node.op == "TemporaryVariable" or shared == _ANONYMOUS:
        return None
    by_node_name = node.attrs.get("use_node_name_sharing")
    if scope and node.op == "HashTableV2" and not by_node_name:
        shared = None  # such names repeat by accident, so TensorFlow's loader sets them apart
    if isinstance(shared, bytes) and shared:
        name = shared.decode(errors="backslashreplace")
    elif not scope or by_node_name:
        name = node.name
    else:
        name = f"{scope}:{node.name}"
    if isinstance(container, bytes) and container:
        return f"{container.decode(errors='backslashreplace')}:{name}"
    return name


class Environment:
    def __init__(self, checkpoints: Checkpoints | None = None) -> None:
        self.variables: dict[str, VariableCell] = {}
        self.tables: dict[str, TableCell] = {}
        self.iterators: dict[str, Any] = {}
        self._checkpoints = checkpoints
        self._files: set[str] = set()
        self._lock = threading.Lock()

    def shared(
        self, cells: dict[str, _Cell], node: Node, scope: str, make: Callable[[str], _Cell]
    ) -> _Cell:
        """The cell of ``node`` among ``cells``, which ``make`` makes from its name on first use."""
        name = resource_name(node, scope)
        if name is None:
            return make(node.name)
        with self._lock:
            if name not in cells:
                cells[name] = make(name)
            return cells[name]

    def allow(self, path: str | os.PathLike[str]) -> None:
        self._files.add(os.path.abspath(path))

    def read_file(self, name: bytes) -> bytes:
        path = os.path.abspath(os.fsdecode(name))
        if path not in self._files:
            raise ValueError(
                f"{os.fsdecode(name)!r} is not one of the model's assets, and a model may read "
                "no other file. Export the model with that file as an asset."
            )
        return Path(path).read_bytes()

    def checkpoint(self, prefix: bytes) -> Mapping[str, Value]:
        if self._checkpoints is None:
            raise ValueError("a model may read a checkpoint only while it is being restored")
        return self._checkpoints(os.fsdecode(prefix))
