"""Which of the checkpoint's vocabularies belongs in each place of the template."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from savedflow.serializer.collecting import grouped
from savedflow.serializer.formats.checkpoints.vocabularies import Vocabulary
from savedflow.transforms.matching.naming import stem
from savedflow.transforms.vocabularies.sites import Site, without_repeated_calls


def named_alike(sites: list[Site], offered: list[Vocabulary]) -> list[Site]:
    """The sites as layers: a graph's name scopes also show inner layers and repeated calls."""
    stems = {stem(vocabulary.chain[-1]) for vocabulary in offered}
    tables, bins = ([s for s in sites if s.vocabulary.is_bins is kind] for kind in (False, True))
    if len(bins) > sum(vocabulary.is_bins for vocabulary in offered):
        bins = without_repeated_calls(bins)
    for at, site in enumerate(tables):
        *outer, name = site.vocabulary.chain
        if outer and stem(name) == "string_lookup" and stem(outer[-1]) in stems:
            tables[at] = replace(site, vocabulary=replace(site.vocabulary, chain=tuple(outer)))
    return tables + bins


def pair(
    sites: list[Site], offered: list[Vocabulary], mapping: Mapping[str, str]
) -> dict[Site, Vocabulary]:
    """By ``mapping``, by name, by the path of attributes, and at last if each side has one left.

    Keras numbers layers anew in each process, so those of one name meet in the order of their
    numbers. The answers confirm the result.
    """
    by_name = {vocabulary.name: vocabulary for vocabulary in offered}
    chosen = ((site, by_name.get(mapping.get(site.vocabulary.name, ""))) for site in sites)
    pairs = {site: vocabulary for site, vocabulary in chosen if vocabulary}
    for kind in (_by_stem, _by_path, _by_own_name, _by_type):
        ours = grouped((kind(site.vocabulary), site) for site in sites if site not in pairs)
        theirs = grouped((kind(item), item) for item in offered if item not in pairs.values())
        for key, group in ours.items():
            is_clear = len(group) == 1 or kind is _by_stem
            if key and is_clear and len(group) == len(theirs[key]):
                group.sort(key=lambda site: _rank(site.vocabulary))
                pairs |= zip(group, sorted(theirs[key], key=_rank), strict=True)
    return pairs


def _by_stem(vocabulary: Vocabulary) -> str:
    return stem(vocabulary.chain[-1])


def _by_path(vocabulary: Vocabulary) -> str:
    return re.sub(r"(/_lookup_layer)?/lookup_table$", "", vocabulary.path)


def _by_own_name(vocabulary: Vocabulary) -> str:
    """A numbered name may be another layer's on the other side."""
    name = vocabulary.chain[-1]
    return vocabulary.name if name == stem(name) else ""


def _by_type(vocabulary: Vocabulary) -> str:
    return f"{vocabulary.tokens.dtype.kind}{vocabulary.invert}"


def _rank(vocabulary: Vocabulary) -> list[tuple[str, list[int]]]:
    names: Iterable[str] = reversed(vocabulary.chain)
    return [(stem(n), [int(x) for x in n[len(stem(n)) :].split("_")[1:]]) for n in names]
