"""A status in Prometheus' text format."""

from collections.abc import Callable, Iterator

from savedflow.releases.outcomes import storable
from savedflow.releases.status import ModelStatus, Status, unix_time

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_GAUGES: dict[str, tuple[str, Callable[[ModelStatus], float | None]]] = {
    "up": ("Whether the model could be read.", lambda m: not m.error),
    "stale": ("Whether its last version is older than allowed.", lambda m: m.stale),
    "live_version": ("Its highest version.", lambda m: m.live),
    "age_seconds": ("The time since its last version.", lambda m: m.age),
    "last_refusal_timestamp_seconds": (
        "When a version was last refused.",
        lambda m: unix_time(m.refusal) if m.refusal else None,
    ),
    "behind_checkpoints": (
        "The checkpoints that have come after its highest version.",
        lambda m: m.behind.checkpoints if m.behind else None,
    ),
    "behind_steps": (
        "The training steps from that version to the newest checkpoint.",
        lambda m: m.behind.steps if m.behind else None,
    ),
    "behind_seconds": (
        "The time since the first of those checkpoints.",
        lambda m: m.behind.seconds if m.behind else None,
    ),
}


def prometheus_text(status: Status) -> str:
    """A model that was asked for twice is given once, as a repeated series is an error."""
    models, lines = {(m.name, m.base): m for m in status.models}.values(), list[str]()
    for name, (about, measure) in _GAUGES.items():
        lines += _gauge(name, about, [(_labels(model), measure(model)) for model in models])
    labelled: list[tuple[str, float | None]] = [
        (_labels(model, label=label), n) for model in models for label, n in model.labels.items()
    ]
    lines += _gauge("label_version", "The version that has the label.", labelled)
    return "".join(f"{line}\n" for line in lines)


def _gauge(name: str, about: str, samples: list[tuple[str, float | None]]) -> Iterator[str]:
    yield f"# HELP savedflow_{name} {about}"
    yield f"# TYPE savedflow_{name} gauge"
    for labels, value in samples:
        if value is not None:
            yield f"savedflow_{name}{{{labels}}} {value:.15g}"


def _labels(model: ModelStatus, **more: str) -> str:
    labels = {"model": model.name, "base": model.base, **more}
    return ",".join(f'{k}="{storable(text).translate(_ESCAPES)}"' for k, text in labels.items())
