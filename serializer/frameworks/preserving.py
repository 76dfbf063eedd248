"""Undo what tracing does to the attributes of live objects."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any


@contextlib.contextmanager
def preserved(objects: Iterable[Any]) -> Iterator[None]:
    """Put back each object's attributes, and the items of those that are plain lists and dicts.

    Keras keeps the state of a call in its layers, and tf-keras swaps their methods, losses and
    optimizer while it saves. Neither cleans up after an exception.
    """
    attributes = [vars(item) for item in objects]
    inner = [value for held in attributes for value in held.values() if type(value) in (list, dict)]
    copies = [(container, container.copy()) for container in attributes + inner]
    try:
        yield
    finally:
        for container, before in copies:
            if isinstance(container, list):
                container[:] = before
            else:
                container.update(before)
                for key in container.keys() - before.keys():
                    del container[key]
