"""What a watcher has done, as one small file for each checkpoint, kept at its destination."""

from collections.abc import Collection

from savedflow.serializer.publishing.watching.finding import Checkpoint
from savedflow.serializer.publishing.watching.outcomes import Handled
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location

JOURNAL_FOLDER = "_watched"
_DONE, _REFUSED = "done.json", "refused.json"


class Journal:
    """The file names say all that a poll needs. Their content is for people.

    Nothing here guards the versions: if an entry is lost, the base's own log finds its
    checkpoint unchanged.
    """

    def __init__(self, destination: Location, source: Location, pattern: str | None) -> None:
        watched = hash_bytes(ascii((str(source), pattern)).encode())[:8].hex()
        self._folder = destination / JOURNAL_FOLDER / watched

    def read(self) -> dict[str, bool]:
        """By key, whether the checkpoint was refused."""
        entries = (name.partition(".") for name in self._folder.list())
        return {key: end == _REFUSED for key, _, end in entries if key}

    def has(self, checkpoint: Checkpoint) -> bool:
        return any(self._entry(checkpoint.key, end).stat() for end in (_DONE, _REFUSED))

    def add(self, checkpoint: Checkpoint, result: Handled) -> None:
        end = _REFUSED if result.outcome == "refused" else _DONE
        self._entry(checkpoint.key, end).create(result.to_json().encode())

    def forget(self, keys: Collection[str]) -> None:
        for key in keys:
            for end in (_DONE, _REFUSED):
                self._entry(key, end).remove()

    def forget_refusals(self) -> None:
        self.forget([key for key, refused in self.read().items() if refused])

    def _entry(self, key: str, end: str) -> Location:
        return self._folder / f"{key}.{end}"
