"""``torch.distributed.checkpoint``: a pickled index, and each rank's boxes of the tensors.

Each box is a range of a rank's file, and holds all that ``torch.save`` writes for one tensor.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

from savedflow.serializer import limits
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile
from savedflow.serializer.formats.checkpoints.pytorch.pickles import Call, Global, Pickles
from savedflow.serializer.formats.checkpoints.pytorch.saved import read_saved
from savedflow.serializer.formats.checkpoints.pytorch.trees import STEP_KEYS, stated_step
from savedflow.serializer.formats.checkpoints.pytorch.views import dtype_of, is_tensor
from savedflow.serializer.formats.checkpoints.shards import open_shard
from savedflow.serializer.formats.savedmodel.bundle.partitions import (
    Box,
    PartitionedTensor,
    check_tiling,
)
from savedflow.serializer.formats.tensors.ranges import FileRange, check_name, checked_shape
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import File

Shape = tuple[int, ...]


def open_distributed(file: File, sibling: Sibling) -> WeightFile:
    match Pickles(file).load():
        case Call(
            state={"state_dict_metadata": dict(items), "storage_data": dict(places)} as state
        ):
            limits.check_limit(len(places), limits.MAX_TENSORS, file.name, "parts of tensors")
            index = _Index(file, sibling, places)
        case _:
            raise file.damaged("it is not the index of a distributed checkpoint")
    tensors: dict[str, Tensor] = {}
    steps = {}
    for name, item in items.items():
        if not isinstance(name, str) or not isinstance(item, Call):
            raise file.damaged("one of its entries has no name or no kind")
        if item.name.endswith(".BytesStorageMetadata"):
            if name in STEP_KEYS:
                steps[name] = read_saved(index.range_of(name, ())).root
        elif (key := _key(name, state.get("planner_data"), file)) in tensors:
            raise file.damaged(f"it lists {key!r} twice")
        else:
            tensors[key] = index.tensor(name, item)
    has_checksums = bool(index.parts) and read_saved(index.parts[0].file).has_checksums
    return WeightFile(tensors, step=stated_step(steps), has_checksums=has_checksums)


def _key(name: str, paths: Any, file: File) -> str:
    """``name`` joins the containers' keys by dots, which parameters' names have too."""
    check_name(name, file)
    path = paths.get(name) if isinstance(paths, dict) else None
    if not isinstance(path, tuple | list):
        return name
    limits.check_limit(len(path), limits.MAX_PICKLE_DEPTH, file.name, "levels of containers")
    is_plain = all(isinstance(p, str) or (isinstance(p, int) and abs(p) < 2**63) for p in path)
    if not is_plain or ".".join(map(str, path)) != name:
        raise file.damaged(f"it gives {name!r} two names that differ")
    return "/".join(map(str, path))


class _Index:
    def __init__(self, file: File, sibling: Sibling, places: Mapping[Any, Any]) -> None:
        self._file, self._sibling = file, sibling
        self.parts: list[_Part] = []
        self._places: dict[tuple[str, Shape], Any] = {}
        for place, info in places.items():
            match place:
                case Call(state={"fqn": str(name)} as state):
                    offset = state.get("offset")
                    self._places[name, self._shape(offset, name) if offset else ()] = info

    def _shape(self, value: Any, name: str) -> Shape:
        match value:
            case Call("torch.Size", (tuple(sizes) | list(sizes),)):
                return checked_shape(sizes, self._file, name)
        raise self._file.damaged(f"{name!r} lacks a shape")

    def range_of(self, name: str, corner: Shape) -> File:
        match self._places.pop((name, corner), None):
            case Call(state={"transform_descriptors": [_, *_]}):
                raise UnsupportedError(
                    f"{self._file.name} lists parts that are compressed or otherwise transformed. "
                    "Save the checkpoint without FileSystemWriter's extensions."
                )
            case Call(state={"relative_path": path, "offset": int(start), "length": int(size)}) if (
                0 <= start < 2**63 and 0 <= size < 2**63
            ):
                shard = open_shard(self._file, self._sibling, path)
                if start + size > shard.size:
                    raise shard.damaged(f"it is cut off at {shard.size} bytes, within {name!r}")
                return FileRange(shard, f"{name!r} in {shard.name}", start, size)
        raise self._file.damaged(f"it does not say where {name!r} is stored")

    def tensor(self, name: str, item: Call) -> Tensor:
        match item.state:
            case {
                "properties": Call(state=(Global(kind), *_) | {"dtype": Global(kind)}),
                "size": size,
                "chunks": list(chunks),
            }:
                dtype, shape = dtype_of(kind, self._file, repr(name)), self._shape(size, name)
            case _:
                raise self._file.damaged(f"{name!r} lacks a type, a shape or its parts")
        parts: list[tuple[Box, Tensor]] = []
        for chunk in chunks:
            state = chunk.state if isinstance(chunk, Call) and isinstance(chunk.state, dict) else {}
            corner, sizes = (self._shape(state.get(key), name) for key in ("offsets", "sizes"))
            if not math.prod(sizes):  # a rank that has no share
                continue
            box = tuple(slice(at, at + n) for at, n in zip(corner, sizes, strict=False))
            fits = len(corner) == len(sizes) == len(shape)
            if not fits or any(part.stop > n for part, n in zip(box, shape, strict=True)):
                raise self._file.damaged(f"{name!r} has a part that lies outside it")
            self.parts.append(_Part(self.range_of(name, corner), dtype, sizes))
            parts.append((box, self.parts[-1]))
        chunks.clear()  # so that one list cannot be gone through for any number of tensors
        try:
            check_tiling([box for box, _ in parts], shape, self._file.name)
        except ValueError as error:
            raise self._file.damaged(f"{name!r} {error}") from error
        return PartitionedTensor(dtype, shape, parts, self._file.name)


class _Part(Tensor):
    """Its own pickle is read with its first values, since there may be very many parts."""

    def __init__(self, file: File, dtype: DType, shape: Shape) -> None:
        self.file, self.dtype, self.shape, self.origin = file, dtype, shape, file.name

    @functools.cached_property
    def _stored(self) -> Tensor:
        root, views, _ = read_saved(self.file)
        tensor = views.tensor("its tensor", root) if is_tensor(root) else None
        if not tensor or (tensor.dtype, tensor.shape) != (self.dtype, self.shape):
            raise self.file.damaged(f"it is not the {self.dtype}{list(self.shape)} that is listed")
        return tensor

    def read_into(self, start: int, stop: int, out: Array) -> None:
        self._stored.read_into(start, stop, out)

    def row(self, number: int) -> Tensor:
        return self._stored.row(number)
