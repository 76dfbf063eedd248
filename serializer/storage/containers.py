"""The inside of a zip or tar file, read only.

fsspec's drivers open the file again for each operation, expand a member from its start for each
range, and skip its checksum. Here a member is unpacked once, checked, into a temporary folder.
"""

import contextlib
import errno
import functools
import gzip
import lzma
import stat
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

from savedflow.serializer import limits
from savedflow.serializer.errors import ConflictError, CorruptModelError, UnsupportedError
from savedflow.serializer.storage.backend import Backend, ReadOnly, Stat, is_safe_path
from savedflow.serializer.storage.disk import Disk
from savedflow.serializer.storage.scratch import Copies
from savedflow.serializer.storage.streams import SeekError, open_stream
from savedflow.serializer.storage.zip_directory import member_name, open_zip

SUFFIXES = {"zip": (".zip",), "tar": (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")}
_READ_AHEAD = 1 << 20
_COUNTED_AT_ONCE = 1 << 16
_SMALL_MEMBER = 4096
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, SeekError, UnicodeDecodeError),
)
_EXTENDED = (
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
)
_opening = threading.RLock()  # one container may lie in another


@dataclass(frozen=True)
class Container:
    """The outer file as it is now. Equal ones share what has been unpacked.

    ``name`` is free of credentials. ``address`` is the whole URL with its options, since a query,
    a header or an endpoint can choose the file, and is never shown.
    """

    protocol: str
    name: str
    address: str = field(repr=False)
    stat: Stat
    backend: Backend = field(compare=False, repr=False)

    def fill(self, offset: int, buffer: memoryview) -> None:
        if self.backend.read_into(offset, buffer) < len(buffer):
            raise ConflictError(f"{self.name} was changed while it was being read. Try again.")


def _bounded_header(where: str) -> type[tarfile.TarInfo]:
    """tarfile reads a long name or extended attributes whole, whatever size they claim."""

    class Header(tarfile.TarInfo):
        def _proc_member(self, tar: tarfile.TarFile) -> Any:  # its hook for subclasses
            if self.type in _EXTENDED:
                limit = limits.MAX_TAR_HEADER_BYTES
                limits.check_limit(self.size, limit, where, "bytes in a member's header")
            return super()._proc_member(tar)  # type: ignore[misc]

    return Header


def _count_ahead(stream: BinaryIO) -> int:
    """At least how many members a tar file has, much sooner than tarfile could say.

    It stops at the limit, at damage, and where members are so large that reading them twice
    would cost more than it saves.
    """
    resume, block = stream.tell(), tarfile.BLOCKSIZE
    count = position = start = 0
    data = b""
    with contextlib.suppress(ValueError):  # the end, or no size
        while count <= limits.MAX_MEMBERS and position <= _READ_AHEAD + count * _SMALL_MEMBER:
            if position + block > start + len(data):
                start, data = stream.seek(position), stream.read(_COUNTED_AT_ONCE)
            at = position - start
            size = abs(int(data[at + 124 : at + 136].rstrip(b"\0"), 8))
            count += data[at + 156 : at + 157] not in _EXTENDED
            position += block + size + -size % block
    stream.seek(resume)
    return count


class _Members:
    def __init__(self, container: Container) -> None:
        self._container, self._copies = container, Copies()
        self._zipped: dict[str, zipfile.ZipInfo] = {}
        self._linked: dict[str, str] = {}
        self.files: dict[str, Stat] = {}
        self.folders: dict[str, dict[str, Stat]] = {"": {}}
        with self._checking():
            if container.protocol == "zip":
                self._list_zip()
            else:
                self._unpack_tar(open_stream(container.stat.size, container.fill, _READ_AHEAD))

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise self._damaged(
                str(error).partition("\n")[0].rstrip(":") or "it is truncated"
            ) from error
        except OSError as error:
            if error.args != ("Invalid data stream",):  # bz2 has no error of its own
                raise
            raise self._damaged("it cannot be decompressed") from error
        except RuntimeError as error:
            raise UnsupportedError(
                f"{self._container.name} is encrypted or oddly compressed. Unpack it first."
            ) from error

    def _damaged(self, cause: str) -> CorruptModelError:
        return CorruptModelError(
            f"{self._container.name} is not a sound {self._container.protocol} file: {cause}. "
            "Restore it from a copy, or pack it again."
        )

    def _add(self, name: str, size: int, *, regular: bool) -> str:
        path = name.removeprefix("./")
        where, outer = self._container.name, self._container.stat
        limits.check_limit(len(path), limits.MAX_NAME_BYTES, where, "letters in a member's name")
        if not regular or not is_safe_path(path):
            raise self._damaged(f"its member {name!r} is a link, or leads outside it")
        if path in self.files:
            raise self._damaged(f"it holds {name!r} twice")
        limits.check_limit(len(self.files) + 1, limits.MAX_MEMBERS, where, "or more members")
        limits.check_limit(path.count("/"), limits.MAX_FOLDER_DEPTH, where, "levels of folders")
        entry = self.files[path] = Stat(False, size, outer.revision, outer.modified)
        below = path
        while below:
            below, _, last = below.rpartition("/")
            self.folders.setdefault(below, {})[last] = entry
            entry = Stat(is_dir=True)
        return path

    def _list_zip(self) -> None:
        outer = self._container
        self._zip = open_zip(outer.stat.size, outer.fill, outer.name, _READ_AHEAD)
        for info in self._zip.infolist():
            name = member_name(info)
            if not name.endswith("/") and not name.startswith("__MACOSX/"):
                regular = not stat.S_ISLNK(info.external_attr >> 16)
                self._zipped[self._add(name, info.file_size, regular=regular)] = info

    def _unpack_tar(self, stream: BinaryIO) -> None:
        """A compressed tar file can be listed only by expanding all of it."""
        where = self._container.name
        with tarfile.open(fileobj=stream, tarinfo=_bounded_header(where)) as tar:
            rest = cast(BinaryIO, tar.fileobj)
            limits.check_limit(_count_ahead(rest), limits.MAX_MEMBERS, where, "or more members")
            for count, info in enumerate(tar, 1):
                limits.check_limit(count, limits.MAX_MEMBERS, where, "or more members")
                # A hard link, as between two versions of an archive, names an earlier member.
                if info.islnk() and (target := info.linkname.removeprefix("./")) in self.files:
                    path = self._add(info.name, self.files[target].size, regular=True)
                    self._linked[path] = self._linked.get(target, target)
                elif not info.isdir():
                    path = self._add(info.name, info.size, regular=info.isfile())
                    self._copies.get(path, info.size, functools.partial(tar.extractfile, info))
            # tarfile takes a damaged header for the end, and only the end has gzip's checksum.
            rest.seek(tar.offset)
            size = 0
            while padding := rest.read(_READ_AHEAD):
                size += len(padding)
                if padding.strip(b"\0"):
                    raise self._damaged("a member's header cannot be read")
            if not size:
                raise self._damaged("it is truncated")

    def stat(self, path: str) -> Stat:
        if path not in self.files:
            raise FileNotFoundError(errno.ENOENT, "No such member")
        return self.files[path]

    def unpacked(self, path: str) -> Disk:
        size = self.stat(path).size
        if path not in self._zipped:
            return self._copies[self._linked.get(path, path)]
        info = self._zipped[path]
        with self._checking():
            return self._copies.get(path, size, lambda: self._zip.open(info))


_by_revision = functools.lru_cache(maxsize=4)(_Members)
_without_revision = functools.lru_cache(maxsize=4)(_Members)


def forget_without_revision() -> None:
    """Nothing shows that a file without an ETag or a time has changed, so it is fetched anew."""
    _without_revision.cache_clear()


class Inside(ReadOnly):
    def __init__(self, container: Container, path: str) -> None:
        contents = _by_revision if container.stat.revision else _without_revision
        with _opening:
            self._contents, self._path = contents(container), path.strip("/")

    def stat(self) -> Stat:
        if self._path in self._contents.folders:
            return Stat(is_dir=True)
        return self._contents.stat(self._path)

    def list(self) -> dict[str, Stat]:
        return dict(self._contents.folders.get(self._path, {}))

    def walk(self) -> dict[str, Stat]:
        prefix = f"{self._path}/".removeprefix("/")
        files = self._contents.files.items()
        return {name.removeprefix(prefix): file for name, file in files if name.startswith(prefix)}

    def read(self) -> bytes:
        return self._contents.unpacked(self._path).read()

    def read_into(self, offset: int, buffer: memoryview) -> int:
        return self._contents.unpacked(self._path).read_into(offset, buffer)
