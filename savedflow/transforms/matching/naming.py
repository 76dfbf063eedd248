"""Matching by Keras' names, whose automatic numbers start anywhere.

``dense_3`` and ``dense_4`` meet ``dense`` and ``dense_1`` by the order of their numbers. Where two
such layers have equal shapes, their places in the model must confirm it: their order, or else the
layers that they are in.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

from savedflow.transforms.matching.keras_layers import FACTOR, layers_of
from savedflow.transforms.matching.sides import Found, Side

RULE = "layer names"
EXPORT = (
    "A template from `savedflow export my_module:build_model TEMPLATE` records where each weight "
    "belongs: make one, and use it instead."
)

_UNNAMED = "variable"  # Keras numbers such weights as it numbers layers
_NUMBER = re.compile(r"(?<=.)_([0-9]{1,9})(?=_|$)")

_T = TypeVar("_T")
Chain: TypeAlias = tuple[str, ...]


class ListPlace(NamedTuple):
    """A place in a list. Only the places of one ``kind`` are known to be in order."""

    kind: str
    number: int


Position: TypeAlias = tuple[ListPlace | str, ...]  # text is an attribute's name


class Named(NamedTuple):
    """A variable: the names of its layers, outermost first, then its own."""

    key: str
    chain: Chain
    position: Position = ()


@dataclass(eq=False)
class _Layer:
    chain: Chain
    position: Position
    order: int
    variables: list[Named] = field(default_factory=list)


_Meeting: TypeAlias = tuple[list[_Layer], list[_Layer]]  # ours of one name, and their matches


def split_number(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.+)_([0-9]{1,9})", name)
    return (match[1], int(match[2])) if match else (name, 0)


def named(side: Side, keys: Iterable[str], *, scoped: bool = True) -> list[Named]:
    """If ``scoped``, layers that share a name take the names that the graph shows around them."""
    paths = (Named(k, tuple(side.full_names[k].split("/"))) for k in keys if k in side.full_names)
    chains, layers = {item.key: item.chain for item in as_built(side, paths)}, layers_of(side)
    shared = {chain[:-1] for chain, uses in Counter(chains.values()).items() if uses > 1}
    for key, chain in chains.items():
        scope = side.scopes.get(key, ()) if scoped and side.is_flat and chain[:-1] in shared else ()
        if scope and key in layers and layers[key].is_changed:  # its ops lie at several depths
            ends = (n for n, name in enumerate(scope, 1) if stem(name) in map(stem, chain[-2:-1]))
            chains[key] = (*scope[: max(ends, default=None)], chain[-1])
        elif len(scope) > 1:
            chains[key] = (*scope[:-1], chain[-1])  # the last scope is that of the op
    return list(itertools.starmap(Named, chains.items()))


def as_built(side: Side, variables: Iterable[Named]) -> list[Named]:
    """Without LoRA's factors, and with a quantized layer's variables in Keras' stored order."""
    layers, given = layers_of(side), {item.key: item for item in variables}
    found: dict[str, Named] = {}
    for key, item in given.items():
        if (layer := layers.get(key)) and layer.is_changed:
            for name, own in layer.keys.items():
                if own in given and not FACTOR.fullmatch(name):
                    found.setdefault(own, given[own]._replace(chain=(*layer.chain, name)))
        else:
            found[key] = item
    return list(found.values())


def by_names(
    theirs: Sequence[Named], template: Side, ours: Sequence[Named], *, ordered: bool = True
) -> Found:
    """``ours`` are in the model's order. Unless ``ordered``, freezing may have changed theirs."""
    naming = _Naming(template)
    uses = Counter(item.chain for item in ours)
    for item in ours:
        if uses[item.chain] > 1:
            naming.doubt([item], "several of the template's variables have one name")
    layers, others = _layers(ours), _layers(theirs)
    if len(layers) == len(others) == 1:
        naming.pair_variables(layers[0], others[0])
    else:
        naming.pair_layers(layers, others, 1)
    if ordered:
        naming.check_order()
        if naming.found.doubts:
            naming.lean_to_order()
    return naming.found


def swapped_names(layers: Mapping[str, tuple[str, str]]) -> dict[str, str]:
    """Doubts about the keys whose layers, paired by position, have each other's names.

    ``layers`` has, by key, the layer's name in the template and in the checkpoint. Numbers that
    merely start elsewhere never lead back to where they began.
    """
    renamed = {ours: theirs for ours, theirs in layers.values() if ours != theirs}
    while ends := [ours for ours, theirs in renamed.items() if theirs not in renamed]:
        for name in ends:
            del renamed[name]
    return {
        key: f"the checkpoint has the layer {theirs!r} where the template has {ours!r}"
        for key, (ours, theirs) in layers.items()
        if ours in renamed and ours != theirs
    }


def stem(name: str) -> str:
    """A graph adds a number of its own to a layer's."""
    return re.sub(r"(?<=.)(_[0-9]{1,9}){1,9}$", "", name)


def _fork(first: Sequence[_T], second: Sequence[_T]) -> tuple[_T, _T] | None:
    """Where two paths part."""
    return next((pair for pair in zip(first, second, strict=False) if pair[0] != pair[1]), None)


def _agrees(
    one: _Layer, other: _Layer, fork: tuple[ListPlace | str, ListPlace | str] | None
) -> bool | None:
    """Whether our two layers are in the order of the checkpoint's, if that has one."""
    match fork:
        case ListPlace(kind, number), ListPlace(other_kind, other_number) if kind == other_kind:
            return (number < other_number) == (one.order < other.order)
    return None


def _both(*layers: _Layer) -> str:
    return " and ".join(repr("/".join(layer.chain)) for layer in layers)


def _alone(variable: Named, layer: _Layer) -> _Layer:
    return _Layer(variable.chain, variable.position, layer.variables.index(variable), [variable])


def _layers(variables: Sequence[Named]) -> list[_Layer]:
    layers: dict[Chain, _Layer] = {}
    for item in variables:
        chain = item.chain[:-1]
        layers.setdefault(chain, _Layer(chain, item.position, len(layers))).variables.append(item)
    return list(layers.values())


def _ranked(
    ours: Iterable[tuple[str, _T]], theirs: Iterable[tuple[str, _T]]
) -> Iterator[list[tuple[list[_T], list[_T]]]]:
    """For each stem, the bearers of each of our names, with those of the name that it meets."""
    mine, others = _by_stem(ours), _by_stem(theirs)
    for shared, family in mine.items():
        rivals = others[shared]
        if len(family) == len(rivals) and family.keys() != rivals.keys():
            yield _by_rank(family, rivals)
            continue
        for start in dict.fromkeys(split_number(name)[0] for name in family):
            own, other = (
                {name: items for name, items in names.items() if split_number(name)[0] == start}
                for names in (family, rivals)
            )
            if len(own) == len(other):
                yield _by_rank(own, other)
            else:
                yield [(own[name], other[name]) for name in own if name in other]


def _by_stem(items: Iterable[tuple[str, _T]]) -> defaultdict[str, dict[str, list[_T]]]:
    """A name that is made from another, as ``float_2_preprocessor`` is, has its number inside."""
    groups: defaultdict[str, dict[str, list[_T]]] = defaultdict(dict)
    for name, item in items:
        groups[_NUMBER.sub("", name)].setdefault(name, []).append(item)
    return groups


def _by_rank(
    ours: Mapping[str, list[_T]], theirs: Mapping[str, list[_T]]
) -> list[tuple[list[_T], list[_T]]]:
    mine, others = (
        sorted(names, key=lambda name: list(map(int, _NUMBER.findall(name))))
        for names in (ours, theirs)
    )
    return [(ours[own], theirs[other]) for own, other in zip(mine, others, strict=True)]


class _Naming:
    def __init__(self, template: Side) -> None:
        self._template = template
        self._met: list[tuple[_Layer, _Layer]] = []
        self.found = Found(RULE, {}, remedy=EXPORT)

    def pair_layers(self, ours: list[_Layer], theirs: list[_Layer], depth: int) -> None:
        """By the name ``depth`` from the end of each chain, then by those before it."""

        def labelled(layers: list[_Layer]) -> Iterator[tuple[str, _Layer]]:
            return ((x.chain[-depth] if depth <= len(x.chain) else "", x) for x in layers)

        for family in _ranked(labelled(ours), labelled(theirs)):
            for mine, others in family:
                if len(mine) == len(others) == 1:
                    self.pair_variables(mine[0], others[0])
                elif any(depth < len(layer.chain) for layer in mine + others):
                    self.pair_layers(mine, others, depth + 1)
            for first, second in itertools.combinations(family, 2):
                self._confirm(first, second)

    def pair_variables(self, ours: _Layer, theirs: _Layer) -> None:
        self._met.append((ours, theirs))
        labelled = [[(item.chain[-1], item) for item in x.variables] for x in (ours, theirs)]
        for family in _ranked(*labelled):
            for mine, others in family:
                if len(mine) == 1:
                    for item in others:
                        self.found.add(mine[0].key, item.key)
                else:
                    self.doubt(mine, f"several variables are called {'/'.join(mine[0].chain)!r}")
            unnamed = [
                ([_alone(mine[0], ours)], [_alone(others[0], theirs)])
                for mine, others in family
                if mine[0].chain[-1] != others[0].chain[-1] or stem(mine[0].chain[-1]) == _UNNAMED
            ]
            for first, second in itertools.combinations(unnamed, 2):
                self._confirm(first, second)

    def check_order(self) -> None:
        """Layers with the right names in another order make another model."""
        for (one, its), (other, others) in itertools.combinations(self._met, 2):
            if _agrees(one, other, _fork(its.position, others.position)) is False:
                reason = f"the checkpoint has {_both(one, other)} in the other order"
                self.doubt(one.variables + other.variables, reason)

    def lean_to_order(self) -> None:
        """Where the numbers of like layers contradict their places, the places are likelier."""
        ours, theirs = [one for one, _ in self._met], [its for _, its in self._met]
        for a, b in itertools.combinations(
            sorted(range(len(ours)), key=lambda n: ours[n].order), 2
        ):
            crossed = _agrees(ours[a], ours[b], _fork(theirs[a].position, theirs[b].position))
            if crossed is False and self._are_alike(ours[a], ours[b]):
                theirs[a], theirs[b] = theirs[b], theirs[a]
        by_places = _Naming(self._template)
        for one, its in zip(ours, theirs, strict=True):
            by_places.pair_variables(one, its)
        self.found.likely = by_places.found.pairs

    def _are_alike(self, one: _Layer, other: _Layer) -> bool:
        """Of the same shapes, or of the same name but for its number."""
        first, second = ([stem(name) for name in x.chain[-1:]] for x in (one, other))
        return first == second or self._shapes([one]) == self._shapes([other])

    def _confirm(self, first: _Meeting, second: _Meeting) -> None:
        """Only a number tells these two apart."""
        (one, *_), (its, *_) = first
        (other, *_), (others, *_) = second
        if self._shapes(first[0]) != self._shapes(second[0]):
            return
        fork = _fork(its.position, others.position)
        if fork is None:
            sure = one.chain == its.chain and other.chain == others.chain
        elif (agrees := _agrees(one, other, fork)) is not None:
            sure = agrees
        else:
            in_lists = all(isinstance(place, ListPlace) for place in fork)
            sure = in_lists and self._part_alike((one, other), (its, others))
        if not sure:
            variables = [item for layer in first[0] + second[0] for item in layer.variables]
            self.doubt(variables, f"nothing shows which of {_both(one, other)} is which")

    def _part_alike(self, ours: tuple[_Layer, _Layer], theirs: tuple[_Layer, _Layer]) -> bool:
        """Whether the graph has the two inside layers of the same two kinds as the checkpoint.

        A file keeps no order between classes, and a variable's name omits Functional parents.
        """
        scopes = [self._template.scopes.get(layer.variables[0].key, ()) for layer in ours]
        mine, others = (
            [stem(name) for name in _fork(*paths) or ()]
            for paths in (scopes, [layer.chain for layer in theirs])
        )
        return mine == others and len(set(mine)) == 2

    def _shapes(self, layers: list[_Layer]) -> list[tuple[int, ...]]:
        return sorted(self._template.tensors[v.key].shape for x in layers for v in x.variables)

    def doubt(self, variables: Iterable[Named], reason: str) -> None:
        for item in variables:
            self.found.doubts.setdefault(item.key, reason)
