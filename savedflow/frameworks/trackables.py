"""Build, from what savers describe, the objects that TensorFlow knows how to serialize."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from savedflow.engine.objects.protocol import Description, SaveContext
from savedflow.frameworks.tensorflow_internals import StandIn, Trackable, tracked
from savedflow.serializer.errors import TracingError


@dataclass(frozen=True)
class Described:
    """``names`` lead to the object from the root."""

    source: Any
    names: tuple[str | int, ...]
    description: Description
    stand_in: StandIn

    @property
    def path(self) -> str:
        return _path(self.names)


def build_trackables(root: Any, context: SaveContext) -> list[Described]:
    """Every object with a saver, breadth first from ``root``. A shared one appears once."""
    found: dict[int, Described] = {}
    queue: deque[Described] = deque()

    def convert(value: Any, names: tuple[str | int, ...]) -> Any:
        if id(value) in found:
            return found[id(value)].stand_in
        if (description := context.describe(value, _path(names))) is not None:
            found[id(value)] = Described(value, names, description, StandIn(description.identifier))
            queue.append(found[id(value)])
            return found[id(value)].stand_in
        if isinstance(value, list | tuple):
            return tracked([convert(item, (*names, n)) for n, item in enumerate(value)])
        if isinstance(value, dict):
            return tracked({key: convert(value[key], (*names, key)) for key in value})
        if isinstance(value, Trackable):
            return value
        raise TracingError(
            f"TensorFlow cannot save the {type(value).__name__} that a saver put at "
            f"{_path(names)}. Give a tf.Variable, tf.function or other trackable object."
        )

    convert(root, ())
    while queue:
        item = queue.popleft()
        for name, child in {**item.description.children, **item.description.functions}.items():
            item.stand_in.children[name] = convert(child, (*item.names, name))
    return list(found.values())


def _path(names: tuple[str | int, ...]) -> str:
    return ".".join(["root", *map(str, names)])
