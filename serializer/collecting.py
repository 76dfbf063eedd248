"""Collecting items by their keys, or by following their links."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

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
