"""A base path's log, its folders, and the one way to change them: decide, record, carry out."""

import itertools
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from savedflow.releases import folders
from savedflow.releases.causes import Cause, change_between
from savedflow.releases.servers.files import ServerFiles, stored_files
from savedflow.releases.servers.table import TF_SERVING, Server, server_of
from savedflow.serializer.errors import (
    ConflictError,
    CorruptModelError,
    DestinationExistsError,
    NotAModelError,
    NotFoundError,
    SavedflowError,
)
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.bases import (
    RemovedVersion,
    State,
    StoredVersion,
    encode_state,
    read_base_entry,
    read_base_record,
)
from savedflow.serializer.sources import version_folders
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER, Log
from savedflow.serializer.write import WORKERS
from savedflow.serializer.write.targets.removal import remove_leftover
from savedflow.serializer.write.targets.survey import saved_model_manifest

_REMEMBERED = 64  # earlier discards that a record repeats, in case a slow copier restores a part


def read_at(base: Location, number: int) -> State:
    state = read_base_record(Log(base), number)
    if state is None:
        raise _one_model(base)
    return state


def read_entry(base: Location, number: int, size: int | None = None) -> State:
    """For what one record says of itself. Its lists of versions may be incomplete."""
    state = read_base_entry(Log(base), number, size)
    if state is None:
        raise _one_model(base)
    return state


def read_state(base: Location, known: State | None = None) -> State:
    """The newest record. Given a ``known`` one, only later records are looked for."""
    log = Log(base)
    if known is None:
        return read_at(base, log.newest())
    number = known.number
    while log.place(number + 1).stat():
        number += 1
    return known if number == known.number else read_at(base, number)


def is_base(place: Location) -> bool:
    """Whether the place holds numbered versions, whoever wrote them."""
    listing = place.list()
    if names.graph_among(listing):
        return False
    if LOG_FOLDER in listing:
        return read_base_entry(log := Log(place), log.newest()) is not None and not any(
            map(names.GENERATION.fullmatch, listing)
        )
    if names.REFUSALS in listing or any(map(names.VERSION_STAGING.fullmatch, listing)):
        return True
    return any(folders.has_graph(place / name) for name in reversed(version_folders(listing)))


def bases_in(folder: Location) -> list[Location]:
    """The bases directly in a folder. One that cannot be read counts, so that it is reported."""
    children = [folder / n for n, s in sorted(folder.list().items()) if s.is_dir and n[0] != "."]

    def counts(child: Location) -> bool:
        try:
            return is_base(child)
        except SavedflowError:
            return True

    with ThreadPoolExecutor(WORKERS) as pool:
        return [*itertools.compress(children, pool.map(counts, children))]


@dataclass(frozen=True, repr=False)
class View:
    """The log's state beside the folders.

    Attributes:
        versions: The numbered folders that no record has discarded, oldest first.
        leftovers: Discarded versions of which something remains, oldest first.
        live: The highest of ``versions`` that has its graph.
    """

    base: Location
    state: State
    listing: Mapping[str, Stat]
    versions: dict[int, Location]
    leftovers: tuple[RemovedVersion, ...]
    live: int | None

    @property
    def server(self) -> Server:
        return server_of(self.state, self.listing) or TF_SERVING

    def is_current(self) -> bool:
        return not Log(self.base).place(self.state.number + 1).stat()

    def holds(self, kept: StoredVersion) -> bool:
        """People also delete and replace versions by hand."""
        folder = self.versions.get(kept.number)
        manifest = folder and folders.has_graph(folder) and saved_model_manifest(folder)
        return bool(manifest and manifest.lineage.id == kept.id)

    def is_whole(self, number: int) -> bool:
        return number in self.versions and folders.has_graph(self.versions[number])

    def has_failed_answers(self, number: int | None) -> bool:
        """Those that came after the version was published."""
        kept = self.state.find(number)
        return kept is not None and kept.late_answers == "failed"

    def baseline(self, label: str | None) -> int | None:
        """What a new version is compared with. Without labels, servers take the highest."""
        if label is None or not self.state.labels:
            return self.live
        number = self.state.label(label).version
        return number if number in self.versions else None

    @property
    def next_number(self) -> int:
        """A server takes even a plain file for a version, and a label can outlast its folder."""
        listed = (names.version_number(name) or 0 for name in self.listing)
        highest = max([self.state.highest, *listed, *(it.highest for it in self.state.labels)])
        if names.version_number(str(highest + 1)) is None:
            raise DestinationExistsError(
                f"{self.base} has version {highest}, above which TF Serving knows no number. "
                "Choose another base path."
            )
        return highest + 1

    def require_versions(self) -> None:
        if not self.listing:
            raise NotFoundError(f"{self.base} does not exist, or is empty. Check the path.")
        if not self.versions and not self.state.number:
            raise NotAModelError(
                f"{self.base} holds no numbered versions. Give the base path that `publish` writes."
            )

    def discarding(self, versions: Iterable[StoredVersion]) -> State:
        """The state without these versions."""
        gone = {kept.number: kept.gone for kept in versions}
        earlier = dict.fromkeys([*self.leftovers, *self.state.discarded[-_REMEMBERED:]])
        labels = (
            replace(label, trail=tuple(n for n in label.trail if n not in gone))
            for label in self.state.labels
        )
        return replace(
            self.state,
            labels=tuple(labels),
            holds={name: n for name, n in self.state.holds.items() if n not in gone},
            kept=tuple(kept for kept in self.state.kept if kept.number not in gone),
            discarded=(*earlier, *gone.values()),
        )


def look(base: Location, known: State | None = None) -> View:
    """The base as it is. This only reads."""
    while not (view := _view(base, known := read_state(base, known))).is_current():
        pass
    return view


def reconcile(base: Location, durable: bool, known: State | None = None) -> View:
    """Make the folders match the log, finishing whatever a stopped run has recorded."""
    while True:
        known = read_state(base, known)
        if new := known.published:
            staged = base / names.version_staging(new.id)
            folders.install(staged, base / str(new.number), new.id, durable)
        view = _view(base, known)
        for run in known.abandoned:
            remove_leftover(base / names.version_staging(run))
        _install_server_files(view, durable)  # first, as leftovers show a rollback unfinished
        if view.live is not None:  # whatever has gone wrong, a base is never emptied
            for gone in view.leftovers:
                folders.remove(folder := base / str(gone.number), base / _aside(gone), durable)
                if gone.number > view.live and folders.has_graph(folder):
                    break  # without the later ones, a server would turn to this one
            if view.leftovers:  # what could not be deleted must stay discarded in later records
                view = _view(base, known)
        if view.is_current():
            return view


def _install_server_files(view: View, durable: bool) -> None:
    """Damage to the live version must not stop the publish or the rollback that replaces it."""
    if view.live is None or not view.server.is_configured:
        return
    if not (installed := ServerFiles(view.base, durable)).are_of(view.live):
        try:
            files = stored_files(view.versions[view.live])
        except (ConflictError, CorruptModelError, NotFoundError):
            return
        if files:
            installed.install(view.live, files)


def _view(base: Location, state: State) -> View:
    listing = base.list()
    if not listing and (stat := base.stat()) and not stat.is_dir:
        raise DestinationExistsError(f"{base} is a file. A base path is a folder of versions.")
    if names.graph_among(listing) or any(map(names.GENERATION.fullmatch, listing)):
        raise _one_model(base)
    versions = {int(name): base / name for name in version_folders(listing)}
    leftovers = []
    for gone in sorted(state.discarded, key=lambda gone: gone.number):
        if str(gone.number) in listing and folders.is_ours(base / str(gone.number), gone):
            versions.pop(gone.number, None)
            leftovers.append(gone)
        elif _aside(gone) in listing and gone.number not in versions:
            leftovers.append(gone)
    live = next((n for n in reversed(versions) if folders.has_graph(versions[n])), None)
    return View(base, state, listing, versions, tuple(leftovers), live)


def _aside(gone: RemovedVersion) -> str:
    return f"{names.version_staging(gone.id)}.old"


def _one_model(base: Location) -> DestinationExistsError:
    return DestinationExistsError(
        f"{base} holds one model, not numbered versions. Give a base path: a new or empty folder, "
        "or the one above the versions."
    )


@dataclass(frozen=True, repr=False)
class Run:
    """One change to a base. It finds its own record, after a lost reply, among those ``since``."""

    base: Location
    durable: bool
    since: State
    cause: Cause = field(default_factory=Cause)
    id: str = field(default_factory=lambda: secrets.token_hex(12))

    def successor(self, reason: str = "") -> "Run":
        """Another change by the same actor, which need not list the log again."""
        return Run(self.base, self.durable, self.since, replace(self.cause, reason=reason))

    def amend(self, action: str, decide: Callable[[View], State | None]) -> State | None:
        """Record the state that ``decide`` gives, if any, and carry it out.

        ``decide`` is asked again whenever a rival's record comes first.
        """
        seen = self.since
        while True:
            view = reconcile(self.base, self.durable, seen)
            if own := self._own_record(seen, view.state):
                return own
            seen = view.state
            lasting = replace(seen, abandoned=(), provenance=None, change=None)
            try:
                state = decide(replace(view, state=lasting))
            except SavedflowError:
                if view.is_current():
                    raise
                continue
            if state is not None:
                now = round(time.time() * 1000)
                state = replace(
                    state, number=seen.number + 1, id=self.id, action=action, unix_ms=now
                )
                change = self.cause.of(state.change or change_between(seen, state))
                data = encode_state(replace(state, change=change), log := Log(self.base))
                log.append(state.number, data, durable=self.durable)
            elif view.is_current():
                return None

    def _own_record(self, after: State, newest: State) -> State | None:
        for number in range(after.number + 1, newest.number + 1):
            state = newest if number == newest.number else read_entry(self.base, number)
            if state.id == self.id:
                return state if state is newest else read_at(self.base, number)
            if self.id in state.abandoned:
                raise ConflictError(
                    f"This publish to {self.base} was idle for so long that `clean` has discarded "
                    "it. Run it again."
                )
        return None
