"""What the caller chose for a save or a load, as it travels to whoever does the work."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Compression: TypeAlias = Literal["zstd"] | None
Runtime: TypeAlias = Literal["numpy", "tensorflow", "keras"]
Tags: TypeAlias = str | Iterable[str] | None


@dataclass(frozen=True, repr=False)
class TraceOptions:
    """``options`` is TensorFlow's ``SaveOptions``."""

    signatures: Any = None
    include_optimizer: bool = True
    save_traces: bool = True
    options: Any = None


@dataclass(frozen=True, repr=False)
class RestoreOptions:
    """``tags`` is ``None`` if left out. ``options`` is TensorFlow's ``LoadOptions``."""

    runtime: Runtime = "numpy"
    tags: frozenset[str] | None = None
    restore_variables: bool = True
    custom_objects: Mapping[str, Any] | None = None
    options: Any = None
