"""Declaring a signature's inputs and outputs in a Triton configuration, among a user's settings."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import UnsupportedError, some_quoted
from savedflow.serializer.formats.serving.text_protos import Message, quoted
from savedflow.serializer.formats.serving.triton_config import Config
from savedflow.serializer.formats.serving.triton_conflicts import refuse_conflicts
from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.graph.specs import TensorSpec

_TYPES = {
    **{
        dtype: dtype.name.upper()
        for dtype in DType
        if re.fullmatch(r"u?int(8|16|32|64)", dtype.name)
    },
    DType.float16: "FP16",
    DType.float32: "FP32",
    DType.float64: "FP64",
    DType.bfloat16: "BF16",
    DType.bool: "BOOL",
    DType.string: "STRING",
}
_OURS = ("name", "data_type", "dims", "reshape")
# The tensors that Triton's batchers feed or keep, and that no client sees.
_INTERNAL = [
    (("batch_input",), "target_name"),
    (("sequence_batching", "control_input"), "name"),
    (("sequence_batching", "state"), "input_name"),
    (("sequence_batching", "state"), "output_name"),
]


class _Tensor(NamedTuple):
    """``shape`` is the model's, as Triton writes sizes."""

    type: str
    shape: tuple[str, ...]


def declared(
    config: Config, signature: Signature, before: Signature | None, origin: str
) -> tuple[Config, list[str]]:
    """The configuration for the model ``origin``, and warnings. It was last written for ``before``.

    Without declared tensors, Triton would refuse batches of more than 4.
    """
    config, sizes = config.with_backend(), config.top.words("max_batch_size")
    if not sizes or sizes[:-1] == ["0"]:  # protobuf takes a 0 for none, and lets another follow
        config = config.replaced("max_batch_size", f"max_batch_size: {''.join(sizes[-1:]) or 0}")
    warnings = config.check()
    internal = {n for path, key in _INTERNAL for m in config.top.below(*path) for n in m.words(key)}
    for side in ("input", "output"):
        specs, earlier = _specs(signature, side), _specs(before, side) if before else {}
        given = {entry.word("name"): entry for entry in config.top.below(side)}
        if unknown := given.keys() - specs.keys() - earlier.keys():
            warnings.append(
                f"{config.origin} declared the {side} {some_quoted(sorted(unknown))}, which is "
                f"left out, since the model has: {some_quoted(specs)}."
            )
        entries, is_right = [], len(given) == len(config.top.below(side))
        for name in (name for name in specs if name in given or name not in internal):
            tensor = _tensor(specs[name], f"The {side} {name!r} of {origin}")
            entry, was = given.pop(name, Message()), earlier.get(name, specs[name])
            is_stale = was != specs[name] and _shape_of(entry) in (_sizes(was), _sizes(was)[1:])
            keeps = not is_stale and _fits(config, entry, tensor)
            is_right = is_right and keeps
            entries.append(_entry(config, entry, None if keeps else (name, tensor)))
        if given or not is_right:
            config = config.replaced(side, f"{side} [\n" + ",\n".join(entries) + "\n]")
    refuse_conflicts(config)
    return config, warnings


def _specs(signature: Signature, side: str) -> Mapping[str, TensorSpec]:
    values = signature.inputs if side == "input" else signature.outputs
    return {name: value.parts[0].spec for name, value in values.items()}


def _sizes(spec: TensorSpec) -> tuple[str, ...]:
    return tuple("-1" if size is None else str(size) for size in spec.shape or ())


def _tensor(spec: TensorSpec, what: str) -> _Tensor:
    if spec.type not in _TYPES or spec.shape is None or 0 in spec.shape:
        raise UnsupportedError(
            f"{what} is {spec}, but Triton serves only tensors of real numbers, booleans or text, "
            "of a known rank and with no size 0. Export the model again with such a type and shape."
        )
    return _Tensor(f"TYPE_{_TYPES[spec.type]}", _sizes(spec))


def _shape_of(entry: Message) -> tuple[str, ...]:
    reshape = entry.below("reshape")
    return tuple(reshape[0].words("shape") if reshape else entry.words("dims"))


def _fits(config: Config, entry: Message, tensor: _Tensor) -> bool:
    """A user may narrow a free size of an input. The ONNX backend wants outputs as they are."""
    if (is_ragged := entry.is_true("allow_ragged_batch")) and tensor.shape != ("-1",):
        cause = f"{entry.word('name')!r} allows a ragged batch, but the model's shape is not [-1]"
        raise config.fault(cause, "Remove that setting.")
    if entry.word("data_type") != tensor.type or not entry.words("dims"):
        return False
    if is_ragged:
        return True
    if not tensor.shape:
        return not config.max_batch_size and _shape_of(entry) == ("1",)
    shape = ("-1",) * bool(config.max_batch_size) + _shape_of(entry)
    narrows = entry in config.top.below("input")
    return len(shape) == len(tensor.shape) and all(
        size == own or (narrows and own == "-1" and size.isdecimal() and int(size) > 0)
        for size, own in zip(shape, tensor.shape, strict=True)
    )


def _entry(config: Config, entry: Message, new: tuple[str, _Tensor] | None) -> str:
    """The user's entry, perhaps with a ``new`` name, type and shape."""
    lines = [config.source(f) for f in entry.fields if not (new and f.name in _OURS)]
    if new:
        name, (kind, shape) = new
        if config.max_batch_size and shape[:1] != ("-1",):
            raise config.fault(
                f"Triton can batch only if each tensor's first size is free, and {name!r} has the "
                f"shape [{', '.join(shape)}]",
                "Set max_batch_size to 0, or export the model with a free batch size.",
                config.top.named("max_batch_size")[0],
            )
        dims = shape[bool(config.max_batch_size) :]
        own = [f"name: {quoted(name)}", f"data_type: {kind}", f"dims: [{', '.join(dims) or 1}]"]
        lines = [*own, *(["reshape { shape: [] }"] if shape and not dims else []), *lines]
    return "  {\n" + "".join(f"    {line}\n" for line in lines) + "  }"
