"""The table of a base path's versions, and its timeline."""

from collections.abc import Iterable, Iterator, Mapping

from savedflow.cli.terminal import aligned, say, say_wrapped, size
from savedflow.releases.events import Event
from savedflow.releases.history import History, VersionReport

_HEADING = ("VERSION", "STATUS", "TIME (UTC)", "STEP", "SIZE", "ANSWERS")

_STAGE_EVENTS = {
    "hold": "begin the roll-out of {version}",
    "pass": "pass {version} at {label}",
    "fail": "fail {version} at {label}",
    "release": "end the roll-out of {version}",
}


def describe_history(history: History, timeline: bool = False) -> None:
    live = "no version is live" if history.live is None else f"version {history.live} is live"
    labels = ", ".join(f"{name} is on version {n}" for name, n in history.labels.items())
    say_wrapped(f"{history.base}: {labels or live}.")
    heading, *rows = aligned([_HEADING, *(_row(v, bool(history.labels)) for v in history.versions)])
    say(heading)
    for row, version in zip(rows, history.versions, strict=True):
        say(row)
        for note in filter(None, _notes(version, history.labels)):
            say_wrapped(note, indent=4)
    for warning in history.warnings():
        say_wrapped(f"Warning: {warning}")
    if timeline:
        _describe_timeline(history.events)
    elif history.events and history.events[0].action == "refuse":
        say("The latest event is a refusal; `savedflow show --all` says why.")
    if history.more:
        say("There are older versions; `savedflow show --all` lists them.")
    if history.labels:
        say(
            f"Without a label, `sync`, `run` and a server take the highest version, {history.live}."
        )
    if history.live is not None:
        say(f"`savedflow show` describes the model itself if given BASE/{history.live}.")


def describe_metrics(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in metrics.items())


def describe_numbers(versions: Iterable[int]) -> str:
    return ", ".join(map(str, versions))


def _describe_timeline(events: Iterable[Event]) -> None:
    say()
    say(f"{'TIME (UTC)':21}EVENT")
    for event in events:
        actor = f", by {event.actor}" if event.actor else ""
        say_wrapped(f"{_short(event.time)}  {_what_happened(event)}{actor}")
        if event.reason:
            say_wrapped(event.reason, indent=21)
    say()


def _what_happened(event: Event) -> str:
    version = "no version" if event.version is None else f"version {event.version}"
    if event.action in ("promote", "rollback") and event.label:
        left = "" if event.previous is None else f" from {event.previous}"
        return f"{event.action} {event.label}{left} to {version}"
    if event.action == "rollback":
        return f"rollback to {version}, removing {describe_numbers(event.removed)}"
    if event.action == "retire":
        return f"retire version{'s' * (len(event.removed) > 1)} {describe_numbers(event.removed)}"
    if words := _STAGE_EVENTS.get(event.action):
        return words.format(version=version, label=event.label)
    subject = event.source if event.version is None else version
    return " ".join(filter(None, [event.action, subject, event.label and f"for {event.label}"]))


def _short(time: str | None) -> str:
    return (time or "")[:19].replace("T", " ")


def _row(version: VersionReport, has_labels: bool) -> tuple[object, ...]:
    status = "highest" if has_labels and version.status == "live" else version.status
    return (
        version.number,
        status + (", pinned" if version.pinned else ""),
        _short(version.time),
        "" if version.step is None else version.step,
        "" if version.bytes is None else size(version.bytes),
        version.answers,
    )


def _notes(version: VersionReport, labels: Mapping[str, int]) -> Iterator[str]:
    """What may be of any length goes below the version's row."""
    own = [name for name, number in labels.items() if number == version.number]
    yield f"labels: {', '.join(own)}" if own else ""
    notable = [f"{gate.name} {gate.status}" for gate in version.gates if gate.status != "passed"]
    gates = f"gates: {', '.join(notable) or 'passed'}" if version.gates else ""
    yield "; ".join(filter(None, [gates, describe_metrics(version.metrics)]))
    template = f" in {version.template}" if version.template else ""
    yield f"from {version.source}{template}" if version.source else "not published by savedflow"
    yield f"first made from {version.origin}" if version.origin else ""
