"""How a server calls a model, whatever its format."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import Output
from savedflow.serializer.graph.specs import SparseSpec, Spec, TensorSpec

DEFAULT_SIGNATURE = "serving_default"
SPARSE_PARTS = ("indices", "values", "dense_shape")


class Endpoint(NamedTuple):
    """One dense tensor of the top-level graph."""

    tensor: Output
    spec: TensorSpec


@dataclass(frozen=True)
class SignatureValue:
    """An input or output. A sparse, ragged or other composite one has several ``parts``."""

    spec: Spec
    parts: tuple[Endpoint, ...]

    def keywords(self, name: str) -> list[str]:
        """The keyword by which each part is passed, if the input is called ``name``."""
        if isinstance(self.spec, TensorSpec):
            return [name]
        if isinstance(self.spec, SparseSpec):
            return [f"{name}_{part}" for part in SPARSE_PARTS]
        return [f"{name}_component_{number}" for number in range(len(self.parts))]


@dataclass(frozen=True)
class Signature:
    """``inputs`` and ``outputs`` are sorted by name."""

    inputs: Mapping[str, SignatureValue]
    outputs: Mapping[str, SignatureValue]
    method: str = ""
    defaults: Mapping[str, Array] = field(default_factory=dict)

    @property
    def feeds(self) -> dict[str, Endpoint]:
        """The dense inputs, by the keyword that a call uses."""
        return {
            keyword: part
            for name, value in self.inputs.items()
            for keyword, part in zip(value.keywords(name), value.parts, strict=True)
        }

    @property
    def fetches(self) -> list[Output]:
        return [part.tensor for value in self.outputs.values() for part in value.parts]


def default_key(keys: Collection[str]) -> str:
    """The signature that is meant if none is named. The model may lack it."""
    return next(iter(keys)) if len(keys) == 1 else DEFAULT_SIGNATURE
