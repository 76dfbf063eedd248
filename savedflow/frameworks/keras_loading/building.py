"""Turn saved layers into live ones: from the config if that works, or else from the trace."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_internals import is_builtin, mask_of
from savedflow.frameworks.keras_loading.names import Names, is_object
from savedflow.frameworks.keras_loading.operations import OPERATION_CLASSES, apply_operation
from savedflow.frameworks.keras_loading.saved import (
    Json,
    RevivalError,
    SavedLayer,
    legal_name,
    name_of,
)
from savedflow.frameworks.keras_loading.stand_ins import KERAS2_MASKING, AddedLoss
from savedflow.frameworks.keras_loading.topology import Topology, output_names
from savedflow.frameworks.keras_loading.traced_layers import Source, TracedLayer, TracedModel
from savedflow.frameworks.keras_loading.traces import Args, symbolic
from savedflow.frameworks.keras_loading.translation import (
    MASK_DROPPERS,
    following_layers,
    translate,
    translate_call,
    translate_masking,
)
from savedflow.frameworks.keras_loading.vocabularies import restore_adapted, without_vocabulary
from savedflow.serializer.collecting import map_items


@dataclass
class Lessons:
    """What earlier attempts have taught.

    Attributes:
        distrusted: The layers that must use their traces, and why.
        guess_masks: See ``traced_layers.Source``.
        prefer_keras_ops: Whether Keras 2's op layers may become ``keras.ops`` calls.
        explicit_masks: Whether a mask that has passed a recurrent layer is an edge of the graph.
            Otherwise it is passed on by a setting that a ``.keras`` file cannot hold.
        keras2_masks: Whether attention and merging must treat masks as Keras 2 did.
    """

    distrusted: dict[SavedLayer, str] = field(default_factory=dict)
    guess_masks: bool = False
    prefer_keras_ops: bool = True
    explicit_masks: bool = False
    keras2_masks: bool = False


class StartOverError(Exception):
    """A layer that others may hold already has been distrusted."""


def reason_of(error: Exception) -> str:
    """A clause for a message. Keras' own errors repeat whole configs before they give the cause."""
    if isinstance(error, RevivalError):
        return str(error)
    while isinstance(error.__context__, Exception) and not error.__suppress_context__:
        error = error.__context__
    return f"its config failed with {type(error).__name__}: {' '.join(str(error).split())!r:.300}"


class ModelBuilder:
    """One attempt at a whole model. ``revived`` lists inner layers before those that hold them."""

    def __init__(self, root: SavedLayer, names: Names, choices: Lessons) -> None:
        self._root, self._names, self._choices = root, names, choices
        self._described: dict[object, SavedLayer] = {}
        self._followers: dict[SavedLayer, list[Any]] = {}
        self._mask_was_dropped, self._explicit_masks = False, 0
        self.revived: dict[SavedLayer, Any] = {}
        self.wired: set[SavedLayer] = set()

    def build(self, example: tuple[Args, Json] | None) -> Any:
        """The model. ``example`` has specs for its arguments, if they are known."""
        self._example = example
        if not self._root.is_model:
            self._choices.distrusted[self._root] = "it was saved as a lone layer"
        return self._standing_alone(self._root)

    def _example_for(self, saved: SavedLayer) -> tuple[Args, Json] | None:
        if saved is self._root and self._example:
            return self._example
        return next(saved.trace.examples()) if saved.trace else None

    def _standing_alone(self, saved: SavedLayer) -> Any:
        """A layer that no graph will call, and so build."""
        layer = self._layer(saved)
        if not layer.built:
            if example := self._example_for(saved):
                args, kwargs = symbolic(example)
                self._attempt(saved, lambda: layer(*args, **kwargs))
            else:
                self._attempt(saved, lambda: layer.build_from_config(saved.entry["build_config"]))
        return layer

    def _layer(self, saved: SavedLayer) -> Any:
        if saved not in self.revived:
            reason = self._choices.distrusted.get(saved)
            if reason is None:
                try:
                    self.revived[saved] = self._from_config(saved)
                except StartOverError:
                    raise
                except Exception as error:  # a class can raise anything about a config
                    reason = reason_of(error)
            if reason is not None:
                self.revived[saved] = self._from_trace(saved, reason)
        return self.revived[saved]

    def _attempt(self, saved: SavedLayer, use: Callable[[], Any]) -> Any:
        try:
            return use()
        except Exception as error:
            if isinstance(self.revived[saved], TracedLayer):
                raise RevivalError(f"the trace of {saved} does not fit: {error}") from error
            self._choices.distrusted[saved] = reason_of(error)
            raise StartOverError from error

    def _from_trace(self, saved: SavedLayer, reason: str) -> Any:
        if saved.trace is None:
            raise RevivalError(f"{saved} has no trace to fall back on, and {reason}")
        source = Source(saved, saved.trace, reason, self._root.node, self._choices.guess_masks)
        inner = [self._standing_alone(layer) for layer in saved.layers if layer.trace]
        kind = TracedModel if saved.is_model or saved is self._root else TracedLayer
        return kind(source, inner)

    def _from_config(self, saved: SavedLayer) -> Any:
        if not saved.has_config:
            raise RevivalError("it was saved without a config")
        if "input_layers" in saved.config:
            model = self._functional(saved)
        elif saved.class_name == "Sequential" or (
            "layers" in saved.config and saved.entry.get("kind") == "sequential"
        ):
            model = self._sequential(saved)
        else:
            return self._from_class(saved)
        self.wired.add(saved)
        return model

    def _from_class(self, saved: SavedLayer) -> Any:
        entry = {key: saved.entry.get(key) for key in ("module", "class_name", "registered_name")}
        entry["config"] = saved.config if saved.node is None else without_vocabulary(saved.config)
        held: dict[int, Any] = {}
        if saved.class_name != "Bidirectional":  # which makes copies of what it is given
            self._names.resolve(self._translated(saved, entry | {"config": {}}))
            entry["config"] = self._lift_layers(saved, entry["config"], held)
        entry = self._translated(saved, entry)
        if self._choices.keras2_masks and entry["class_name"] == "MultiHeadAttention":
            entry |= {"class_name": "Keras2Attention", "registered_name": None}
        with keras_internals.sharing_scope():
            for key, layer in held.items():
                keras_internals.share(layer, key)
            layer = self._names.deserialize(entry)
        if not isinstance(layer, keras.Operation):
            raise RevivalError("its class is not a Keras 3 layer")
        if saved.keras2:
            translate_masking(layer)
        elif "supports_masking" in saved.entry:
            layer.supports_masking = saved.entry["supports_masking"]
        if saved.node is not None:
            restore_adapted(layer, saved)
            regularizer = saved.entry.get("activity_regularizer")
            if regularizer and layer.activity_regularizer is None and not saved.layers:
                layer.activity_regularizer = self._names.deserialize(
                    regularizer, "keras.regularizers"
                )
        return layer

    def _translated(self, saved: SavedLayer, entry: Json) -> Any:
        return translate(entry, self._names) if saved.keras2 else entry

    def _lift_layers(self, saved: SavedLayer, value: Any, held: dict[int, Any]) -> Any:
        """Revive the layers within a config on their own, so each can be shared or fall back."""
        if not is_object(value):
            return map_items(lambda item: self._lift_layers(saved, item, held), value)
        is_model = isinstance(value["config"], dict) and "layers" in value["config"]
        if not is_model and name_of(value) not in (layer.name for layer in saved.layers):
            return value
        layer = self._layer(self._inner(saved, value))
        held[id(layer)] = layer
        return {"class_name": "Layer", "config": {}, "shared_object_id": id(layer)}

    def _inner(self, saved: SavedLayer, entry: Json) -> SavedLayer:
        """The layer that a part of the config of ``saved`` describes."""
        name = name_of(entry)
        for layer in saved.layers:
            if layer.name == name:
                return layer
        key = entry.get("shared_object_id", id(entry))
        layer = self._described.setdefault(key, SavedLayer(entry, saved.keras2))
        if saved.node is None:
            saved.layers.append(layer)
        return layer

    def _model_class(self, saved: SavedLayer, default: Any) -> Any:
        try:
            found, _ = self._names.resolve(saved.entry)
        except RevivalError:
            return default  # a subclass, but its graph is all there
        return default if is_builtin(found) else found

    def _input(self, saved: SavedLayer) -> Any:
        config = saved.config
        shape = config.get("batch_shape") or config.get("batch_input_shape")
        if shape is None:
            raise RevivalError(f"its input {saved.name!r} has no known rank")
        flags = {key: True for key in ("sparse", "ragged", "optional") if config.get(key)}
        name = legal_name(saved.name)
        tensor = keras.Input(batch_shape=shape, dtype=config.get("dtype"), name=name, **flags)
        tensor.name = saved.entry.get("tensor_name") or tensor.name
        return tensor

    def _call(self, saved: SavedLayer, args: Args, kwargs: Json) -> Any:
        layer = self._layer(saved)
        if saved.keras2 and self._choices.keras2_masks and self._masks_differently(saved, args):
            layer = KERAS2_MASKING[saved.class_name].from_config(layer.get_config())
            self.revived[saved] = layer
        if saved.keras2:
            translated = functools.partial(translate_call, layer, saved.config, args[0], kwargs)
            args, kwargs = self._attempt(saved, translated)
        if saved.keras2 and self._choices.explicit_masks:
            kwargs = self._with_mask(layer, args[0], kwargs)
        outputs = self._attempt(saved, lambda: layer(*args, **kwargs))
        for follower in self._stack(saved)[1:]:
            outputs = follower(outputs)
        return outputs

    def _masks_differently(self, saved: SavedLayer, args: Args) -> bool:
        """A nested model is built before it is known whether its inputs will have masks."""
        if saved.class_name not in KERAS2_MASKING or not is_builtin(type(self.revived[saved])):
            return False
        masks = map(mask_of, keras.tree.flatten(args))
        return saved not in self._root.layers or any(mask is not None for mask in masks)

    def _with_mask(self, layer: Any, inputs: Any, kwargs: Json) -> Json:
        masks = keras.tree.map_structure(mask_of, inputs)
        present = [mask for mask in keras.tree.flatten(masks) if mask is not None]
        if present and self._mask_was_dropped and keras_internals.takes_mask(layer):
            kwargs = {"mask": masks} | kwargs
            self._explicit_masks += 1
        self._mask_was_dropped |= bool(present) and isinstance(layer, MASK_DROPPERS)
        return kwargs

    def _stack(self, saved: SavedLayer) -> list[Any]:
        """The layers that do, one after another, what ``saved`` did."""
        layer = self._layer(saved)
        if saved not in self._followers:
            self._followers[saved] = following_layers(layer) if saved.keras2 else []
        return [layer, *self._followers[saved]]

    def _functional(self, saved: SavedLayer) -> Any:
        topology = Topology(saved.config, saved.keras2, self._names)
        inner = {name: self._inner(saved, entry) for name, entry in topology.entries.items()}
        losses: dict[str, Any] = {}

        def apply(name: str, args: Args, kwargs: Json) -> Any:
            kind = inner[name].class_name if saved.keras2 else None
            if kind in OPERATION_CLASSES:
                return apply_operation(inner[name], args[0], kwargs, self._choices.prefer_keras_ops)
            if kind == "AddLoss":
                losses[name] = args[0]
            return (
                args[0]
                if kind in ("AddLoss", "AddMetric")
                else self._call(inner[name], args, kwargs)
            )

        @functools.cache
        def first_call(name: str, is_output: bool) -> int:
            layer = inner[name]
            if saved.keras2:
                return (
                    topology.lowest_call(name) if layer.is_model or "layers" in layer.config else 0
                )
            is_graph = layer.entry.get("kind") == "functional" or "input_layers" in layer.config
            return int(is_output and is_graph)

        inputs, outputs = topology.connect(lambda name: self._input(inner[name]), apply, first_call)
        flat = keras.tree.flatten(outputs)
        for name, loss in losses.items():
            flat[0] = AddedLoss(name=name)(flat[0], loss)
        outputs = keras.tree.pack_sequence_as(outputs, flat)
        kind = self._model_class(saved, keras.Model)
        model = kind(inputs=inputs, outputs=outputs, name=legal_name(saved.name))
        model.output_names = list(map(legal_name, output_names(saved.config)))
        return model

    def _sequential(self, saved: SavedLayer) -> Any:
        layers = [self._inner(saved, entry) for entry in saved.config["layers"]]
        if layers[0].class_name == "InputLayer":
            inputs = self._input(layers.pop(0))
        else:
            inputs = self._implied_input(saved, layers[0])
        if (x := inputs) is not None:
            masks_before = self._explicit_masks
            for layer in layers:
                x = self._call(layer, (x,), {})
            if self._explicit_masks > masks_before:
                return keras.Model(inputs, x, name=legal_name(saved.name))
        stack = [] if inputs is None else [inputs]
        stack += [part for layer in layers for part in self._stack(layer)]
        return self._model_class(saved, keras.Sequential)(stack, name=legal_name(saved.name))

    def _implied_input(self, saved: SavedLayer, first: SavedLayer) -> Any:
        """The input of a Sequential that has no input layer, if it takes one known tensor."""
        name = f"{legal_name(first.name)}_input"
        if example := self._example_for(saved):
            tensor = symbolic(example[0][0])
            if not isinstance(tensor, keras.KerasTensor):
                return None
            kind = {"dtype": tensor.dtype, "sparse": tensor.sparse, "ragged": tensor.ragged}
            return keras.Input(batch_shape=tensor.shape, name=name, **kind)
        shape = first.config.get("batch_input_shape") or saved.config.get("build_input_shape")
        is_shape = isinstance(shape, list | tuple)
        return keras.Input(batch_shape=shape, name=name) if is_shape else None
