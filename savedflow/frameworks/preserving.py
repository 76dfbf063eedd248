"""Undo what tracing does to the attributes of live objects."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any


@contextlib.contextmanager
def preserved(objects: Iterable[Any]) -> Iterator[None]:
    """Put back each object's attributes, and the items of those that are lists, sets and dicts.

    Keras keeps the state of a call in its layers, and tf-keras swaps their methods, losses and
    optimizer while it saves. Neither cleans up after an exception. The methods of the built-in
    types are used because Keras' subclasses of them track whatever is put in.
    """
    attributes = [vars(item) for item in objects]
    values = [value for held in attributes for value in held.values()]
    dicts = [(held, held.copy()) for held in attributes + values if type(held) is dict]
    lists = [(held, list.copy(held)) for held in values if issubclass(type(held), list)]
    sets = [(held, set.copy(held)) for held in values if issubclass(type(held), set)]
    try:
        yield
    finally:
        for held, before in dicts:
            held.update(before)
            for key in held.keys() - before.keys():
                del held[key]
        for sequence, items in lists:
            list.__setitem__(sequence, slice(None), items)
        for group, members in sets:
            set.clear(group)
            set.update(group, members)
