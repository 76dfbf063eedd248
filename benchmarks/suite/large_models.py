"""Stored models of any size, which never have to fit in memory."""

import dataclasses
from collections.abc import Mapping

import numpy as np

import savedflow as sf
from savedflow.jobs.writing import write
from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer.dtypes import DType
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.write.plans import plan
from savedflow.steps.tracing import trace_functions

WIDTH = 1024
ROW_BYTES = 4 * WIDTH
_TRACED_TABLE, _TRACED_OTHER = 13, 11  # numbers of rows that nothing else in the graph has


class Embeddings(sf.Module):
    def __init__(self, small: int) -> None:
        self.table = sf.Variable(np.zeros((_TRACED_TABLE, WIDTH), "float32"))
        other = np.zeros((_TRACED_OTHER, WIDTH), "float32")
        self.others = [sf.Variable(other) for _ in range(small)]

    @sf.function(input_signature=[sf.TensorSpec([None], "int64")])
    def __call__(self, ids):
        return {"vector": sum((other[ids] for other in self.others), self.table[ids])}


class Generated(Tensor):
    """Rows that are made up as they are read: each holds its number, plus ``shift``."""

    def __init__(self, rows: int, shift: float) -> None:
        self.dtype, self.shape, self.origin, self._shift = DType.float32, (rows, WIDTH), "", shift

    def read_into(self, start, stop, out):
        out[...] = (np.arange(start, stop) + self._shift).astype("float32")[:, None]


def _enlarge(message, rows: Mapping[int, int]) -> None:
    for field, value in message.ListFields():
        if field.name == "dim":
            for dimension in value:
                dimension.size = rows.get(dimension.size, dimension.size)
        elif field.message_type:
            children = value.values() if isinstance(value, Mapping) else value
            for child in [value] if hasattr(value, "ListFields") else children:
                if hasattr(child, "ListFields"):
                    _enlarge(child, rows)


def write_model(destination, size: int, *, others: int = 0, shift: float = 0, **options) -> None:
    """A table of ``size`` bytes, and ``others`` that are as large together."""
    rows = {_TRACED_TABLE: size // ROW_BYTES, _TRACED_OTHER: size // ROW_BYTES // max(others, 1)}
    small = trace_functions(Embeddings(others))
    message = SavedModel.FromString(small.graph.read())
    _enlarge(message, rows)
    large = [(key, tensor.shape[0]) for key, tensor in small.tensors.items() if tensor.shape]
    made = {key: Generated(rows[count], shift + n / 128) for n, (key, count) in enumerate(large)}
    graph = MemoryFile("graph", message.SerializeToString())
    model = dataclasses.replace(small, tensors={**small.tensors, **made}, graph=graph)
    write(plan(model, destination, **options))
