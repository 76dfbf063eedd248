"""A file or folder on any storage. All of savedflow's storage access goes through here."""

import contextlib
import itertools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import quote, unquote

from savedflow.serializer.arguments import checked
from savedflow.serializer.errors import (
    AccessDeniedError,
    ConflictError,
    InvalidArgumentError,
    NotFoundError,
    SavedflowError,
    StorageError,
    TransientStorageError,
)
from savedflow.serializer.storage import containers, disk, remote, retries, system, transfers
from savedflow.serializer.storage.backend import Backend, Buffer, Sink, Stat, T
from savedflow.serializer.storage.secrets import scrub
from savedflow.serializer.storage.spelling import normalize, shown, split

StorageOptions: TypeAlias = Mapping[str, Any]

_COPY_BYTES = transfers.PARALLEL * transfers.PART_SIZE
_WEB = ("http://", "https://")
_REMEDIES: dict[type[StorageError], str] = {
    NotFoundError: "Check the path.",
    AccessDeniedError: "Check the credentials and permissions.",
    TransientStorageError: "The storage may be busy or unreachable; try again.",
    StorageError: "Check the storage, its free space and the storage options.",
}


class Location:
    """A path or fsspec URL with its storage options. Prints without its credentials.

    A symbolic link that leads out of a model is refused unless ``outside_links`` is set.
    """

    # Slots hide the credentials from serializers that read an object's attributes.
    __slots__ = ("outside_links", "storage_options", "url")

    def __init__(
        self,
        url: str | os.PathLike[str],
        storage_options: StorageOptions | None = None,
        *,
        outside_links: bool = False,
    ) -> None:
        self.url = normalize(url)
        self.storage_options: dict[str, Any]
        self.storage_options = (
            checked("storage_options", storage_options, StorageOptions | None) or {}
        )
        self.outside_links: bool = checked("outside_links", outside_links, bool)

    @classmethod
    def of(cls, value: "LocationLike", storage_options: StorageOptions | None = None) -> "Location":
        """A ``Location`` that has its own options keeps them."""
        if not isinstance(value, Location):
            return cls(value, storage_options)
        options = value.storage_options or storage_options
        return cls(value.url, options, outside_links=value.outside_links)

    def __str__(self) -> str:
        return shown(self.url)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.url == other.url

    def __hash__(self) -> int:
        return hash(self.url)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def name(self) -> str:
        start, path, _ = split(self.url)
        name = path.rpartition("/")[2]
        return unquote(name) if start in _WEB else name

    @property
    def parent(self) -> "Location":
        """The folder above; a root or a bucket is its own parent."""
        if self.is_local:
            return self._at(system.parent(self.url))
        start, path, end = split(self.url)
        above = path.rpartition("/")[0]
        return self._at(start + above + end) if above or end.startswith("::") else self

    def __truediv__(self, name: str) -> "Location":
        start, path, end = split(self.url)
        if start in _WEB:
            name = quote(name)
        elif start and "::" in name:
            raise InvalidArgumentError(
                f"{self} cannot hold {name!r}, since '::' joins two URLs. Rename the file."
            )
        return self._at(f"{start}{path.rstrip('/')}{'/' if path else ''}{name}{end}")

    def resolved(self) -> "Location":
        """The same place, spelt without symbolic links."""
        return self._at(system.real(self.url)) if self.is_local else self

    def contains(self, other: "Location") -> bool:
        """Whether ``other`` is this place or lies below it."""
        start, path, end = split(self.resolved().url)
        other_start, other_path, other_end = split(other.resolved().url)
        if self.is_local and other.is_local and system.lies_within(Path(other_path), Path(path)):
            return True
        above = f"{path.rstrip('/')}/" if path else ""
        return (start, end) == (other_start, other_end) and f"{other_path}/".startswith(above)

    def unpacked(self) -> "Location":
        """The top of the zip or tar file that this names; anything else is returned as it is."""
        containers.forget_without_revision()
        for protocol, suffixes in containers.SUFFIXES.items():
            if self.name.lower().endswith(suffixes) and (stat := self.stat()) and not stat.is_dir:
                return self._at(f"{protocol}://::{self.url}")
        return self

    def stat(self) -> Stat | None:
        with contextlib.suppress(NotFoundError):
            return self._run("look at", lambda backend: backend.stat())
        return None

    def list(self) -> dict[str, Stat]:
        """The folder's files and folders by name; nothing if it is no folder."""
        with contextlib.suppress(NotFoundError):
            return self._run("list", lambda backend: backend.list())
        return {}

    def walk(self, entering: Callable[[str], object] = lambda _: None) -> dict[str, Stat]:
        """Every file below the folder, by relative path. ``entering`` sees linked folders."""

        def attempt(backend: Backend) -> dict[str, Stat]:
            return backend.walk(entering) if isinstance(backend, disk.Disk) else backend.walk()

        with contextlib.suppress(NotFoundError):
            return self._run("list", attempt)
        return {}

    def read(self) -> bytes:
        return self._run("read", lambda backend: backend.read())

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill ``buffer`` from ``offset``; the count returned is short at the end of the file."""
        return self._run("read", lambda backend: backend.read_into(offset, buffer))

    def write(self, data: Buffer, *, durable: bool = False) -> None:
        self.stream(lambda sink: sink(data), durable=durable)

    def stream(self, fill: Callable[[Sink], T], *, durable: bool = False) -> T:
        """Write what ``fill`` hands to its sink. A retry calls ``fill`` again from the start."""
        return self._run("write", lambda backend: backend.write(fill, durable))

    def create(self, data: bytes, *, durable: bool = False) -> bool:
        """Write the file whole, unless it exists. Of rival writers, one gets ``True``."""

        def attempt(backend: Backend) -> bool:
            try:
                backend.create(data, durable)
            except FileExistsError:
                return False
            return True

        return self._run("create", attempt)

    def copy_from(self, source: "Location", *, durable: bool = False, link: bool = True) -> None:
        """Copy a file: by a link on a disk, on the server within one store, else through us.

        Without ``link``, a disk makes a clone, and fails unless it ``can_clone``.
        """

        def pump(sink: Sink) -> None:
            size = source._run("read", lambda backend: backend.stat()).size
            buffer, offset = memoryview(bytearray(min(size, _COPY_BYTES))), 0
            while count := source.read_into(offset, buffer[: size - offset]):
                sink(buffer[:count])
                offset += count
            if offset < size:
                raise ConflictError(f"{source} was changed while it was being copied. Try again.")

        def attempt(backend: Backend) -> None:
            if self.is_local and source.is_local:
                disk.copy(Path(source.url), Path(self.url), durable, link)
            elif not (
                isinstance(backend, remote.Remote)
                and self._shares_store(source)
                and backend.copy_from(remote.connect(source.url, source.storage_options))
            ):
                backend.write(pump, durable)

        self._run(f"copy {source} to", attempt)

    def can_clone(self) -> bool:
        """Whether files in this folder can share their blocks and still change apart."""
        return self.is_local and system.can_clone(Path(self.url))

    def checks_uploads(self) -> bool:
        """Whether bytes that change on their way here make the write fail."""
        return self._run("look at", lambda b: not isinstance(b, remote.Remote) or b.checks_uploads)

    def rename_to(self, target: "Location") -> bool:
        """Move a file or folder in one step; ``False`` if the storage cannot."""

        attempts = itertools.count()

        def attempt(_: Backend) -> bool:
            if next(attempts) and not os.path.lexists(self.url) and os.path.lexists(target.url):
                return True  # only the reply was lost, as happens on NFS
            return disk.rename(Path(self.url), Path(target.url))

        return self.is_local and target._run(f"rename {self} to", attempt)

    def sync(self, *, tree: bool = False) -> None:
        """On a disk, make a file or a folder's entries (with ``tree``, all below it) last."""
        if self.is_local:
            sync = disk.sync_tree if tree else system.sync
            self._run("sync", lambda _: sync(Path(self.url)))

    def remove(self) -> None:
        with contextlib.suppress(NotFoundError):
            self._run("remove", lambda backend: backend.remove())

    def remove_if_empty(self) -> None:
        """Disks, and buckets with a hierarchical namespace, keep a folder after its last file."""
        with contextlib.suppress(NotFoundError):
            self._run("remove", lambda backend: backend.remove_if_empty())

    def remove_tree(self) -> None:
        with contextlib.suppress(NotFoundError):
            self._run("remove", lambda backend: backend.remove_tree())

    def _at(self, url: str) -> "Location":
        other = Location.__new__(Location)
        other.url, other.storage_options = url, self.storage_options
        other.outside_links = self.outside_links
        return other

    def _backend(self) -> Backend:
        if self.is_local:
            return disk.Disk(Path(self.url))
        start, path, end = split(self.url)
        if start in _WEB:
            from savedflow.serializer.storage.web import Web  # imports requests

            return Web(self.url, self.storage_options)
        if (protocol := start.removesuffix("://")) in containers.SUFFIXES and end:
            return containers.Inside(self._container(protocol, end.removeprefix("::")), path)
        return remote.connect(self.url, self.storage_options)

    def _container(self, protocol: str, url: str) -> containers.Container:
        # fsspec keys the options of a chained URL by protocol; plain ones are accepted too.
        options = self.storage_options.get(url.partition("://")[0], self.storage_options)
        outer = Location(url, options)
        backend = outer._backend()
        address = repr((outer.url, options))
        return containers.Container(protocol, str(outer), address, backend.stat(), backend)

    def _shares_store(self, other: "Location") -> bool:
        """Equal paths can name different files when the endpoints or accounts differ."""
        (start, path, end), (other_start, other_path, other_end) = map(split, (self.url, other.url))
        accounts = {text.partition("/")[0].partition("@")[2] for text in (path, other_path)}
        same_driver = (start, end) == (other_start, other_end) and len(accounts) == 1
        return same_driver and self.storage_options == other.storage_options

    def _run(self, verb: str, operation: Callable[[Backend], T]) -> T:
        def attempt() -> T:
            try:
                return operation(self._backend())
            except SavedflowError:
                raise
            except Exception as error:
                kind = retries.classify(error)
                detail = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            # Raised out here so that the driver's error, which may quote a secret, is not chained.
            detail = scrub(detail, self.url, self.storage_options).rstrip(".")
            raise kind(f"Cannot {verb} {self}: {detail}. {_REMEDIES[kind]}")

        return retries.retry_operation(attempt)


LocationLike: TypeAlias = str | os.PathLike[str] | Location
