"""Removing what stopped runs have left behind."""

from dataclasses import dataclass

from savedflow.jobs.runner import run
from savedflow.releases.causes import Cause
from savedflow.releases.cleaning import clean_base
from savedflow.releases.log import is_base
from savedflow.releases.request import Recorded
from savedflow.serializer.errors import InvalidArgumentError, NotAModelError, NotFoundError
from savedflow.serializer.formats import names
from savedflow.serializer.report import Report
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.serializer.write.cleaning import clean_model
from savedflow.serializer.write.targets.survey import survey


@dataclass(frozen=True)
class CleanReport(Report):
    location: str
    removed: list[str]


def clean(
    location: LocationLike,
    *,
    idle_hours: float = 24,
    reason: str | None = None,
    actor: str | None = None,
    storage_options: StorageOptions | None = None,
) -> CleanReport:
    """Remove the folders that stopped runs have left at a model or a serving base path.

    A folder counts as abandoned once nothing in it has changed for ``idle_hours``. If its writer
    is alive after all, that run fails. ``reason`` and ``actor`` are for a base's history.
    """
    if not isinstance(idle_hours, int | float) or not idle_hours >= 0:
        raise InvalidArgumentError(f"`idle_hours` must be 0 or more, not {idle_hours!r}.")
    cause = Recorded(reason=reason, actor=actor).cause
    root = Location.of(location, storage_options).resolved()
    removed = run(_clean, root, idle_hours * 3600, cause)
    return CleanReport(str(root), [str(place) for place in removed])


def _clean(root: Location, idle_seconds: float, cause: Cause) -> list[Location]:
    if is_base(root):
        return [root / name for name in clean_base(root, idle_seconds, cause)]
    found = survey(root)
    if found.has_graph or found.stagings or any(map(names.is_working, found.listing)):
        return clean_model(root, idle_seconds)
    if found.listing:
        raise NotAModelError(
            f"{root} is neither a model nor a serving base path. Give the destination of a save "
            "or a publish."
        )
    if not root.stat():
        raise NotFoundError(f"{root} does not exist. Check the path.")
    return []
