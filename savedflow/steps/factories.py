"""Building a model from ``package.module:function`` or ``path/to/file.py:function``."""

import contextlib
import importlib
import importlib.util
import operator
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from savedflow.serializer.errors import InvalidArgumentError, NotFoundError, SavedflowError
from savedflow.serializer.storage.files import hash_bytes

Factory = str | Callable[[], Any]

_AS_A_SCRIPT = '. Put what only its script should run under `if __name__ == "__main__":`.'


def build_model(factory: Factory) -> tuple[Any, Any]:
    """The model and its signatures, which the factory may return too, as a pair."""
    with users_code(f"The factory {getattr(factory, '__name__', factory)}"):
        built = (find_function(factory) if isinstance(factory, str) else factory)()
    return built if isinstance(built, tuple) and len(built) == 2 else (built, None)


@contextlib.contextmanager
def users_code(subject: str) -> Iterator[None]:
    """Says where it failed, in place of a traceback."""
    try:
        yield
    except SavedflowError:
        raise
    except (Exception, SystemExit) as error:  # the user's own code, which can raise anything
        last = traceback.extract_tb(error.__traceback__)[-1]
        hint = _AS_A_SCRIPT if isinstance(error, SystemExit) else ""
        raise InvalidArgumentError(
            f"{subject} failed at {last.filename}, line "
            f"{last.lineno}, with {type(error).__name__}: {error}{hint}"
        ) from error


def split_name(factory: str) -> tuple[str, str]:
    """The module or file, and the function in it."""
    place, _, name = factory.rpartition(":")
    if not place or not name:
        raise InvalidArgumentError(
            f"{factory!r} names no function. Write it as "
            "package.module:function or path/to/file.py:function."
        )
    return place, name


def find_function(factory: str) -> Callable[..., Any]:
    place, name = split_name(factory)
    module = _import_file(place) if place.endswith(".py") else _import_module(place)
    try:
        found: Callable[[], Any] = operator.attrgetter(name)(module)
    except AttributeError:
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        raise InvalidArgumentError(
            f"{place} has no {name!r}. It defines: {', '.join(own) or 'nothing'}."
        ) from None
    if not callable(found):
        raise InvalidArgumentError(f"{factory} is not a function. Name one.")
    return found


def _import_module(name: str) -> ModuleType:
    _search(os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise NotFoundError(
            f"There is no module {name!r}, here or installed. For a file, write its path with .py."
        ) from error


def _import_file(text: str) -> ModuleType:
    path = Path(text).expanduser().resolve()
    name = f"savedflow_factory_{hash_bytes(bytes(path))[:4].hex()}"  # shadows no other module
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise NotFoundError(f"{path} does not exist. Check the path.")
    _search(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search(folder: str) -> None:
    """The user's code imports its neighbours, as it would when run as a script."""
    if folder not in sys.path:
        sys.path.insert(0, folder)
