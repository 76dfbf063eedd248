"""What a watcher does with a checkpoint."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.publishing.options import Gates
from savedflow.serializer.publishing.watching.finding import Checkpoint
from savedflow.serializer.publishing.watching.naming import stem
from savedflow.serializer.publishing.watching.outcomes import Handled
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.steps.factories import find_function, users_code
from savedflow.serializer.storage.location import Location

# The source is the opened checkpoint, or its location if it could not be opened.
Job: TypeAlias = Callable[[Checkpoint, Snapshot | Location], Handled]


def job_of(
    call: Callable[..., Any],
    destination: Location,
    convert: Layout | None,
    publishing: Mapping[str, Any],
    **options: Any,
) -> Job:
    """``call`` is ``publish`` or, with a layout to ``convert`` to, ``convert``; or their flows.

    Both take ``options``. A conversion gives a model of the checkpoint's name in ``destination``.
    """
    if convert and (given := [name for name, value in publishing.items() if value is not None]):
        raise InvalidArgumentError(
            f"A watch that only converts makes no versions, so it takes no {' or '.join(given)}. "
            "Leave out one or the other."
        )

    @functools.cache
    def require_checks() -> None:
        """A check that cannot be imported would otherwise have good checkpoints refused."""
        for check in (publishing.get("gates") or Gates()).checks:
            if isinstance(check, str):
                with users_code(f"The check {check}"):
                    find_function(check)

    def publish_one(checkpoint: Checkpoint, source: Snapshot | Location) -> Handled:
        require_checks()
        name, step, written = checkpoint.name, checkpoint.step, checkpoint.written
        report = call(source, destination, step=step, written=written, **publishing, **options)
        return Handled(name, report.outcome, step, report.version, report.reason)

    def convert_one(checkpoint: Checkpoint, source: Snapshot | Location) -> Handled:
        place = destination / stem(checkpoint.name)
        call(source, place, layout=convert, overwrite=True, **options)
        return Handled(checkpoint.name, "converted", checkpoint.step, reason=f"Wrote {place}.")

    return convert_one if convert else publish_one
