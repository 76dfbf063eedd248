"""What a user asks of a base: a publication, a promotion, a rollback, a pin or a mirror."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, TypeAlias

from savedflow.releases.causes import Cause, local_actor
from savedflow.releases.labels import check_label
from savedflow.releases.options import Gates, Retention, as_metrics
from savedflow.releases.servers.table import ServerName
from savedflow.serializer.arguments import check_count
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.location import Location
from savedflow.steps.request import Changing, Json, Opening, OptionalPlace, Place, Reporting

ChosenGates: TypeAlias = Annotated[Gates | Any, Gates | Json | None]


@dataclass(frozen=True, kw_only=True, repr=False)
class Recorded(Changing):
    """
    Args:
        reason: Why, for the base's history.
        actor: Who, for the base's history. By default the user and host, or the flow run.
    """

    reason: str | None = None
    actor: str | None = None

    @property
    def cause(self) -> Cause:
        return Cause(self.actor or local_actor(), self.reason or "")


@dataclass(frozen=True, kw_only=True, repr=False)
class Releasing(Opening, Recorded):
    """
    Args:
        server: With ``"triton"``, the base is one model of a repository, and a SavedModel is
            translated to ONNX. A base keeps the server of its first publish.
        signature: The one to translate for Triton, if not the only one or ``serving_default``.
        gates: Examples, your own checks, waivers, and whether answers are required.
        metrics: Recorded with each version, beside those that checks return.
        keep: How many versions stay, or a ``Retention``. By default, all.
        archive: A folder outside the base path that also gets each version, in the Zarr layout.
        label: Compare with this label's version instead of the highest, and then move the label.
        move_label: With ``False``, only compare with ``label``, and leave it where it is.
        link: On a disk, share unchanged files between versions by hard links. They then share
            any later damage too.
    """

    server: ServerName | None = None
    signature: str | None = None
    gates: ChosenGates = None
    metrics: Annotated[dict[str, float] | Any, Mapping[Any, Any] | None] = None
    keep: Annotated[Retention | Any | None, int | Retention | Json | None] = None
    archive: OptionalPlace = None
    label: str | None = None
    move_label: bool = True
    link: bool = False

    def __post_init__(self) -> None:
        self._unset_if_empty("server", "signature", "gates", "metrics")
        super().__post_init__()
        object.__setattr__(self, "metrics", as_metrics(self.metrics))
        if self.label is not None:
            check_label(self.label)

    def check_archive(self, base: Location) -> None:
        if self.archive and (base.contains(self.archive) or self.archive.contains(base)):
            raise InvalidArgumentError(
                f"The archive {self.archive} and the base path {base} overlap, so the server "
                "would list every chunk. Choose a folder beside the base path."
            )


@dataclass(frozen=True, repr=False)
class PublishRequest(Releasing, Reporting):
    """
    Args:
        source: What ``convert`` takes, or a live model.
        base: The server's base path: a folder of numbered versions.
        step: The checkpoint's training step. A lower one never replaces a higher one.
        written: When the checkpoint was written, in Unix seconds, to order those of equal step.
        force: Publish even what is already there, withdrawn, or older. The gates still run.
    """

    source: Annotated[Location | Any, Any]
    base: Place
    _: KW_ONLY
    step: int | None = None
    written: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None:
            check_count(self.step, "`step`", 0)
        if self.written is not None and math.isinf(self.written):
            raise InvalidArgumentError("`written` must be a time in Unix seconds, not infinity.")
        self.check_archive(self.base)

    def __repr__(self) -> str:
        return str(self.base)


@dataclass(frozen=True, repr=False)
class PromoteRequest(Recorded):
    """
    Args:
        base: The base path.
        version: A version's number, or a label that is on it.
        label: The label to move there, such as ``"prod"``. It is made if it is new.
        gates: Examples, your own checks and waivers. ``compatibility`` always runs.
    """

    base: Place
    version: int | str
    label: str
    _: KW_ONLY
    gates: ChosenGates = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_label(self.label)
        if isinstance(self.version, str) and self.version.isdecimal():
            object.__setattr__(self, "version", int(self.version))
        if not isinstance(self.version, str):
            check_count(self.version, "A version", 0)


@dataclass(frozen=True, repr=False)
class RollbackRequest(Recorded):
    """
    Args:
        base: The server's base path.
        to: The version to make live. By default, the one before the live one.
        label: Only return this label to where it was, or to ``to``, and delete nothing.
    """

    base: Place
    _: KW_ONLY
    to: int | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.to is not None:
            check_count(self.to, "`to`", 0)
        if self.label is not None:
            check_label(self.label)


@dataclass(frozen=True, repr=False)
class PinRequest(Recorded):
    """
    Args:
        base: The base path.
        version: The version's number.
        pinned: With ``False``, retention and rollbacks may remove it again.
    """

    base: Place
    version: int
    _: KW_ONLY
    pinned: bool = True

    def __post_init__(self) -> None:
        check_count(self.version, "A version", 0)
        super().__post_init__()


@dataclass(frozen=True, repr=False)
class SyncRequest(Reporting):
    """
    Args:
        base: A base path, or a folder of them. It is only read.
        folder: The local folder that the server polls. Each of several bases gets one in it.
        label: Make this label's version the highest in the folder, even if that is a step back.
        server: The server's REST address, which is then asked whether it has loaded the version.
            The model is named as its folder is, unless the address ends in ``/v1/models/NAME``.
        server_timeout: Seconds that the server may take to load a version.
        link: Share unchanged files between versions by hard links. They then share any later
            damage too.
    """

    base: Place
    folder: Place
    _: KW_ONLY
    label: str | None = None
    server: str | None = None
    server_timeout: float = 120.0
    link: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label is not None:
            check_label(self.label)
        if not 0 <= self.server_timeout < math.inf:
            raise InvalidArgumentError(
                f"`server_timeout` must be 0 or more seconds, not {self.server_timeout!r}."
            )
