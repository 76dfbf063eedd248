"""How many models stand: what each serves, how old that is, and what was last refused."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypeAlias

from savedflow.releases.durations import roughly
from savedflow.releases.events import Event
from savedflow.releases.glance import Glance, glance
from savedflow.releases.watching.lag import Lag, Watched
from savedflow.serializer import errors
from savedflow.serializer.report import Report
from savedflow.serializer.storage.location import Location

AT_ONCE = 16
HEADING = ("Model", "Live", "Age", "Behind", "Last refusal")
_NO_BASE = (errors.NotAModelError, errors.DestinationExistsError, errors.NotFoundError)


@dataclass(frozen=True)
class ModelStatus:
    """
    Attributes:
        name: Its pipeline's, or else the base's last name.
        live: The highest version.
        age: Seconds since the last version was published, or the last checkpoint converted.
        stale: Whether that is longer than allowed. It also is if there has been none.
        refusal: The latest one.
        behind: How far it is behind its checkpoints, if a pipeline says where those are.
        error: What could not be read.
    """

    name: str
    base: str
    live: int | None = None
    labels: Mapping[str, int] = field(default_factory=dict)
    age: float | None = None
    stale: bool = False
    refusal: Event | None = None
    behind: Lag | None = None
    error: str | None = None


@dataclass(frozen=True)
class Status(Report):
    """``ok`` says that every model could be read, and that none is stale."""

    ok: bool
    models: tuple[ModelStatus, ...]


@dataclass(frozen=True)
class Subject:
    """A pipeline's destination, which need not exist yet. ``max_age`` is in seconds."""

    name: str
    base: Location
    max_age: float | None
    watched: Watched | None
    has_versions: bool


Look: TypeAlias = Callable[[], list[ModelStatus]]


def survey(looks: Sequence[Look]) -> Status:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        models = tuple(model for found in pool.map(lambda look: look(), looks) for model in found)
    return Status(not any(model.stale or model.error for model in models), models)


def look_at_place(place: Location, max_age: float | None) -> list[ModelStatus]:
    """A base, or the bases in a folder."""
    look = functools.partial(_base_or_none, max_age=max_age)
    if model := look(place):
        return [model]
    try:
        names = sorted(n for n, stat in place.list().items() if stat.is_dir and n[0] != ".")
    except errors.SavedflowError as error:
        return [ModelStatus(place.name, str(place), error=str(error))]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        models = [*filter(None, pool.map(look, (place / name for name in names)))]
    problem = f"{place} is neither a base of numbered versions nor a folder of bases."
    if not (names or place.stat() or place.list()):
        problem = f"{place} does not exist."
    return models or [ModelStatus(place.name, str(place), error=f"{problem} Check the path.")]


def look_at_pipeline(subject: Subject) -> list[ModelStatus]:
    model, seen = ModelStatus(subject.name, str(subject.base)), None
    try:
        if subject.has_versions:
            seen = _glance_if_begun(subject.base)
            model = _with_glance(model, seen) if seen else model
        if subject.watched:
            progress = subject.watched.progress(subject.base, seen, subject.has_versions)
            model = replace(model, behind=progress.lag, refusal=model.refusal or progress.refusal)
            if not subject.has_versions:
                model = replace(model, age=_since(progress.converted))
    except errors.SavedflowError as error:
        model = replace(model, error=str(error))
    return [_judged(model, subject.max_age)]


def _glance_if_begun(base: Location) -> Glance | None:
    try:
        return glance(base)
    except (errors.NotFoundError, errors.NotAModelError):
        return None


def _base_or_none(place: Location, max_age: float | None) -> ModelStatus | None:
    model = ModelStatus(place.name, str(place))
    try:
        return _judged(_with_glance(model, glance(place)), max_age)
    except _NO_BASE:
        return None
    except errors.SavedflowError as error:
        return replace(model, error=str(error))


def _with_glance(model: ModelStatus, seen: Glance) -> ModelStatus:
    age = _since(seen.published)
    return replace(model, live=seen.live, labels=dict(seen.labels), age=age, refusal=seen.refusal)


def _since(then: float | None) -> float | None:
    return None if then is None else max(0.0, round(time.time() - then, 3))


def _judged(model: ModelStatus, max_age: float | None) -> ModelStatus:
    is_old = not model.error if model.age is None else model.age > (max_age or 0)
    return replace(model, stale=max_age is not None and is_old)


def row_of(model: ModelStatus) -> tuple[str, ...]:
    """The cells under ``HEADING``, for a terminal or the UI."""
    labels = ", ".join(f"{label} {number}" for label, number in model.labels.items())
    live = labels or ("" if model.live is None else str(model.live))
    age = "never" if model.age is None else roughly(model.age)
    behind = "" if model.behind is None else str(model.behind)
    refused = time.time() - unix_time(model.refusal) if model.refusal else None
    return (
        model.name,
        live,
        "ERROR" if model.error and model.age is None else age + ", STALE" * model.stale,
        behind,
        "" if refused is None else f"{roughly(max(0, refused))} ago",
    )


def notes_of(status: Status) -> list[str]:
    """Each error, and each refusal that no version has followed."""
    notes = [f"{model.name}: {model.error}" for model in status.models if model.error]
    for model in status.models:
        refusal = model.refusal
        if refusal and (model.age is None or time.time() - unix_time(refusal) < model.age):
            what = refusal.source or f"Version {refusal.version}"
            notes.append(f"{model.name}: {what} was refused. {' '.join(refusal.reason.split())}")
    return notes


def unix_time(event: Event) -> float:
    return datetime.fromisoformat(event.time).timestamp()
