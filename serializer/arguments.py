"""Checking values against their annotations. Errors name a type, as the value may be a secret."""

import collections.abc
import dataclasses
import decimal
import difflib
import functools
import inspect
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np

from savedflow.serializer.errors import InvalidArgumentError

_P = ParamSpec("_P")
_T = TypeVar("_T")

_LISTS = (collections.abc.Sequence, collections.abc.Iterable, tuple)
_WORDS: dict[Any, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    Mapping: "a dict",
    collections.abc.Callable: "a function",
    os.PathLike: "a path",
    type(None): "",
    **dict.fromkeys(_LISTS, "a list"),
}


def wrong_type(name: str, value: object, wanted: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"`{name}` must be {wanted}, not a {type(value).__name__}.")


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence to append, or nothing if ``name`` is no slip of the hand for any choice."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name.lower(), by_lower, 1, 0.75 if len(name) > 3 else 0.66)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def check_count(value: object, what: str, least: int) -> None:
    if not _is_a(value, int) or not least <= int(value) < 2**63:  # type: ignore[call-overload]
        raise InvalidArgumentError(f"{what} must be a whole number from {least}, not {value!r}.")


def checked(name: str, value: Any, annotation: Any) -> Any:
    """``value`` as the annotation has it. A list becomes a tuple, and a lone item a tuple of one.

    A dict stands for a dataclass, since JSON and TOML have nothing else.
    """
    kinds = alternatives(annotation)
    for kind, inner in kinds:
        if kind is Literal:
            if isinstance(value, str) and value in inner:
                return value
        elif kind in _LISTS and value is not None and not isinstance(value, Mapping):
            lone = isinstance(value, str | bytes) or not np.iterable(value)
            return tuple(checked(name, item, inner[0]) for item in ([value] if lone else value))
        elif kind is Mapping and isinstance(value, Mapping) and inner:
            keys, values = (f"each {part} of {name}" for part in ("key", "value"))
            return {
                checked(keys, k, inner[0]): checked(values, v, inner[1]) for k, v in value.items()
            }
        elif dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
            return _from_dict(name, value, kind)
        elif kind is float and isinstance(value, decimal.Decimal) and not value.is_nan():
            return float(value)
        elif kind not in _LISTS and _is_a(value, kind):
            return value
    if choices := [repr(choice) for kind, inner in kinds if kind is Literal for choice in inner]:
        found = repr(value) if isinstance(value, str) else f"a {type(value).__name__}"
        raise InvalidArgumentError(f"`{name}` must be {' or '.join(choices)}, not {found}.")
    words = dict.fromkeys(_WORDS.get(kind, f"a {kind.__name__}") for kind, _ in kinds)
    raise wrong_type(name, value, " or ".join(filter(None, words)))


@functools.cache
def alternatives(annotation: Any) -> tuple[tuple[Any, tuple[Any, ...]], ...]:
    """Each member of a union, or the annotation itself, as its class and its parameters."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return alternatives(inner[1])  # what a request's field takes
    if origin in (typing.Union, types.UnionType):
        return tuple(kind for member in inner for kind in alternatives(member))
    return ((origin or annotation, inner),)


def _is_a(value: object, kind: Any) -> bool:
    """The text ``"false"``, as it comes from a config or the environment, would count as true."""
    if kind is bool:
        return isinstance(value, int | np.bool_)
    if kind is int:
        return isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if kind is float:
        return isinstance(value, numbers.Real) and not math.isnan(value)
    return kind is Any or isinstance(value, kind)


def _from_dict(name: str, given: Mapping[str, Any], kind: Any) -> Any:
    known = {field.name: field.type for field in dataclasses.fields(kind)}
    if unknown := [key for key in given if key not in known]:
        raise InvalidArgumentError(
            f"`{name}` has no key {unknown[0]!r}.{did_you_mean(str(unknown[0]), known)} "
            f"Its keys are: {', '.join(known)}."
        )
    if not given:  # an untouched form; `Retention()` would delete all but one version
        return None
    try:
        return kind(**{key: checked(key, value, known[key]) for key, value in given.items()})
    except TypeError as error:
        raise InvalidArgumentError(f"`{name}` lacks a key that it needs.") from error


def check_fields(options: Any) -> None:
    """For a frozen dataclass' ``__post_init__``. A flag that is ``None`` takes its default."""
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        value = field.default if value is None and field.type is bool else value
        object.__setattr__(options, field.name, checked(field.name, value, field.type))


def checking_options(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For a function that users call, and that takes no request."""
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> _T:
        for name in options.keys() & parameters.keys():
            options[name] = checked(name, options[name], parameters[name].annotation)
        return function(*args, **options)

    return call
