"""What a destination holds, and whether a save may replace it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from savedflow.serializer.errors import CorruptModelError, DestinationExistsError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import format_of
from savedflow.serializer.formats.records.logs import ArchiveRecord, read_record
from savedflow.serializer.snapshot import Layout
from savedflow.serializer.sources import version_folders
from savedflow.serializer.sources.models import graph_is_arriving
from savedflow.serializer.sources.models import saved_model_manifest as saved_model_manifest
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER, Log

# What file managers, version control and new file systems leave in a folder that is "empty".
_CLUTTER = frozenset({".DS_Store", ".gitkeep", ".keep", "Thumbs.db", "lost+found"})
# In the folder of a first save until its commit, so that a stop is told from a lost log.
UNCOMMITTED = ".savedflow-uncommitted"


@dataclass(frozen=True)
class Survey:
    """``stagings`` are the folders, inside or beside it, of savedmodels on their way here.

    ``arriving`` means that the graph of one of them has been copied only in part.
    """

    root: Location
    listing: Mapping[str, Stat]
    record: ArchiveRecord
    stagings: tuple[Location, ...]
    arriving: bool

    @property
    def generations(self) -> list[str]:
        return sorted(filter(names.GENERATION.fullmatch, self.listing))

    @property
    def graph(self) -> str | None:
        name = names.graph_among(self.listing)
        return name if name and not self.arriving and not self.listing[name].is_dir else None

    @property
    def has_graph(self) -> bool:
        return bool(self.graph)

    @property
    def holds_model(self) -> bool:
        return self.has_graph or bool(self.record.generation)

    @property
    def others(self) -> list[str]:
        """The names that neither an archive nor a running save accounts for."""
        return sorted(n for n in self.listing if n not in _CLUTTER and not names.is_working(n))

    def holds_another_layout(self, layout: Layout) -> bool:
        return format_of(self.graph).layout != layout if self.graph else bool(self.generations)

    def needs(self, staging: Location) -> bool:
        """Whether ``staging`` may hold the only whole copy, of the new model or of the old one."""
        if self.holds_model and not self.arriving:
            return False
        return staging.name.endswith(".old") or saved_model_manifest(staging) is not None

    def may_be_current(self, generation: str) -> bool:
        """Whether a lost record may have named it: it is whole, and no other model is."""
        if self.has_graph or generation in self.record.discarded:
            return False
        return self._is_whole(generation) and not self._is_whole(self.record.generation)

    @property
    def orphans(self) -> list[str]:
        """The generations that were committed, though no record says so now."""
        whole = filter(self.may_be_current, self.generations)
        return [name for name in whole if not (self.root / name / UNCOMMITTED).stat()]

    def _is_whole(self, generation: str) -> bool:
        return bool(generation and (self.root / generation / names.ARCHIVE_MANIFEST).stat())

    def check_writable(self, overwrite: bool) -> None:
        if self.holds_model:
            if not overwrite:
                raise DestinationExistsError(
                    f"{self.root} already holds a model. Choose another destination, or replace "
                    "it with overwrite=True (--overwrite)."
                )
            return
        if orphans := self.orphans:
            if not overwrite:
                raise DestinationExistsError(
                    f"{self.root / orphans[0]} holds a whole model, whose record in "
                    f"{self.root / LOG_FOLDER} is lost. Restore that from a copy, choose another "
                    "destination, or replace the model with overwrite=True (--overwrite)."
                )
            return
        # A whole staged model shows that these are what its interrupted move left behind.
        if self.others and not any(saved_model_manifest(staging) for staging in self.stagings):
            raise _not_a_model(self.root, self.listing, self.others[0])


def survey(root: Location) -> Survey:
    stat = root.stat()
    if stat and not stat.is_dir:
        raise DestinationExistsError(
            f"{root} is a file, and a model needs a folder. Choose another destination."
        )
    listing = root.list()
    record = newest_record(root, listing) if LOG_FOLDER in listing else ArchiveRecord()
    stagings = find_stagings(root, listing)
    begun = bool(stagings and listing.keys() & {*names.GRAPH_NAMES})
    return Survey(root, listing, record, stagings, begun and graph_is_arriving(root))


def newest_record(root: Location, listing: Mapping[str, Stat]) -> ArchiveRecord:
    log = Log(root)
    number = log.newest()
    try:
        record = read_record(log, number)
    except CorruptModelError:
        if not (generations := sorted(filter(names.GENERATION.fullmatch, listing))):
            raise
        return ArchiveRecord(number, generations[0])  # saving over a damaged archive mends it
    if record is None:
        raise _not_a_model(root, listing, LOG_FOLDER)
    return record


def stages_beside(root: Location) -> bool:
    """Whether a folder beside ``root`` could be renamed to it. If not, staging goes inside."""
    if not root.is_local or os.path.ismount(root.url) or root.contains(Location(os.getcwd())):
        return False
    return not os.path.exists(root.parent.url) or os.access(root.parent.url, os.W_OK | os.R_OK)


def find_stagings(root: Location, listing: Mapping[str, Stat]) -> tuple[Location, ...]:
    found = [root / name for name in listing if names.STAGING.fullmatch(name)]
    if stages_beside(root):
        prefix = names.staging_prefix(root.name)
        beside = filter(names.STAGING.fullmatch, root.parent.list())
        found += [root.parent / name for name in beside if name.startswith(prefix)]
    return tuple(found)


def _not_a_model(root: Location, listing: Mapping[str, Stat], example: str) -> Exception:
    if example == LOG_FOLDER or version_folders(listing):
        return DestinationExistsError(
            f"{root} holds numbered versions, not one model. Use `publish` to add a version."
        )
    return DestinationExistsError(
        f"{root} holds {example!r} and is not a model, so it is never replaced. "
        "Choose a new or empty folder."
    )
