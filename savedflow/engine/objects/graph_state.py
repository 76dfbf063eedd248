"""The variables and tables of a TF1 model, to and from the tensors of its checkpoint."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from savedflow.engine.objects.graph_session import GraphSession
from savedflow.engine.objects.stored import StoredModel, current_value, require_value
from savedflow.engine.runtime.cells import value_of
from savedflow.serializer.formats.savedmodel.stored_variables import (
    Restored,
    StoredVariable,
    restored_tensors,
)
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.graph.specs import fits
from savedflow.serializer.snapshot import ArrayTensor, FetchedModel, Tensor


class GraphState:
    """Without a saver, each global variable is stored under its own name, as TensorFlow assumes."""

    def __init__(self, session: GraphSession, variables: list[StoredVariable]) -> None:
        self._session, self._meta = session, session.meta
        self.cells = {
            variable.name: session.executor.variable(self._meta.nodes[variable.name])
            for variable in variables
        }
        self._restored = {
            name: parts
            for name, parts in restored_tensors(self._meta).items()
            if name in self.cells or "HashTable" in self._meta.nodes[name].op
        }
        if self._meta.saver is None:
            names = (item.node for item in self._meta.collected_variables("variables"))
            self._restored = {name: (Restored(name),) for name in names if name in self.cells}
        self._partitioned: dict[str, ArrayTensor] = {}

    def mark_unrestored(self) -> None:
        """A mutable table starts empty, and would answer every key with its default."""
        for node in (self._meta.nodes[name] for name in self._restored if name not in self.cells):
            if not node.inputs:
                self._session.executor.table(node).initialized = False

    def problem(self, tensors: Mapping[str, Tensor]) -> str | None:
        """Why ``tensors`` cannot be restored, found before anything changes."""
        for node, parts in self._restored.items():
            for part in parts:
                if part.key not in tensors:
                    return f"it lacks the tensor {part.key!r}, which the saver puts in {node!r}"
                if not part.is_sound:
                    return f"the graph asks for the impossible part {part.slice!r} of {part.key!r}"
                tensor, cell = tensors[part.key], self.cells.get(node)
                shape = part.place[0] if part.slice else cell and cell.shape
                if cell and not (tensor.dtype is cell.dtype and _can_fill(tensor.shape, shape)):
                    return (
                        f"it holds {part.key!r} as {tensor.dtype} {tensor.shape}, "
                        f"but the graph needs {cell.dtype} {shape}"
                    )
        return None

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Every tensor is read and verified before the first is assigned."""
        keys = {part.key for parts in self._restored.values() for part in parts}
        arrays = {
            key: value_of(tensor) if isinstance(tensor, ArrayTensor) else read_tensor(key, tensor)
            for key, tensor in tensors.items()
            if key in keys or isinstance(tensor, ArrayTensor)
        }
        self._session.restore(arrays)
        for name in self._restored if self._meta.saver is None else ():
            self.cells[name].assign(arrays[name], copy=False)

    def stored(self, model: FetchedModel) -> StoredModel:
        """A partitioned tensor is kept, as the saver need not restore every part of it."""
        parts = [part for parts in self._restored.values() for part in parts]
        taken = {part.key for part in parts if not part.slice}
        rest = {key: tensor for key, tensor in model.tensors.items() if key not in taken}
        self._partitioned = {part.key: rest[part.key] for part in parts if part.key in rest}
        return StoredModel(dataclasses.replace(model, tensors=rest), [self._read])

    def _read(self) -> dict[str, ArrayTensor]:
        tensors: dict[str, ArrayTensor] = {}
        for name, parts in self._restored.items():
            node = self._meta.nodes[name]
            if name not in self.cells:
                table = self._session.executor.table(node)
                require_value(table, f"table {name!r}")
                values = map(ArrayTensor, table.export())
                tensors.update(zip((part.key for part in parts), values, strict=True))
                continue
            part, value = parts[0], current_value(self.cells[name], repr(name))
            if part.slice:
                shape, index = part.place
                if part.key not in tensors:
                    tensors[part.key] = self._whole(part.key, shape, value)
                tensors[part.key].array[index] = value.array
            else:
                tensors[part.key] = value
        return tensors

    def _whole(self, key: str, shape: tuple[int, ...], part: ArrayTensor) -> ArrayTensor:
        if key in self._partitioned:
            return ArrayTensor(self._partitioned[key].array.copy(), part.dtype)
        blank = b"" if part.holds_objects else 0
        return ArrayTensor(np.full(shape, blank, part.dtype.numpy), part.dtype)


def _can_fill(stored: tuple[int, ...], wanted: object) -> bool:
    """A saver may reshape. Old graphs also write an unknown shape as that of a scalar."""
    if not isinstance(wanted, tuple) or not wanted or fits(wanted, stored):
        return True
    return None not in wanted and math.prod(wanted) == math.prod(stored)
