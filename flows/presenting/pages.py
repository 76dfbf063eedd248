"""Each kind of report as a page for someone who is on call."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.filesize import decimal

from savedflow.flows.presenting.markdown import bullets, page, table
from savedflow.releases.history import History, VersionReport
from savedflow.releases.outcomes import PublishReport
from savedflow.releases.watching.outcomes import WatchReport, count_outcomes
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.write.commits import SaveReport
from savedflow.tasks.defining import short_name

Signatures = Mapping[str, Mapping[str, Mapping[str, str]]]

_WIDEST = 24
_WORST_FIRST = ("failed", "warned", "waived", "passed")


def publication(title: str, report: PublishReport) -> str:
    facts = {
        "Source": report.source,
        "Template": report.template,
        "Step": report.step,
        "Answers": report.answers,
        "Base path": report.base,
        "Live before": report.previous and f"version {report.previous}",
        "Since that version": report.changes,
        **_sizes(report),
        "Metrics": _metrics(report.metrics),
        "Retired versions": ", ".join(map(str, report.retired)),
        "Archive": report.archive,
    }
    gates = sorted(report.gates, key=lambda gate: _WORST_FIRST.index(gate.status))
    rows = [(g.name, g.status, g.detail) for g in gates if g.status != "passed" or g.detail]
    if passed := [gate.name for gate in gates if gate.status == "passed" and not gate.detail]:
        rows.append((", ".join(passed), "passed", ""))
    sections = {
        "": "" if report.outcome == "published" else bullets(report.reason.splitlines()),
        "Warnings": bullets(report.warnings),
        "Gates": table(("Gate", "Result", "Detail"), rows),
        "Model": _facts(facts),
        "Sizes": _resizes(report.match),
        "Signatures": _signatures(report.signatures),
    }
    return page(title, sections)


def save(title: str, report: SaveReport, signatures: Signatures) -> str:
    facts = {"Source": report.source, "Destination": report.destination, "Layout": report.layout}
    sections = {"Model": _facts({**facts, **_sizes(report), "Digest": report.digest})}
    sections["Signatures"] = _signatures(signatures)
    if match := report.match:
        found = {"Template": match.template, "Matched by": match.rule, "Step": match.step}
        counts = {"Variables": len(match.variables), "Left over": len(match.leftovers)}
        sections["Checkpoint"] = _facts({**found, **counts, "Answers": report.answers})
    sections["Sizes"] = _resizes(report.match)
    sections["Warnings"] = bullets(report.warnings)
    return page(title, sections)


def _resizes(match: MatchReport | None) -> str:
    return bullets(list(map(str, (*match.vocabularies, *match.resized))) if match else [])


def failure(title: str, error: Exception) -> str:
    return page(title, {"": bullets(str(error).splitlines())})


def sweep(report: WatchReport, live: str) -> str:
    results = [*report.published, *report.converted, *report.refused]
    results += [*report.unchanged, *report.skipped]
    rows: list[Sequence[object]] = [
        (_short(r.checkpoint), r.outcome, r.version, r.answers) for r in results
    ]
    rows += [(_short(name), "waiting", None, None) for name in report.waiting]
    why = [f"{r.checkpoint}: {r.reason}" for r in (*report.unchanged, *report.skipped)]
    why += [
        f"{name} is still being written, or its answers have not come." for name in report.waiting
    ]
    warnings = [f"{r.checkpoint}: {warning}" for r in reversed(results) for warning in r.warnings]
    sections = {
        "": table(("Checkpoint", "Result", "Version", "Answers"), rows),
        "Refused": bullets(line for r in report.refused for line in r.reason.splitlines()),
        "Warnings": bullets([*report.warnings, *warnings]),
        "Not published": bullets(why),
    }
    return page(f"{live} {count_outcomes(report) or report}".strip(), sections)


def versions(history: History, lead: str) -> str:
    """Few columns and short words, as the page has room for some 80 characters."""
    rows = [
        (
            version.number,
            _status(version, history.labels),
            version.time and short_time(version.time),
            _short((version.source or "not by savedflow").rpartition("/")[2]),
            _metrics(version.metrics, digits=4),
            _checks(version),
        )
        for version in history.versions
    ]
    shown = table(("No.", "Status", "Time", "Source", "Metrics", "Checks"), rows)
    sections = {"": f"{lead}\n\n{shown}", "Warnings": bullets(history.warnings())}
    return page(f"Versions of {short_name(history.base)}", sections)


def short_time(iso: str) -> str:
    return f"{datetime.fromisoformat(iso):%d %b %H:%M}"


def _short(name: str) -> str:
    """Its end is kept, which has the step."""
    return name if len(name) <= _WIDEST else f"…{name[1 - _WIDEST :]}"


def _status(version: VersionReport, labels: Mapping[str, int]) -> str:
    """Where labels say what is served, the highest version is just one that is kept."""
    own = [label for label, number in labels.items() if number == version.number]
    status = "kept" if labels and version.status == "live" else version.status
    shown = own if own and status == "kept" else [*own, status]
    return ", ".join([*shown, *(["pinned"] if version.pinned else [])])


def _checks(version: VersionReport) -> str:
    others = (g for g in version.gates if g.status != "passed" and g.name != "answers")
    return ", ".join([f"answers {version.answers}", *(f"{g.name} {g.status}" for g in others)])


def _signatures(signatures: Signatures) -> str:
    rows = [
        (key, side.removesuffix("s"), name, spec)
        for key, sides in signatures.items()
        for side, specs in sides.items()
        for name, spec in specs.items()
    ]
    return table(("Signature", "Side", "Name", "Type and shape"), rows)


def _facts(facts: Mapping[str, object]) -> str:
    return table(("What", "Value"), [item for item in facts.items() if item[1] not in (None, "")])


def _sizes(report: PublishReport | SaveReport) -> dict[str, str]:
    if not (report.bytes and report.seconds):
        return {}
    rate = decimal(round(report.bytes / report.seconds))
    return {
        "Size": decimal(report.bytes),
        "Throughput": f"{rate}/s, over {report.seconds:.1f} s",
    }


def _metrics(metrics: Mapping[str, float], digits: int = 6) -> str:
    return ", ".join(f"{name} {value:.{digits}g}" for name, value in metrics.items())
