"""The local disk, which unlike fsspec's view of it can sync, link and read without a copy."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from savedflow.serializer import limits
from savedflow.serializer.storage import system
from savedflow.serializer.storage.backend import Sink, Stat, T

_PROBE = ".savedflow-probe"


def _stat(found: os.stat_result) -> Stat:
    revision = f"{found.st_ino}-{found.st_mtime_ns}"
    return Stat(
        stat.S_ISDIR(found.st_mode), found.st_size, revision, found.st_mtime, found.st_ctime
    )


def sync_tree(path: Path) -> None:
    for folder, _, _ in os.walk(path):
        system.sync(Path(folder))
    while not os.path.ismount(path) and path != path.parent:  # any folder on the way may be new
        system.sync(path := path.parent)


def draft_prefix(name: str) -> str:
    return f".{name}."


def _link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in system.UNSUPPORTED | {errno.EMLINK}:
            raise
        return False
    return True


def _link_over(source: Path, target: Path) -> bool:
    """A link that a rival has just made stays, since its source may be about to go."""
    try:
        return _link(source, target)
    except FileExistsError:
        found = target.lstat()
        if os.path.samestat(source.lstat(), found) and found.st_nlink > 1:
            return True
    target.unlink(missing_ok=True)
    return _link(source, target)


def rename(source: Path, target: Path) -> bool:
    """Move in one step, or not at all. A mounted bucket would move a folder file by file."""
    system.check_new_path(target)
    if source.is_dir() and not _has_links(source, target.parent):
        return False
    return system.rename(source, target)


def _has_links(folder: Path, beside: Path) -> bool:
    """Hard links tell a disk from a mounted bucket. The next probe removes a stopped one's."""
    files = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    try:
        if (file := next(files, None)) and not _link(file, beside / _PROBE):
            return False
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOSPC, errno.EDQUOT):
            raise
    with contextlib.suppress(FileNotFoundError, PermissionError):
        (beside / _PROBE).unlink()
    return True


def copy(source: Path, target: Path, durable: bool, link: bool) -> None:
    system.check_new_path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if not link:
        target.unlink(missing_ok=True)
        with source.open("rb") as original, target.open("xb") as clone:
            system.clone(original.fileno(), clone.fileno())
    elif not _link_over(source, target):
        target.unlink(missing_ok=True)
        shutil.copyfile(source, target)
    if durable:
        system.sync(target)


@dataclass(frozen=True)
class Disk:
    path: Path

    def stat(self) -> Stat:
        return _stat(self.path.stat())

    def list(self) -> dict[str, Stat]:
        """Files and folders, through links. Broken links, pipes and devices are left out."""
        found = {}
        with os.scandir(self.path) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    if entry.is_file() or entry.is_dir():
                        # On Windows the entry's own stat lacks the inode, and may be stale.
                        found[entry.name] = _stat(os.stat(entry.path))
        return found

    def walk(self, entering: Callable[[str], object] = lambda _: None) -> dict[str, Stat]:
        found, visits = {}, Counter[Path]()
        pending = [("", self.path, frozenset[Path]())]
        while pending:
            prefix, folder, above = pending.pop()
            if (real := folder.resolve()) in above:  # a link back to a folder on the way here
                continue
            visits[real] += 1
            limits.check_limit(visits[real], limits.MAX_WAYS_TO_FOLDER, real, "or more ways to it")
            if prefix and folder.is_symlink():
                entering(prefix.removesuffix("/"))
            for name, entry in Disk(folder).list().items():
                if entry.is_dir:
                    pending.append((f"{prefix}{name}/", folder / name, above | {real}))
                else:
                    found[prefix + name] = entry
        return found

    def read_into(self, offset: int, buffer: memoryview) -> int:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.readinto(buffer)

    def read(self) -> bytes:
        return self.path.read_bytes()

    def write(self, fill: Callable[[Sink], T], durable: bool) -> T:
        system.check_new_path(self.path)
        # An existing file may be a hard link into another model, so it is never opened.
        self.path.unlink(missing_ok=True)
        return self._write_new(fill, durable)

    def _write_new(self, fill: Callable[[Sink], T], durable: bool) -> T:
        with contextlib.suppress(FileExistsError):  # if it is a file, opening says so
            self.path.parent.mkdir(parents=True)
        with self.path.open("xb") as file:
            result = fill(file.write)
            if durable:
                file.flush()
                system.flush(file.fileno())
        return result

    def create(self, data: bytes, durable: bool) -> None:
        """Without links the file can be torn, and then its whole draft stays beside it."""
        system.check_new_path(self.path)
        draft = Disk(self.path.with_name(draft_prefix(self.path.name) + secrets.token_hex(8)))
        torn = False
        try:
            draft._write_new(lambda sink: sink(data), durable)
            if not _link(draft.path, self.path):
                torn = True
                self._write_new(lambda sink: sink(data), durable)
                torn = False
        except FileExistsError:
            torn = False
            raise
        finally:
            if not (torn and self.path.exists()):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    draft.remove()
        if durable:
            system.sync(self.path.parent)
            system.sync(self.path.parent.parent)

    def remove(self) -> None:
        self.path.unlink()

    def remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def remove_tree(self) -> None:
        if self.path.is_symlink() or self.path.is_file():
            self.path.unlink()
        else:
            shutil.rmtree(self.path, onerror=_unless_a_rivals_doing)


def _unless_a_rivals_doing(
    call: object, path: str, failure: tuple[Any, BaseException, Any]
) -> None:
    """One may be removing it too. A discarded one that still writes removes the rest itself."""
    error = failure[1]
    if not system.is_missing(error) and getattr(error, "errno", None) != errno.ENOTEMPTY:
        raise error
