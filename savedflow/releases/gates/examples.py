"""Example requests: read from where the user has them, run, compared, and kept for warmup."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from savedflow.releases.gates.warming import Caller, SignatureCall, warmup_calls
from savedflow.releases.gates.warming import Outputs as Outputs
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError, SavedflowError
from savedflow.serializer.formats.serving.example_files import read_requests
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.formats.serving.warmup import can_warm, encode_warmup
from savedflow.serializer.formats.tensors.finite import count_not_finite
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.signatures import Signature, default_key
from savedflow.serializer.storage.location import Location, StorageOptions


def read_examples(given: Any, options: StorageOptions | None) -> list[Example]:
    if given is None:
        return []
    found = []
    for key, items in given.items() if isinstance(given, Mapping) else [(None, given)]:
        for number, item in enumerate(items if isinstance(items, list | tuple) else [items], 1):
            if isinstance(item, str | os.PathLike | Location):
                requests = read_requests(Location.of(item, options))
                found += [replace(each, signature=key or each.signature) for each in requests]
            elif isinstance(item, Mapping) and key is not None:
                found.append(Example(f"Example {number}", dict(item), key))
            else:
                raise InvalidArgumentError(
                    "`examples` takes files, or inputs by signature and name, as in "
                    f'{{"serving_default": {{"x": batch}}}}, not a {type(item).__name__}.'
                )
    if not found:
        raise InvalidArgumentError("`examples` is empty. Give one or more, or leave it out.")
    return found


def signature_key(example: Example, signatures: Mapping[str, Signature]) -> str:
    key = example.signature or default_key(signatures)
    if key not in signatures:
        raise InvalidArgumentError(
            f"{example.origin} calls the signature {key!r}, but the model has: "
            f"{', '.join(signatures) or 'none'}."
        )
    return key


def bind(example: Example, signatures: Mapping[str, Signature]) -> tuple[str, dict[str, Array]]:
    """The signature that the example calls, and its inputs in that signature's types."""
    key = signature_key(example, signatures)
    feeds = signatures[key].feeds
    specs = {name: feed.spec for name, feed in feeds.items()}
    given = {**signatures[key].defaults, **example.feeds(specs, signatures[key].defaults)}
    if given.keys() != feeds.keys():
        raise InvalidArgumentError(
            f"{example.origin} gives {sorted(map(str, given))}, but {key!r} takes {sorted(feeds)}."
        )
    return key, {
        name: feed.spec.convert(given[name], f"{example.origin}: the input {name!r} of {key!r}")
        for name, feed in feeds.items()
    }


def warmup_file(
    examples: Sequence[Example], signatures: Mapping[str, Signature], caller: Caller | None = None
) -> bytes:
    """Batches are cut into rows. ``caller`` runs the model, to show that each row runs alone."""
    calls = []
    for example in examples:
        with contextlib.suppress(SavedflowError):  # the gate reports it
            key, inputs = bind(example, signatures)
            if can_warm(signatures[key]):
                calls.append(SignatureCall(key, signatures[key], inputs))
    return encode_warmup(warmup_calls(calls, caller))


def call(model: Any, runtime: str, key: str, inputs: Mapping[str, Array]) -> Outputs:
    if runtime == "tensorflow":
        from savedflow.frameworks.calling import call_signature

        return call_signature(model, key, inputs)
    outputs = model.signatures[key](**inputs)
    return {name: list(map(np.asarray, nesting.flatten(value))) for name, value in outputs.items()}


def not_finite(example: Example, outputs: Outputs) -> Iterator[str]:
    for name, parts in outputs.items():
        if count := sum(map(count_not_finite, parts)):
            yield f"{example.origin} gives NaN or infinity in {count} values of {name!r}."


def drift(example: Example, new: Outputs, live: Outputs, tolerance: float) -> Iterator[str]:
    for name, old in live.items():
        parts = new.get(name, [])
        if [(p.shape, p.dtype) for p in parts] != [(p.shape, p.dtype) for p in old]:
            yield f"{example.origin} no longer gives {name!r} in the live shape and type."
            continue
        distance = max(map(_distance, parts, old), default=0.0)
        if distance > tolerance:
            by = f"by {distance:.3g}, more than {tolerance:g}" if distance < np.inf else "entirely"
            yield f"{example.origin} gives {name!r} values that differ from the live ones {by}."


def _distance(new: Array, old: Array) -> float:
    """Absolute up to 1 and relative above. Text is either equal or infinitely far."""
    if old.dtype == object:
        return 0.0 if np.array_equal(new, old) else np.inf
    wide = np.complex128 if old.dtype.kind == "c" else np.float64
    new, old = new.astype(wide), old.astype(wide)
    with np.errstate(all="ignore"):
        gaps = np.where(new == old, 0.0, np.abs(new - old) / np.maximum(1.0, np.abs(old)))
    return float(np.max(np.where(np.isnan(gaps), np.inf, gaps), initial=0.0))
