"""Lengths of time, as people write and read them."""

import re
from datetime import timedelta

from savedflow.serializer.errors import InvalidArgumentError

_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


def parse_duration(value: object) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd]?)", str(value).strip())
    if not found or not float(found[1]):
        raise InvalidArgumentError(
            'Give seconds above 0, or a length such as "30s", "10m", "6h" or "1d".'
        )
    unit = next(seconds for name, seconds in _UNITS.items() if name[0] == (found[2] or "s"))
    if float(found[1]) * unit > 366 * _UNITS["day"]:
        raise InvalidArgumentError("Give at most a year.")
    return timedelta(seconds=float(found[1]) * unit)


def in_words(length: timedelta) -> str:
    """Exactly, in the largest unit that allows it: "1 day", "90 minutes"."""
    seconds = length.total_seconds()
    unit = next((name for name, size in _UNITS.items() if seconds % size == 0), "second")
    return counted(seconds / _UNITS[unit], unit)


def roughly(seconds: float) -> str:
    """Rounded down, in the largest unit of which there are two: "47 hours", "2 days"."""
    unit = next((name for name, size in _UNITS.items() if seconds >= 2 * size), "second")
    return counted(seconds // _UNITS[unit], unit)


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"
