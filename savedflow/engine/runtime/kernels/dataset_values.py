"""What a ``tf.data`` variant holds: a recipe for elements, which runs anew for each iterator."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from savedflow.engine.runtime.cells import content, handle
from savedflow.serializer.dtypes import Array

Element: TypeAlias = Sequence[Array]  # its flat components

INFINITE, UNKNOWN = -1, -2  # as TensorFlow reports them
UNTOLD = -3  # TensorFlow may know it from static shapes, which are not kept here


@dataclass(frozen=True)
class Dataset:
    """``size`` is the number of elements as far as it is known without making them."""

    elements: Callable[[], Iterable[Element]]
    size: int

    def __iter__(self) -> Iterator[Element]:
        return iter(self.elements())

    def size_by(self, rule: Callable[[int], int]) -> int:
        return self.size if self.size < 0 else rule(self.size)


def dataset(elements: Callable[[], Iterable[Element]], size: int = UNKNOWN) -> Array:
    return handle(Dataset(elements, size))


def held(tensor: Array) -> Dataset:
    return content(tensor, Dataset)


def positive(x: Array, name: str) -> int:
    if x.ndim or x <= 0:
        raise ValueError(f"{name} must be a scalar above 0, but is {x.tolist()}")
    return int(x)
