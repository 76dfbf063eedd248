"""A checkpoint in several files, with a JSON map of what each one holds."""

import bisect
from collections.abc import Callable

from savedflow.serializer import limits
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile, read_json
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import File, missing


def join_shards(index: File, sibling: Sibling, read: Callable[[File], WeightFile]) -> WeightFile:
    tensors: dict[str, Tensor] = {}
    hdf5: list[File] = []
    has_checksums = True
    for name, expected in _shard_contents(index).items():
        file = open_shard(index, sibling, name)
        shard = read(file)
        keys = sorted(shard.tensors)
        for path in expected:
            if path not in shard.tensors and not _has_group(keys, path.strip("/")):
                raise file.damaged(f"it lacks {path!r}, which {index.name} places in it")
        if repeated := tensors.keys() & shard.tensors.keys():
            raise file.damaged(f"it holds {min(repeated)!r}, and so does another shard")
        tensors |= shard.tensors
        hdf5 += shard.hdf5
        has_checksums &= shard.has_checksums
        limits.check_limit(len(tensors), limits.MAX_TENSORS, index.name, "or more tensors")
    return WeightFile(tensors, hdf5=tuple(hdf5), has_checksums=has_checksums)


def open_shard(index: File, sibling: Sibling, name: object) -> File:
    try:
        return sibling(_shard_name(index, name))
    except NotFoundError as error:
        raise missing(f"The shard {name!r}", f"{index.name} lists it") from error


def _shard_name(index: File, name: object) -> str:
    if not isinstance(name, str) or "/" in name or not is_safe_path(name):
        shown = f"{name!r:.100}" if isinstance(name, str) else "that it names"
        raise index.damaged(f"the shard {shown} is not a file in its own folder")
    return name


def _has_group(keys: list[str], group: str) -> bool:
    place = bisect.bisect(keys, f"{group}/")
    return place < len(keys) and keys[place].startswith(f"{group}/")


def _shard_contents(index: File) -> dict[str, list[str]]:
    """The tensors, or for Keras the groups, that each shard should hold."""
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict):
        raise index.damaged("it has no weight_map")
    contents: dict[str, list[str]] = {}
    for path, names in weight_map.items():
        for name in names if isinstance(names, list) and names else [names]:
            contents.setdefault(_shard_name(index, name), []).append(path)
    limits.check_limit(len(contents), limits.MAX_SHARDS, index.name, "shards")
    return contents
