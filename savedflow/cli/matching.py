"""How a checkpoint matches its template, for ``--dry-run`` and after a conversion."""

import sys
from collections import Counter

from savedflow.cli.options import Common, Templating
from savedflow.cli.terminal import emit, say, table, warn
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.storage.location import Location
from savedflow.steps.converting import match_checkpoint, recognize


def show_match(
    source: Location, templating: Templating, common: Common, made_from: Location | None = None
) -> None:
    """Ends with status 1 if the checkpoint would be refused."""
    chosen = templating.arguments(common)
    if made_from is not None:
        report = recognize(source, made_from, chosen["template"], chosen["matching"]).report
    elif chosen["template"] is None:
        raise InvalidArgumentError("--dry-run shows how a checkpoint matches. Add --template.")
    else:
        report = match_checkpoint(source, chosen["template"], matching=chosen["matching"])
    emit(report, common.json, _describe)
    if report.problems:
        sys.exit(1)


def summarize_match(report: MatchReport) -> None:
    counts = Counter(pairing.status for pairing in report.variables)
    found = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none"
    say(f"Variables, by {report.rule}: {found}.")
    for change in (*report.vocabularies, *report.resized):
        say(f"{change}.")
    if left := Counter(value.purpose for value in report.leftovers):
        say(f"Not needed: {', '.join(f'{count} {purpose}' for purpose, count in left.items())}.")


def _describe(report: MatchReport) -> None:
    rows: list[tuple[str, ...]]
    rows = [(p.variable, p.spec, p.status, p.source or "", p.note) for p in report.variables]
    rows += [("", value.spec, "unused", value.name, "") for value in report.unused]
    rows += [
        ("", value.spec, "not needed", value.name, value.purpose) for value in report.leftovers
    ]
    table([("VARIABLE", "TYPE", "STATUS", "IN THE CHECKPOINT", "NOTE"), *rows])
    say()
    summarize_match(report)
    warn(report.warnings)
    for problem in report.problems:
        say(f"Problem: {problem}")
    for line in report.remedy.splitlines() if report.problems else ():
        say(line)
