"""Between ``ModelProto`` messages and snapshots."""

import posixpath
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NoReturn

from savedflow.serializer import limits
from savedflow.serializer.errors import CorruptModelError, InvalidArgumentError, NotFoundError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.onnx import wire
from savedflow.serializer.formats.onnx.messages import ModelProto, TensorProto
from savedflow.serializer.formats.onnx.tensor_protos import (
    clear_data,
    decode_tensor,
    dtype_of,
    inner_tensors,
    is_external,
)
from savedflow.serializer.formats.tensors.ranges import FileRange
from savedflow.serializer.snapshot import Snapshot, Tensor, graph_of
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import File, MemoryFile, missing

_Sibling = Callable[[str], File]


def model_of(snapshot: Snapshot) -> ModelProto:
    """A new message, whose top-level initializers have a name, a type and a shape, but no data."""
    graph = graph_of(snapshot)
    return wire.parse(graph.read(), graph)


def snapshot_of(
    model: ModelProto, origin: str, tensors: Mapping[str, Tensor] | None = None
) -> Snapshot:
    """``tensors`` are the values of some initializers; the others hold their own in ``model``."""

    def nowhere(path: str) -> NoReturn:
        raise InvalidArgumentError(f"{origin} keeps data in {path!r}. Open it from its file.")

    copy = ModelProto()
    copy.CopyFrom(model)
    owner = MemoryFile(origin, b"")
    graph, found = _split(copy, owner, [None] * len(copy.graph.initializer), nowhere, tensors or {})
    return Snapshot(origin, "onnx", found, graph, names.ONNX_GRAPH)


def with_inputs_for(snapshot: Snapshot, weights: Container[str]) -> Snapshot:
    """The model with these weights as inputs, so that onnxruntime loads it without them."""
    model = model_of(snapshot)
    graph, inputs = model.graph, {info.name for info in model.graph.input}
    for position, weight in reversed(list(enumerate(graph.initializer))):
        if weight.name in weights:
            if weight.name not in inputs:
                shape = {"dim": [{"dim_value": size} for size in weight.dims]}
                kind = {"tensor_type": {"elem_type": weight.data_type, "shape": shape}}
                graph.input.add(name=weight.name, type=kind)
            del graph.initializer[position]
    rest = {name: tensor for name, tensor in snapshot.tensors.items() if name not in weights}
    return snapshot_of(model, snapshot.origin, rest)


def read_model(file: File, sibling: _Sibling) -> tuple[File, dict[str, Tensor]]:
    """A stored model's graph and lazy tensors. ``sibling`` opens a path in the file's folder."""
    model, raw = wire.parse_lazily(file)
    graph, tensors = _split(model, file, raw, sibling, {})
    graph.verified = file.verified
    return graph, tensors


def _split(
    model: ModelProto,
    owner: File,
    raw: Sequence[File | None],
    sibling: _Sibling,
    given: Mapping[str, Tensor],
) -> tuple[File, dict[str, Tensor]]:
    """Take the weights out of ``model``, and bring all its other external data in."""
    tensors: dict[str, Tensor] = {}
    for proto, data in zip(model.graph.initializer, raw, strict=True):
        name = proto.name
        if not name or not isinstance(name, str) or name in tensors:  # bytes, if it is no UTF-8
            raise owner.damaged(f"the initializer {name!r} has no name of its own")
        if name in given:
            tensors[name] = given[name]
        else:
            data = _external(proto, owner, sibling) if is_external(proto) else data
            tensors[name] = decode_tensor(proto, owner, data)
        clear_data(proto)
    check_initializers(model, {**tensors, **given}, owner.name)
    size = model.ByteSize()
    for proto in filter(is_external, inner_tensors(model)):
        data = _external(proto, owner, sibling)
        size += data.size
        check_size(size, owner.name)
        clear_data(proto)
        proto.raw_data = data.read()
    return MemoryFile(owner.name, model.SerializeToString(deterministic=True)), tensors


def check_size(size: int, origin: str) -> None:
    what = "bytes that cannot be external data, such as constants and branches' weights"
    limits.check_limit(size, limits.MAX_GRAPH_BYTES, origin, what)


def check_initializers(model: ModelProto, tensors: Mapping[str, Tensor], origin: str) -> None:
    """Refuse tensors that are not exactly what the graph declares."""
    declared = {p.name: (dtype_of(p, origin), tuple(p.dims)) for p in model.graph.initializer}
    found = {key: (tensor.dtype, tensor.shape) for key, tensor in tensors.items()}
    for key in sorted({key for key, _ in declared.items() ^ found.items()}):
        wanted, has = (
            f"{side[key][0]} {list(side[key][1])}" if key in side else "nothing"
            for side in (declared, found)
        )
        raise InvalidArgumentError(
            f"The graph of {origin} declares {wanted} for {key!r}, but is given {has}."
        )


def _external(proto: TensorProto, owner: File, sibling: _Sibling) -> File:
    """Without a length, the data is the rest of its file."""
    fields = {entry.key: entry.value for entry in proto.external_data}
    numbers = [fields.get(key) or "0" for key in ("offset", "length")]
    location = fields.get("location")
    is_sound = all(isinstance(n, str) and n.isdecimal() and len(n) < 20 for n in numbers)
    if not (location and isinstance(location, str) and is_sound):
        raise owner.damaged(f"{proto.name!r} does not say where its external data is")
    if not is_safe_path(path := posixpath.normpath(location)):
        raise CorruptModelError(
            f"{owner.name} keeps {proto.name!r} in {location!r}, which leads out of its folder. "
            "Save the model again, with its external data beside it."
        )
    try:
        file = sibling(path)
    except NotFoundError as error:
        raise missing(
            f"{owner.name}'s external data {location}", f"{proto.name!r} is in it"
        ) from error
    offset, length = map(int, numbers)
    if not length and 0 not in proto.dims:
        length = max(0, file.size - offset)
    if offset + length > file.size:
        raise file.damaged(
            f"it has {file.size} bytes, but {proto.name!r} ends at {offset + length}"
        )
    return FileRange(file, file.name, offset, length)
