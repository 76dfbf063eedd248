"""Text outside a trace, which meets a ``str`` as traced text does: as its UTF-8 bytes."""

from typing import Any

import numpy as np


def _encoded(other: Any) -> Any:
    return other.encode(errors="surrogateescape") if isinstance(other, str) else other


class Word(np.bytes_):  # type: ignore[misc]
    """Plain bytes never equal a ``str``, so a function would answer differently once saved.

    NumPy would read any other subclass of ``bytes`` as a number.
    """

    __hash__ = bytes.__hash__
    __repr__ = __str__ = bytes.__repr__

    def __eq__(self, other: object) -> bool:
        return bytes.__eq__(self, _encoded(other))

    def __ne__(self, other: object) -> bool:
        return bytes.__ne__(self, _encoded(other))

    def __add__(self, other: Any) -> Any:
        other = _encoded(other)
        return Word(b"".join([self, other])) if isinstance(other, bytes) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Word(_encoded(other)) + self if isinstance(other, str | bytes) else NotImplemented

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        """A pickled result must open where savedflow is not installed."""
        return bytes, (bytes(self),)


def as_words(value: Any) -> Any:
    """An array of text with each item as a ``Word``; anything else as it is."""
    is_text = isinstance(value, np.ndarray) and value.size and isinstance(value.flat[0], bytes)
    if not is_text or value.dtype != object:
        return value
    return np.fromiter(map(Word, value.flat), object, value.size).reshape(value.shape)
