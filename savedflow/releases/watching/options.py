"""What the caller chose for a watch."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from savedflow.releases.watching.naming import compile_pattern
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.steps.request import Request

Policy: TypeAlias = Literal["latest", "all"]
Order: TypeAlias = Literal["auto", "step", "time"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Watching(Request):
    """Which checkpoints a watcher takes, and when.

    Args:
        policy: Of several new checkpoints, take only the ``"latest"``, or ``"all"`` in order.
        pattern: Take only these, as in ``"ckpt-{step}"``. ``*`` stands for any part of a name.
        order: By ``"step"``, by ``"time"``, or by step for those that have one.
        settle: Seconds for which a file must have been left alone to count as finished.
        interval: Seconds between polls.
        answers_timeout: Seconds to wait for a checkpoint's answers, where they are expected.
        retry: Try again the checkpoints that were refused before this watch began.
    """

    policy: Policy = "latest"
    pattern: str | None = None
    order: Order = "auto"
    settle: float = 2.0
    interval: float = 5.0
    answers_timeout: float = 300.0
    retry: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("settle", "interval", "answers_timeout"):
            value = getattr(self, name)
            if value < 0 or not math.isfinite(value):
                raise InvalidArgumentError(f"`{name}` must be 0 or more seconds, not {value!r}.")
        if self.pattern is not None:
            compile_pattern(self.pattern)
