"""What a layer has learned besides weights, and how the Keras callback adds it to their file."""

import functools
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.serializer.arguments import check_fields
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import damaged

# A release that knows no vocabularies lets whatever lies below "_metrics" go unused.
GROUP = "savedflow_vocabularies/_metrics/"

_INDEX = "index"
_SETTINGS = ("chain", "invert", "max_tokens", "padded")


@dataclass(frozen=True, eq=False, repr=False)
class Vocabulary:
    """A table's tokens, or a layer's bin boundaries.

    Attributes:
        chain: The names of the layers around it below the model, and then its own.
        tokens: Bytes or integers, without Keras' special ones. Floats are boundaries.
        values: What each token stands for, usually its id.
        path: The attributes that lead to it, if they are known.
        invert: Whether ids are looked up to find tokens, if that is known.
        padded: Its encoded outputs are ``max_tokens`` wide, whatever its size.
        is_listing: It is the lines of a file, so numbers are text, and special tokens come first.
    """

    chain: tuple[str, ...]
    tokens: Array
    values: Array
    path: str = ""
    invert: bool | None = None
    idf_weights: Array | None = None
    max_tokens: int | None = None
    padded: bool = False
    is_listing: bool = False

    @classmethod
    def of_bins(cls, chain: tuple[str, ...], boundaries: Array) -> "Vocabulary":
        """Each boundary begins a bin, and bin 0 lies below them all."""
        return cls(chain, boundaries.astype(float), np.arange(len(boundaries)) + 1, invert=False)

    @property
    def name(self) -> str:
        return "/".join(self.chain)

    @property
    def is_bins(self) -> bool:
        return self.tokens.dtype.kind == "f"

    @property
    def has_ids(self) -> bool:
        return self.values.dtype.kind == "i"

    @property
    def content(self) -> bytes:
        """Differs for other tokens, and for another order."""
        if not self.tokens.dtype.hasobject:
            return self.tokens.tobytes()
        return _lengths(self.tokens).tobytes() + _joined(self.tokens)

    @functools.cached_property
    def size(self) -> int:
        """How many rows its ids need."""
        return int(self.values.max(initial=0)) + 1 if self.has_ids else len(self.tokens)


@dataclass(frozen=True)
class _Entry:
    chain: Sequence[str]
    first: int
    invert: bool | None
    max_tokens: int | None
    padded: bool

    def __post_init__(self) -> None:
        check_fields(self)


def _lengths(tokens: Array) -> Array:
    return np.fromiter(map(len, tokens.tolist()), np.uint32, len(tokens))


def _joined(tokens: Array) -> bytes:
    """In parts, since ``join`` takes 80 bytes for each item while it works."""
    return b"".join(b"".join(part.tolist()) for part in np.array_split(tokens, 64))


def add_vocabularies(path: str, vocabularies: Sequence[Vocabulary]) -> None:
    """To a local HDF5 file. Text is stored as bytes and lengths, so it may hold anything."""
    import h5py  # slow to import

    index = []
    with h5py.File(path, "r+") as file:
        for number, item in enumerate(vocabularies):
            arrays = {"tokens": item.tokens, "idf_weights": item.idf_weights}
            if item.tokens.dtype.hasobject:
                arrays["tokens"] = np.frombuffer(_joined(item.tokens), np.uint8)
                arrays["lengths"] = _lengths(item.tokens)
            for name, array in arrays.items():
                if array is not None:
                    file[f"{GROUP}{number}/{name}"] = array
            first = item.size - len(item.tokens)
            index.append({"first": first} | {name: getattr(item, name) for name in _SETTINGS})
        file[GROUP + _INDEX] = np.frombuffer(json.dumps(index).encode(), np.uint8)


def read_vocabularies(tensors: Mapping[str, Tensor]) -> list[Vocabulary]:
    """``tensors`` are those below ``GROUP``."""
    arrays = {key.removeprefix(GROUP): read_tensor(key, tensor) for key, tensor in tensors.items()}
    try:
        index = json.loads(arrays[_INDEX].tobytes())
        return [_read(_Entry(**entry), number, arrays) for number, entry in enumerate(index)]
    except (KeyError, TypeError, ValueError, RecursionError, InvalidArgumentError) as error:
        origin = next(iter(tensors.values())).origin
        raise damaged(origin, f"its vocabularies cannot be read ({error!r})") from error


def _read(entry: _Entry, number: int, arrays: Mapping[str, Any]) -> Vocabulary:
    tokens = arrays[f"{number}/tokens"]
    if (lengths := arrays.get(f"{number}/lengths")) is not None:
        data = tokens.tobytes()
        if lengths.dtype != np.uint32 or lengths.sum() != len(data):
            raise ValueError("the tokens differ from their stated lengths")
        tokens = np.fromiter(map(io.BytesIO(data).read, lengths.tolist()), object, len(lengths))
    if not entry.chain:
        raise ValueError("one has no name")
    return Vocabulary(
        tuple(entry.chain),
        tokens,
        np.arange(len(tokens)) + entry.first,
        invert=entry.invert,
        idf_weights=arrays.get(f"{number}/idf_weights"),
        max_tokens=entry.max_tokens,
        padded=entry.padded,
    )
