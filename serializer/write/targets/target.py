"""What ``commit`` needs from a destination."""

from typing import Protocol

from savedflow.serializer.snapshot import Layout
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.staging import Staging


class Target(Protocol):
    """One run's claim on a destination. Every method is safe to repeat."""

    @property
    def layout(self) -> Layout: ...

    @property
    def destination(self) -> Location: ...

    @property
    def staging(self) -> Staging: ...

    @property
    def id(self) -> str: ...

    def committed(self) -> bool:
        """Whether an earlier attempt of this run has made the model visible."""

    def commit(self, manifest: bytes) -> None:
        """Make the staged model, which is whole and has this manifest, the destination's."""

    def tidy(self) -> None:
        """After the commit, remove what the new model replaces."""

    def abandon(self, *, resumable: bool) -> None:
        """After a failure, remove what this run wrote, unless a model or a rerun needs it."""
