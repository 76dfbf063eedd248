"""Inputs and outputs as files: TF Serving's REST forms in JSON, ``.npy`` and ``.npz``."""

import base64
import io
import json
import zipfile
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.graph.tensors import RaggedTensor, SparseTensor
from savedflow.serializer.storage.location import Location

_FORMS = 'Write {"instances": [one, ...]} or {"inputs": {"name": values, ...}}, as for TF Serving.'


@dataclass(frozen=True)
class Request:
    """``values`` is a dict by input name, or the value of a lone input.

    ``by_rows`` says that they came as ``instances``, so that the answer is ``predictions``.
    """

    origin: str
    values: Any
    signature: str | None = None
    by_rows: bool = False

    def feeds(self, names: Collection[str]) -> dict[str, Any]:
        """The values by name, for a signature with these inputs."""
        if isinstance(self.values, dict):
            return self.values
        if len(names) != 1:
            raise InvalidArgumentError(
                f"{self.origin} holds one value without a name, but the signature takes "
                f"{', '.join(names) or 'no inputs'}. Name each input, in JSON or in a .npz file."
            )
        return dict.fromkeys(names, self.values)


def read_request(place: Location) -> Request:
    if place.name.lower().endswith((".npy", ".npz")):
        return _from_numpy(place.read(), str(place))
    return parse_request(place.read(), str(place))


def parse_request(data: bytes, origin: str) -> Request:
    try:
        body = json.loads(data, object_pairs_hook=_object)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidArgumentError(f"{origin} is not valid JSON: {error}. {_FORMS}") from error
    if not isinstance(body, dict) or ("instances" in body) == ("inputs" in body):
        raise InvalidArgumentError(f'{origin} needs either "instances" or "inputs". {_FORMS}')
    if unknown := body.keys() - {"instances", "inputs", "signature_name"}:
        raise InvalidArgumentError(f"{origin} has the unknown key {min(unknown)!r}. {_FORMS}")
    signature = str(body.get("signature_name") or "") or None
    if "inputs" in body:
        return Request(origin, body["inputs"], signature)
    return Request(origin, _columns(body["instances"], origin), signature, by_rows=True)


def _object(pairs: list[tuple[str, Any]]) -> Any:
    if len(item := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} twice")
    return base64.b64decode(item["b64"], validate=True) if item.keys() == {"b64"} else item


def _columns(rows: Any, origin: str) -> Any:
    if not isinstance(rows, list) or not rows:
        raise InvalidArgumentError(f'"instances" in {origin} must be a list of one or more.')
    if not isinstance(rows[0], dict):
        return rows
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict) or row.keys() != rows[0].keys():
            raise InvalidArgumentError(
                f"Instance {number} in {origin} must name the same inputs as the first: "
                f"{', '.join(rows[0])}."
            )
    return {name: [row[name] for row in rows] for name in rows[0]}


def _from_numpy(data: bytes, origin: str) -> Request:
    try:
        found = np.load(io.BytesIO(data), allow_pickle=False)
        return Request(origin, found if isinstance(found, np.ndarray) else dict(found))
    except Exception as error:  # NumPy passes on the errors of zipfile, zlib and tokenize
        raise InvalidArgumentError(
            f"{origin} is damaged or holds pickled objects, which are never loaded. Save it again "
            "with numpy.save or numpy.savez, with text as a string array and not dtype=object."
        ) from error


def encode_response(outputs: Mapping[str, Any], by_rows: bool) -> str:
    """The JSON that TF Serving would answer; a lone output goes without its name."""
    columns = {name: _plain(value, name.endswith("_bytes")) for name, value in outputs.items()}
    lone = next(iter(columns.values())) if len(columns) == 1 else None
    counts = {len(value) if isinstance(value, list) else None for value in columns.values()}
    if not by_rows or len(counts) != 1 or None in counts:
        return json.dumps({"outputs": columns if lone is None else lone})
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return json.dumps({"predictions": rows if lone is None else lone})


def _plain(value: Any, binary: bool) -> Any:
    if isinstance(value, SparseTensor):
        return {name: _plain(part, binary) for name, part in vars(value).items()}
    if isinstance(value, RaggedTensor):
        return _plain(value.to_list(), binary)
    if isinstance(value, np.ndarray):
        return _plain(_portable(value).tolist(), binary)
    if isinstance(value, list):
        return [_plain(item, binary) for item in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if not isinstance(value, bytes):
        return value
    text = value.decode(errors="replace")
    return {"b64": base64.b64encode(value).decode()} if binary or text.encode() != value else text


def _portable(array: Array) -> Array:
    """bfloat16 and the smaller types as float32, which holds each of their values."""
    return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)


def encode_npz(outputs: Mapping[str, Any]) -> bytes:
    """Loads without pickle. Sparse and ragged outputs give an array for each part."""
    stream, pending = io.BytesIO(), list(outputs.items())
    with zipfile.ZipFile(stream, "w") as archive:
        for name, value in pending:
            if isinstance(value, SparseTensor | RaggedTensor):
                pending += [(f"{name}_{part}", item) for part, item in vars(value).items()]
                continue
            array = value.astype(bytes) if value.dtype == object else _portable(value)
            if value.dtype == object and array.tolist() != value.tolist():
                raise InvalidArgumentError(
                    f"The output {name!r} has strings that end in a zero byte, which a .npz file "
                    "would lose. Print JSON instead."
                )
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return stream.getvalue()
