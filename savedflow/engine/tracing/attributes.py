"""Attributes that traced code sets: fine as scratch space, but no memory between calls."""

from typing import Any

import numpy as np

from savedflow.engine.tracing.blame import refusal
from savedflow.engine.tracing.builder import active
from savedflow.engine.tracing.tracer import Tracer
from savedflow.serializer.graph import nesting


def note_read(owner: object, name: str, value: Any) -> None:
    if isinstance(value, np.ndarray | np.generic | int | float):
        active().outermost.read_first.setdefault((id(owner), name), True)


def note_write(owner: object, name: str, value: Any) -> None:
    """A traced value stays in the attribute only until its trace ends."""
    graph, held = active().outermost, vars(owner)
    read_first = graph.read_first.setdefault((id(owner), name), False)
    if not any(isinstance(leaf, Tracer) for leaf in nesting.flatten(value)):
        return
    if read_first:
        raise refusal(
            f"The attribute {name!r} is read and then replaced, but a saved function would start "
            "from the same value in every call. Make it an sf.Variable, and use assign()."
        )
    if name in held:
        graph.undo.callback(held.update, {name: held[name]})
    else:
        graph.undo.callback(held.pop, name, None)
