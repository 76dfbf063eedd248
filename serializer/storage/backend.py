"""What a store must offer. ``Location`` adds retries and clear errors on top."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

Buffer: TypeAlias = bytes | bytearray | memoryview
Sink: TypeAlias = Callable[[Buffer], object]
T = TypeVar("T")


@dataclass(frozen=True)
class Stat:
    """``stamp`` changes whenever the file is rewritten; ``modified`` is Unix time, if known."""

    is_dir: bool
    size: int = 0
    stamp: str = ""
    modified: float | None = None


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

    def remove_tree(self) -> None: ...
