"""PyTorch's tensors as arrays, and the names of inputs and outputs. This never imports PyTorch."""

import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError

_CACHES = {"past_key_values", "cache_params", "cache"}  # of Hugging Face's models; never served


def is_tensor(value: object) -> bool:
    """Whoever has one has imported PyTorch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(tensor: Any) -> Array:
    """From any device, with or without gradients. NumPy's own types lack bfloat16 and float8."""
    name = str(tensor.dtype).removeprefix("torch.")
    dense = tensor.detach().to_dense()
    if name.startswith(("bfloat", "float8")):
        return dense.cpu().float().numpy().astype(DType.of(name).numpy)  # type: ignore[no-any-return]
    return dense.numpy(force=True)  # type: ignore[no-any-return]


def is_array(value: object) -> bool:
    return is_tensor(value) or isinstance(value, np.ndarray)


def map_inputs(arguments: Mapping[str, Any], change: Callable[[str, Any], Any]) -> dict[str, Any]:
    """The arguments of a call, with ``change(name, value)`` for each, and for each nested array.

    Those are named by their paths, as in ``state_0``. A lone dict's keys need no prefix.
    """

    def mapped(value: Any, name: str) -> Any:
        is_nest = isinstance(value, Mapping | tuple | list)
        if not (is_nest and any(is_array(leaf) for _, leaf in named_outputs(value))):
            return change(name, value)
        if isinstance(value, Mapping):
            prefix = "" if len(arguments) == 1 and name in arguments else f"{name}_"
            return {key: mapped(item, f"{prefix}{key}") for key, item in value.items()}
        items = (mapped(item, f"{name}_{number}") for number, item in enumerate(value))
        return getattr(value, "_make", type(value))(items)

    return {name: mapped(value, name) for name, value in arguments.items()}


def named_inputs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}

    def note(name: str, value: Any) -> Any:
        if name in found:
            raise InvalidArgumentError(f"Two inputs would both be called {name!r}. Rename one.")
        return found.setdefault(name, value)

    map_inputs(arguments, note)
    return found


def named_outputs(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """What a module returned, by keys, fields or places. One value alone is called ``output``."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        value = dict(zip(value._fields, value, strict=True))
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key not in _CACHES or is_tensor(item):
                yield from named_outputs(item, f"{name}_{key}" if name else str(key))
    elif isinstance(value, tuple | list):
        for number, item in enumerate(value):
            yield from named_outputs(item, f"{name or 'output'}_{number}")
    elif value is not None:
        yield name or "output", value
