"""Matching a checkpoint whose vocabularies are served in place of the template's."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from savedflow.serializer.errors import MismatchError, UnsupportedError, some
from savedflow.serializer.formats.checkpoints.vocabularies import Vocabulary
from savedflow.serializer.garbage import collect_if_worthwhile, note_cycles
from savedflow.serializer.match_report import TAKE_VOCABULARIES, VocabularyChange
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Snapshot, Tensor, graph_of
from savedflow.transforms import repairs
from savedflow.transforms.matching import baked, resizing, rules
from savedflow.transforms.matching.choices import Choices, patterns
from savedflow.transforms.matching.filling import Match
from savedflow.transforms.matching.sides import Side
from savedflow.transforms.vocabularies.changes import Change, checked_change
from savedflow.transforms.vocabularies.flow import Flow
from savedflow.transforms.vocabularies.pairing import named_alike, pair
from savedflow.transforms.vocabularies.reading import offered_by
from savedflow.transforms.vocabularies.refitting import refitted
from savedflow.transforms.vocabularies.sites import Site, find_sites

_STORE = (
    "Write checkpoints with savedflow's Keras callback, UploadCheckpoint, or save the whole model: "
    "save_weights() and tf.train.Checkpoint leave vocabularies out."
)
_LEAVE_OUT = "Leave out --vocabularies."
_NAME = "Pair layers with --map LAYER=NAME, or keep the template's with --keep-variable LAYER."


def match_checkpoint(source: Side, template: Side, matching: Matching, *, guess: bool) -> Match:
    """If the template cannot take the checkpoint's vocabularies, the report says why."""
    following = _Following(source, template, matching)
    if matching.vocabularies == "checkpoint":
        match = _with_vocabularies(following, template, guess)
    else:
        match = _without_vocabularies(following, template, matching, guess)
    report = match.report
    if not report.problems:
        weights = (row for row in report.variables if row.key and row.status == "matched")
        names = {row.key: row.variable for row in weights}
        changed = resizing.resized(template.tensors, match.snapshot().tensors, names)
        warnings = (*report.warnings, *resizing.losses(changed, "the template"))
        match.report = replace(report, resized=changed, warnings=warnings)
    return match


def _with_vocabularies(following: "_Following", template: Side, guess: bool) -> Match:
    try:
        changes, fitted = following.refit()
        outcome: dict[str, Any] = {"vocabularies": changes}
        note_cycles(graph_of(fitted).size)  # the draft of it, which may hold millions of tokens
        collect_if_worthwhile()
        template = Side(fitted, template.stored_digest)
        note_cycles(graph_of(fitted).size)
    except MismatchError as error:
        problem, _, remedy = str(error).partition("\n")
        outcome = {"problems": (problem,), "remedy": remedy}
    match = Match(following.source, template, following.matching, guess=guess, compared=True)
    match.report = replace(match.report, **outcome)
    return match


def _without_vocabularies(
    following: "_Following", template: Side, matching: Matching, has_answers: bool
) -> Match:
    """The callback's are compared with the template's. Answers, which say more, speak first."""
    source, changes = following.source, []
    if source.weights and source.weights.vocabularies:
        with contextlib.suppress(MismatchError, UnsupportedError):
            changes = following.changes(Flow(template))
            matching = following.matching
    match = Match(source, template, matching, guess=has_answers, compared=bool(changes))
    outdated = tuple(change.old.name for change in changes if change.alters_tokens)
    report = replace(match.report, outdated=outdated)
    if outdated and not has_answers:
        stale = f"stale: {some(outdated, 8)}: {baked.STALE}."
        report = replace(report, problems=(*report.problems, stale))
    nodes = template.serving.nodes(template.serving.signatures)
    if report.problems and any(node.op in ("Bucketize", "LookupTableFindV2") for node in nodes):
        report = replace(report, remedy=f"{report.remedy} {TAKE_VOCABULARIES}".strip())
    match.report = report
    return match


class _Following:
    """``source`` and ``matching`` lose what concerns vocabularies. The rest is for ``Match``."""

    def __init__(self, source: Side, template: Side, matching: Matching) -> None:
        self.source, self._template, self._asked = source, template, matching
        self.matching = replace(matching, mapping={})

    def refit(self) -> tuple[tuple[VocabularyChange, ...], Snapshot]:
        template = self._template
        if "optimizer" in template.purposes.values():  # its state has the old sizes
            template = Side(repairs.without_optimizer(template.snapshot))
        flow = Flow(template)
        changes = self.changes(flow)
        values = dict(self._values(template))
        return tuple(change.report for change in changes), refitted(flow, changes, values)

    def changes(self, flow: Flow) -> list[Change]:
        if len(flow.side.serving.meta_graphs) > 1 or flow.meta.object_graph is None:
            raise MismatchError(
                f"Only a TensorFlow 2 template can take vocabularies.\n{_LEAVE_OUT}"
            )
        return [checked_change(*item) for item in self._pairs(find_sites(flow)).items()]

    def _pairs(self, sites: list[Site]) -> dict[Site, Vocabulary]:
        asked, stored = self._asked, self.source.snapshot
        if not sites:
            raise MismatchError(f"The template has no vocabulary.\n{_LEAVE_OUT}")
        offered, keys = offered_by(self.source, sites)
        if keys:
            tensors = {key: tensor for key, tensor in stored.tensors.items() if key not in keys}
            self.source = Side(stored.changed(tensors=tensors))
        sites = named_alike(sites, offered)
        names = {site.vocabulary.name for site in sites}
        keep = {text: set(filter(x.fullmatch, names)) for text, x in patterns(asked.keep).items()}
        self.matching = replace(
            asked,
            mapping={ours: theirs for ours, theirs in asked.mapping.items() if ours not in names},
            keep=[text for text in asked.keep if "*" in text or not keep[text]],
        )
        kept = set[str]().union(*keep.values())
        pairs = pair(sites, offered, asked.mapping)
        pairs |= {site: site.vocabulary for site in sites if site.vocabulary.name in kept}
        if lacking := [site.vocabulary.name for site in sites if site not in pairs and site.uses]:
            spare = [repr(item.name) for item in offered if item not in pairs.values()]
            others = f" It has those of {some(spare)}." if spare else ""
            raise MismatchError(
                f"The checkpoint has no vocabulary for the layer {some(map(repr, lacking))}."
                f"{others}\n{_NAME if spare else f'{_STORE} {_NAME}' if offered else _STORE}"
            )
        return pairs

    def _values(self, template: Side) -> Iterator[tuple[str, Tensor]]:
        """The checkpoint's that have other sizes, and those from which a layer's were computed."""
        source, choices = self.source, Choices(self.matching, self.source, template)
        computed = {key for key in baked.baked_keys(template) if baked.is_adapted(template, key)}
        wanted = (template.served | computed) - template.doubles.keys()
        found = rules.pair(source, template, wanted, self.matching.root)
        pairs = found.pairs | found.likely | choices.mapped
        if lost := sorted(computed - pairs.keys()):  # Keras' own exports do not say whose they are
            spare = source.tensors.keys() - pairs.values()
            summaries = [key for key in spare if source.tensors[key].shape[:-1] == (2,)]
            keep, ignore = (*self.matching.keep, *lost), (*self.matching.ignore, *summaries)
            self.matching = replace(self.matching, keep=keep, ignore=ignore)
        for key, variable in template.variables.items():
            theirs = pairs.get(template.doubles.get(key, key))
            if theirs and key in template.tensors and key not in choices.kept:
                own, tensor = template.tensors[key], source.tensors[theirs]
                is_alike = own.dtype == tensor.dtype and len(own.shape) == len(tensor.shape)
                is_resized = own.shape == variable.shape != tensor.shape
                if is_alike and (key in computed or is_resized):
                    yield key, tensor
