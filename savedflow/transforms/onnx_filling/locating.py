"""Finding a model's ``state_dict`` among all that a checkpoint holds.

A key is the containers that lead to a value, joined by slashes, then its dotted name. A *root* is
the beginning of the keys whose ends are the template's names.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from savedflow.serializer.collecting import grouped
from savedflow.serializer.errors import InvalidArgumentError, some
from savedflow.serializer.formats.onnx.templates import TemplateRecord
from savedflow.serializer.match_report import Purpose
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Tensor
from savedflow.transforms.matching import purposes
from savedflow.transforms.matching.sides import Values

Naming: TypeAlias = dict[str, str]  # the record's name for each stored one

# What torch.compile, DataParallel, activation checkpointing and FSDP put into names.
_WRAPPERS = {"_orig_mod", "module", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}
_SEPARATOR = re.compile("[/.]")
_AVERAGED = re.compile(r"(^|[/._])(ema|swa|averaged?|avg|shadow)([/._]|$)", re.IGNORECASE)
_LIGHTNING_RAW, _LIGHTNING_AVERAGED = "current_model_state", "state_dict"
_SLOT = re.compile(r"^(optim\w*|\w*schedulers?)[/.]|[/.](exp_avg\w*|square_avg|momentum_buffer)$")
_COUNTER = re.compile(r"(^|[/.])(num_batches_tracked|n_averaged)$")


@dataclass
class Place:
    """
    Attributes:
        prefix: A root and its separator.
        keys: The checkpoint's, by the record's names.
        rivals: The roots of other weights that could be meant as well.
        passed_over: The keys of all other such weights.
    """

    prefix: str = ""
    keys: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    rivals: Sequence[str] = ()
    passed_over: Set[str] = frozenset()

    @property
    def root(self) -> str:
        return self.prefix[:-1]

    @property
    def claimed(self) -> set[str]:
        return {key for keys in self.keys.values() for key in keys}


def purpose(key: str, tensor: Tensor) -> Purpose:
    if _SLOT.search(key):
        return "optimizer"
    return "counter" if _COUNTER.search(key) or purposes.is_counter(key, tensor) else "weight"


def container(key: str) -> str:
    return key.rpartition("/")[0]


def unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def keys_below(source: Values, root: str | None) -> list[str]:
    start = _dotted(f"{root.strip('/.')}.") if root else ""
    keys = [key for key in source.tensors if _dotted(key).startswith(start)]
    if root and not keys:
        tops = dict.fromkeys(_SEPARATOR.split(key)[0] for key in source.tensors)
        raise InvalidArgumentError(
            f"No name in {source.snapshot.origin} begins with the root {root!r}. "
            f"They begin with: {some(tops, 20)}."
        )
    return keys


def locate(
    source: Values,
    record: TemplateRecord,
    needed: Set[str],
    matching: Matching,
    ignored: Set[str],
    fits: Callable[[str, str], bool],
) -> Place:
    """``needed`` are initializers, and ``fits`` says if one has the shape of a checkpoint's key."""
    keys = [key for key in keys_below(source, matching.root) if key not in ignored]

    def reach(place: Place, taken: Set[str] = frozenset()) -> tuple[int, int]:
        named = [
            [
                fits(ours, key)
                for name in record.weights[ours]
                for key in place.keys.get(name, ())
                if key not in taken
            ]
            for ours in needed
        ]
        return sum(map(any, named)), sum(map(bool, named))

    found = [place for naming in _namings(record, needed) for place in _places(keys, *naming)]
    found.sort(key=lambda place: (*reach(place), len(place.keys)), reverse=True)
    if not found:
        return Place()
    sets, taken, (most, _) = found[:1], found[0].claimed, reach(found[0])
    for place in found[1:]:
        if 2 * reach(place, taken)[0] >= max(most, 1):  # an average may leave out the buffers
            sets.append(place)
            taken |= place.claimed
    root = None if matching.root is None else _dotted(matching.root).strip(".")
    chosen = (
        [p for p in sets if matching.moving_averages and is_averaged(source, p.root)]
        or [p for p in sets if _dotted(p.root) == root]
        or [p for p in sets if unwrapped(_dotted(p.root)) == root]
    )
    first, *others = chosen or sets
    strays = (key for key in keys if key not in taken and _is_average(key, source.tensors[key]))
    averages = {container(key) for key in strays} - {container(key) for key in taken}
    rivals = [*(place.root for place in others), *([] if chosen else sorted(averages))]
    return replace(first, rivals=rivals, passed_over=taken - first.claimed)


def is_averaged(source: Values, root: str) -> bool:
    """Lightning stores the averages in the usual place, and moves the raw weights aside."""
    if any(key.startswith(f"{_LIGHTNING_RAW}/") for key in source.tensors):
        return root.startswith(_LIGHTNING_AVERAGED)
    counts = (_dotted(key) for key in source.tensors if key.endswith("n_averaged"))
    models = {f"{key.removesuffix('n_averaged')}module" for key in counts}  # of an AveragedModel
    return bool(_AVERAGED.search(root)) or _dotted(root) in models


def _is_average(key: str, tensor: Tensor) -> bool:
    """Some libraries keep them in a list, with no names."""
    return (
        bool(tensor.shape and _AVERAGED.search(container(key))) and purpose(key, tensor) == "weight"
    )


def _dotted(key: str) -> str:
    return key.replace("/", ".")


def _namings(record: TemplateRecord, needed: Set[str]) -> Iterator[tuple[Naming, bool]]:
    """One must serve for the whole checkpoint. With each comes whether it is shortened.

    A template may be of a module that only wraps the one whose weights are stored.
    """
    names = [
        *(name for names in record.weights.values() for name in names),
        *record.fixed,
        *record.unread,
    ]
    for renaming in ({}, *record.renamings):
        naming = {stored: name for name in names if (stored := renaming.get(name, name))}
        yield naming, False
        tops = [
            {
                prefix
                for name in record.weights[ours]
                for prefix in _prefixes(renaming.get(name, name))
            }
            for ours in needed
        ]
        for top in sorted(set.intersection(*tops) - {""}) if tops else ():
            yield (
                {s.removeprefix(top): name for s, name in naming.items() if s.startswith(top)},
                True,
            )


def _prefixes(key: str) -> Iterator[str]:
    yield ""
    yield from (key[: cut.end()] for cut in _SEPARATOR.finditer(key))


def _places(keys: Sequence[str], naming: Naming, is_shortened: bool) -> Iterable[Place]:
    known = _spellings(naming)
    places: dict[str, Place] = {}
    for key in keys:
        for prefix in _prefixes(key):
            if is_shortened and unwrapped(prefix.rpartition("/")[2]):
                continue  # student.fc.weight is not teacher.fc.weight
            rest = _dotted(key[len(prefix) :])
            name = known.get(rest)
            if name is None and rest.partition(".")[0] not in _WRAPPERS:
                name = known.get(unwrapped(rest))
            if name is not None:
                places.setdefault(prefix, Place(prefix)).keys[name].append(key)
    return places.values()


def _spellings(naming: Naming) -> Mapping[str, str]:
    """A name also goes without its wrappers, unless it then becomes another's."""
    plain = grouped((unwrapped(_dotted(stored)), name) for stored, name in naming.items())
    unique = {stored: names[0] for stored, names in plain.items() if len(names) == 1}
    return unique | {_dotted(stored): name for stored, name in naming.items()}
