"""The table of a base path's versions."""

from collections.abc import Mapping

from savedflow.cli.terminal import say, size, table, warn
from savedflow.serializer.publishing.history import History, VersionReport


def describe_history(history: History) -> None:
    live = "no version is live" if history.live is None else f"version {history.live} is live"
    say(f"{history.base}: {live}.")
    heading = (
        "VERSION",
        "STATUS",
        "TIME (UTC)",
        "STEP",
        "SIZE",
        "ANSWERS",
        "GATES",
        "METRICS",
        "SOURCE",
    )
    table([heading, *map(_row, history.versions)])
    warn(history.warnings())
    if history.more:
        say("There are older versions; `savedflow show --all` lists them.")
    if history.live is not None:
        say(f"`savedflow show` describes the model itself if given BASE/{history.live}.")


def describe_metrics(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in metrics.items())


def _row(version: VersionReport) -> tuple[object, ...]:
    notable = [f"{gate.name} {gate.status}" for gate in version.gates if gate.status != "passed"]
    source = version.source or "not published by savedflow"
    return (
        version.number,
        version.status + (", pinned" if version.pinned else ""),
        (version.time or "")[:19].replace("T", " "),
        "" if version.step is None else version.step,
        "" if version.bytes is None else size(version.bytes),
        version.answers,
        ", ".join(notable) or ("passed" if version.gates else ""),
        describe_metrics(version.metrics),
        f"{source} in {version.template}" if version.template else source,
    )
