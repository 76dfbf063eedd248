"""A saved layer, described alike whether Keras 2 or savedflow wrote it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from savedflow.frameworks.keras_loading.traces import LayerTrace
from savedflow.frameworks.keras_saving import anatomy
from savedflow.serializer.collecting import map_items

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")

NO_CONFIG = "layer was saved without config"  # Keras 2 stores this key in place of a config


class RevivalError(Exception):
    """One way to revive a layer failed. The message is a clause: "its class is missing"."""


@dataclass(eq=False, repr=False)
class SavedLayer:
    """The variables, tables and functions are those that ``tf.saved_model.load`` made.

    Attributes:
        entry: Class, config and whatever else Keras stored about it.
        node: The loaded object, or ``None`` if there is only a config.
        weights: Its own, without those of ``layers``.
        table: The vocabulary of a lookup layer.
    """

    entry: Json
    keras2: bool
    is_model: bool = False
    node: Any = None
    trace: LayerTrace | None = None
    layers: list["SavedLayer"] = field(default_factory=list)
    weights: list[Any] = field(default_factory=list)
    states: list[Any] = field(default_factory=list)
    seeds: list[Any] = field(default_factory=list)
    table: Any = None

    @property
    def config(self) -> Json:
        config = self.entry.get("config")
        if isinstance(config, list):  # the oldest Sequential models
            return {"layers": config}
        return config if isinstance(config, dict) else {}

    @property
    def has_config(self) -> bool:
        return self.entry.get("config") is not None and NO_CONFIG not in self.config

    @property
    def name(self) -> str:
        return name_of(self.entry)

    @property
    def class_name(self) -> str:
        return str(self.entry.get("class_name"))

    @property
    def trainable(self) -> bool:
        return bool(self.entry.get("trainable", self.config.get("trainable", True)))

    def __repr__(self) -> str:
        return f"{self.name!r} ({self.class_name!r})"

    def descendants(self) -> Iterator["SavedLayer"]:
        """Itself and all layers within, depth first, each once."""
        seen, stack = set(), [self]
        while stack:
            layer = stack.pop()
            if layer not in seen:
                seen.add(layer)
                yield layer
                stack += reversed(layer.layers)

    def all_weights(self) -> list[Any]:
        return distinct(weight for layer in self.descendants() for weight in layer.weights)

    def changing_variables(self) -> list[Any]:
        """What a call in inference mode may assign to."""
        frozen = [weight for weight in self.all_weights() if not weight.trainable]
        return frozen + [v for layer in self.descendants() for v in layer.states + layer.seeds]


def name_of(entry: Json) -> str:
    config = entry.get("config")
    in_config = config.get("name") if isinstance(config, dict) else None
    return str(entry.get("name") or in_config or entry.get("class_name"))


def legal_name(name: str) -> str:
    """Keras 2 allowed slashes, and its DenseNets are full of them."""
    return name.replace("/", "_")


def distinct(items: Iterable[T], without: Iterable[object] = ()) -> list[T]:
    """By identity, because variables compare element by element."""
    excluded = {id(item) for item in without}
    return anatomy.distinct(item for item in items if id(item) not in excluded)


def decode(value: Any) -> Any:
    """Replace the markers that stand for Python values in Keras' JSON."""
    match value:
        case {"class_name": "__tuple__" | "TensorShape", "items": items}:
            return None if items is None else tuple(decode(items))
        case {"class_name": "__tuple__", "config": list(items)}:
            return tuple(decode(items))
        case {"class_name": "__ellipsis__"} if "config" not in value:
            return ...
        case {"class_name": "__bytes__", "value": str(text)}:
            return text.encode()
    return map_items(decode, value)
