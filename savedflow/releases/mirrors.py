"""Mirroring a base path to a server's disk, where each version appears whole and verified."""

import contextlib
import functools
import itertools
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from savedflow.releases import folders, labels
from savedflow.releases.log import View, look, read_entry
from savedflow.releases.servers import repositories
from savedflow.releases.servers.table import TF_SERVING, Server
from savedflow.reports.verification import verify
from savedflow.serializer.errors import InvalidArgumentError, SavedflowError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.bases import State
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.report import Report
from savedflow.serializer.sources import open_model
from savedflow.serializer.sources.locating import unlabelled_warnings
from savedflow.serializer.sources.models import (
    has_whole_graphs,
    refuse_lost_graph,
    saved_model_manifest,
)
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER
from savedflow.serializer.write import WORKERS
from savedflow.serializer.write.commits import check_sources
from savedflow.serializer.write.progress import Progress
from savedflow.serializer.write.staging import Staging
from savedflow.serializer.write.targets.removal import as_leftover, remove_leftover

MARKS = ".savedflow-sync"  # a file for each version that sync wrote, and the folders in transit
_LONGEST_PAUSE = 300.0
_NEIGHBOURS = 2
_TELLING_FILES = (names.BUNDLE_INDEX, *names.GRAPH_NAMES)


@dataclass(frozen=True)
class MirrorReport(Report):
    """
    Attributes:
        live: The highest version in ``folder``.
        problems: Why the folder does not match the base, or the server does not serve it.
        loaded: Whether the server serves ``live``. ``None`` if it was not asked, or is loading it.
    """

    base: str
    folder: str
    live: int | None
    added: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()
    problems: tuple[str, ...] = ()
    label: str | None = None
    warnings: tuple[str, ...] = ()
    loaded: bool | None = None


class SyncError(SavedflowError):
    """The folder does not match the base. ``report`` says what was done all the same."""

    report: MirrorReport


class Mirror:
    """Only reads the base. One mirror at a time writes to a folder.

    With a ``label``, the folder gets only that label's version, and loses every higher one.
    """

    def __init__(
        self,
        base: Location,
        folder: Location,
        progress: ProgressCallback | None = None,
        label: str | None = None,
        link: bool = False,
    ) -> None:
        if not folder.is_local:
            raise InvalidArgumentError(f"sync writes to a local folder, and {folder} is none.")
        if base.contains(folder) or folder.contains(base):
            raise InvalidArgumentError(f"{folder} and {base} overlap. Choose another folder.")
        if (folder / LOG_FOLDER).stat() or folders.has_graph(folder):
            raise InvalidArgumentError(
                f"{folder} is a model or a base path of its own. Choose a new or empty folder."
            )
        self._base, self._folder, self._progress = base, folder, progress
        self._label, self._link, self._marks = label, link, folder / MARKS
        self.server: Server = TF_SERVING  # as the last poll found
        self._is_served = True
        self._state: State | None = None
        self._failures: dict[int, tuple[float, float, str]] = {}
        self._compared: dict[tuple[int, str], tuple[Stat | None, Stat | None]] = {}

    def once(self) -> MirrorReport:
        """Raises if the base cannot be listed; one bad version is only a problem in the report."""
        view = labels.look_at(self._base, self._label, self._known_state())
        self._state, self.server = view.state, view.server
        if self.server.is_configured:
            remove_leftover(repositories.beside_repository(self._folder))
            if not self._folder.stat():
                return self._arrive(view)
            repositories.refuse_repository(self._folder, self._base.name)
        elif view.live is not None and not self._folder.stat():
            repositories.refuse_stranger(self._base, self._folder, MARKS)
        return self._match(view)

    def _arrive(self, view: View) -> MirrorReport:
        """Triton does not start with an unfinished model in its repository."""
        if view.live is None:
            return self._match(replace(view, versions={}))
        built = repositories.way_in(self._folder) / self._folder.name
        inner = Mirror(self._base, built, self._progress, self._label, self._link)
        inner.server, inner._failures, inner._is_served = self.server, self._failures, False
        report = replace(inner._match(view), folder=str(self._folder))
        if report.live is not None:
            built.sync(tree=True)
            if not built.rename_to(self._folder):
                raise repositories.no_way_in(self._folder)
            self._folder.parent.sync()
        remove_leftover(built.parent)
        return report

    def _match(self, view: View) -> MirrorReport:
        for name, stat in self._marks.list().items():
            if stat.is_dir:
                remove_leftover(self._marks / name)
        present, added, problems = self._present(), [], []
        matching = set()
        for number in reversed(view.versions):  # a starting server should find the newest first
            try:
                if number in present:
                    self._check_same(view.versions[number], number)
                elif folders.has_graph(view.versions[number]):
                    self._add_patiently(view, number, present)
                    added.append(number)
                    present.add(number)
                else:
                    refuse_lost_graph(self._base, view.versions[number])
                    continue
                matching.add(number)
            except SavedflowError as error:
                if not view.is_current():  # the version may have been removed meanwhile
                    self._failures.pop(number, None)
                    if number not in look(self._base, view.state).versions:
                        continue
                problems.append(str(error))
        removed = self._remove_others(view, present, matching)
        live = max(present.difference(removed), default=None)
        warnings = () if self._label else unlabelled_warnings(self._base, view.state)
        if self.server.is_configured and live is not None:
            warnings += tuple(repositories.configure(self._folder, live, self._base))
        if live != view.live and not problems and not self._is_changing(view):
            role = f"as {self._label}" if self._label else "live"
            wanted = "no whole version" if view.live is None else f"version {view.live} {role}"
            problems.append(
                f"{self._folder} serves version {live}, but {self._base} has {wanted}. "
                "sync never removes the last version, nor one that it did not write."
            )
        changes = tuple(sorted(added)), tuple(removed), tuple(problems)
        return MirrorReport(
            str(self._base), str(self._folder), live, *changes, self._label, warnings
        )

    def _is_changing(self, view: View) -> bool:
        return not view.is_current() if self._label else _is_changing(view)

    def _known_state(self) -> State | None:
        """The record read last, which saves listing the log, unless the base was made anew."""
        known, self._state = self._state, None
        with contextlib.suppress(SavedflowError):
            if known and read_entry(self._base, known.number).id == known.id:
                return known
        return None

    def _present(self) -> set[int]:
        numbers = {name: names.version_number(name) for name in self._folder.list()}
        return {
            number
            for name, number in numbers.items()
            if number is not None and folders.has_graph(self._folder / name)
            if not self._is_torn(name)
        }

    def _is_torn(self, name: str) -> bool:
        """On a mount, a stopped copy can leave a part of the graph. It is then copied again."""
        manifest = (self._marks / name).stat() and saved_model_manifest(self._folder / name)
        return bool(manifest and not has_whole_graphs(self._folder / name, manifest))

    def _check_same(self, source: Location, number: int) -> None:
        """Compares the manifest or, without one, the graph and the index with its checksums."""
        copy = self._folder / str(number)
        if not (self._marks / str(number)).stat():
            return
        has_manifest = (copy / names.SAVED_MODEL_MANIFEST).stat()
        for path in [names.SAVED_MODEL_MANIFEST] if has_manifest else _TELLING_FILES:
            stat, own = (source / path).stat(), (copy / path).stat()
            if stat and stat.revision and self._compared.get((number, path)) == (stat, own):
                continue
            if (stat and (source / path).read()) == (own and (copy / path).read()):
                self._compared[number, path] = stat, own
            elif folders.has_graph(source):  # otherwise it is on its way in or out
                raise InvalidArgumentError(
                    f"{copy} is another model than {source}: it came from another base path, or "
                    "this one was made anew. A server never reloads a number, so mirror this base "
                    "to a new folder and point the server there."
                )

    def _add_patiently(self, view: View, number: int, present: set[int]) -> None:
        """A damaged version is not downloaded again at every poll."""
        due, pause, message = self._failures.get(number, (0.0, 0.0, ""))
        if time.monotonic() < due:
            raise SyncError(message)
        try:
            self._add(view, number, present)
        except SavedflowError as error:
            pause = min(2 * pause + 1, _LONGEST_PAUSE) if number in self._failures else 0.0
            self._failures[number] = time.monotonic() + pause, pause, str(error)
            raise
        self._failures.pop(number, None)

    def _nearest(self, number: int, present: set[int]) -> tuple[Location, ...]:
        """The versions to take files and blocks from, of those that sync wrote."""
        order = map(str, sorted(present, key=lambda other: abs(other - number)))
        own = (self._folder / name for name in order if (self._marks / name).stat())
        return tuple(itertools.islice(own, _NEIGHBOURS))

    def _add(self, view: View, number: int, present: set[int]) -> None:
        source, place = view.versions[number], self._folder / str(number)
        mark = self._marks / str(number)
        if place.stat() and not mark.stat():
            raise InvalidArgumentError(f"{place} is in the way, and sync did not write it.")
        snapshot = open_model(source)
        neighbours, served = self._nearest(number, present), max(present, default=number)
        staging = Staging(self._staging_folder(), True, neighbours, self._link)
        progress = Progress(self._progress)
        progress.total = sum(file.size for file in snapshot.sources)

        def copy(index: int) -> None:
            file, report = snapshot.sources[index], functools.partial(progress.update, index)
            staging.copy(_path_in(source, file.location), file, report)

        try:
            try:
                with ThreadPoolExecutor(WORKERS) as pool:
                    list(pool.map(copy, range(len(snapshot.sources))))
            finally:  # two copies to what the disk takes for one file can also fail each other
                staging.check_names(_path_in(source, file.location) for file in snapshot.sources)
            check_sources(snapshot)
            if snapshot.digest is None:  # otherwise each block has just matched its hash
                _verify_copy(staging.root, source)
            staging.root.sync(tree=True)
            mark.write(b"", durable=True)
            place.remove_tree()
            if self.server.is_configured and served < number:
                repositories.pin_before_change(self._folder, served, number, staging.root)
            folders.move(staging.root, place, durable=True)
        finally:
            remove_leftover(staging.root)

    def _staging_folder(self) -> Location:
        """Each change in a model's folder makes Triton load it again."""
        if self.server.is_configured and self._is_served:
            with contextlib.suppress(InvalidArgumentError):
                return repositories.way_in(self._folder)
        return self._marks / secrets.token_hex(12)

    def _remove_others(self, view: View, present: set[int], matching: set[int]) -> list[int]:
        """What the base no longer has goes only once one of its versions is here."""
        if not matching:
            return []
        marked = {names.version_number(name) for name in self._marks.list()}
        if self._label:  # the version that it would return to makes a rollback quick
            trail = view.state.label(self._label).trail
            staying: set[int | None] = {number for number in trail[-2:] if number <= trail[-1]}
        else:
            staying = {*view.versions, _stand_in(view, present, matching)}
        gone = sorted(number for number in marked - staying if number is not None)
        served = max(present.difference(gone))
        for number in gone:
            place = self._folder / str(number)
            if self.server.is_configured:
                repositories.pin_before_change(self._folder, served, number, place)
            folders.remove(place, self._marks / "removed", durable=True)
            if not place.stat():  # otherwise the next poll tries again
                with as_leftover(mark := self._marks / str(number)):
                    mark.remove()
        self._compared = {key: v for key, v in self._compared.items() if key[0] not in gone}
        return [n for n in gone if n in present and not folders.has_graph(self._folder / str(n))]

    def poll(self) -> MirrorReport:
        try:
            return self.once()
        except SavedflowError as error:
            return self.failed(error)

    def failed(self, error: SavedflowError) -> MirrorReport:
        live, problems = max(self._present(), default=None), (str(error),)
        return MirrorReport(str(self._base), str(self._folder), live, (), (), problems, self._label)


def _stand_in(view: View, present: set[int], matching: set[int]) -> int | None:
    """The version to go on serving while the one that replaces it cannot be had."""
    served = max(present - {gone.number for gone in view.state.withdrawn} | matching)
    succeeded = not view.state.find(served) and any(k.number > served for k in view.state.kept)
    return served if succeeded or view.live not in matching else None


def _is_changing(view: View) -> bool:
    """Whether a version is being installed, or has come or gone since the view was taken."""
    if any(names.version_staging(kept.id) in view.listing for kept in view.state.kept[-1:]):
        return True
    now = look(view.base, view.state)
    return (now.state.number, now.live) != (view.state.number, view.live)


def _path_in(root: Location, file: Location) -> str:
    above = file.parent
    return file.name if above == root else f"{_path_in(root, above)}/{file.name}"


def _verify_copy(copy: Location, source: Location) -> None:
    try:
        verify(copy)
    except SavedflowError as error:
        raise type(error)(str(error).replace(str(copy), str(source))) from error
