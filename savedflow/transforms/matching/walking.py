"""Matching two object graphs by walking them together, from wherever the model is."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from savedflow.serializer.errors import InvalidArgumentError, some
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    VARIABLE_VALUE,
    CheckpointNode,
    paired_slots,
)
from savedflow.serializer.formats.savedmodel.keras_keys import KeyTable
from savedflow.serializer.formats.savedmodel.object_graph import first_paths
from savedflow.transforms.matching.purposes import TRAINED, weight_paths
from savedflow.transforms.matching.sides import Found, Side

RULE = "object paths"
WEIGHTED = "layer_with_weights-"

# Places in these lists change when a layer is frozen.
_UNSTABLE = {TRAINED, "trainable_variables", "non_trainable_variables"}
# These hold variables that mostly have a better path too.
_LAST_RESORT = {"variables", "all_variables", "_all_variables"}

_DEEPEST_WRAPPED = 3

Graph = Sequence[CheckpointNode]


class _KeyGraph(NamedTuple):
    nodes: Graph
    held: Sequence[dict[str, str]]


def find_root(source: Side, root: str) -> int:
    node, walked = 0, "the top"
    for name in filter(None, root.split("/")):
        children = source.nodes[node].children
        if name not in children:
            raise InvalidArgumentError(
                f"{source.snapshot.origin} has no root {root!r}. "
                f"Choose among the children of {walked}: {some(children, 20)}."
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
    for outline, start in _starts(template, wanted):
        for node in paths:
            pairs = _paired_keys(outline, start, source, node)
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
        found.doubts = dict.fromkeys(wanted, f"the model could be at {listed}")
        found.remedy = "Name the model's root with --root."
        found.rivals = {key for rival in best if rival != node for key in source.keys_below(rival)}
    return found


def _starts(template: Side, wanted: Set[str]) -> Iterator[tuple[_KeyGraph, int]]:
    """The template's root comes first, then what it wraps: the model may be one of its parts."""
    if template.key_table:
        yield _recorded_outline(template.key_table), 0
    outline = _KeyGraph(template.nodes, template.held)
    yield outline, 0
    for node, path in first_paths(template.nodes).items():
        if 0 < len(path) <= _DEEPEST_WRAPPED and wanted <= set(template.keys_below(node)):
            yield outline, node


def _recorded_outline(table: KeyTable) -> _KeyGraph:
    """The object graph that ``tf.train.Checkpoint`` would write for the model."""
    numbers: dict[tuple[str, ...], int] = {(): 0}
    children: defaultdict[int, dict[str, int]] = defaultdict(dict)
    held = {}
    for entry in table.variables:
        path = entry.checkpoint_path or ()
        for end in range(1, len(path) + 1):
            child = numbers.setdefault(path[:end], len(numbers))
            children[numbers[path[: end - 1]]][path[end - 1]] = child
        if path:
            held[numbers[path]] = {VARIABLE_VALUE: entry.key}
    nodes = range(len(numbers))
    return _KeyGraph([CheckpointNode(children[n]) for n in nodes], [held.get(n, {}) for n in nodes])


def _paired_keys(outline: _KeyGraph, start: int, source: Side, root: int) -> dict[str, str]:
    return {
        key: source.held[theirs][name]
        for ours, theirs in _paired_nodes(outline.nodes, start, source.nodes, root).items()
        for name, key in outline.held[ours].items()
        if name in source.held[theirs]
    }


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
