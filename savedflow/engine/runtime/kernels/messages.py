"""Ops through which a graph speaks: assertions and printing."""

import itertools
import sys
import time
from collections.abc import Callable

import numpy as np

from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


def _text(item: object) -> str:
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)


def _summary(tensors: list[Array], limit: int) -> str:
    """The first ``limit`` items of each tensor, or all if it is negative."""
    parts = []
    for tensor in tensors:
        shown = tensor.flat[: limit if limit >= 0 else None]
        parts.append(f"[{' '.join(map(_text, shown))}{'...' * (len(shown) < tensor.size)}]")
    return " ".join(parts)


@kernel("Assert")
def _assert(condition: Array, data: list[Array], *, summarize: int) -> None:
    if not condition.item():
        raise ValueError(f"assertion failed: {_summary(data, summarize)}")


@kernel("Print", per_node=True)
def _print(*, message: bytes, first_n: int, summarize: int) -> Callable[..., Array]:
    calls = itertools.count()

    def run(value: Array, data: list[Array]) -> Array:
        if first_n < 0 or next(calls) < first_n:
            print(_text(message) + _summary(data, summarize), file=sys.stderr)
        return value

    return run


@kernel("PrintV2")
def _print_v2(text: Array, *, output_stream: bytes, end: bytes) -> None:
    """What is meant for a log or a file goes to standard error: a model writes no file."""
    stream = sys.stdout if output_stream == b"stdout" else sys.stderr
    print(_text(scalar(text, "the text")), end=_text(end), file=stream)


@kernel("Timestamp")
def _timestamp() -> Array:
    return np.array(time.time())
