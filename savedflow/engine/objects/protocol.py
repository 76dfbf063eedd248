"""The saver protocol: how an object of any class describes itself, and how it comes back."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from savedflow.serializer.errors import InvalidArgumentError, TracingError
from savedflow.serializer.options import TraceOptions


@dataclass(frozen=True, eq=False)
class Description:
    """What a saver says about one object.

    Attributes:
        identifier: Names the kind of object in the file, and picks its reviver.
        metadata: Anything that is JSON.
        children: Objects to save under these names, besides those in the object's attributes.
        functions: Traced functions to save under these names.
    """

    identifier: str
    metadata: Any = None
    children: Mapping[str, Any] = field(default_factory=dict)
    functions: Mapping[str, Any] = field(default_factory=dict)


Saver: TypeAlias = Callable[[Any, "SaveContext"], Description]
Reviver: TypeAlias = Callable[[Any, Mapping[str, Any]], Any]
_S = TypeVar("_S", bound=Saver)
_R = TypeVar("_R", bound=Reviver)

_savers: dict[type, Saver] = {}
_revivers: dict[str, Reviver] = {}


def register_saver(cls: type) -> Callable[[_S], _S]:
    """Make the decorated ``saver(obj, context)`` describe ``cls`` and its subclasses."""
    if not isinstance(cls, type):
        raise InvalidArgumentError("register_saver takes a class: write @register_saver(MyClass).")

    def register(saver: _S) -> _S:
        _savers[cls] = saver
        return saver

    return register


def register_reviver(identifier: str) -> Callable[[_R], _R]:
    """Make the decorated ``reviver(metadata, children)`` rebuild objects with this identifier."""
    if not isinstance(identifier, str):
        raise InvalidArgumentError(
            'register_reviver takes the saver\'s identifier: write @register_reviver("my.Class").'
        )

    def register(reviver: _R) -> _R:
        _revivers[identifier] = reviver
        return reviver

    return register


def saver_for(cls: type) -> Saver | None:
    return next((_savers[base] for base in cls.__mro__ if base in _savers), None)


def reviver_for(identifier: str) -> Reviver | None:
    return _revivers.get(identifier)


class SaveContext:
    """One save: its options, and a cache by which each object is described once."""

    def __init__(self, options: TraceOptions) -> None:
        self.options = options
        self._described: dict[int, tuple[object, Description]] = {}  # the object keeps its id

    def describe(self, obj: object, path: str = "root") -> Description | None:
        """What the saver of ``obj`` says, or ``None`` without one. ``path`` is for messages."""
        if id(obj) not in self._described:
            saver = saver_for(type(obj))
            if saver is None:
                return None
            self._described[id(obj)] = obj, _checked(saver(obj, self), path)
        return self._described[id(obj)][1]


def _checked(description: object, path: str) -> Description:
    if not isinstance(description, Description) or not isinstance(description.identifier, str):
        raise TracingError(
            f"The saver of {path} returned {type(description).__name__}. "
            "Return a Description with a string as its identifier."
        )
    try:
        json.dumps(description.metadata)
    except (TypeError, ValueError, RecursionError) as error:
        raise TracingError(
            f"The metadata of {path} is not JSON: {error}. Use only dicts, lists, strings, "
            "numbers, booleans and None, and give arrays to the saver's children as Variables."
        ) from error
    names = [*description.children, *description.functions]
    if len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
        raise TracingError(
            f"The saver of {path} names its children and functions {names}. "
            "Give each a string of its own."
        )
    return description
