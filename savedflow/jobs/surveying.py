"""The status of many bases."""

import functools
from datetime import timedelta

from savedflow.releases.durations import parse_duration
from savedflow.releases.status import Status, look_at_place, survey
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions


def status(
    *bases: LocationLike,
    max_age: str | float | timedelta | None = None,
    storage_options: StorageOptions | None = None,
) -> Status:
    """What each base serves, how old that is, and its last refusal.

    Each of ``bases`` may also be a folder of bases. One that cannot be read has its ``error`` in
    the result. One with no new version for ``max_age``, in seconds or as in ``"1d"``, is ``stale``.
    """
    if not bases:
        raise InvalidArgumentError("Give at least one base, or a folder of bases.")
    seconds = age_limit(max_age, "`max_age`")
    places = (Location.of(base, storage_options) for base in bases)
    return survey([functools.partial(look_at_place, place, seconds) for place in places])


def age_limit(given: str | float | timedelta | None, name: str) -> float | None:
    if given is None:
        return None
    try:
        length = parse_duration(given.total_seconds() if isinstance(given, timedelta) else given)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{name} cannot be {given!r}. {error}") from None
    return length.total_seconds()
