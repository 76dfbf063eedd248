"""Each kind of report as a page for someone who is on call."""

from collections.abc import Mapping, Sequence

from rich.filesize import decimal

from savedflow.flows.presenting.markdown import bullets, page, table
from savedflow.releases.history import History
from savedflow.releases.outcomes import PublishReport
from savedflow.releases.watching.outcomes import WatchReport
from savedflow.serializer.write.commits import SaveReport

Signatures = Mapping[str, Mapping[str, Mapping[str, str]]]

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
    sections["Warnings"] = bullets(report.warnings)
    return page(title, sections)


def failure(title: str, error: Exception) -> str:
    return page(title, {"": bullets(str(error).splitlines())})


def sweep(report: WatchReport) -> str:
    ordered = sorted(report.handled, key=lambda result: result.outcome != "refused")
    rows: list[Sequence[object]] = [
        (r.checkpoint, r.outcome, r.version, r.answers, r.reason) for r in ordered
    ]
    why = "It is still being written, or its answers have not come."
    rows += [(name, "waiting", None, None, why) for name in report.waiting]
    warnings = [(r.checkpoint, warning) for r in reversed(ordered) for warning in r.warnings]
    sections = {
        "": table(("Checkpoint", "Result", "Version", "Answers", "Why"), rows),
        "Warnings": table(
            ("About", "Warning"), [*((report.source, w) for w in report.warnings), *warnings]
        ),
    }
    return page(str(report), sections)


def versions(history: History) -> str:
    rows = [
        (
            version.number,
            version.status + (", pinned" if version.pinned else ""),
            version.time,
            version.source if version.ours else "not written by savedflow",
            version.step,
            version.bytes and decimal(version.bytes),
            _metrics(version.metrics),
            version.answers,
            ", ".join(f"{g.name} {g.status}" for g in version.gates if g.status != "passed"),
        )
        for version in history.versions
    ]
    header = (
        "Version",
        "Status",
        "Time (UTC)",
        "Source",
        "Step",
        "Size",
        "Metrics",
        "Answers",
        "Gates",
    )
    return page(
        f"Versions of {history.base}",
        {"": table(header, rows), "Warnings": bullets(history.warnings())},
    )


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


def _metrics(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.6g}" for name, value in metrics.items())
