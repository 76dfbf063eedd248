"""A verdict on every initializer of an ONNX template, and the filled template."""

import functools
from collections.abc import Iterator

import numpy as np
import re2

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import some
from savedflow.serializer.formats.onnx.models import model_of
from savedflow.serializer.formats.onnx.templates import read_record, value_digest
from savedflow.serializer.formats.tensors.derived import DerivedTensor
from savedflow.serializer.match_report import MatchReport, Pairing, Purpose, Status, Unused
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.transforms.matching.choices import Choices
from savedflow.transforms.matching.faults import (
    NO_AVERAGES,
    NO_VALUE,
    NOTHING_FITS,
    REMEDIES,
    faults,
)
from savedflow.transforms.matching.sides import Values, are_equal, filled
from savedflow.transforms.matching.steps_taken import training_step
from savedflow.transforms.onnx_filling import locating
from savedflow.transforms.onnx_filling.evidence import Evidence

PROVE = (
    "Make a template with savedflow.save(module, TEMPLATE, layout='onnx', examples=...), or from "
    "this file with `savedflow convert --made-from CHECKPOINT`."
)

_NARROWER = {
    DType.float32: (DType.float16, DType.bfloat16),
    DType.float64: (DType.float16, DType.bfloat16, DType.float32),
}
_REMEDIES = {
    "stale": "Make the template again from the model as it is now, or use --ignore.",
    **REMEDIES,
    "ambiguous": (
        "The template has one weight for both. If they were trained untied, make it again from "
        "that model. If one of them is stale, name the other with --map."
    ),
}
_UNPROVEN = (
    "Nothing proves that the template takes other weights: exporters fold them together and keep "
    "their names. So it is filled only if the checkpoint's answers confirm the result."
)
_NAMELESS = (
    "The averages lack the template's names. Copy them into the module and save its state_dict(), "
    "or take the raw weights with --root and without --moving-averages."
)
_ANSWERS = (
    "Or record answers beside the checkpoint (savedflow.record_answers), and do not waive them."
)


class OnnxMatch:
    """Reads no values but those that must agree.

    With ``guess``, what nothing proves is filled all the same, and the report names it in
    ``guessed``. The caller must then confirm the model by its answers.
    """

    def __init__(
        self, source: Values, template: Values, matching: Matching, *, guess: bool = False
    ) -> None:
        self._source, self._template = source, template
        self._matching, self._guess = matching, guess
        model = model_of(template.snapshot)
        if record := read_record(model, template.snapshot.origin):
            self._is_proven, optional = True, set()
        else:
            evidence = Evidence(model, template.tensors)
            self._is_proven, record, optional = False, evidence.assumed_record(), evidence.constants
        self._record, self._choices = record, Choices(matching, source, template)
        self._needed = record.weights.keys() - optional
        sought = self._needed - self._choices.mapped.keys()
        self._place = locating.locate(
            source, record, sought, matching, self._choices.ignored, self._has_shape
        )
        self._values: dict[str, str] = {}
        self.report = self._report()

    def snapshot(self) -> Snapshot:
        values = {ours: self._fitted(ours, theirs) for ours, theirs in self._values.items()}
        return filled(self._template, self._source, values, self.report)

    def _fitted(self, ours: str, theirs: str) -> Tensor:
        own, given = self._template.tensors[ours], self._source.tensors[theirs]
        turn = ours in self._record.transposed
        if own.dtype == given.dtype and not turn:
            return given
        compute = functools.partial(_as_initializer, dtype=own.dtype, turn=turn)
        return DerivedTensor(compute, {theirs: given}, own.dtype, own.shape, by_rows=not turn)

    def _report(self) -> MatchReport:
        source, template, root = self._source, self._template, self._place.root
        rows = [self._variable(key) for key in template.tensors]
        rows += self._changed_constants()
        spare = list(self._spare())
        unused = [item for item in spare if item.purpose == "weight"]
        problems, kinds = faults(rows, unused)
        remedies = [text for kind, text in _REMEDIES.items() if kind in kinds]
        guessed = self._doubted()
        if self._place.rivals:
            roots = " and ".join(map(repr, [root, *self._place.rivals]))
            problems = [f"It holds several sets of weights that could be meant: {roots}."]
            remedies = ["Name one with --root, or take the averaged one with --moving-averages."]
            if self._matching.moving_averages and not locating.is_averaged(source, root):
                remedies = [_NAMELESS]
        elif self._matching.moving_averages and not locating.is_averaged(source, root):
            problems = [NO_AVERAGES]
            remedies = ["Leave out --moving-averages, or name their place with --root."]
        elif not (problems or self._values):
            problems = [NOTHING_FITS]
        elif self._is_proven and problems and not (self._place.claimed or self._values):
            problems.insert(0, f"Its names are not the template's: {some(source.tensors, 4)}.")
            remedies = [REMEDIES["different"], "If only the names have changed, use --map."]
        elif not self._is_proven and not self._guess:
            problems, remedies = [_UNPROVEN, *problems], [PROVE, _ANSWERS, *remedies]
        elif not self._is_proven and problems:
            remedies.insert(0, f"The exporter may have folded or renamed weights. {PROVE}")
        elif guessed and not self._guess:
            problems.append(
                f"save_pretrained stores {some(guessed)} rearranged, under the same names."
            )
            remedies.append(
                f"If this checkpoint has them as the module does, say so with --map. {_ANSWERS}"
            )
        return MatchReport(
            source=source.snapshot.origin,
            template=template.snapshot.origin,
            template_digest=template.snapshot.digest,
            rule="state_dict names" if self._is_proven else "initializer names",
            root=root,
            step=training_step(source),
            variables=tuple(rows),
            unused=tuple(unused),
            leftovers=tuple(item for item in spare if item.purpose != "weight"),
            problems=tuple(problems),
            remedy=" ".join(remedies),
            warnings=tuple(self._choices.idle()),
            guessed=tuple(guessed),
        )

    def _doubted(self) -> list[str]:
        """Nothing is in doubt if the template already holds these very values."""
        if self._is_proven:
            names, rearranged = self._record.weights, set(self._record.rearranged)
            found = (key for key in self._values if key not in self._choices.mapped)
            return [key for key in found if not rearranged.isdisjoint(names[key])]
        pairs = self._values.items()
        is_same = all(are_equal(self._template, ours, self._source, key) for ours, key in pairs)
        return [] if is_same else list(self._values)

    def _variable(self, key: str) -> Pairing:
        status, theirs, note = self._verdict(key)
        if status == "matched" and theirs is not None:
            self._values[key] = theirs
        return Pairing(key, key, self._template.spec(key), status, theirs, note)

    def _verdict(self, key: str) -> tuple[Status, str | None, str]:
        source, template = self._source, self._template
        if key in self._choices.kept:
            return "kept", None, "as asked"
        if not (keys := self._keys(key)):
            return (
                ("missing", None, NO_VALUE) if key in self._needed else ("kept", None, "constant")
            )
        theirs, *aliases = keys
        own, given = template.tensors[key].dtype, source.tensors[theirs].dtype
        if not self._has_shape(key, theirs) or given not in (own, *_NARROWER.get(own, ())):
            narrows = ", and values are never narrowed" if self._has_shape(key, theirs) else ""
            stored = f"{source.spec(theirs)} as {theirs!r}{narrows}"
            return (
                "different",
                theirs,
                f"it is {template.spec(key)}, but the checkpoint has {stored}",
            )
        for other in aliases:
            if not are_equal(source, theirs, source, other):
                return "ambiguous", None, f"{theirs!r} and {other!r} both name it, and differ"
        notes = ["transposed"] * (key in self._record.transposed) + ["widened"] * (own != given)
        return "matched", theirs, ", ".join(notes)

    def _keys(self, key: str) -> list[str]:
        """The checkpoint's keys for an initializer. Those of tied weights must agree."""
        if key in self._choices.mapped:
            return [self._choices.mapped[key]]
        held = self._place.keys
        found = [
            theirs for name in self._record.weights.get(key, ()) for theirs in held.get(name, ())
        ]
        if found or self._is_proven or key not in self._needed:
            return found
        # The exporter keeps one name of tied weights, and the checkpoint may keep the other.
        spare = (theirs for name in self._record.unread for theirs in held.get(name, ()))
        return [theirs for theirs in spare if self._has_shape(key, theirs)]

    def _has_shape(self, ours: str, theirs: str) -> bool:
        shape = self._source.tensors[theirs].shape
        turned = shape[::-1] if ours in self._record.transposed else shape
        return self._template.tensors[ours].shape == turned

    def _changed_constants(self) -> Iterator[Pairing]:
        for name, digest in self._record.fixed.items():
            for theirs in self._place.keys.get(name, ()):
                if value_digest(self._source.read(theirs)) != digest:
                    note = "the template keeps another value of it, which cannot be replaced"
                    yield Pairing(name, "", self._source.spec(theirs), "stale", theirs, note)

    def _spare(self) -> Iterator[Unused]:
        source, held, record = self._source, self._place.keys, self._record
        judged = {
            theirs
            for key in self._template.tensors
            if key not in self._choices.kept
            for theirs in self._keys(key)
        }
        judged.update(theirs for name in record.fixed for theirs in held.get(name, ()))
        known = self._place.claimed | self._place.passed_over | self._choices.ignored
        homes = {locating.container(key) for key in self._place.claimed}
        for key in source.tensors:
            if key not in judged:
                yield Unused(key, source.spec(key), self._purpose(key, key in known, homes))

    def _purpose(self, key: str, is_known: bool, homes: set[str]) -> Purpose:
        """As with ``load_state_dict``, all in the model's own containers must have a place."""
        tensor, prefix = self._source.tensors[key], self._place.prefix
        use, is_inside = locating.purpose(key, tensor), key.startswith(prefix)
        if use != "weight":
            return use
        if is_known or any(
            _names(text, key.removeprefix(prefix)) for text in self._record.obsolete
        ):
            return "ignored"
        if locating.container(key) not in homes or not (is_inside or tensor.shape):
            return "state"
        return "ignored" if self._matching.root is not None and not is_inside else "weight"


def _names(pattern: str, key: str) -> bool:
    """The pattern comes from a file, and RE2 takes linear time on any."""
    try:
        return bool(re2.search(pattern, key))
    except re2.error:
        return False


def _as_initializer(values: Array, dtype: DType, turn: bool) -> Array:
    return np.asarray(values.T if turn else values, dtype.numpy)
