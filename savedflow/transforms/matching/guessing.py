"""The likeliest values for variables that names leave in doubt. Only answers can confirm them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Set

from savedflow.serializer.collecting import grouped
from savedflow.transforms.matching.rules import model_order
from savedflow.transforms.matching.sides import Found, Side

# Each round pairs what the earlier ones left: (by its layer's shapes, by its own name).
_ROUNDS = ((True, True), (True, False), (False, True), (False, False))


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
    empty = [key for key in model_order(template) if key in unsettled]
    spare = [key for key in model_order(source) if found.inside is None or key in found.inside]
    for by_layer, by_name in _ROUNDS:
        mine = _kinds(template, (k for k in empty if k not in guesses), by_layer, by_name)
        others = _kinds(source, (k for k in spare if k not in taken), by_layer, by_name)
        for kind, keys in mine.items():
            if len(keys) == len(others[kind]):
                guesses |= zip(keys, others[kind], strict=True)
                taken.update(others[kind])
    return guesses


def _kinds(
    side: Side, keys: Iterable[str], by_layer: bool, by_name: bool
) -> defaultdict[Hashable, list[str]]:
    paths = {key: side.full_names.get(key, side.names[key]).replace(".", "/") for key in keys}
    layers = grouped((path.rpartition("/")[0], side.spec(key)) for key, path in paths.items())
    kinds: defaultdict[Hashable, list[str]] = defaultdict(list)
    for key, path in paths.items():
        layer, _, name = path.rpartition("/")
        kinds[side.spec(key), by_layer and frozenset(layers[layer]), by_name and name].append(key)
    return kinds
