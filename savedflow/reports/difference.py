"""How two models or checkpoints differ, whatever their layouts."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from savedflow.reports.inspection import describe_values
from savedflow.serializer.arguments import checking_options
from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.model_formats import ServedGraph
from savedflow.serializer.formats.tensors.reading import scan_tensor
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import Snapshot, Tensor, byte_view
from savedflow.serializer.sources import open_source, require_model
from savedflow.serializer.storage.files import File
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.serializer.write.commits import check_sources
from savedflow.serializer.write.progress import Progress

_T = TypeVar("_T")
_Finding = tuple[str, float | None] | None


@dataclass(frozen=True)
class Change:
    """``largest`` is a tensor's largest absolute change, where that is a finite number."""

    name: str
    change: Literal["added", "removed", "changed"]
    detail: str = ""
    largest: float | None = None


@dataclass(frozen=True)
class Difference(Report):
    """What changes from ``a`` to ``b``. ``files`` are the assets and all other files."""

    a: str
    b: str
    same: bool
    signatures: list[Change]
    graph: list[Change]
    files: list[Change]
    tensors: list[Change]
    equal_tensors: int


@checking_options
def diff(
    a: LocationLike,
    b: LocationLike,
    *,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> Difference:
    """Compare signatures, graphs, files and tensors. Tensors are equal only bit for bit."""
    first, second = (open_source(Location.of(side, storage_options)) for side in (a, b))
    return diff_snapshots(first, second, progress)


def diff_snapshots(
    a: Snapshot, b: Snapshot, callback: ProgressCallback | None = None
) -> Difference:
    graphs = [require_model(side) if side.graph else () for side in (a, b)]
    before, after = map(_signature_parts, graphs)
    signatures = _compare(before, after, lambda _, x, y: _replaced(x, y))
    graph = _graph_changes(a, b, graphs[0], graphs[1])
    files = _compare(a.files, b.files, lambda _, x, y: _file_change(x, y))
    shared = a.tensors.keys() & b.tensors.keys()
    progress, done = Progress(callback), 0
    progress.total = sum(a.tensors[key].nbytes for key in shared)

    def tensor_change(key: str, x: Tensor, y: Tensor) -> _Finding:
        nonlocal done
        found = _replaced(_type(x), _type(y)) or _value_change(key, x, y)
        progress.update(0, done := done + x.nbytes)
        return found

    tensors = _compare(a.tensors, b.tensors, tensor_change)
    check_sources(a)
    check_sources(b)
    equal = len(shared - {change.name for change in tensors})
    same = not (signatures or graph or files or tensors)
    return Difference(a.origin, b.origin, same, signatures, graph, files, tensors, equal)


def _compare(
    a: Mapping[str, _T], b: Mapping[str, _T], change: Callable[[str, _T, _T], _Finding]
) -> list[Change]:
    changes = []
    for name in sorted(a.keys() | b.keys()):
        if name not in a or name not in b:
            changes.append(Change(name, "added" if name in b else "removed"))
        elif found := change(name, a[name], b[name]):
            changes.append(Change(name, "changed", *found))
    return changes


def _replaced(before: object, after: object) -> _Finding:
    return None if before == after else (f"{before} -> {after}", None)


def _signature_parts(graphs: Sequence[ServedGraph]) -> dict[str, str]:
    parts = {}
    for meta in graphs:
        tags = "" if meta.tags == ("serve",) else f"[{', '.join(sorted(meta.tags))}] "
        for key, signature in meta.signatures.items():
            parts[tags + key] = signature.method
            for side, values in [("input", signature.inputs), ("output", signature.outputs)]:
                for name, spec in describe_values(values).items():
                    parts[f"{tags}{key}: {side} {name}"] = spec
    return parts


def _graph_changes(
    a: Snapshot, b: Snapshot, before: Sequence[ServedGraph], after: Sequence[ServedGraph]
) -> list[Change]:
    if a.graph is None or b.graph is None:
        return [] if a.graph is b.graph else [Change("graph", "added" if b.graph else "removed")]
    if not _file_change(a.graph, b.graph):
        return []
    counts = [
        Counter(f"{op} nodes" for graph in side for op in graph.ops()) for side in (before, after)
    ]
    return _compare(counts[0], counts[1], lambda _, x, y: _replaced(x, y)) or [
        Change("graph", "changed", "the same ops, with other names, attributes or constants")
    ]


def _file_change(a: File, b: File) -> _Finding:
    if a.size != b.size:
        return _replaced(f"{a.size:,} bytes", f"{b.size:,} bytes")
    same = all(x == y for x, y in zip(a.blocks(), b.blocks(), strict=True))
    return None if same else ("the same size, with other content", None)


def _type(tensor: Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)}"


def _value_change(key: str, a: Tensor, b: Tensor) -> _Finding:
    count, largest = 0, np.float64(0)
    for x, y in zip(scan_tensor(key, a), scan_tensor(key, b), strict=True):
        changed = _changed_elements(x, y)
        count += int(changed.sum())
        if not a.holds_objects and changed.any():
            largest = np.maximum(largest, _distance(x.ravel()[changed], y.ravel()[changed]).max())
    if not count:
        return None
    detail = f"{count:,} of {math.prod(a.shape):,} values"
    if not np.isfinite(largest):
        return f"{detail}, some to or from NaN or infinity", None
    return detail, None if a.holds_objects else float(largest)


def _changed_elements(x: Array, y: Array) -> Array:
    if not x.dtype.hasobject:
        bits = f"u{x.itemsize}" if x.itemsize <= 8 else f"V{x.itemsize}"
        x, y = (np.frombuffer(byte_view(side), bits) for side in (x, y))
    return np.asarray(x != y).ravel()


def _distance(x: Array, y: Array) -> Array:
    if x.dtype.kind in "iu":  # exact, where float64 would round large integers together
        return np.asarray((np.maximum(x, y) - np.minimum(x, y)).view(f"u{x.itemsize}"), np.float64)
    wide = np.complex128 if x.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(x.astype(wide) - y.astype(wide)))
