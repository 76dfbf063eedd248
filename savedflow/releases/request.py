"""What a user asks of a publication."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, TypeAlias

from savedflow.releases.options import Gates, Retention, as_metrics
from savedflow.serializer.arguments import check_count
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.location import Location
from savedflow.steps.request import Changing, Json, Opening, OptionalPlace, Place, Reporting

ChosenGates: TypeAlias = Annotated[Gates | Any, Gates | Json | None]


@dataclass(frozen=True, kw_only=True, repr=False)
class Releasing(Opening, Changing):
    """
    Args:
        gates: Examples, your own checks, waivers, and whether answers are required.
        metrics: Recorded with each version, beside those that checks return.
        keep: How many versions stay, or a ``Retention``. By default, all.
        archive: A folder outside the base path that also gets each version, in the Zarr layout.
    """

    gates: ChosenGates = None
    metrics: Annotated[dict[str, float] | Any, Mapping[Any, Any] | None] = None
    keep: Annotated[Retention | Any | None, int | Retention | Json | None] = None
    archive: OptionalPlace = None

    def __post_init__(self) -> None:
        self._unset_if_empty("gates", "metrics")
        super().__post_init__()
        object.__setattr__(self, "metrics", as_metrics(self.metrics))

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
