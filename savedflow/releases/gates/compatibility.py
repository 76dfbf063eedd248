"""Whether every client of the live version can go on as it is."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.graph.specs import Dims, OpaqueSpec, Spec, TensorSpec, fits


def breaks(new: Mapping[str, Signature], live: Mapping[str, Signature]) -> Iterator[str]:
    """New signatures, new outputs and wider inputs break nothing."""
    for key, old in live.items():
        if key not in new:
            yield f"The signature {key!r} is gone."
        else:
            yield from (f"The signature {key!r} {text}." for text in _differences(new[key], old))


def _differences(new: Signature, old: Signature) -> Iterator[str]:
    if old.method and new.method != old.method:
        yield f"has the method {new.method!r} instead of {old.method!r}"
    for name, value in old.inputs.items():
        if name not in new.inputs:
            yield f"no longer takes {name!r}"
        elif not _accepts(new.inputs[name].spec, value.spec):
            yield f"takes {name!r} as {new.inputs[name].spec} instead of {value.spec}"
    for name in new.inputs:
        if name not in new.defaults and (name not in old.inputs or name in old.defaults):
            yield f"now needs the input {name!r}"
    for name, value in old.outputs.items():
        if name not in new.outputs:
            yield f"no longer returns {name!r}"
        elif not _accepts(value.spec, new.outputs[name].spec):
            yield f"returns {name!r} as {new.outputs[name].spec} instead of {value.spec}"


def _accepts(wide: Spec, narrow: Spec) -> bool:
    """Whether every value that meets ``narrow`` meets ``wide``."""
    if isinstance(wide, OpaqueSpec) or isinstance(narrow, OpaqueSpec):
        return wide == narrow
    if isinstance(wide, TensorSpec):
        alike = isinstance(narrow, TensorSpec) and wide.type is narrow.type
    else:
        alike = replace(wide, shape=narrow.shape) == narrow
    return alike and _covers(wide.shape, narrow.shape)


def _covers(wide: Dims, narrow: Dims) -> bool:
    if wide is None or narrow is None:
        return wide is None
    return fits(wide, narrow) and all(a in (None, b) for a, b in zip(wide, narrow, strict=True))
