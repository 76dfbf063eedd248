"""The two sides of a match: the checkpoint, and the template."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from savedflow.serializer.collecting import grouped
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import NotAModelError
from savedflow.serializer.formats.checkpoints.contents import weight_file
from savedflow.serializer.formats.model_formats import is_onnx
from savedflow.serializer.formats.savedmodel import keras_metadata
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    GRAPH_KEY,
    TABLE_PARTS,
    attribute_key,
    read_checkpoint_graph,
)
from savedflow.serializer.formats.savedmodel.keras_keys import (
    KEY_TABLE_FILE,
    KeyTable,
    read_key_table,
)
from savedflow.serializer.formats.savedmodel.object_graph import DICT
from savedflow.serializer.formats.savedmodel.rewiring import rewired
from savedflow.serializer.formats.savedmodel.stored_variables import (
    StoredVariable,
    stored_variables,
)
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.match_report import MatchReport, Purpose
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.serializer.sources import open_source, require_saved_model
from savedflow.serializer.storage.location import Location
from savedflow.transforms.matching import purposes
from savedflow.transforms.matching.needs import Serving

_VALUE = attribute_key("")
_ATTRIBUTES = attribute_key("", "")
_UNOWNED = ("_all_variables/", "all_variables/")


@dataclass
class Found:
    """What one rule makes of the two sides.

    Attributes:
        pairs: The checkpoint's key for each key of the template.
        inside: The checkpoint's keys below ``root``, if that is not all of them.
        doubts: Why a key of the template has no one value.
        likely: For a key in doubt, a likelier value than the one in ``pairs``.
        rivals: The checkpoint's keys below other roots that would do as well.
        copies: Further keys of the checkpoint that must hold the same value as the paired one.
    """

    rule: str
    pairs: dict[str, str]
    root: str | None = None
    inside: set[str] | None = None
    doubts: dict[str, str] = field(default_factory=dict)
    likely: dict[str, str] = field(default_factory=dict)
    rivals: set[str] = field(default_factory=set)
    copies: dict[str, list[str]] = field(default_factory=dict)
    remedy: str = ""

    def add(self, ours: str, theirs: str) -> None:
        """A shared layer can be stored once for each of its owners."""
        if self.pairs.setdefault(ours, theirs) != theirs:
            self.copies.setdefault(ours, []).append(theirs)


class Values:
    """A checkpoint or a model of any format, whose values go by their keys."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.weights = snapshot, weight_file(snapshot)
        self.tensors = {key: value for key, value in snapshot.tensors.items() if key != GRAPH_KEY}

    def read(self, key: str) -> Array:
        return read_tensor(key, self.tensors[key])

    def spec(self, key: str) -> str:
        return f"{self.tensors[key].dtype}{list(self.tensors[key].shape)}"

    @functools.cached_property
    def names(self) -> dict[str, str]:
        return {key: key for key in self.tensors}

    def aliases(self, key: str) -> set[str]:
        return {key}


class Side(Values):
    """With the names and the purpose that TensorFlow and Keras give each value."""

    def __init__(self, snapshot: Snapshot, stored_digest: str | None = None) -> None:
        super().__init__(snapshot)
        self.stored_digest = stored_digest or snapshot.digest
        self.nodes = read_checkpoint_graph(snapshot.tensors)
        self.serving = Serving(require_saved_model(snapshot) if snapshot.graph else ())

    @functools.cached_property
    def held(self) -> list[dict[str, str]]:
        """Each node's keys, by their last part. A table is one attribute with two keys."""
        owned: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for key in self.tensors:
            owner, _, name = key.rpartition(_ATTRIBUTES)
            owned[owner][name] = key
        firsts = (next(iter(node.attributes.values()), None) for node in self.nodes)
        return [owned[item.key.rpartition(_ATTRIBUTES)[0]] if item else {} for item in firsts]

    @functools.cached_property
    def key_table(self) -> KeyTable | None:
        file = self.snapshot.files.get(KEY_TABLE_FILE)
        return read_key_table(file) if file else None

    @functools.cached_property
    def layers(self) -> dict[int, dict[str, Any]]:
        """What Keras says of each of its nodes, if it wrote the model."""
        file = self.snapshot.files.get(keras_metadata.METADATA_FILE)
        nodes = keras_metadata.read_keras_metadata(file) if file else []
        return {node.node_id: node.metadata for node in nodes if node.node_id < len(self.nodes)}

    @functools.cached_property
    def dicts(self) -> set[int]:
        """The nodes that were dicts. Only a model says."""
        graphs = (meta.object_graph for meta in self.serving.meta_graphs if meta.object_graph)
        nodes = (item for graph in graphs for item in enumerate(graph.nodes))
        return {at for at, node in nodes if getattr(node.kind, "identifier", "") == DICT}

    @property
    def is_flat(self) -> bool:
        """Keras' own ``export()`` keeps one list of variables, and nothing of the layers."""
        return bool(self.nodes) and "_all_variables" in self.nodes[0].children

    @functools.cached_property
    def doubles(self) -> dict[str, str]:
        """Early Keras 3 exports store each weight twice. The listed key for each second one."""
        if not self.is_flat:
            return {}
        pairs = (sorted(keys) for keys in self.bearers.values() if len(keys) == 2)
        return {
            second: first
            for second, first in pairs
            if second.startswith(_UNOWNED)
            and first.startswith("variables/")
            and are_equal(self, first, self, second)
        }

    @functools.cached_property
    def scopes(self) -> dict[str, tuple[str, ...]]:
        """The layers around each variable that serving uses, in the order in which they run."""
        return {self.doubles.get(key, key): scope for key, scope in self.serving.scopes.items()}

    @functools.cached_property
    def variables(self) -> dict[str, StoredVariable]:
        graphs = self.serving.meta_graphs
        return {v.key: v for meta in graphs for v in stored_variables(meta, self.nodes) if v.key}

    @functools.cached_property
    def full_names(self) -> dict[str, str]:
        """The name that each variable had while it lived. It need not be unique."""
        if self.key_table:
            names = {entry.key: entry.path for entry in self.key_table.variables}
        elif self.nodes:
            names = dict(item for node in self.nodes for item in node.attributes.values())
        else:
            whole = {key: item for key, item in self.variables.items() if self._is_whole(item, key)}
            names = {key: whole[key].name if key in whole else key for key in self.tensors}
        return {key: names[key].removesuffix(":0") for key in self.tensors if names.get(key)}

    @functools.cached_property
    def bearers(self) -> dict[str, list[str]]:
        return grouped((name, key) for key, name in self.full_names.items())

    def _is_whole(self, variable: StoredVariable, key: str) -> bool:
        return key in self.tensors and variable.shape == self.tensors[key].shape

    @functools.cached_property
    def names(self) -> dict[str, str]:
        """One name for each value, for people. Keras' keys are only numbers in a list."""
        names = {key: short_key(key) for key in self.tensors}
        if self.is_flat or self.layers:
            full = {key: name for key, name in self.full_names.items() if key not in self.doubles}
            uses = Counter([*full.values(), *names.values()])
            names |= {key: name for key, name in full.items() if uses[name] == 1}
        return names

    def aliases(self, key: str) -> set[str]:
        """All that the user may call the value. The two parts of a table share its name."""
        names = {key, short_key(key), self.names[key], self.full_names.get(key, key)}
        return names | {n.removesuffix(part) for n in names for part in TABLE_PARTS}

    @functools.cached_property
    def purposes(self) -> dict[str, Purpose]:
        if not self.nodes:
            return {key: purposes.named_purpose(key, value) for key, value in self.tensors.items()}
        owners, names = purposes.node_purposes(self.nodes), self.full_names
        found = {
            key: purposes.value_purpose(
                key, names.get(key, ""), self.tensors[key], owners.get(node, "weight")
            )
            for node, held in enumerate(self.held)
            for key in held.values()
        }
        if self.key_table:
            found |= {entry.key: entry.role for entry in self.key_table.variables}
        elif self.snapshot.graph:
            found |= dict.fromkeys([*self._recurrent_state(), *self.captured_arrays], "state")
            counts = (key for key in self.tensors if key.startswith("_misc_assets/"))
            found |= {key: "counter" for key in counts if not self.tensors[key].rows}  # of adapt()
        return {key: found.get(key, "weight") for key in self.tensors}

    @functools.cached_property
    def captured_arrays(self) -> list[str]:
        """Large constants of a NumPy model, which are stored as if they were variables."""
        names = self.full_names.items()
        return [key for key, name in names if name == "constant" and key.startswith("_captured")]

    def _recurrent_state(self) -> list[str]:
        """Keras leaves it out of its checkpoints."""
        held = [key for key in self.tensors if key.startswith(_UNOWNED) or "/states/" in key]
        return [key for key in held if key in self.serving.writes]

    @functools.cached_property
    def served(self) -> set[str]:
        """The keys that serving reads, or may. Without signatures, any function may be called."""
        if not self.serving.signatures:
            return {key for key, purpose in self.purposes.items() if purpose == "weight"}
        graphs = self.serving.restored.values()
        traced = {key for graph in graphs for keys in graph.values() for key in keys}
        unknown = {key for key in self.tensors.keys() - traced if self.purposes[key] == "weight"}
        if unknown and self.snapshot.graph:  # state of another kind, if the graph names it at all
            graph = self.snapshot.graph.read()
            unknown = {key for key in unknown if key.encode(errors="surrogateescape") in graph}
        keys = (self.serving.reads | unknown) & self.tensors.keys()
        return keys | {self.doubles.get(key, key) for key in keys}

    def keys_below(self, node: int) -> list[str]:
        """The weights that ``node`` leads to, nearest first."""
        below = purposes.weight_paths(self.nodes, node)
        return [key for number in below for key in self.held[number].values()]

    def listed(self, node: int, name: str) -> list[str]:
        """The keys of the variables in the list that ``node`` calls ``name``."""
        child = self.nodes[node].children.get(name)
        members = () if child is None else self.nodes[child].children.values()
        return [key for member in members for key in self.held[member].values()]


def are_equal(side: Values, key: str, other_side: Values, other: str) -> bool:
    """Bit for bit."""
    if side.spec(key) != other_side.spec(other):
        return False
    first, second = side.read(key), other_side.read(other)
    if first.dtype.hasobject:
        return bool(first.tolist() == second.tolist())
    return first.tobytes() == second.tobytes()


def in_natural_order(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=lambda key: re.sub(r"[0-9]+", lambda number: number[0].zfill(9), key))


def short_key(key: str) -> str:
    return key.removesuffix(_VALUE).replace(f"{_ATTRIBUTES}table-", "-")


def filled(
    template: Values, source: Values, values: Mapping[str, Tensor], report: MatchReport
) -> Snapshot:
    """The template with these values of the source, unless the report has problems."""
    report.check()
    ours, theirs = template.snapshot, source.snapshot
    return ours.changed(
        origin=theirs.origin,
        kind=theirs.kind,
        tensors={**ours.tensors, **values},
        sources=(*theirs.sources, *ours.sources),
        match=report,
    )


def open_template(place: Location) -> Values:
    """A ``Side``, unless it is an ONNX model."""
    snapshot = open_source(place)
    if is_onnx(snapshot):
        return Values(snapshot)
    if snapshot.graph is None:
        raise NotAModelError(
            f"The template {snapshot.origin} holds no graph. A template is an earlier export: "
            "make one with `savedflow export my_module:build_model TEMPLATE`."
        )
    side = Side(snapshot)
    mended = rewired(snapshot, side.serving.meta_graphs)
    return side if mended is snapshot else Side(mended, snapshot.digest)
