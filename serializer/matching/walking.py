"""Matching two object graphs by walking them together, from wherever the model is."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.checkpoint_graph import (
    TABLE_PARTS,
    VARIABLE_VALUE,
    Attribute,
    CheckpointNode,
    paired_slots,
)
from savedflow.serializer.formats.keras_keys import KeyTable
from savedflow.serializer.formats.object_graph import first_paths
from savedflow.serializer.matching.purposes import TRAINED, weight_paths
from savedflow.serializer.matching.sides import Found, Side

RULE = "object paths"
WEIGHTED = "layer_with_weights-"

# Places in these lists change when a layer is frozen.
_UNSTABLE = {TRAINED, "trainable_variables", "non_trainable_variables"}
# These hold variables that mostly have a better path too.
_LAST_RESORT = {"variables", "all_variables", "_all_variables"}

Graph = Sequence[CheckpointNode]


def find_root(source: Side, root: str) -> int:
    node, walked = 0, "the top"
    for name in filter(None, root.split("/")):
        children = source.nodes[node].children
        if name not in children:
            raise InvalidArgumentError(
                f"{source.snapshot.origin} has no root {root!r}. "
                f"Choose among the children of {walked}: {', '.join(list(children)[:20])}."
            )
        node, walked = children[name], repr(name)
    return node


def by_walking(source: Side, template: Side, wanted: Set[str], root: str | None) -> Found:
    """Names decide where the model is, never shapes."""
    paths = {node: "/".join(path) for node, path in weight_paths(source.nodes).items()}
    if root is not None:
        paths = {find_root(source, root): root.strip("/")}
    best: dict[int, dict[str, str]] = {}
    most = -1
    for graph, start in _starts(template, wanted):
        for node in paths:
            pairs = _paired_keys(graph, start, source, node)
            count = len(pairs.keys() & wanted)
            if count > most:
                best, most = {}, count
            if count == most:
                best.setdefault(node, pairs)
        if most == len(wanted):
            break
    node, pairs = next(iter(best.items()))
    found = Found(RULE, pairs, paths[node], set(source.keys_below(node)))
    rivals = {tuple(p.get(key) for key in wanted): n for n, p in reversed(best.items())}
    if len(rivals) > 1 and most == len(wanted):
        listed = " or ".join(sorted(repr(paths[rival]) for rival in rivals.values())[:8])
        doubts = dict.fromkeys(wanted, f"the model could be at {listed}")
        return Found(RULE, {}, doubts=doubts, remedy="Name the model's root with --root.")
    return found


def _starts(template: Side, wanted: Set[str]) -> Iterator[tuple[Graph, int]]:
    """The template's root comes first, then what it wraps: the model may be one of its parts."""
    if template.key_table:
        yield _recorded_graph(template.key_table), 0
    yield template.nodes, 0
    for node, path in first_paths(template.nodes).items():
        if 0 < len(path) <= 3 and wanted and wanted <= set(template.keys_below(node)):
            yield template.nodes, node


def _recorded_graph(table: KeyTable) -> Graph:
    """The object graph that ``tf.train.Checkpoint`` would write for the model."""
    numbers: dict[tuple[str, ...], int] = {(): 0}
    children: defaultdict[int, dict[str, int]] = defaultdict(dict)
    attributes = {}
    for entry in table.variables:
        path = entry.checkpoint_path or ()
        for end in range(1, len(path) + 1):
            child = numbers.setdefault(path[:end], len(numbers))
            children[numbers[path[: end - 1]]][path[end - 1]] = child
        if path:
            attributes[numbers[path]] = {VARIABLE_VALUE: Attribute(entry.key)}
    return [CheckpointNode(children[n], (), attributes.get(n, {})) for n in range(len(numbers))]


def _paired_keys(graph: Graph, start: int, source: Side, root: int) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for ours, theirs in _paired_nodes(graph, start, source.nodes, root).items():
        stored = source.nodes[theirs].attributes
        for name, (key, _) in graph[ours].attributes.items():
            if name in stored:
                for suffix in ("", *TABLE_PARTS):
                    if stored[name].key + suffix in source.tensors:
                        pairs[key + suffix] = stored[name].key + suffix
    return pairs


def _paired_nodes(ours: Graph, start: int, theirs: Graph, root: int) -> dict[int, int]:
    pairs = {start: root}
    for skipped in (_UNSTABLE | _LAST_RESORT, _UNSTABLE):
        queue = list(pairs)
        for node in queue:
            mine, others = ours[node].children, theirs[pairs[node]].children
            weighted = f"{WEIGHTED}0" in mine  # then layers without weights need not agree
            for name, child in mine.items():
                if name not in others or name in skipped or child in pairs:
                    continue
                if not (weighted and name.startswith("layer-")):
                    pairs[child] = others[name]
                    queue.append(child)
    return pairs | dict(paired_slots(ours, theirs, pairs))
