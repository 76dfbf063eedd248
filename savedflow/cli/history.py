"""The table of a base path's versions."""

from collections.abc import Iterator, Mapping

from savedflow.cli.terminal import aligned, say, say_wrapped, size
from savedflow.releases.history import History, VersionReport

_HEADING = ("VERSION", "STATUS", "TIME (UTC)", "STEP", "SIZE", "ANSWERS")


def describe_history(history: History) -> None:
    live = "no version is live" if history.live is None else f"version {history.live} is live"
    say_wrapped(f"{history.base}: {live}.")
    heading, *rows = aligned([_HEADING, *map(_row, history.versions)])
    say(heading)
    for row, version in zip(rows, history.versions, strict=True):
        say(row)
        for note in filter(None, _notes(version)):
            say_wrapped(note, indent=4)
    for warning in history.warnings():
        say_wrapped(f"Warning: {warning}")
    if history.more:
        say("There are older versions; `savedflow show --all` lists them.")
    if history.live is not None:
        say(f"`savedflow show` describes the model itself if given BASE/{history.live}.")


def describe_metrics(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in metrics.items())


def _row(version: VersionReport) -> tuple[object, ...]:
    return (
        version.number,
        version.status + (", pinned" if version.pinned else ""),
        (version.time or "")[:19].replace("T", " "),
        "" if version.step is None else version.step,
        "" if version.bytes is None else size(version.bytes),
        version.answers,
    )


def _notes(version: VersionReport) -> Iterator[str]:
    """What may be of any length goes below the version's row."""
    notable = [f"{gate.name} {gate.status}" for gate in version.gates if gate.status != "passed"]
    gates = f"gates: {', '.join(notable) or 'passed'}" if version.gates else ""
    yield "; ".join(filter(None, [gates, describe_metrics(version.metrics)]))
    template = f" in {version.template}" if version.template else ""
    yield f"from {version.source}{template}" if version.source else "not published by savedflow"
