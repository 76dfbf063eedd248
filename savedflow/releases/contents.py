"""What a version holds, in a form that compares."""

import functools
from collections.abc import Mapping
from typing import Any

from savedflow.releases.outcomes import Changes
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import ModelFormat, ServedGraph, format_of
from savedflow.serializer.formats.records.manifest import FileEntry, Lineage, Manifest
from savedflow.serializer.formats.savedmodel.checkpoint_graph import GRAPH_KEY
from savedflow.serializer.formats.savedmodel.graph_identity import same_graph
from savedflow.serializer.formats.savedmodel.keras_keys import read_key_table
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.tensors.reading import read_receipts, tensor_digest
from savedflow.serializer.garbage import note_cycles
from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.options import RestoreOptions, Runtime
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import graph_of, require_model, stored_manifest
from savedflow.serializer.storage.files import block_hashes
from savedflow.steps.loading import load_snapshot

SERVE = "serve"


class Contents:
    """Each part is read when it is first used.

    ``digests`` and ``not_finite`` hold, by key, what is already known of the tensors.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        digests: Mapping[str, bytes] | None = None,
        not_finite: Mapping[str, int] | None = None,
    ) -> None:
        self.snapshot, self._digests, self.not_finite = snapshot, digests or {}, not_finite or {}

    @property
    def format(self) -> ModelFormat:
        return format_of(self.snapshot.graph_name)

    @functools.cached_property
    def _graphs(self) -> tuple[ServedGraph, ...]:
        return require_model(self.snapshot)

    @property
    def meta_graphs(self) -> list[MetaGraph]:
        """TensorFlow's graphs, of which another format has none."""
        return [graph for graph in self._graphs if isinstance(graph, MetaGraph)]

    @functools.cached_property
    def meta(self) -> ServedGraph:
        """The graph that a server loads unless it is told other tags, or the nearest."""
        return min(self._graphs, key=lambda meta: (SERVE not in meta.tags, len(meta.tags)))

    @property
    def signatures(self) -> Mapping[str, Signature]:
        return self.meta.signatures

    @functools.cached_property
    def manifest(self) -> Manifest:
        """For a model that savedflow did not write, this reads all of it."""
        snapshot = self.snapshot
        if snapshot.digest and (stored := stored_manifest(snapshot)):
            return stored
        files = {name: f for name, f in snapshot.files.items() if name.startswith(names.ASSETS)}
        files[snapshot.graph_name] = graph_of(snapshot)
        digests = {
            key: self._digests.get(key) or tensor_digest(tensor, read_receipts(key, tensor))
            for key, tensor in snapshot.tensors.items()
        }
        entries = tuple(
            FileEntry(name, f.size, block_hashes(f.blocks()), name) for name, f in files.items()
        )
        return Manifest(snapshot.graph_name, entries, digests, Lineage("", snapshot.origin, 0, ""))

    @functools.cached_property
    def seeds(self) -> frozenset[str]:
        """The keys of random state, which differs in every process and is no change."""
        key_table = self.snapshot.files.get(names.KEY_TABLE)
        return read_key_table(key_table).keys("seed") if key_table else frozenset()

    @functools.cached_property
    def incidental(self) -> frozenset[str]:
        """Seeds, and the checkpoint's list of its objects, which repeats the graph's names."""
        return self.seeds | {GRAPH_KEY}

    @functools.cached_property
    def digest(self) -> str:
        return self.manifest.digest(without=self.seeds)

    def load(self, runtime: Runtime) -> Any:
        """The running model, whose weights may stay in storage."""
        note_cycles(sum(tensor.nbytes for tensor in self.snapshot.tensors.values()))
        return load_snapshot(self.snapshot, RestoreOptions(runtime, frozenset(self.meta.tags)))

    def describe_signatures(self) -> dict[str, dict[str, dict[str, str]]]:
        return {
            key: {
                "inputs": {name: str(value.spec) for name, value in signature.inputs.items()},
                "outputs": {name: str(value.spec) for name, value in signature.outputs.items()},
            }
            for key, signature in self.signatures.items()
        }

    def changes_since(self, live: "Contents") -> Changes:
        old, new = (
            {k: d for k, d in side.manifest.tensor_digests.items() if k not in side.incidental}
            for side in (live, self)
        )
        files = [side.manifest.file_hashes().items() for side in (live, self)]
        different = {name for name, _ in files[0] ^ files[1]}
        equal = len(old.items() & new.items())
        return Changes(
            graph=self.snapshot.graph_name in different
            and not (self.meta_graphs and same_graph(live.snapshot, self.snapshot)),
            assets=tuple(sorted(name for name in different if name.startswith(names.ASSETS))),
            tensors_changed=len(old.keys() & new.keys()) - equal,
            tensors_added=len(new.keys() - old.keys()),
            tensors_removed=len(old.keys() - new.keys()),
            tensors_equal=equal,
            signatures_added=tuple(key for key in self.signatures if key not in live.signatures),
            signatures_removed=tuple(key for key in live.signatures if key not in self.signatures),
        )
