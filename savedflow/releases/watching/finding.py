"""The checkpoints and exports in a location, from its listing alone."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from posixpath import dirname, join

from savedflow.releases.watching.naming import compile_pattern, guess_step
from savedflow.releases.watching.options import Watching
from savedflow.releases.watching.selection import Files, Selection
from savedflow.serializer.errors import AccessDeniedError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.answers import MISNAMED_SUFFIX, SUFFIX, answers_place
from savedflow.serializer.formats.checkpoints.readers import (
    READERS,
    checkpoint_of,
    is_last,
    is_main_file,
    stem,
)
from savedflow.serializer.formats.checkpoints.trainers import TRAINER_STATE
from savedflow.serializer.storage.backend import Stat, walk_by_listing
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER

# Where TensorFlow, Estimator, Orbax, rsync and savedflow write before they rename.
_TEMPORARY = re.compile(
    r"(^|/)(\.(?!metadata$)|temp-[0-9]|__MACOSX/)|(_temp(_[0-9a-f]+)?|\.tmp|-tmp-[0-9]+)/"
    r"|\.part-[0-9]{5}-of-|\.tmp\.[^/]*$"
)
_MODEL_MARK = re.compile(
    rf"(.*?)(?:^|/)(?:saved_model\.pb(?:txt)?$|variables/variables[._]|{names.GENERATION.pattern}/"
    rf"|{re.escape(names.SAVED_MODEL_MANIFEST)}$)"  # an ONNX model, if savedflow wrote it
)
_ANSWERS = (SUFFIX, MISNAMED_SUFFIX)
_EXPORTS_REVISITED = 8  # past exports that each listing enters again
_CLOCK_SKEW = 60.0  # seconds by which a true date may be ahead of the disk's clock


@dataclass(frozen=True)
class Checkpoint:
    """
    Attributes:
        name: Its path below the watched location; for TensorFlow's files, their prefix.
        key: Differs for any other name, and whenever one of its files is rewritten.
        step: ``None`` if it has none, or if checkpoints are ordered by time.
        written: When its last file was, in Unix time, if the storage says.
        sealed: The file that its writer ends with is there, and is its newest.
        answers: The revision of the answers beside it, which is empty if there are none.
        answers_file: Where they are, or are expected.
        files: As they were listed.
        backdated: It is new whatever ``written`` says, as it has overwritten another.
    """

    name: str
    location: Location
    key: str
    step: int | None
    written: float | None
    sealed: bool
    answers: str
    answers_file: Location
    files: Files = field(compare=False, repr=False)
    backdated: bool = False


class Finder:
    """Lists ``source``, leaving out the places in ``outside``.

    Attributes:
        saw_answers: Whether the last listing held the answers of any checkpoint.
    """

    def __init__(
        self,
        source: Location,
        options: Watching,
        outside: Sequence[Location],
        selection: Selection | None = None,
    ) -> None:
        self._selection = selection or Selection()
        self._source, self._order = source, options.order
        self._pattern = compile_pattern(options.pattern) if options.pattern else None
        root = source.resolved().url
        inside = [place.resolved().url for place in outside if source.contains(place)]
        self._excluded = tuple(f"{url.removeprefix(root).strip('/')}/" for url in inside)
        self._exports: dict[tuple[str, str], dict[str, Stat]] = {}
        self.saw_answers = False

    def find(self) -> list[Checkpoint]:
        """Oldest first."""
        root, files = self._files()
        self._selection.notice(files)
        groups = self._selection.narrow(_group(files, self._selection.pytorch), files)
        exports = tuple(f"{name}/" for name in groups)
        answers = {
            root / path: stat
            for path, stat in files.items()
            if path.endswith(_ANSWERS) and not path.startswith(exports)
        }
        if "" in groups:  # the location is one export, so its answers lie outside it
            place = answers_place(root)
            answers = {place: stat} if (stat := _stat_if_allowed(place)) else {}
        self.saw_answers = bool(answers)
        crowds = Counter(map(dirname, groups))
        found = [
            checkpoint
            for name, own in groups.items()
            if (checkpoint := self._describe(root, name, own, answers, crowds[dirname(name)] == 1))
        ]
        found.sort(key=lambda c: (c.written or 0, c.step or 0, c.name))
        if self._order == "time":
            return [replace(checkpoint, step=None) for checkpoint in found]
        by_step = sorted(found, key=lambda c: -1 if c.step is None else c.step)
        if self._order == "step":
            return by_step
        # One with no step keeps its place in time, and does not upset the order of the others.
        numbered = (c for c in by_step if c.step is not None)
        return [c if c.step is None else next(numbered) for c in found]

    def has_its_files(self, checkpoint: Checkpoint) -> bool:
        """Whether each file that was listed is still the same."""
        pairs = ((old, (self._source / path).stat()) for path, old in checkpoint.files.items())
        return all(
            new and (new.size, new.revision) == (old.size, old.revision) for old, new in pairs
        )

    def is_missing(self) -> bool:
        return not (self._source.list() or _stat_if_allowed(self._source))

    def _describe(
        self,
        root: Location,
        name: str,
        files: Files,
        answers: Mapping[Location, Stat],
        is_alone: bool,
    ) -> Checkpoint | None:
        """One that ``is_alone`` in its folder also goes by that folder's name."""
        times = {path: _written(stat) for path, stat in files.items()}
        sealed = any(reader.is_finished(name, times) for reader in READERS)
        sealed = sealed or is_last(join(dirname(name), TRAINER_STATE), times)
        place, name = (root / name, name) if name else (root, root.name)
        step, short = guess_step(name), stem(name, self._selection.pytorch)
        if self._pattern:
            if not (match := self._pattern.search(name) or self._pattern.search(short)):
                return None
            step = int(match["step"]) if "step" in match.groupdict() else step
        places = [answers_place(place), *([answers_place(place.parent)] if is_alone else [])]
        answers_file = next((file for file in places if file in answers), places[0])
        beside = answers.get(answers_file)
        return Checkpoint(
            name,
            place,
            _revision(root, files),
            step,
            max(filter(None, times.values()), default=None),
            sealed=sealed,
            answers=_revision(root, {"": beside}) if beside else "",
            answers_file=answers_file,
            files=files,
        )

    def _files(self) -> tuple[Location, Files]:
        source = self._source
        # One file, which its trainer overwrites. A folder may be called model.ckpt too.
        if is_main_file(source.name) or (is_main_file(source.name, True) and _is_file(source)):
            beside = {name: stat for name, stat in source.parent.list().items() if not stat.is_dir}
            if own := _group(beside, True).get(source.name):
                answers = {source.name + end for end in _ANSWERS} & beside.keys()
                return source.parent, {**own, **{name: beside[name] for name in answers}}
        files = self._walk_disk() if source.is_local else source.walk()
        return source, {path: stat for path, stat in files.items() if self._is_wanted(path)}

    def _is_wanted(self, path: str) -> bool:
        return not path.startswith(self._excluded) and not _TEMPORARY.search(path)

    def _walk_disk(self) -> Files:
        """A disk takes one listing for each folder, so past exports are entered only in turns.

        Saving over an export renames a file in it, which changes its revision and shows at once.
        Copying over its files does not.
        """
        known = dict(list(self._exports.items())[_EXPORTS_REVISITED:])  # longest unvisited first
        entered: dict[tuple[str, str], dict[str, Stat]] = {}
        revisions: dict[str, str] = {}

        def listing(folder: str) -> dict[str, Stat]:
            key = (folder, revisions.get(folder, ""))
            if key in known:
                return known[key]
            place = self._source / folder if folder else self._source
            entries = place.list()
            if folder and any(name in entries for name in names.SAVED_MODEL_GRAPHS):
                entries = place.walk()
                if guess_step(folder) is not None:
                    entered[key] = entries
                return entries
            paths = {name: f"{folder}/{name}".removeprefix("/") for name in entries}
            revisions.update((paths[name], stat.revision) for name, stat in entries.items())
            return {
                name: stat
                for name, stat in entries.items()
                if not stat.is_dir or self._may_enter(paths[name])
            }

        files = walk_by_listing(listing)
        self._exports = {
            key: known[key] for key in known if revisions.get(key[0]) == key[1]
        } | entered
        return files

    def _may_enter(self, folder: str) -> bool:
        """A link such as ``latest`` would show a checkpoint twice, or lead round in a circle."""
        place = self._source / folder
        target = place.resolved()
        is_link = target != place.parent.resolved() / place.name
        repeats = is_link and (self._source.contains(target) or target.contains(self._source))
        return self._is_wanted(f"{folder}/") and not repeats

    def forget(self, checkpoints: Iterable[Checkpoint]) -> None:
        """These may still be changing, so the next listing looks at all of their files."""
        changing = {checkpoint.name for checkpoint in checkpoints}
        self._exports = {key: v for key, v in self._exports.items() if key[0] not in changing}


def _revision(root: Location, files: Files) -> str:
    """A disk's revision holds the inode, which another machine or mount may number differently."""
    marks = [
        (path, stat.size, stat.modified, "" if root.is_local else stat.revision)
        for path, stat in sorted(files.items())
    ]
    return hash_bytes(ascii(marks).encode()).hex()


def _written(stat: Stat) -> float | None:
    """A file that is dated after it was last touched has a false date, however long ago that is."""
    is_ahead = stat.modified and stat.touched and stat.modified > stat.touched + _CLOCK_SKEW
    return stat.touched if is_ahead else stat.modified


def _stat_if_allowed(place: Location) -> Stat | None:
    """Credentials may be limited to the watched prefix."""
    with contextlib.suppress(AccessDeniedError):
        return place.stat()
    return None


def _is_file(place: Location) -> bool:
    return bool((stat := _stat_if_allowed(place)) and not stat.is_dir)


def _group(files: Files, pytorch: bool) -> dict[str, Files]:
    """The files of each checkpoint, by its name. An export that is the location itself has none."""
    models = {found[1] for path in files if (found := _MODEL_MARK.match(path))}
    groups: dict[str, dict[str, Stat]] = defaultdict(dict)
    for path, stat in files.items():
        if (name := _owner(path, models, files, pytorch)) is not None:
            groups[name][path] = stat
    return dict(groups)


def _owner(path: str, models: set[str], files: Files, pytorch: bool) -> str | None:
    parts = path.split("/")
    for depth in range(len(parts)):
        if (folder := "/".join(parts[:depth])) in models:
            inner = parts[depth]
            # An archive changes when its log does, not while a generation is being written.
            if names.GENERATION.fullmatch(inner):
                return None
            if folder or inner == LOG_FOLDER or inner in names.MODEL_PARTS:
                return folder
    return None if path.endswith(_ANSWERS) else checkpoint_of(path, files, pytorch)
