"""A checkpoint with an adapter's changes, in the places that a template gives them.

An adapter names layers as the live model does, and so does the template. The checkpoint may not,
so the match between those two says which of its values each change belongs to.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from savedflow.serializer.collecting import grouped
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, MismatchError, some_quoted
from savedflow.serializer.formats import names
from savedflow.serializer.formats.checkpoints.contents import weight_file
from savedflow.serializer.formats.onnx.models import model_of
from savedflow.serializer.formats.onnx.templates import TemplateRecord, read_record
from savedflow.serializer.formats.tensors.derived import DerivedTensor
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.transforms.lora.adapters import Adapter, Update
from savedflow.transforms.lora.arithmetic import FLOATS, plus_product
from savedflow.transforms.matching.sides import Values, are_equal
from savedflow.transforms.onnx_filling.locating import unwrapped

_OWN = "(adapter)/"  # before the keys of the values that the adapter stores whole
_UNTIE = (
    "The model that was trained changed only one of its uses, which no merge can reproduce. Train "
    "with untied weights (tie_word_embeddings=False), or leave that layer out of the adapter."
)


def with_adapter(
    base: Snapshot,
    stored: Snapshot,
    template: Snapshot,
    matching: Matching,
    match: Callable[[Snapshot, Matching], MatchReport],
) -> tuple[Snapshot, Matching]:
    """The merged checkpoint, and how to match it. Its answers and its step are the adapter's."""
    adapter = Adapter(stored)
    record = read_record(model_of(template), template.origin)
    record = record or TemplateRecord(weights={key: [key] for key in template.tensors})
    places = _Places(adapter, record, template.origin)
    whole = {_OWN + name: tensor for name, tensor in adapter.replaced.items()}
    source = _joined(base, stored, {**base.tensors, **whole})
    matching = replace(
        matching,
        mapping={**places.replaced(Values(source)), **matching.mapping},
        ignore=(*matching.ignore, f"{_OWN}*"),
    )
    updates, report = places.updated(), match(source, matching)
    if report.problems:
        return source, matching
    keys = {row.key: row.source for row in report.variables if row.status == "matched"}
    weights = {}
    for name, initializer in updates.items():
        if not (key := keys.get(initializer)):
            raise InvalidArgumentError(
                f"{initializer!r} cannot be kept, as the adapter changes it."
            )
        weights[name] = key
    turned = _turned(adapter, {name: source.tensors[key] for name, key in weights.items()})
    merged = {
        key: _merged(
            key,
            source.tensors[key],
            adapter.updates[name],
            turned[name],
            template.tensors[updates[name]].dtype,
        )
        for name, key in weights.items()
    }
    return source.changed(tensors={**source.tensors, **merged}), matching


def _joined(base: Snapshot, adapter: Snapshot, tensors: Mapping[str, Tensor]) -> Snapshot:
    warnings = [*base.warnings, *adapter.warnings]
    if names.ANSWERS in base.files and names.ANSWERS not in adapter.files:
        warnings.append(
            f"The answers of {base.origin} are not used, since the adapter changes them. Record "
            "the adapted model's answers for the adapter's folder."
        )
    own = weight_file(adapter)
    return adapter.changed(
        origin=f"{base.origin} + {adapter.origin}",
        tensors=tensors,
        sources=(*base.sources, *adapter.sources),
        warnings=tuple(warnings),
        contents=own and replace(own, tensors=dict(tensors), members={}),
    )


class _Places:
    """The initializers for the adapter's names. The template may be of a wrapper of the model."""

    def __init__(self, adapter: Adapter, record: TemplateRecord, origin: str) -> None:
        self._adapter, self._record = adapter, record
        pairs = ((unwrapped(name), key) for key, own in record.weights.items() for name in own)
        self._initializers = grouped(pairs)
        known = {*self._initializers, *map(unwrapped, record.unread)}
        wanted = [unwrapped(name) for name in (*adapter.updates, *adapter.replaced)]
        starts = {k.removesuffix(n) for n in wanted for k in known if f".{k}".endswith(f".{n}")}
        lacking = {start: [n for n in wanted if start + n not in known] for start in starts | {""}}
        fitting = sorted(start for start in lacking if not lacking[start])
        if not fitting:
            fewest = min(sorted(lacking.values()), key=len)
            raise MismatchError(
                f"The adapter {adapter.origin} changes {some_quoted(fewest)}, "
                f"which {origin} does not have. Make the template from the model that was "
                "adapted, as it was before get_peft_model."
            )
        if fitting[0] and fitting[1:]:
            raise adapter.refusal(f"would fit {some_quoted(fitting)} in {origin} equally")
        self._start = fitting[0]

    def _of(self, name: str) -> list[str]:
        return self._initializers.get(self._start + unwrapped(name), [])

    def updated(self) -> dict[str, str]:
        found = {name: keys for name in self._adapter.updates if (keys := self._of(name))}
        for name, keys in found.items():
            if keys[1:] or self._record.weights[keys[0]][1:]:
                raise self._adapter.refusal(f"adapts the tied weight {name!r}", _UNTIE)
        return {name: keys[0] for name, keys in found.items()}

    def replaced(self, source: Values) -> dict[str, str]:
        """A tied weight must be replaced under all of its names, as it is after a resize."""
        given = grouped((key, _OWN + n) for n in self._adapter.replaced for key in self._of(n))
        for key, (first, *others) in given.items():
            is_whole = len(given[key]) == len(self._record.weights[key])
            if not (is_whole and all(are_equal(source, first, source, it) for it in others)):
                name = first.removeprefix(_OWN)
                raise self._adapter.refusal(f"replaces the tied weight {name!r}", _UNTIE)
        return {key: own[0] for key, own in given.items()}


def _turned(adapter: Adapter, weights: Mapping[str, Tensor]) -> dict[str, bool]:
    """Whether each is stored as inputs by outputs, as GPT-2's are. Only a square one hides it."""
    fits: dict[str, set[bool]] = {}
    for name, weight in weights.items():
        a, b, _, is_embedding = adapter.updates[name]
        shape = (b.rows, *a.shape[1:])
        ways = [True] if is_embedding else [False, True] if len(shape) == 2 else [False]
        fits[name] = {way for way in ways if weight.shape == (shape[::-1] if way else shape)}
        is_plain = len(shape) > 1 and math.prod(b.shape[2:]) == 1
        if not (fits[name] and is_plain and all(t.dtype in FLOATS for t in (weight, a, b))):
            raise MismatchError(
                f"The adapter {adapter.origin} adds {a.dtype}{list(shape)} to {name!r}, which is "
                f"{weight.dtype}{list(weight.shape)}. Give the checkpoint that it was trained on."
            )
    stated = adapter.fan_in_fan_out
    matrices = (n for n, w in weights.items() if len(w.shape) == 2)
    is_mixed = any(stated not in fits[n] for n in matrices if not adapter.updates[n].is_embedding)
    if is_mixed and (square := [name for name in fits if len(fits[name]) > 1]):
        raise adapter.refusal(
            f"adapts both Linear and Conv1D layers, and does not say which {square[0]!r} is"
        )
    return {name: stated if stated in ways else not stated for name, ways in fits.items()}


def _merged(key: str, weight: Tensor, update: Update, turned: bool, wanted: DType) -> Tensor:
    left, right = update.b, update.a
    if turned:
        left, right = (
            DerivedTensor(np.transpose, {key: factor}, factor.dtype, factor.shape[::-1])
            for factor in (right, left)
        )
    return plus_product(key, weight, left, right, update.scale, wanted)
