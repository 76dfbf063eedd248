"""Collecting items: by their keys, by following their links, or from within containers."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

_K = TypeVar("_K")
_T = TypeVar("_T")


def grouped(pairs: Iterable[tuple[_K, _T]]) -> defaultdict[_K, list[_T]]:
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return groups


def reachable(
    roots: Iterable[_T],
    links: Callable[[_T], Iterable[_T]],
    key: Callable[[_T], Hashable] = lambda item: item,
) -> Iterator[_T]:
    """``roots`` and all that they lead to, breadth first, and once for each ``key``."""
    queue, seen = list(roots), set()
    for item in queue:
        if key(item) not in seen:
            seen.add(key(item))
            yield item
            queue += links(item)


def map_items(change: Callable[[Any], Any], value: Any) -> Any:
    """A list, tuple or dict with each of its own items changed. Anything else stays as it is."""
    if isinstance(value, dict):
        return {key: change(item) for key, item in value.items()}
    return type(value)(map(change, value)) if isinstance(value, list | tuple) else value
