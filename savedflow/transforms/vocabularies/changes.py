"""One vocabulary's replacement: whether it can stand in the old one's place, and what it alters."""

import functools
from collections import Counter
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import MismatchError
from savedflow.serializer.formats.checkpoints.vocabularies import Vocabulary
from savedflow.serializer.match_report import VocabularyChange
from savedflow.transforms.vocabularies.reading import as_tokens
from savedflow.transforms.vocabularies.sites import Site, is_count

EXPORT_AGAIN = (
    "Export the template again from the model as it is now: `savedflow export "
    "my_module:build_model TEMPLATE`."
)


@dataclass(frozen=True, eq=False)
class Change:
    site: Site
    old: Vocabulary
    new: Vocabulary

    @property
    def growth(self) -> int:
        return self.new.size - self.old.size

    @functools.cached_property
    def report(self) -> VocabularyChange:
        old, new = self.old, self.new
        kind = np.float32 if old.is_bins else old.tokens.dtype  # as the graph holds boundaries
        before, after = old.tokens.astype(kind), new.tokens.astype(kind)
        n = min(len(before), len(after))
        same = np.flatnonzero((before[:n] == after[:n]) & (old.values[:n] == new.values[:n]))
        before, after, values, now = (
            np.delete(array, same) for array in (before, after, old.values, new.values)
        )
        places = dict(zip(before.tolist(), range(len(before)), strict=True))
        found = np.fromiter(map(places.get, after.tolist(), repeat(-1)), int)
        stayed = found >= 0
        return VocabularyChange(
            layer=old.name,
            tokens=len(new.tokens),
            added=int((~stayed).sum()),
            removed=max(0, len(before) - int(stayed.sum())),
            renumbered=int((values[found[stayed]] != now[stayed]).sum()),
        )

    @property
    def alters_tokens(self) -> bool:
        return self.report.is_change


def checked_change(site: Site, new: Vocabulary) -> Change:
    old = site.vocabulary
    if new.invert not in (None, old.invert) and is_count(old.tokens) and is_count(old.values):
        old = replace(old, tokens=old.values, values=old.tokens, invert=new.invert)
    if new.is_listing:
        first = old.size - len(old.tokens)
        tokens = as_tokens(new.tokens[first:], old.tokens.dtype)
        settings = {"max_tokens": old.max_tokens, "padded": old.padded}
        new = replace(new, tokens=tokens, values=new.values[first:], **settings)
    if new.tokens.ndim != 1 or new.tokens.shape != new.values.shape or not len(new.tokens):
        raise refusal(old, "has no tokens in the checkpoint, or not one value for each", _REPAIR)
    kinds = [(x.tokens.dtype.kind, x.values.dtype.kind) for x in (old, new)]
    if kinds[0] != kinds[1] or new.invert not in (None, old.invert):
        raise refusal(old, f"maps {_mapping(old)}, but {_mapping(new)} in the checkpoint")
    if old.has_ids and (first := old.values.min()) != new.values.min():
        cause = f"numbers its tokens from {first}, but from {new.values.min()} in the checkpoint"
        raise refusal(old, f"{cause}, so its mask or its count of unknown tokens has changed")
    if new.is_bins and not (np.diff(new.tokens, prepend=new.tokens[0]) >= 0).all():
        raise refusal(old, "has bin boundaries in the checkpoint that are not in order", _REPAIR)
    if not new.is_bins and len(set(tokens := new.tokens.tolist())) < len(tokens):
        [(token, count)] = Counter(tokens).most_common(1)
        raise refusal(old, f"has the token {token!r:.80} {count} times in the checkpoint", _REPAIR)
    if (old.idf_weights is None) != (new.idf_weights is None) and site.uses:
        raise refusal(old, "has idf weights in only one of the template and the checkpoint")
    return Change(site, old, new)


_REPAIR = "Mend the vocabulary in training, and write the checkpoint again."


def refusal(vocabulary: Vocabulary, cause: str, remedy: str = EXPORT_AGAIN) -> MismatchError:
    return MismatchError(f"The layer {vocabulary.name!r} {cause}.\n{remedy}")


def _mapping(vocabulary: Vocabulary) -> str:
    types = [str(DType.of(x.dtype)) for x in (vocabulary.tokens, vocabulary.values)]
    return " to ".join(types[::-1] if vocabulary.invert else types)
