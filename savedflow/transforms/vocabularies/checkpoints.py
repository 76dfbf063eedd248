"""Matching a checkpoint, which may hold vocabularies, with a SavedModel template."""

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from savedflow.serializer.errors import MismatchError, UnsupportedError, some
from savedflow.serializer.garbage import collect_if_worthwhile, note_cycles
from savedflow.serializer.match_report import TAKE_VOCABULARIES
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import graph_of
from savedflow.transforms.matching import baked, resizing
from savedflow.transforms.matching.filling import Match
from savedflow.transforms.matching.sides import Side

if TYPE_CHECKING:
    from savedflow.transforms.vocabularies.following import Following


def match_checkpoint(source: Side, template: Side, matching: Matching, *, guess: bool) -> Match:
    """If the template cannot take the checkpoint's vocabularies, the report says why."""
    if matching.vocabularies == "checkpoint":
        match = _with_vocabularies(source, template, matching, guess)
    else:
        match = _without_vocabularies(source, template, matching, guess)
    report = match.report
    if not report.problems:
        weights = (row for row in report.variables if row.key and row.status == "matched")
        names = {row.key: row.variable for row in weights}
        changed = resizing.resized(template.tensors, match.snapshot().tensors, names)
        warnings = (*report.warnings, *resizing.losses(changed, "the template"))
        match.report = replace(report, resized=changed, warnings=warnings)
    return match


def _with_vocabularies(source: Side, template: Side, matching: Matching, guess: bool) -> Match:
    following = _following(source, template, matching)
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
    source: Side, template: Side, matching: Matching, has_answers: bool
) -> Match:
    """The callback's are compared with the template's. Answers, which say more, speak first."""
    changes = []
    if source.weights and source.weights.vocabularies:
        following = _following(source, template, matching)
        with contextlib.suppress(MismatchError, UnsupportedError):
            changes = following.compare()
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


def _following(source: Side, template: Side, matching: Matching) -> "Following":
    from savedflow.transforms.vocabularies.following import Following  # few checkpoints need it

    return Following(source, template, matching)
