"""The likeliest values for variables that names leave in doubt. Only answers can confirm them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from typing import TypeAlias

from savedflow.serializer.collecting import grouped
from savedflow.transforms.matching.keras_lora import factor_keys
from savedflow.transforms.matching.naming import stem
from savedflow.transforms.matching.rules import model_order
from savedflow.transforms.matching.sides import Found, Side

_Spec: TypeAlias = Callable[[Side, str], Hashable]  # what two values must have in common

# Each round pairs what the earlier ones left: (by its layer's shapes, by so many of its names).
# The second name is the layer's, as a checkpoint has `key` before `query`, and an export after it.
_ROUNDS = ((True, 2), (True, 1), (True, 0), (False, 2), (False, 1), (False, 0))


def likeliest(
    source: Side, template: Side, found: Found, wanted: Set[str], barred: Set[str]
) -> dict[str, str]:
    """One value of its own dtype and shape for as many as possible of the unsettled ``wanted``.

    What the rule leans to comes first. The rest meet in the order of the two models, wherever both
    have the same number of one kind. ``barred`` are the checkpoint's keys that none may take.
    """
    settled = {ours: theirs for ours, theirs in found.pairs.items() if ours not in found.doubts}
    unsettled = wanted - settled.keys()
    if not unsettled:
        return {}
    taken = {*barred, *settled.values()}
    taken.update(copy for key in found.pairs for copy in found.copies.get(key, ()))
    guesses = {}
    for ours, theirs in (found.pairs | found.likely).items():
        if ours in unsettled and theirs not in taken and template.spec(ours) == source.spec(theirs):
            guesses[ours] = theirs
            taken.add(theirs)
    spare = _inside(source, found) - taken
    return guesses | _in_order(source, template, unsettled - guesses.keys(), spare, Side.spec)


def likeliest_of_any_size(
    source: Side, template: Side, found: Found, wanted: Set[str], chosen: Mapping[str, str]
) -> dict[str, str]:
    """The rule's pairs and the ``chosen``, then values of the same shape, row or rank."""
    pairs = {**found.pairs, **found.likely, **chosen}
    barred = factor_keys(source).union(*found.copies.values())
    for spec in (Side.spec, _row, _rank):
        spare = _inside(source, found) - barred - {*pairs.values()}
        pairs |= _in_order(source, template, wanted - pairs.keys(), spare, spec)
    return pairs


def _row(side: Side, key: str) -> Hashable:
    return _rank(side, key), side.tensors[key].shape[1:]


def _rank(side: Side, key: str) -> Hashable:
    return side.tensors[key].dtype, len(side.tensors[key].shape)


def _inside(source: Side, found: Found) -> set[str]:
    return set(source.tensors) if found.inside is None else found.inside


def _in_order(
    source: Side, template: Side, empty: Set[str], spare: Set[str], spec: _Spec
) -> dict[str, str]:
    guesses: dict[str, str] = {}
    ours = [key for key in model_order(template) if key in empty]
    theirs = [key for key in model_order(source) if key in spare]
    for by in _ROUNDS:
        taken = set(guesses.values())
        mine = _kinds(template, (key for key in ours if key not in guesses), spec, *by)
        others = _kinds(source, (key for key in theirs if key not in taken), spec, *by)
        for kind, keys in mine.items():
            if len(keys) == len(others[kind]):
                guesses |= zip(keys, others[kind], strict=True)
    return guesses


def _kinds(
    side: Side, keys: Iterable[str], spec: _Spec, by_layer: bool, names: int
) -> defaultdict[Hashable, list[str]]:
    paths = {key: side.full_names.get(key, side.names[key]).replace(".", "/") for key in keys}
    layers = grouped((path.rpartition("/")[0], spec(side, key)) for key, path in paths.items())
    kinds: defaultdict[Hashable, list[str]] = defaultdict(list)
    for key, path in paths.items():
        layer, _, name = path.rpartition("/")
        called = (name, stem(layer.rpartition("/")[2]))[:names]
        kinds[spec(side, key), by_layer and frozenset(layers[layer]), called].append(key)
    return kinds
