"""Reach a framework's private names, any of which another release may lack."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from savedflow.serializer.errors import UnsupportedError


class FrameworkVersionError(UnsupportedError):
    """The installed release of a framework is too old, or lacks a private name."""


@dataclass(frozen=True)
class PrivateNames:
    """Each name is looked up when it is used, so a missing one spoils only what needs it."""

    package: str
    tested: str

    def find(self, path: str) -> Any:
        """What ``module:name`` stands for, where the module is given from below the package."""
        try:
            return pkgutil.resolve_name(f"{self.package}.{path}")
        except (ImportError, AttributeError) as error:
            raise self._missing(path) from error

    def function(self, path: str) -> Callable[..., Any]:
        return lambda *args: self._call(path, self.find(path), args)

    def getter(self, name: str) -> Callable[[Any], Any]:
        def get(owner: Any) -> Any:
            try:
                return getattr(owner, name)
            except AttributeError as error:
                raise self._missing(f"{type(owner).__name__}.{name}") from error

        return get

    def method(self, name: str) -> Callable[..., Any]:
        return lambda owner, *args: self._call(name, self.getter(name)(owner), args)

    def setter(self, name: str) -> Callable[[Any, Any], None]:
        def put(owner: Any, value: Any) -> None:
            self.getter(name)(owner)  # setting one that has been renamed would do nothing
            setattr(owner, name, value)

        return put

    def _call(self, name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """A function whose parameters have changed is as good as missing."""
        try:
            return function(*args)
        except TypeError as error:
            if _accepts(function, args):
                raise
            raise self._missing(f"{name} that takes {len(args)} arguments") from error

    def _missing(self, name: str) -> FrameworkVersionError:
        return FrameworkVersionError(
            f"{self.package} {sys.modules[self.package].__version__} has no {name}, which "
            f"savedflow needs for this. Install a version of {self.package} from {self.tested}."
        )


def _accepts(function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)  # a compiled function may not tell
    return True
