"""The graph of a functional model, from the config of either Keras.

Keras' own reader would build every layer itself, and we need to choose how each is revived.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from savedflow.frameworks.keras_loading.names import Names
from savedflow.frameworks.keras_loading.operations import OPERATION_CLASSES
from savedflow.frameworks.keras_loading.saved import Json, RevivalError, name_of
from savedflow.serializer.collecting import map_items

_CONSTANT = "_CONSTANT_VALUE"


@dataclass(frozen=True)
class Reference:
    """One of the tensors that one of a layer's calls gave."""

    layer: str
    call: int
    tensor: int


@dataclass(frozen=True)
class LayerCall:
    layer: str
    index: int
    args: tuple[Any, ...]
    kwargs: Json


def _references(value: Any) -> list[Reference]:
    return [item for item in tf.nest.flatten(value) if isinstance(item, Reference)]


def _alone(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def output_names(config: Json) -> list[str]:
    """The layer that gives each of a functional model's flattened outputs."""
    parts = tf.nest.flatten(config.get("output_layers"))
    return [part for part in parts if isinstance(part, str)]


class Topology:
    """``entries`` are the configs of the layers, by name."""

    def __init__(self, config: Json, keras2: bool, names: Names) -> None:
        self.entries = {name_of(entry): entry for entry in config["layers"]}
        self._names = names
        read = self._keras2_call if keras2 else self._keras3_call
        self._calls = [
            LayerCall(name, index, *read(entry, node))
            for name, entry in self.entries.items()
            for index, node in enumerate(entry["inbound_nodes"])
        ]
        self._inputs = self._parse(config["input_layers"])
        self._outputs = _alone(self._parse(config["output_layers"]))
        if keras2:
            self._inputs = _alone(self._inputs)

    def _is_reference(self, value: Any) -> bool:
        match value:
            case [str(name), int(), _] | [str(name), int(), _, dict()]:
                return name in self.entries or name == _CONSTANT
        return False

    def _parse(self, value: Any, kwargs: Json | None = None) -> Any:
        """Keras 2 repeats a call's keywords with each of its inputs; they go into ``kwargs``."""
        if self._is_reference(value):
            name, call, tensor, *keywords = value
            if keywords and kwargs is not None:
                kwargs |= self._parse(keywords[0])
            return tensor if name == _CONSTANT else Reference(name, call, tensor)
        if isinstance(value, dict):
            if value.get("class_name") == "__keras_tensor__":
                return Reference(*value["config"]["keras_history"])
            if "class_name" in value:
                return self._names.deserialize(value)
        return map_items(lambda item: self._parse(item, kwargs), value)

    def _keras2_call(self, entry: Json, node: Any) -> tuple[tuple[Any, ...], Json]:
        kwargs: Json = {}
        inputs = self._parse(node, kwargs)
        if entry["class_name"] not in OPERATION_CLASSES and not _references(inputs):
            raise RevivalError(
                f"its config does not give the inputs of {name_of(entry)!r}, which Keras 2 loses "
                "when a nested model shares the layer"
            )
        return (inputs if entry["class_name"] in OPERATION_CLASSES else _alone(inputs),), kwargs

    def _keras3_call(self, entry: Json, node: Json) -> tuple[tuple[Any, ...], Json]:
        return tuple(self._parse(node["args"])), self._parse(node["kwargs"])

    def connect(
        self,
        make_input: Callable[[str], Any],
        apply: Callable[[str, tuple[Any, ...], Json], Any],
        first_call: Callable[[str, bool], int],
    ) -> tuple[Any, Any]:
        """Make every call, and return the model's inputs and outputs.

        ``first_call(name, is_output)`` is the number by which references know a layer's first
        call. A nested model can count its own construction as a call.
        """
        results = {(r.layer, 0): [make_input(r.layer)] for r in _references(self._inputs)}

        def key(reference: Reference, is_output: bool = False) -> tuple[str, int]:
            return reference.layer, reference.call - first_call(reference.layer, is_output)

        def fill(value: Any, is_output: bool = False) -> Any:
            def tensor(item: Any) -> Any:
                is_reference = isinstance(item, Reference)
                return results[key(item, is_output)][item.tensor] if is_reference else item

            return tf.nest.map_structure(tensor, value)

        waiting = self._calls
        while waiting:
            blocked = []
            for call in waiting:
                if all(key(r) in results for r in _references((call.args, call.kwargs))):
                    outputs = apply(call.layer, fill(call.args), fill(call.kwargs))
                    results[call.layer, call.index] = tf.nest.flatten(outputs)
                else:
                    blocked.append(call)
            if len(blocked) == len(waiting):
                raise RevivalError(f"nothing in its graph gives the inputs of {blocked[0].layer!r}")
            waiting = blocked
        return fill(self._inputs), fill(self._outputs, is_output=True)

    def lowest_call(self, name: str) -> int:
        """The lowest number by which anything refers to a call of this layer."""
        used = _references([self._outputs, [(call.args, call.kwargs) for call in self._calls]])
        return min((reference.call for reference in used if reference.layer == name), default=0)
