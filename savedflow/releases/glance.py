"""A base at a glance, in as few requests as can be, for those who watch many."""

from collections.abc import Mapping
from dataclasses import dataclass

from savedflow.releases.events import Event
from savedflow.releases.log import is_base, look, read_entry
from savedflow.releases.refusals import read_refusals
from savedflow.serializer.errors import NotAModelError
from savedflow.serializer.formats.names import REFUSALS
from savedflow.serializer.formats.records.bases import State, StoredVersion
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log


@dataclass(frozen=True)
class Glance:
    """
    Attributes:
        live: The highest version. Where there is a log, folders added by hand are not seen.
        newest: What the log has of that version, such as its checkpoint's step and time.
        published: When the last version was published, even if withdrawn since, in Unix seconds.
        holds: By name, the version that each pipeline is rolling out.
        refusal: The latest one.
    """

    live: int | None
    newest: StoredVersion | None
    labels: Mapping[str, int]
    holds: Mapping[str, int]
    published: float | None
    refusal: Event | None


def glance(base: Location) -> Glance:
    """Lists the log and the refusals, and reads the newest of each. Raises if it is no base."""
    # On a bucket, listing a folder that is absent takes three requests, and listing the base one.
    refusal = next(read_refusals(base), None) if REFUSALS in base.list() else None
    sizes = Log(base).sizes()
    if not sizes:
        view = look(base)
        if not refusal:
            view.require_versions()
        if view.live is None and not is_base(base):  # as in a folder with a base named 2024
            raise NotAModelError(f"{base} holds no whole version. Give a base path.")
        modified = (
            None if view.live is None else view.listing[view.versions[view.live].name].modified
        )
        return Glance(view.live, None, {}, {}, modified, refusal)
    state = read_entry(base, max(sizes), sizes[max(sizes)])
    newest = state.kept[-1] if state.kept else None
    live = newest.number if newest else look(base).live
    return Glance(live, newest, state.labelled, state.holds, _published(base, state), refusal)


def _published(base: Location, state: State) -> float | None:
    if state.published:
        return state.unix_ms / 1000
    if (kept := state.find(state.highest)) and kept.unix_ms:
        return kept.unix_ms / 1000
    records = [*(kept.record for kept in state.kept), *(gone.record for gone in state.withdrawn)]
    return read_entry(base, max(records)).unix_ms / 1000 if records else None
