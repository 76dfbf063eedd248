"""Recording a model's answers beside its checkpoint. This imports no framework."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from savedflow.frameworks import torch_values
from savedflow.jobs.runner import run
from savedflow.serializer.arguments import wrong_type
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.answers import (
    Answers,
    answers_place,
    coarsest,
    encode_answers,
)
from savedflow.serializer.graph.signatures import SPARSE_PARTS
from savedflow.serializer.graph.tensors import to_array
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.serializer.storage.replacing import replace_file


def record_answers(
    checkpoint: LocationLike,
    inputs: Any,
    outputs: Any,
    *,
    signature: str | None = None,
    storage_options: StorageOptions | None = None,
) -> Location:
    """Store what the model gave for a few inputs, so that `publish` can check the version.

    Call it just before the checkpoint is written. Gives the file, ``CHECKPOINT.answers``, which
    appears whole or not at all. The inputs are later stored with the version.

    Args:
        checkpoint: A file, a folder, or a TensorFlow checkpoint's prefix. It need not exist yet.
        inputs: Arrays or tensors by the signature's input names. A lone one needs no name.
        outputs: The model's outputs for them, in inference mode, by name likewise. What a
            PyTorch module returns may be given as it is.
        signature: The signature to call, if it is not the default one.
    """
    if not isinstance(signature, str | None):
        raise wrong_type("signature", signature, "a signature's name")
    if _holds_pytorchs(outputs):
        outputs = dict(torch_values.named_outputs(outputs))
    if isinstance(inputs, tuple | list) and _holds_pytorchs(inputs):
        if len(inputs) > 1:
            raise wrong_type("inputs", inputs, "one tensor, or a dict of them by argument name")
        inputs = inputs[0]
    if isinstance(inputs, Mapping) and _holds_pytorchs(inputs):
        inputs = torch_values.named_inputs(inputs)
    given = _arrays("output", outputs)
    precision = _low_precision({array.dtype.name for array in given.values()})
    answers = Answers(_storable(_arrays("input", inputs)), _storable(given), signature, precision)
    if not any(array.size for array in answers.outputs.values()):
        raise InvalidArgumentError("`outputs` is empty. Record the answers to one or more inputs.")
    return write_answers(Location.of(checkpoint, storage_options), answers)


def answers_by_position(
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    averaged: Sequence[Any] | None,
    *,
    input_names: Sequence[Sequence[str]],
    output_names: Sequence[Sequence[str]],
    dtypes: Collection[str],
) -> Answers:
    """For a trainer that does not know its template, and so lists each way of naming them."""

    def named(side: str, names: Sequence[str], values: Sequence[Any]) -> dict[str, Array]:
        return _storable(_arrays(side, dict(zip(names, values, strict=True))))

    aliases = {
        f"{side}/{names[0]}": to_array(names, what="A name")
        for side, namings in (("inputs", input_names), ("outputs", output_names))
        if len(namings[0]) > 1
        for names in zip(*namings, strict=True)
    }
    return Answers(
        named("input", input_names[0], inputs),
        named("output", output_names[0], outputs),
        precision=_low_precision(dtypes),
        averaged=named("output", output_names[0], averaged) if averaged else {},
        aliases=aliases,
    )


def write_answers(checkpoint: Location, answers: Answers) -> Location:
    place, data = answers_place(checkpoint), encode_answers(answers)
    run(replace_file, place, lambda file: file.write(data, durable=True))
    return place


def _holds_pytorchs(given: Any) -> bool:
    return any(torch_values.is_tensor(value) for _, value in torch_values.named_outputs(given))


def _arrays(side: str, given: Any) -> dict[str, Array]:
    arrays = {}
    for name, value in given.items() if isinstance(given, Mapping) else [(side, given)]:
        if not isinstance(name, str) or not name.isprintable() or not name:
            raise InvalidArgumentError(f"An {side}'s name must be a plain text, not {name!r}.")
        for key, part in _dense_parts(name, value):
            arrays[key] = array = to_array(part, what=f"The {side} {key!r}")
            if array.dtype.kind not in "biufcO" and array.dtype.isbuiltin != 2:
                raise wrong_type(f"{side}s", value, "arrays of numbers or text")
    return arrays


def _storable(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A ``.npy`` file has no bfloat16, and float32 holds each of its values."""
    return {k: a.astype(np.float32) if a.dtype.isbuiltin == 2 else a for k, a in arrays.items()}


def _low_precision(dtypes: Collection[str]) -> str | None:
    return None if (name := coarsest(dtypes)) == "float32" else name


def _dense_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Sparse and ragged tensors, under the names that a signature gives their parts."""
    if torch_values.is_tensor(value):
        yield name, torch_values.as_array(value)
    elif hasattr(value, "dense_shape"):
        yield from ((f"{name}_{part}", getattr(value, part)) for part in SPARSE_PARTS)
    elif hasattr(value, "row_splits"):
        splits = []
        while hasattr(value, "row_splits"):
            splits.append(value.row_splits)
            value = value.values
        yield from ((f"{name}_component_{n}", part) for n, part in enumerate([value, *splits]))
    else:
        yield name, value
