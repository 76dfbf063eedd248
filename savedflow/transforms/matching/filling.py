"""From paired names to a verdict on every value, and to the filled template."""

import itertools
from collections.abc import Iterator
from typing import TypeAlias

from savedflow.serializer.errors import some
from savedflow.serializer.formats.savedmodel.checkpoint_graph import TABLE_PARTS
from savedflow.serializer.match_report import MatchReport, Pairing, Purpose, Status, Unused
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Snapshot
from savedflow.transforms.matching import (
    architecture,
    baked,
    keras_files,
    keras_lora,
    purposes,
    rules,
    walking,
)
from savedflow.transforms.matching.averages import StoredAverages, moving_averages
from savedflow.transforms.matching.choices import Choices
from savedflow.transforms.matching.faults import (
    NO_AVERAGES,
    NO_VALUE,
    NOTHING_FITS,
    REMEDIES,
    faults,
)
from savedflow.transforms.matching.graph_evidence import graph_differences
from savedflow.transforms.matching.guessing import likeliest
from savedflow.transforms.matching.quantization import mode_differences
from savedflow.transforms.matching.sides import Side, are_equal, filled
from savedflow.transforms.matching.steps_taken import training_step
from savedflow.transforms.matching.wiring import wiring_differences

# An ambiguous one has the likeliest value, if there is one to try.
_Verdict: TypeAlias = tuple[Status, str | None, str]

_REMEDIES: dict[str, str] = {
    "stale": (
        "Export the template again from the model as it is now: `savedflow export "
        "my_module:build_model TEMPLATE`. Its Keras 3 templates take new statistics as they come."
    ),
    **REMEDIES,
}
_VOCABULARIES = (".vocabulary", ".vocabularies", ".bin_boundaries")
_ANSWERS = (
    "Or record the model's answers beside the checkpoint (savedflow.record_answers): savedflow "
    "then tries the likeliest pairing, and accepts it if the answers agree."
)
_WITHOUT_AVERAGES = (
    "Leave out --moving-averages, or train with them. For Keras, the template must have the same "
    "layers frozen as in training."
)


class Match:
    """Reads no values but the few that must be compared.

    With ``guess``, a variable whose value is in doubt takes the likeliest, and the report names it
    in ``guessed``. The caller must then confirm the model by its answers. ``compared`` says that
    the caller has seen to the vocabularies.
    """

    def __init__(
        self,
        source: Side,
        template: Side,
        matching: Matching,
        *,
        guess: bool = False,
        compared: bool = False,
    ) -> None:
        self._source, self._template, self._matching = source, template, matching
        self._guess, self._compared = guess, compared
        self._choices = choices = Choices(matching, source, template)
        self._baked = baked.baked_keys(template)
        self._weights = {key for key, use in template.purposes.items() if use == "weight"}
        self._adapters = adapters = keras_lora.Adapters(source, template)
        self._needed = self._needed_keys() - adapters.ours
        wanted = self._needed - choices.kept - choices.mapped.keys() - template.doubles.keys()
        self._found = found = rules.pair(source, template, wanted, matching.root)
        taken = set(choices.mapped.values())
        barred = taken | choices.ignored | adapters.theirs
        self._likely = likeliest(source, template, found, wanted, barred)
        if guess:
            found.pairs |= self._likely
        self._pairs = {
            ours: theirs
            for ours, theirs in found.pairs.items()
            if (ours in self._weights or ours in self._needed)
            and not (theirs in taken or ours in adapters.ours)
        }
        self._averages = StoredAverages()
        if matching.moving_averages:
            pairs = self._pairs | adapters.factor_pairs(self._pairs)
            self._averages = moving_averages(source, template, pairs)
        self._adapted = self._follow_adapters()
        self._values: dict[str, str] = {}
        self._guessed: list[str] = []
        self.report = self._report()

    def snapshot(self) -> Snapshot:
        values = {ours: self._source.tensors[theirs] for ours, theirs in self._values.items()}
        for key in values:
            outcome = self._adapted.get(self._template.doubles.get(key, key))
            if outcome and outcome.value:
                values[key] = outcome.value
        return filled(self._template, self._source, values, self.report)

    def _follow_adapters(self) -> dict[str, keras_lora.Adapted]:
        """The factors of a kernel that is kept stay too, and so does whatever the user chose."""
        adapters, choices = self._adapters, self._choices
        found = dict.fromkeys(adapters.ours, keras_lora.Adapted("kept", None, "as its kernel is"))
        barred = {*choices.ignored, *choices.mapped.values(), *self._pairs.values()}
        chosen = adapters.ours & {*choices.kept, *choices.mapped}
        for key, paired in adapters.kernels(self._pairs | choices.mapped).items():
            status, theirs, note = self._own_verdict(key)
            if status == "kept":
                adapters.leave_out(paired)
            elif theirs is not None and status in ("matched", "ambiguous"):
                found |= adapters.follow(key, paired, theirs, barred, self._served_factor)
                if status == "ambiguous" and key in found and found[key].status == "matched":
                    found[key] = found[key]._replace(status=status, note=note)
        return {key: outcome for key, outcome in found.items() if key not in chosen}

    def _served_factor(self, key: str) -> str | None:
        averages = self._averages
        plain = [key] if averages.covers_training or not averages.of else []
        found = averages.of.get(key, plain)
        return found[0] if len(found) == 1 and not (key in averages.of and averages.doubt) else None

    def _needed_keys(self) -> set[str]:
        """No checkpoint of Keras holds seeds or recurrent state, though serving may read them."""
        template = self._template
        drawn = template.served if template.key_table else template.serving.writes
        purpose = template.purposes
        own = {key for key in template.served if purpose[key] == "state"}
        own |= {key for key in template.served & drawn if purpose[key] == "seed"}
        return template.served - own | self._baked

    def _report(self) -> MatchReport:
        source, template = self._source, self._template
        rows = [*self._modes(), *map(self._variable, template.tensors)]
        rows += [*self._half_tables(), *self._settings()]
        spare = list(self._spare())
        unused = [item for item in spare if item.purpose == "weight"]
        problems, _ = faults(rows, unused)
        unadapted = [row for row in rows if row.note in keras_lora.REMEDIES]
        _, kinds = faults([row for row in rows if row.note not in keras_lora.REMEDIES], unused)
        remedies = [self._found.remedy] if kinds & {"missing", "ambiguous"} else []
        remedies += [text for kind, text in _REMEDIES.items() if kind in kinds]
        remedies += dict.fromkeys(keras_lora.REMEDIES[row.note] for row in unadapted)
        if not self._guess and (self._likely or "ambiguous" in kinds):
            remedies.append(_ANSWERS)
        if self._matching.moving_averages and not (self._averages.of or problems):
            problems = [NO_AVERAGES]
            remedies = [_WITHOUT_AVERAGES]
        elif not (problems or self._values or self._matching.vocabularies == "checkpoint"):
            problems = [NOTHING_FITS]
        return MatchReport(
            source=source.snapshot.origin,
            template=template.snapshot.origin,
            template_digest=template.stored_digest,
            rule=self._found.rule,
            root=self._found.root,
            step=training_step(source),
            variables=tuple(rows),
            unused=tuple(unused),
            leftovers=tuple(item for item in spare if item.purpose != "weight"),
            problems=tuple(problems),
            remedy=" ".join(filter(None, remedies)),
            warnings=tuple(self._warnings()),
            guessed=tuple(self._guessed),
        )

    def _variable(self, key: str) -> Pairing:
        status, theirs, note = self._verdict(self._template.doubles.get(key, key))
        if status == "ambiguous" and theirs is not None and self._guess:
            status, note = "matched", f"guessed, because {note}"
            self._guessed.append(self._template.names[key])
        if status == "matched" and theirs is not None:
            self._values[key] = theirs
        name = None if theirs is None or status == "ambiguous" else self._source.names[theirs]
        return Pairing(self._template.names[key], key, self._template.spec(key), status, name, note)

    def _modes(self) -> Iterator[Pairing]:
        pairs = self._found.pairs | self._choices.mapped
        for name, note in mode_differences(self._source, self._template, pairs, self._choices.kept):
            yield Pairing(name, "", "", "different", None, note)

    def _verdict(self, key: str) -> _Verdict:
        return self._adapted[key][:3] if key in self._adapted else self._own_verdict(key)

    def _own_verdict(self, key: str) -> _Verdict:
        if key in self._choices.kept:
            return "kept", None, "as asked"
        mapped = self._choices.mapped.get(key)
        status, theirs, note = ("matched", mapped, "") if mapped is not None else self._paired(key)
        if theirs is None:
            return status, theirs, note
        source, template = self._source, self._template
        if not self._fits(key, theirs):
            stored = f"{source.spec(theirs)} as {source.names[theirs]!r}"
            return (
                "different",
                theirs,
                f"it is {template.spec(key)}, but the checkpoint has {stored}",
            )
        if key in self._baked and not are_equal(template, key, source, theirs):
            return "stale", theirs, baked.STALE
        return status, theirs, note

    def _paired(self, key: str) -> _Verdict:
        source, found = self._source, self._found
        theirs, doubt = self._pairs.get(key), found.doubts.get(key, "")
        if self._guess and key in self._likely:
            doubt = doubt or "no value of the checkpoint has its name"
        elif theirs is None or doubt:
            if key in self._needed:
                return ("ambiguous", None, doubt) if doubt else ("missing", None, NO_VALUE)
            unread = "serving does not read it"
            return "kept", None, unread if key in self._weights else self._template.purposes[key]
        theirs = self._pairs[key]
        for other in found.copies.get(key, ()):
            if not (doubt or are_equal(source, theirs, source, other)):
                doubt = f"{theirs!r} and {other!r} both name it, and differ"
        if averages := self._averages.of.get(theirs):
            theirs, doubt = averages[0], doubt or self._averages.doubt
            if len(averages) > 1:
                doubt = f"it has several moving averages: {', '.join(averages)}"
        elif self._needs_average(key):
            return "missing", None, "the checkpoint has no moving average of it"
        return "ambiguous" if doubt else "matched", theirs, doubt

    def _needs_average(self, key: str) -> bool:
        may_be_frozen = self._averages.covers_training or not self._is_trainable(key)
        return bool(self._averages.of) and key in self._needed and not may_be_frozen

    def _is_trainable(self, key: str) -> bool:
        variable = self._template.variables.get(key)
        return variable is not None and variable.role == "trainable"

    def _fits(self, key: str, theirs: str) -> bool:
        """Tables may grow, and so may a variable that was declared without a full shape."""
        own, other = self._template.tensors[key], self._source.tensors[theirs]
        if own.dtype != other.dtype or own.shape == other.shape:
            return own.dtype == other.dtype
        if variable := self._template.variables.get(key):
            dims = variable.shape
            if dims is None or None not in dims:
                return dims is None
            sizes = zip(dims, other.shape, strict=False)
            return len(dims) == len(other.shape) and all(d in (None, size) for d, size in sizes)
        return key.endswith(TABLE_PARTS) and bool(other.shape) and own.shape[1:] == other.shape[1:]

    def _half_tables(self) -> Iterator[Pairing]:
        """A table's keys and values must both come from one table."""
        first, second = TABLE_PARTS
        for key in self._template.tensors:
            other = key.removesuffix(first) + second
            if key.endswith(first) and other in self._template.tensors:
                taken = [self._values[part] for part in (key, other) if part in self._values]
                rows = {self._source.tensors[part].rows for part in taken}
                if len(taken) == 1 or len(rows) > 1:
                    name = self._template.names[key].removesuffix(first)
                    yield Pairing(
                        name, "", "", "different", None, "its keys and values do not pair up"
                    )

    def _settings(self) -> Iterator[Pairing]:
        """What the checkpoint holds that is no variable, where the template has it otherwise."""
        source, template = self._source, self._template
        theirs, ours = architecture.model_config(source), architecture.model_config(template)
        found: dict[str, tuple[Status, str]] = {}
        if theirs and not self._found.root:
            if ours:
                differences = architecture.config_differences(source, template)
            else:
                around = keras_files.owners(source.weights, self._values) if source.weights else {}
                differences = itertools.chain(
                    graph_differences(theirs, template),
                    wiring_differences(theirs, template, around),
                )
            found |= {name: ("different", note) for name, note in differences}
        if source.weights and theirs:
            found |= {
                n: ("stale", note) for n, note in baked.file_differences(source.weights, template)
            }
        if source.snapshot.graph:
            alike = self._found.rule == walking.RULE or (source.is_flat and template.is_flat)
            stale = baked.model_differences(source, template, alike=alike)
            found |= {name: ("stale", note) for name, note in stale}
        for name, (status, note) in found.items():
            if not (self._compared and status == "stale" and name.endswith(_VOCABULARIES)):
                is_kept = self._choices.keeps(name)
                yield Pairing(name, "", "", "kept" if is_kept else status, None, note)

    def _spare(self) -> Iterator[Unused]:
        source, found = self._source, self._found
        used = {*self._values.values(), *self._choices.mapped.values(), *self._adapters.used}
        paired = {found.pairs[key]: key for key in found.pairs}
        for key, copies in found.copies.items():
            used.update(copies if key in self._values else ())
        for key in source.tensors:
            place = paired.get(key)
            judged = (
                place in self._pairs
                and place not in self._values
                and place not in self._choices.kept
            )
            if key not in used and not judged:
                yield Unused(source.names[key], source.spec(key), self._purpose(key, place, used))

    def _purpose(self, key: str, place: str | None, used: set[str]) -> Purpose:
        """``place`` is the template's key that this one would have filled."""
        source, tensor, inside = self._source, self._source.tensors[key], self._found.inside
        if source.purposes[key] != "weight":
            return source.purposes[key]
        if place in self._template.tensors and self._template.purposes[place] != "weight":
            return self._template.purposes[place]
        is_placed = place in self._template.tensors and place not in self._adapters.ours
        if is_placed or key in self._choices.ignored or key in source.doubles:
            return "ignored"
        if key in self._found.rivals:
            return "ignored"
        outside = inside is not None and key not in inside
        if purposes.is_counter(source.names[key], tensor) or (outside and not tensor.shape):
            return "counter"
        if (outside and self._matching.root is not None) or f"{key}/{purposes.AVERAGE}" in used:
            return "ignored"
        if baked.is_statistic(source, key) and self._is_held(key):
            return "state"
        recurrent = "/states/" in key and "state" in self._template.purposes.values()
        return "state" if recurrent else "weight"

    def _is_held(self, key: str) -> bool:
        """Whether the template has these statistics anyway: as a constant or by another name."""
        twins = (
            other for other in self._values.values() if baked.is_statistic(self._source, other)
        )
        return baked.is_in_graph(self._source, key, self._template) or any(
            are_equal(self._source, key, self._source, other) for other in twins
        )

    def _warnings(self) -> Iterator[str]:
        source, template = self._source, self._template
        yield from self._choices.idle()
        yield from self._adapters.warnings(has_answers=self._guess)
        described = architecture.model_config(source)
        if not self._compared and baked.has_uncompared_vocabulary(source, template):
            yield (
                "The template's vocabularies and the like are served as they are: the "
                "checkpoint does not hold them, so they could not be compared."
            )
        if described and not architecture.model_config(template):
            yield (
                "The template has no Keras config, so only what its graph shows, such as "
                "activations and strides, was compared. A template from `savedflow export` has one."
            )
        unread = self._weights - self._needed - self._values.keys() - self._choices.kept
        unread -= self._adapters.ours
        if names := sorted(template.names[key] for key in unread if self._is_trainable(key)):
            yield f"No signature reads {some(names)}, which keep the template's values."
