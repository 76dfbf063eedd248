"""The files of one source, as they were when it was opened."""

from collections.abc import Mapping
from pathlib import Path

from savedflow.serializer.errors import CorruptModelError, NotFoundError
from savedflow.serializer.formats.records.manifest import FileEntry
from savedflow.serializer.storage.backend import Stat, is_safe_path
from savedflow.serializer.storage.files import StoredFile, missing
from savedflow.serializer.storage.held import hold
from savedflow.serializer.storage.location import Location

_MOST_HELD = 128  # well below the usual limit on open files


class Folder:
    """Hands out files by relative path, and remembers them in ``opened``.

    ``listing`` may be partial or empty, as on a web server; other paths are looked up one by one.
    """

    def __init__(self, root: Location, listing: Mapping[str, Stat]) -> None:
        self.root, self.listing = root, listing
        self.opened: dict[str, StoredFile] = {}
        self._real_root = root.resolved()

    def find(self, path: str) -> Stat | None:
        found = self.listing.get(path) or (self.root / path).stat()
        return None if found is None or found.is_dir else found

    def open(self, path: str) -> StoredFile:
        if path not in self.opened:
            place = self.place(path)
            if not (stat := self.find(path)):
                raise NotFoundError(f"{place} does not exist. Check the path.")
            make = hold if len(self.opened) < _MOST_HELD else StoredFile
            self.opened[path] = make(place, stat)
        return self.opened[path]

    def open_listed(self, entry: FileEntry, hint: str = "") -> StoredFile:
        """A file of a manifest, which checks each byte that it returns."""
        place = self.place(entry.path)
        if not (stat := self.find(entry.path)):
            raise missing(place, f"the model's manifest lists it{hint}")
        if stat.size != entry.size:
            raise StoredFile(place, stat).damaged(
                f"it has {stat.size} bytes, but the manifest says {entry.size}{hint}"
            )
        self.opened[entry.path] = StoredFile(place, stat, entry.hashes)
        return self.opened[entry.path]

    def place(self, path: str) -> Location:
        if not is_safe_path(path):
            raise CorruptModelError(
                f"{self.root} has the file name {path!r}, which leads out of it. Rename the file."
            )
        place = self.root / path
        if not self.holds(path):
            raise CorruptModelError(
                f"{place} is a symbolic link to {place.resolved()}, outside {self.root}. Copy the "
                "file in, or allow such links with --outside-links or "
                "Location(path, outside_links=True)."
            )
        return place

    def holds(self, path: str) -> bool:
        """Whether the path leads through no link that may not be followed."""
        if not self.root.is_local or self.root.outside_links:
            return True
        real = (self.root / path).resolved()
        inside = Path(real.url).is_relative_to(self._real_root.url)
        return inside or _in_hub_cache(self._real_root, real)


def walk(root: Location) -> dict[str, Stat]:
    """Every file below ``root``. A link to an outside folder is refused before it is followed."""
    return root.walk(Folder(root, {}).place)


def _in_hub_cache(root: Location, target: Location) -> bool:
    """Hugging Face keeps each file of ``snapshots/<revision>`` as a link into ``blobs``."""
    blobs = Path(target.url).parent
    return blobs.name == "blobs" and Path(root.url).is_relative_to(blobs.with_name("snapshots"))
