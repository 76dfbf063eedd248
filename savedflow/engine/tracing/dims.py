"""Shapes as far as they are known while tracing."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeAlias

from savedflow.serializer.graph.specs import Dims


class Size:
    """An unknown dimension. Axes that hold the same object have the same length."""

    def __repr__(self) -> str:
        return "None"


Dim: TypeAlias = int | Size
Axes: TypeAlias = tuple[Dim, ...]


def known(dims: Iterable[Dim] | None) -> Dims:
    return None if dims is None else tuple(d if isinstance(d, int) else None for d in dims)


def same(dims: Iterable[Dim]) -> Dim:
    """The length of axes that must all be equally long."""
    lengths = list(dims)
    fixed = sorted({d for d in lengths if isinstance(d, int)})
    if len(fixed) > 1:
        raise ValueError(f"axes of lengths {fixed} must be equally long")
    return fixed[0] if fixed else lengths[0]


def broadcast(*shapes: Sequence[Dim]) -> Axes:
    result: list[Dim] = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        lengths = set(column) - {1}
        fixed = [d for d in lengths if isinstance(d, int)]
        if len(fixed) > 1:
            raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(fixed[0] if fixed else Size() if len(lengths) > 1 else next(iter(lengths), 1))
    return tuple(reversed(result))


def either(first: Axes | None, second: Axes | None) -> Axes | None:
    """What is known of an array that has one of two shapes."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else Size() for a, b in zip(first, second, strict=True))
