"""Safetensors: the length of a JSON header, the header, and every tensor's bytes without gaps."""

from typing import Any

from savedflow.serializer import limits
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile, parse_json
from savedflow.serializer.formats.checkpoints.shards import join_shards
from savedflow.serializer.formats.tensors.ranges import RawTensor, check_name, checked_shape
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import File

_LENGTH_BYTES = 8
_DTYPES = {
    **{f"I{bits}": DType[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": DType[f"uint{bits}"] for bits in (8, 16, 32, 64)},
    **{f"F{bits}": DType[f"float{bits}"] for bits in (16, 32, 64)},
    "BOOL": DType.bool,
    "BF16": DType.bfloat16,
    "C64": DType.complex64,
    "F8_E4M3": DType.float8_e4m3fn,
    "F8_E4M3FNUZ": DType.float8_e4m3fnuz,
    "F8_E5M2": DType.float8_e5m2,
    "F8_E5M2FNUZ": DType.float8_e5m2fnuz,
}


def open_shards(index: File, sibling: Sibling) -> WeightFile:
    return join_shards(index, sibling, lambda shard: open_safetensors(shard, sibling))


def open_safetensors(file: File, _: Sibling) -> WeightFile:
    length = int.from_bytes(file.read(0, _LENGTH_BYTES), "little")
    base = _LENGTH_BYTES + length
    if base > file.size:
        raise file.damaged(f"its header claims {length} bytes, but the file holds {file.size}")
    limits.check_limit(length, limits.MAX_JSON_BYTES, file.name, "bytes of header")
    text = file.read(_LENGTH_BYTES, length)
    limits.check_limit(text.count(b'"data_offsets"'), limits.MAX_TENSORS, file.name, "tensors")
    header = parse_json(text, file)
    header.pop("__metadata__", None)
    placed = {key: _tensor(file, base, key, entry) for key, entry in header.items()}
    end = 0
    for start, size in sorted((start, tensor.nbytes) for start, tensor in placed.values()):
        if start != end:
            raise file.damaged("its tensors overlap or leave a gap")
        end += size
    if base + end != file.size:
        raise file.damaged(f"its header accounts for {base + end} bytes, but it holds {file.size}")
    return WeightFile({key: tensor for key, (_, tensor) in placed.items()})


def _tensor(file: File, base: int, key: str, entry: Any) -> tuple[int, Tensor]:
    check_name(key, file)
    match entry:
        case {"dtype": str(name), "shape": list(sizes), "data_offsets": [int(start), int(stop)]}:
            if name not in _DTYPES:
                raise UnsupportedError(
                    f"{key!r} in {file.name} has the type {name!r:.40}, which TensorFlow cannot "
                    "store. Cast it, and save the file again."
                )
            tensor = RawTensor(file, base + start, _DTYPES[name], checked_shape(sizes, file, key))
            if stop - start != tensor.nbytes:
                raise file.damaged(f"{key!r} is {name}{sizes}, but claims {stop - start} bytes")
            return start, tensor
    raise file.damaged(f"{key!r} lacks a type, a shape or a place")
