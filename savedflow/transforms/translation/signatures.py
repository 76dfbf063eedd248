"""One signature of a loaded model as an ONNX model, or every reason why there is none."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from savedflow.engine.runtime.cells import TableCell
from savedflow.serializer.collecting import grouped
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import SavedflowError, UnsupportedError, some_quoted
from savedflow.serializer.formats.onnx.models import snapshot_of
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.snapshot import FetchedModel, Snapshot
from savedflow.transforms.translation import schemas, writing
from savedflow.transforms.translation.engine import WRITES, Translator
from savedflow.transforms.translation.state import ModelState
from savedflow.transforms.translation.values import (
    RANDOM,
    Problem,
    UntranslatableError,
    Value,
    refined_shape,
)

_KEYS_PER_TABLE = 8
_NAMED_TWICE = "names an input and an output, which ONNX forbids"
_RARE_FLOAT = re.compile(r"[ (](bfloat16|float64|float8)")
_UNKNOWN = re.compile(r" (is|are) unknown\.$")


@dataclass(frozen=True)
class Translation:
    """An ONNX model that has not been checked yet.

    Attributes:
        dtypes: Every type that the signature computes in.
        keys: For each input, a few keys of the tables that it leads to, for making up inputs.
    """

    snapshot: Snapshot
    dtypes: frozenset[DType]
    keys: dict[str, list[Any]]


class _Attempt:
    def __init__(self, signature: Any, read: FetchedModel, stored: Snapshot) -> None:
        executor, function, captured, returned = signature.closure()
        self.g = g = Translator(ModelState(executor, read.tensors, stored.tensors))
        self.inputs = {name: Value(s.type, s.shape) for name, s in signature.inputs.items()}
        specs = dict(signature.outputs)
        self.outputs: dict[str, Value] = {}
        self.faults = list(_interface_faults(signature.inputs, specs))
        if self.faults:
            return
        arguments = function.inputs[len(self.inputs) :]
        rest = [self._captured(a.dtype, x) for a, x in zip(arguments, captured, strict=True)]
        try:
            results = g.call(function, [*self.inputs.values(), *rest])
        except UntranslatableError as error:
            self.faults = [f"It is incomplete: {error}."]
            return
        self.outputs = dict(zip(returned, results, strict=False))
        for name, value in self.outputs.items():
            value.shape = refined_shape(value.shape, specs[name].shape)
            if self.inputs.get(name, value) is not value:
                self.faults.append(f"{name!r} {_NAMED_TWICE}.")
        self.faults += _listed([*g.writes, *writing.problems(self.outputs.values())])

    def keys(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {name: [] for name in self.inputs}
        for cell, looked_up in self.g.state.tables:
            sources = writing.needed_values([looked_up])
            for name, value in self.inputs.items():
                if value in sources and value.kind == looked_up.kind:
                    known = TableCell.export(cell)[0][:_KEYS_PER_TABLE]
                    found[name] += known.astype(value.dtype.numpy).tolist()
        return found

    def _captured(self, dtype: DType, array: Array) -> Value:
        if dtype in (DType.resource, DType.variant):
            return Value(dtype, (), held=array.flat[0])
        return self.g.constant(array, dtype)


def _interface_faults(*sides: Mapping[str, Any]) -> Iterable[str]:
    for name, spec in (pair for side in sides for pair in side.items()):
        if not isinstance(spec, TensorSpec):
            yield f"{name!r} is not a dense tensor, and ONNX has no other kind."
            continue
        if spec.type is DType.bfloat16:
            yield f"{name!r} is bfloat16, and onnxruntime takes and gives no such arrays."
        try:
            schemas.element_type(spec.type)
        except UntranslatableError as error:
            yield f"{name!r} cannot keep its type: {error}."


def _listed(problems: Iterable[Problem]) -> list[str]:
    """A node's name starts with that of its layer."""
    places = grouped(((p.op, p.cause), posixpath.dirname(p.node) or p.node) for p in problems)
    return [
        f"{op}, in {some_quoted(dict.fromkeys(layers))}: {cause}."
        for (op, cause), layers in sorted(places.items())
    ]


def _remedy(faults: list[str]) -> str:
    if any(WRITES in fault for fault in faults):
        return "Export a signature that only reads them, as with training=False."
    if any(RANDOM in fault for fault in faults):
        return "Export it with training=False, and with no input that turns dropout on."
    if all(_NAMED_TWICE in fault for fault in faults):
        return "Export a signature whose outputs have other names."
    if all(_RARE_FLOAT.search(fault) for fault in faults):
        return "Export the model in float32."
    if all(_UNKNOWN.search(fault) for fault in faults):
        return "State the ranks and sizes of the inputs in the signature's TensorSpecs."
    return "Export a signature without these, and do their work in the client."


def _would_translate(signature: Any, read: FetchedModel, stored: Snapshot) -> bool:
    try:
        return not _Attempt(signature, read, stored).faults
    except SavedflowError:
        return False


def translate(
    signatures: Mapping[str, Any], key: str, read: FetchedModel, stored: Snapshot
) -> Translation:
    """``signatures`` are those of the model that was loaded from ``stored``, by way of ``read``."""
    attempt = _Attempt(signatures[key], read, stored)
    if attempt.faults:
        others = (name for name in signatures if name != key)
        fit = [name for name in others if _would_translate(signatures[name], read, stored)]
        remedy = _remedy(attempt.faults)
        if fit:
            remedy = f"Choose a signature that translates (--signature): {some_quoted(fit)}."
        raise UnsupportedError(
            f"The signature {key!r} of {stored.origin} cannot be translated to ONNX, and nothing "
            "was written:" + "".join(f"\n  {fault}" for fault in attempt.faults) + f"\n{remedy}"
        )
    keys = attempt.keys()
    model, tensors = writing.write_model(attempt.g.main, attempt.inputs, attempt.outputs)
    made = snapshot_of(model, stored.origin, tensors)
    parts = {"graph": made.graph, "graph_name": made.graph_name, "tensors": made.tensors}
    return Translation(stored.changed(**parts, files={}), frozenset(attempt.g.dtypes), keys)
