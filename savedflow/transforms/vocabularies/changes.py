"""One vocabulary's replacement: whether it can stand in the old one's place, and what it alters."""

import functools
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from savedflow.engine.runtime.large_tables import key_hashes
from savedflow.serializer.dtypes import Array, DType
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
class SiteChange:
    site: Site
    old: Vocabulary
    new: Vocabulary

    @property
    def growth(self) -> int:
        return self.new.size - self.old.size

    @functools.cached_property
    def report(self) -> VocabularyChange:
        old, new = self.old, self.new
        if old.is_bins and np.array_equal(old.tokens.astype("f4"), new.tokens.astype("f4")):
            return VocabularyChange(old.name, len(new.tokens), 0, 0, 0)  # boundaries may repeat
        (before, ranked), (after, order) = self._sorted
        places = np.searchsorted(before, after).clip(max=len(before) - 1)
        stayed = before[places] == after if len(before) else np.zeros(len(after), bool)
        return VocabularyChange(
            layer=old.name,
            tokens=len(after),
            added=int((~stayed).sum()),
            removed=max(0, len(before) - int(stayed.sum())),
            renumbered=int((old.values[ranked[places[stayed]]] != new.values[order[stayed]]).sum()),
        )

    @functools.cached_property
    def _sorted(self) -> list[tuple[Array, Array]]:
        """For both, the tokens' hashes in order, and the place of each."""
        kind = np.float32 if self.old.is_bins else self.old.tokens.dtype  # as the graph holds them
        hashes = (key_hashes(x.tokens.astype(kind, copy=False)) for x in (self.old, self.new))
        return [(each[order := np.argsort(each)], order) for each in hashes]

    def repeated(self) -> tuple[object, int] | None:
        """A token that the checkpoint has more than once, and how often."""
        hashes = self._sorted[1][0]
        if self.new.is_bins or not (hashes[1:] == hashes[:-1]).any():
            return None
        [found] = Counter(self.new.tokens.tolist()).most_common(1)
        return found if found[1] > 1 else None

    @property
    def alters_tokens(self) -> bool:
        return self.report.is_change


def checked_change(site: Site, new: Vocabulary) -> SiteChange:
    old = site.vocabulary
    if new.invert not in (None, old.invert) and is_count(old.tokens) and is_count(old.values):
        old = replace(old, tokens=old.values, values=old.tokens, invert=new.invert)
    if new.is_listing:
        first = old.size - len(old.tokens)
        tokens = as_tokens(new.tokens[first:], old.tokens.dtype)
        new = replace(new, tokens=tokens, values=new.values[first:])
        new = replace(new, max_tokens=old.max_tokens, padded=old.padded)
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
    change = SiteChange(site, old, new)
    if repeated := change.repeated():
        token, count = repeated
        raise refusal(old, f"has the token {token!r:.80} {count} times in the checkpoint", _REPAIR)
    if (old.idf_weights is None) != (new.idf_weights is None) and site.uses:
        raise refusal(old, "has idf weights in only one of the template and the checkpoint")
    return change


_REPAIR = "Mend the vocabulary in training, and write the checkpoint again."


def refusal(vocabulary: Vocabulary, cause: str, remedy: str = EXPORT_AGAIN) -> MismatchError:
    return MismatchError(f"The layer {vocabulary.name!r} {cause}.\n{remedy}")


def _mapping(vocabulary: Vocabulary) -> str:
    types = [str(DType.of(x.dtype)) for x in (vocabulary.tokens, vocabulary.values)]
    return " to ".join(types[::-1] if vocabulary.invert else types)
