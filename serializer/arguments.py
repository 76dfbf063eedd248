"""Refusing arguments of the wrong type. Only the type is named, as a value may be a secret."""

from collections.abc import Mapping

import numpy as np

from savedflow.serializer.errors import InvalidArgumentError


def wrong_type(name: str, value: object, wanted: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"`{name}` must be {wanted}, not a {type(value).__name__}.")


def check_flags(**flags: object) -> None:
    """The text ``"false"``, as it comes from a config or the environment, would count as true."""
    for name, value in flags.items():
        if not isinstance(value, int | np.bool_):
            raise wrong_type(name, value, "True or False")


def check_mappings(**mappings: object) -> None:
    for name, value in mappings.items():
        if not isinstance(value, Mapping | None):
            raise wrong_type(name, value, "a dict")
