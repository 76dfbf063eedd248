"""What a store must offer. ``Location`` adds retries and clear errors on top."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn, Protocol, TypeAlias, TypeVar

from savedflow.serializer import limits
from savedflow.serializer.errors import InvalidArgumentError

Buffer: TypeAlias = bytes | bytearray | memoryview
Sink: TypeAlias = Callable[[Buffer], object]
T = TypeVar("T")


@dataclass(frozen=True)
class Stat:
    """``revision`` changes whenever the file is rewritten; ``modified`` is Unix time, if known.

    A copy can set ``modified`` to anything. It cannot set ``touched``, which only a disk has: the
    time of the last change to the file or to its name, links or permissions.

    A revision that ``is_etag`` comes from a store that guards its bytes. Any other is made of a
    time, which damage leaves as it was.
    """

    is_dir: bool
    size: int = 0
    revision: str = ""
    modified: float | None = None
    touched: float | None = field(default=None, compare=False)
    is_etag: bool = field(default=False, compare=False)


class Backend(Protocol):
    """Operations on one path. A missing path raises ``FileNotFoundError``."""

    def stat(self) -> Stat: ...

    def list(self) -> dict[str, Stat]: ...

    def walk(self) -> dict[str, Stat]: ...

    def read_into(self, offset: int, buffer: memoryview) -> int: ...

    def read(self) -> bytes: ...

    def write(self, fill: Callable[[Sink], T], durable: bool) -> T: ...

    def create(self, data: bytes, durable: bool) -> None: ...

    def remove(self) -> None: ...

    def remove_if_empty(self) -> None: ...

    def remove_tree(self) -> None: ...


class ReadOnly:
    def _refuse(self, *_: object) -> NoReturn:
        raise InvalidArgumentError(
            "A web server, a zip file and a tar file can only be read. "
            "Write to a folder or a bucket instead."
        )

    write = create = remove = remove_if_empty = remove_tree = _refuse


def is_safe_path(path: str) -> bool:
    """Whether ``path`` stays below the folder that it is joined to, on any storage."""
    parts = path.replace("\\", "/").split("/")
    return not ({"", ".", ".."} & set(parts) or "\0" in path or path[1:3] in (":/", ":\\"))


def walk_by_listing(listing: Callable[[str], dict[str, Stat]]) -> dict[str, Stat]:
    """Every file by relative path, given the listing of each folder by relative path."""
    found, pending = {}, [""]
    while pending:
        folder = pending.pop()
        if folder.count("/") >= limits.MAX_FOLDER_DEPTH:
            raise OSError(errno.ELOOP, f"its folders nest over {limits.MAX_FOLDER_DEPTH} deep")
        for name, entry in listing(folder).items():
            path = f"{folder}/{name}".removeprefix("/")
            if entry.is_dir:
                pending.append(path)
            else:
                found[path] = entry
    return found
