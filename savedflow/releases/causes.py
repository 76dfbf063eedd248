"""Who changes a base, and why."""

import getpass
import socket
from dataclasses import dataclass, field, replace

from savedflow.releases.outcomes import storable
from savedflow.serializer.formats.records.bases import LoggedChange, State

_LONGEST_TEXT = 4000


def local_actor() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "unknown"
    return f"{user}@{socket.gethostname()}"


@dataclass(frozen=True)
class Cause:
    actor: str = field(default_factory=local_actor)
    reason: str = ""

    def of(self, change: LoggedChange) -> LoggedChange:
        return replace(change, actor=abridged(self.actor), reason=abridged(self.reason))


def abridged(text: str) -> str:
    return storable(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")


def change_between(before: State, after: State) -> LoggedChange:
    """What a record is about, as far as its versions tell."""
    old = {kept.number: kept for kept in before.kept}
    changed = [kept.number for kept in after.kept if old.pop(kept.number, None) != kept]
    if after.action == "rollback":
        changed = [kept.number for kept in after.kept]
    return LoggedChange(max(changed, default=None), removed=tuple(old))
