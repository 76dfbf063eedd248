"""PyTorch's tensors as arrays, and the names of a module's outputs. This never imports PyTorch."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from savedflow.serializer.dtypes import Array, DType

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
