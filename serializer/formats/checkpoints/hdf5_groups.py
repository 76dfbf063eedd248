"""Walking an HDF5 file without leaving it, and the attributes of its groups."""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from savedflow.serializer import limits
from savedflow.serializer.errors import SavedflowError, UnsupportedError
from savedflow.serializer.formats.checkpoints.hdf5_heaps import open_checked
from savedflow.serializer.formats.checkpoints.hdf5_strings import check_attribute
from savedflow.serializer.formats.tensors.ranges import check_name
from savedflow.serializer.garbage import collecting_afterwards
from savedflow.serializer.storage.files import File

_PLAIN_CLASSES = (h5py.h5t.STRING, h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.ENUM)
_SPLIT_ATTRIBUTES = ("layer_names", "weight_names")


@contextlib.contextmanager
def opened(file: File) -> Iterator[Any]:
    """The root group. h5py reports damage with errors of many kinds; all become ours.

    h5py holds its lock while it waits for a cloud client's thread. If that thread collected an
    h5py object, it would wait for the same lock.
    """
    try:
        with collecting_afterwards(), h5py.File(open_checked(file), "r") as root:
            yield root
    except SavedflowError:
        raise
    except Exception as error:
        raise file.damaged(f"it is truncated or is not valid HDF5 ({error})") from error


def refusal(file: File, path: str, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"{path!r} in {file.name} {cause}, which Keras never writes and savedflow refuses. "
        "Save the weights again with Keras."
    )


def walk(root: Any, file: File) -> Iterator[tuple[str, Any]]:
    """The low-level handle of every group and dataset, by path. No link is followed unseen.

    A whole level is counted before any of it is opened, so too many are refused early.
    """
    pending, seen, count = collections.deque([("", 0)]), set(), len(root)
    while pending:
        limits.check_limit(count, limits.MAX_TENSORS, file.name, "or more groups and datasets")
        path, depth = pending.popleft()
        limits.check_limit(depth, limits.MAX_HDF5_DEPTH, file.name, "levels of groups")
        group = h5py.h5g.open(root.id, path.encode() or b"/")
        if (identity := h5py.h5g.get_objinfo(group).objno) in seen:
            raise refusal(file, path, "is a second link to a group")
        seen.add(identity)
        yield path, group
        names: list[bytes] = []
        group.links.iterate(names.append)
        if len(set(names)) < len(names) or any(b"/" in name or name == b"." for name in names):
            raise file.damaged(f"the names in {path or '/'!r} are repeated or not valid")
        for name in names:
            below = f"{path}/{name.decode()}".removeprefix("/")
            check_name(below, file)
            if group.links.get_info(name).type != h5py.h5l.TYPE_HARD:
                raise refusal(file, below, "is a soft or external link")
            child = h5py.h5o.open(group, name)
            if isinstance(child, h5py.h5g.GroupID):
                pending.append((below, depth + 1))
                count += child.get_num_objs()
            elif isinstance(child, h5py.h5d.DatasetID):
                yield below, child


def read_attributes(file: File) -> dict[str, dict[str, Any]]:
    with opened(file) as root:
        return {
            path: _joined(attributes_of(node, file))
            for path, node in walk(root, file)
            if isinstance(node, h5py.h5g.GroupID)
        }


def attributes_of(node: Any, file: File) -> dict[str, Any]:
    """Only text and numbers are read: a damaged type of another class can crash the library."""
    stored = h5py.AttributeManager(h5py.HLObject(node))
    plain = {}
    for name in stored:
        if (attribute := stored.get_id(name)).get_type().get_class() in _PLAIN_CLASSES:
            check_attribute(attribute, file)
            plain[name] = _plain(stored[name])
    return plain


def _plain(value: Any) -> Any:
    """An attribute as text, a number, a list of those, or ``None``."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str | int | float) else None


def _joined(attributes: dict[str, Any]) -> dict[str, Any]:
    """Keras 2 splits a long list over ``name0``, ``name1`` and so on."""
    for name in _SPLIT_ATTRIBUTES:
        for number in itertools.count():
            if f"{name}{number}" not in attributes:
                break
            attributes.setdefault(name, []).extend(attributes.pop(f"{name}{number}"))
    return attributes
