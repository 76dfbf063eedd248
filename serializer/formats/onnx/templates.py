"""What a proven ONNX template says of its weights. It lies in the model's own metadata."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from savedflow.serializer.arguments import checked
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.formats.onnx.messages import ModelProto
from savedflow.serializer.snapshot import byte_view
from savedflow.serializer.storage.files import hash_bytes

_RECORD, _WIRING = "savedflow.template", "savedflow.template.wiring"


@dataclass(frozen=True, kw_only=True)
class TemplateRecord:
    """A name is a key of the module's ``state_dict``.

    Attributes:
        weights: The names of each initializer that checkpoints fill. Tied weights have several.
        transposed: The initializers among them that take their value transposed.
        fixed: By name, the digest of each value that the graph keeps, such as a buffer that no
            checkpoint holds.
        unread: Names whose values the graph does not depend on.
        obsolete: Regular expressions for names that old checkpoints hold, and the model skips.
        renamings: For each other way in which the model is stored, the names that differ. An empty
            one says that the value is not stored as it is.
        rearranged: Names under which one of those ways stores something else.
    """

    weights: Mapping[str, Sequence[str]]
    transposed: Sequence[str] = ()
    fixed: Mapping[str, str] = field(default_factory=dict)
    unread: Sequence[str] = ()
    obsolete: Sequence[str] = ()
    renamings: Sequence[Mapping[str, str]] = ()
    rearranged: Sequence[str] = ()


def value_digest(array: Array) -> str:
    """The same for a value and its exact widening to float32."""
    if array.dtype.name in ("float16", "bfloat16"):
        array = array.astype(np.float32)
    content = hash_bytes(byte_view(np.ascontiguousarray(array)))
    return hash_bytes(f"{array.dtype}{array.shape}".encode() + content).hex()


def write_record(model: ModelProto, record: TemplateRecord) -> None:
    ours = {_RECORD: json.dumps(asdict(record), separators=(",", ":")), _WIRING: _wiring(model)}
    entries = {entry.key: entry.value for entry in model.metadata_props} | ours
    del model.metadata_props[:]
    for key, value in entries.items():
        model.metadata_props.add(key=key, value=value)


def read_record(model: ModelProto, origin: str) -> TemplateRecord | None:
    """``None`` also if the graph has changed since: optimizers fold weights, and keep metadata."""
    found = {entry.key: entry.value for entry in model.metadata_props}
    if _RECORD not in found or found.get(_WIRING) != _wiring(model):
        return None
    try:
        record: TemplateRecord = checked("the record", json.loads(found[_RECORD]), TemplateRecord)
        if not (record and record.weights.keys() <= {t.name for t in model.graph.initializer}):
            raise ValueError("it names other initializers than the graph has")
    except (ValueError, RecursionError) as error:
        raise CorruptModelError(
            f"{origin} has a list of its weights that cannot be read ({error}). Upgrade savedflow, "
            "or make the template again."
        ) from error
    return record


def _wiring(model: ModelProto) -> str:
    nodes = [(node.op_type, list(node.input), list(node.output)) for node in model.graph.node]
    return hash_bytes(json.dumps(nodes).encode()).hex()
