"""Removing what stopped runs have left in a base path."""

from dataclasses import replace

from savedflow.releases.causes import Cause
from savedflow.releases.log import Run, View, look
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.bases import State
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.cleaning import DAY, is_idle


def clean_base(base: Location, idle_seconds: float = DAY, cause: Cause | None = None) -> list[str]:
    """Finish what the log says, and discard idle staging folders. Returns the names that went."""
    start = look(base)
    discard_idle(Run(base, True, start.state, cause or Cause()), idle_seconds)
    return sorted(start.listing.keys() - base.list().keys())


def discard_idle(run: Run, idle_seconds: float = DAY) -> None:
    """A record says so first, after which the staging can never become a version."""

    def decide(view: View) -> State | None:
        idle = tuple(
            match[1]
            for name in view.listing
            if (match := names.VERSION_STAGING.fullmatch(name)) and not match[2]
            if is_idle(run.base / name, idle_seconds)
        )
        return replace(view.state, abandoned=idle) if idle else None

    run.amend("clean", decide)
