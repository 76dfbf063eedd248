"""Inputs and outputs as files: TF Serving's REST forms in JSON, ``.npy`` and ``.npz``."""

import base64
import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.checkpoints.contents import without_repeats
from savedflow.serializer.formats.checkpoints.npz import write_npz
from savedflow.serializer.formats.serving.tf_examples import write_example
from savedflow.serializer.graph.specs import Dims, TensorSpec
from savedflow.serializer.graph.tensors import RaggedTensor, SparseTensor

_FORMS = (
    'Write {"instances": [one, ...]}, {"inputs": {"name": values, ...}} or '
    '{"examples": [{"feature": values, ...}, ...]}, as for TF Serving.'
)
_OTHER_KEYS = {"instances": set(), "inputs": set(), "examples": {"context"}}


@dataclass(frozen=True)
class Example:
    """``values`` is a dict by input name, or the value of a lone input.

    ``by_rows`` says that they came as ``instances``, so that the answer is ``predictions``.
    ``serialized`` says that they are a list of ``tf.Example`` records.
    """

    origin: str
    values: Any
    signature: str | None = None
    by_rows: bool = False
    serialized: bool = False

    def feeds(
        self, inputs: Mapping[str, TensorSpec], optional: Collection[str] = ()
    ) -> dict[str, Any]:
        """The values by name, for a signature with these inputs."""
        if isinstance(self.values, dict):
            return self.values
        names = [name for name in inputs if name not in optional] or list(inputs)
        if self.serialized:
            if len(names) != 1 or inputs[names[0]].type is not DType.string:
                takes = ", ".join(f"{name} ({spec})" for name, spec in inputs.items())
                raise InvalidArgumentError(
                    f"{self.origin} holds tf.Example records, but the signature takes "
                    f"{takes or 'no inputs'}. Choose a signature with one string input, or give "
                    "each input by name, in JSON or in a .npz file."
                )
            return {names[0]: _shaped(self.values, inputs[names[0]].shape)}
        if len(names) != 1:
            raise InvalidArgumentError(
                f"{self.origin} holds one value without a name, but the signature takes "
                f"{', '.join(names) or 'no inputs'}. Name each input, in JSON or in a .npz file."
            )
        return dict.fromkeys(names, self.values)


def _shaped(records: list[bytes], shape: Dims) -> Any:
    """Keras declares a batch of strings as a column, and some signatures take only one."""
    if shape == () and len(records) == 1:
        return records[0]
    return [[record] for record in records] if shape and len(shape) == 2 else records


def parse_request(data: bytes, origin: str) -> Example:
    try:
        body = json.loads(data, object_pairs_hook=_object)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidArgumentError(f"{origin} is not valid JSON: {error}. {_FORMS}") from error
    forms = [form for form in _OTHER_KEYS if isinstance(body, dict) and form in body]
    if len(forms) != 1:
        raise InvalidArgumentError(
            f'{origin} needs either "instances" or "inputs", or else "examples". {_FORMS}'
        )
    if unknown := body.keys() - {*forms, *_OTHER_KEYS[forms[0]], "signature_name"}:
        raise InvalidArgumentError(f"{origin} has the unknown key {min(unknown)!r}. {_FORMS}")
    signature = str(body.get("signature_name") or "") or None
    if "inputs" in body:
        return Example(origin, body["inputs"], signature)
    if not isinstance(rows := body[forms[0]], list) or not rows:
        raise InvalidArgumentError(f'"{forms[0]}" in {origin} must be a list of one or more.')
    if "instances" in body:
        return Example(origin, _columns(rows, origin), signature, by_rows=True)
    context = write_example(body.get("context", {}), f"The context in {origin}")
    records = [  # joined messages merge, and the later one's features win
        context + write_example(row, f"Example {number} in {origin}")
        for number, row in enumerate(rows, 1)
    ]
    return Example(origin, records, signature, by_rows=True, serialized=True)


def _object(pairs: list[tuple[str, Any]]) -> Any:
    item = without_repeats(pairs)
    return base64.b64decode(item["b64"], validate=True) if item.keys() == {"b64"} else item


def _columns(rows: list[Any], origin: str) -> Any:
    if not isinstance(rows[0], dict):
        return rows
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict) or row.keys() != rows[0].keys():
            raise InvalidArgumentError(
                f"Instance {number} in {origin} must name the same inputs as the first: "
                f"{', '.join(rows[0])}."
            )
    return {name: [row[name] for row in rows] for name in rows[0]}


def parse_numpy(data: bytes, origin: str) -> Example:
    try:
        found = np.load(io.BytesIO(data), allow_pickle=False)
        return Example(origin, found if isinstance(found, np.ndarray) else dict(found))
    except Exception as error:  # NumPy passes on the errors of zipfile, zlib and tokenize
        raise InvalidArgumentError(
            f"{origin} is damaged or holds pickled objects, which are never loaded. Save it again "
            "with numpy.save or numpy.savez, with text as a string array and not dtype=object."
        ) from error


def encode_response(outputs: Mapping[str, Any], request: Example) -> str:
    """The JSON that TF Serving would answer; a lone output goes without its name."""
    if request.serialized and (results := _results(outputs, len(request.values))):
        return json.dumps({"results": results})
    columns = {name: _plain(value, name.endswith("_bytes")) for name, value in outputs.items()}
    lone = next(iter(columns.values())) if len(columns) == 1 else None
    counts = {len(value) if isinstance(value, list) else None for value in columns.values()}
    if not request.by_rows or len(counts) != 1 or None in counts:
        return json.dumps({"outputs": columns if lone is None else lone})
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return json.dumps({"predictions": rows if lone is None else lone})


def _results(outputs: Mapping[str, Any], count: int) -> Any:
    """The answer to Regress or Classify, if the outputs have the names and shapes of one."""
    shapes = {getattr(value, "shape", ()) for value in outputs.values()}
    if outputs.keys() == {"outputs"} and shapes <= {(count,), (count, 1)}:
        return _plain(outputs["outputs"].reshape(count), False)
    shape = shapes.pop() if len(shapes) == 1 else ()
    if outputs.keys() - {"classes", "scores"} or shape[:-1] != (count,):
        return None
    classes = _plain(outputs.get("classes", np.full(shape, b"", object)), False)
    scores = _plain(outputs.get("scores", np.zeros(shape)), False)
    return [list(zip(*row, strict=True)) for row in zip(classes, scores, strict=True)]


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
    arrays, pending = [], list(outputs.items())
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
        arrays.append((name, array))
    return write_npz(arrays)
