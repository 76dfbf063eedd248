"""Numbered records that are only ever added. The highest is the current state."""

import re
from dataclasses import dataclass

from savedflow.serializer.storage.disk import draft_prefix
from savedflow.serializer.storage.location import Location

LOG_FOLDER = "_log"
_RECORD_NAME = re.compile(r"([0-9]{8,})\.pb")
_OWN_NAME = re.compile(rf"{_RECORD_NAME.pattern}|\.{_RECORD_NAME.pattern}\.[0-9a-f]+")


@dataclass(frozen=True)
class Log:
    """The log of the archive or serving base at ``root``."""

    root: Location

    def place(self, number: int) -> Location:
        return self.root / LOG_FOLDER / f"{number:08}.pb"

    def sizes(self) -> dict[int, int]:
        """By number, the records that one listing shows."""
        listing = (self.root / LOG_FOLDER).list().items()
        return {
            int(m[1]): stat.size for name, stat in listing if (m := _RECORD_NAME.fullmatch(name))
        }

    def newest(self) -> int:
        """The highest record's number, or 0. Probing finds what no listing shows."""
        number = max(self.sizes(), default=0)
        while self.place(number + 1).stat():
            number += 1
        return number

    def drafts(self, number: int) -> list[Location]:
        """What writers on a disk meant the record to be, newest first."""
        folder, prefix = self.root / LOG_FOLDER, draft_prefix(self.place(number).name)
        found = [(stat.modified or 0, name) for name, stat in folder.list().items()]
        return [folder / n for _, n in sorted(found, reverse=True) if n.startswith(prefix)]

    def holds_other_files(self) -> bool:
        return not all(map(_OWN_NAME.fullmatch, (self.root / LOG_FOLDER).list()))

    def remove(self) -> None:
        """Newest first, so that there is never a gap. Someone else's files stay."""
        folder = self.root / LOG_FOLDER
        for name in sorted(filter(_OWN_NAME.fullmatch, folder.list()), reverse=True):
            (folder / name).remove()
        if not folder.list():
            folder.remove_tree()

    def append(self, number: int, data: bytes, *, durable: bool) -> bool:
        """Add the record unless its number is taken.

        ``False`` may also mean that an earlier request added it and the reply was lost, so the
        caller reads the log again before it decides anything.
        """
        return self.place(number).create(data, durable=durable)
