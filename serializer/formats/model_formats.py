"""The formats that a model's graph can have. Each has a folder layout; an archive holds either."""

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, cast

from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats import names
from savedflow.serializer.formats.savedmodel.bundle.index import Entry
from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.snapshot import Layout, Snapshot, Tensor


class ServedGraph(Protocol):
    """What every format can say of a graph."""

    @property
    def tags(self) -> tuple[str, ...]: ...

    @property
    def signatures(self) -> Mapping[str, Signature]: ...

    def ops(self) -> Iterator[str]:
        """That of each node, in functions and branches too."""


class FormatCode(Protocol):
    """The functions of a format's ``layout`` module."""

    def served_graphs(self, snapshot: Snapshot) -> tuple[ServedGraph, ...]:
        """Refuses a model that lacks something that its graph needs."""

    def stays_in_graph(self, tensor: Tensor) -> bool:
        """Whether a folder holds it in the graph's file, instead of in a shard."""

    def index_files(
        self,
        snapshot: Snapshot,
        entries: Sequence[Entry],
        shards: Sequence[str],
        held: Mapping[str, Array],
    ) -> dict[str, bytes]:
        """By path, the files that say where each tensor is. ``held`` are those of no shard."""


@dataclass(frozen=True)
class ModelFormat:
    """
    Attributes:
        graph_names: The markers of a whole model: installed last, and removed first.
        graph_is_index: The graph's file also says where the tensors are, so it is written last.
        shard_prefix: How the paths of the files that hold the tensors begin.
        alignment: Each tensor starts at a multiple of it in its shard.
        own_files: The paths that belong to a model without a manifest, and go when it is replaced.
        stored_version: The lowest version of manifests and log records that can describe it.
    """

    layout: Layout
    title: str
    graph_names: tuple[str, ...]
    graph_is_index: bool
    shard_prefix: str
    alignment: int
    own_files: re.Pattern[str]
    stored_version: int

    @property
    def code(self) -> FormatCode:
        return cast(FormatCode, importlib.import_module(f".{self.layout}.layout", __package__))


SAVED_MODEL = ModelFormat(
    layout="savedmodel",
    title="a SavedModel",
    graph_names=names.SAVED_MODEL_GRAPHS,
    graph_is_index=False,
    shard_prefix=names.BUNDLE_PREFIX,
    alignment=1,
    own_files=names.SAVED_MODEL_FILE,
    stored_version=1,
)
ONNX = ModelFormat(
    layout="onnx",
    title="an ONNX model",
    graph_names=(names.ONNX_GRAPH,),
    graph_is_index=True,
    shard_prefix=names.ONNX_GRAPH,
    alignment=64,  # onnxruntime computes on the mapped file
    own_files=names.ONNX_FILE,
    stored_version=2,
)
FORMATS: Mapping[str, ModelFormat] = {row.layout: row for row in (SAVED_MODEL, ONNX)}


def format_of(graph_name: str) -> ModelFormat:
    return next(row for row in FORMATS.values() if graph_name in row.graph_names)


def is_onnx(snapshot: Snapshot) -> bool:
    return format_of(snapshot.graph_name) is ONNX
