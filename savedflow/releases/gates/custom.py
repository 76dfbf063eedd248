"""The user's own gates, and what they are handed."""

import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from savedflow.releases.contents import Contents
from savedflow.releases.options import Check, as_metrics
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.options import Runtime
from savedflow.serializer.storage.location import Location
from savedflow.steps.factories import find_function


class Version:
    """A stored version.

    Attributes:
        location: Its folder, as a server loads it. Do not write there.
        metrics: Those recorded for it so far.
    """

    location: Location
    metrics: Mapping[str, float]

    def __init__(
        self, location: Location, contents: Contents, runtime: Runtime, metrics: Mapping[str, float]
    ) -> None:
        self.location, self.metrics = location, metrics
        self._contents, self._runtime = contents, runtime

    @functools.cached_property
    def model(self) -> Any:
        """What ``savedflow.load`` gives, on the gates' runtime."""
        return self._contents.load(self._runtime)


class Candidate:
    """What a check is called with. ``location``, ``model`` and ``metrics`` are the staged one's.

    ``version`` is its number, which it does not have yet while it is being published.
    """

    location: Location
    metrics: Mapping[str, float]
    step: int | None
    version: int | None

    def __init__(
        self,
        staged: Version,
        step: int | None,
        live: Callable[[], Version | None],
        version: int | None = None,
    ) -> None:
        self.location, self.metrics, self.step = staged.location, staged.metrics, step
        self._staged, self._live, self.version = staged, live, version

    @property
    def model(self) -> Any:
        return self._staged.model

    @property
    def live(self) -> Version | None:
        """The live version, if any. A check that uses it runs again if it changes meanwhile."""
        return self._live()


def run_check(name: str, check: Check, candidate: Candidate) -> dict[str, float] | None:
    """The check's metrics, or ``None`` if it said no."""
    result = (find_function(check) if isinstance(check, str) else check)(candidate)
    if result is None or isinstance(result, Mapping):
        return as_metrics(result or {})
    value = np.asarray(None if isinstance(result, list | tuple) else result)
    if value.size != 1 or value.dtype.kind in "OSU":
        if not isinstance(result, numbers.Number):
            raise InvalidArgumentError(
                f"It returned a {type(result).__name__}, which is no answer. Return True or "
                "False, a number, a dict of metrics, or nothing."
            )
    elif value.dtype == bool:
        return {} if value.item() else None
    return as_metrics({name: value.item()})
