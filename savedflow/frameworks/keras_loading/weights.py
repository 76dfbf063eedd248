"""Give live layers the loaded variables themselves.

Traces hold on to those variables, so this is what keeps a traced layer trainable, and a weight
shared between any two layers shared. It also spares a copy.
"""

from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from savedflow.frameworks import keras_internals, tensorflow_internals
from savedflow.frameworks.keras_loading.building import ModelBuilder
from savedflow.frameworks.keras_loading.layouts import listed
from savedflow.frameworks.keras_loading.names import Names
from savedflow.frameworks.keras_loading.saved import RevivalError, SavedLayer, distinct
from savedflow.frameworks.keras_loading.traced_layers import TracedLayer
from savedflow.frameworks.keras_saving import anatomy


def sublayers(layer: Any) -> list[Any]:
    is_graph = isinstance(layer, keras.Sequential | keras.Function)
    return distinct(layer.layers if is_graph else keras_internals.held_layers(layer))


def all_layers(layer: Any) -> list[Any]:
    return list(keras_internals.flatten_layers(layer))


def _raw_variables(layer: Any) -> list[Any]:
    public = tensorflow_internals.attribute_values(layer)
    return distinct(item for item in tf.nest.flatten(public) if isinstance(item, tf.Variable))


class Weights:
    """One Keras variable for each loaded one."""

    def __init__(self, builder: ModelBuilder, names: Names) -> None:
        self._revived, self._wired, self._names = builder.revived, builder.wired, names
        self._variables: dict[int, Any] = {}
        self.notes: list[str] = []

    def of(self, loaded: Any) -> Any:
        """The Keras variable, or ``None`` if the model has no use for ``loaded``."""
        return self._variables.get(id(loaded))

    def attach(self, model: Any) -> dict[SavedLayer, str]:
        """Returns the layers whose weights are not those that were saved, and how they differ."""
        present = {id(layer) for layer in all_layers(model)}
        used = {s: x for s, x in self._revived.items() if id(x) in present and s.node is not None}
        pairs, misfits = list(used.items()), {}
        for saved, layer in used.items():
            if isinstance(layer, TracedLayer) or saved in self._wired:
                continue
            try:
                for pair in self._pairs(saved, layer):
                    self._bind_layer(*pair)
                    pairs.append(pair)
            except RevivalError as error:
                misfits[saved] = str(error)
        for saved, layer in used.items():
            if isinstance(layer, TracedLayer):
                self._equip(saved, layer)
        for saved, layer in pairs:
            self._restore_trainable(saved, layer)
        return misfits

    def _pairs(self, saved: SavedLayer, layer: Any) -> Iterator[tuple[SavedLayer, Any]]:
        """The layer and those that it made itself, which come in the order they were saved in."""
        yield saved, layer

        def has_saved_state(inner: SavedLayer) -> bool:
            return any(part.weights or part.states or part.seeds for part in inner.descendants())

        def has_state(inner: Any) -> bool:
            variables = inner.weights if saved.keras2 else inner.variables
            return bool(variables) or any(map(anatomy.states, all_layers(inner)))

        lifted = [
            s for s in saved.layers if any(self._revived.get(s) is x for x in sublayers(layer))
        ]
        live = distinct(sublayers(layer), without=(self._revived[inner] for inner in lifted))
        ours = list(filter(has_state, live))
        theirs = list(filter(has_saved_state, distinct(saved.layers, without=lifted)))
        if len(ours) != len(theirs):
            raise RevivalError(f"it holds {len(ours)} layers with weights, but had {len(theirs)}")
        for pair in zip(theirs, ours, strict=True):
            yield from self._pairs(*pair)

    def _bind_layer(self, saved: SavedLayer, layer: Any) -> None:
        if isinstance(layer, keras.layers.Discretization):
            return  # Keras 2 kept what it had learnt in a weight
        inner = (weight for sublayer in sublayers(layer) for weight in sublayer.weights)
        self._bind(layer, distinct(layer.weights, without=inner), saved.weights)
        if saved.states:
            self._bind(layer, anatomy.states(layer), saved.states)
        if not saved.keras2:
            self._bind(layer, anatomy.seeds(layer), saved.seeds)
            if saved.table is None and (raw := listed(saved.node, "resources")):
                for variable, loaded in matched(_raw_variables(layer), raw):
                    variable.assign(loaded)
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()

    def _bind(self, layer: Any, variables: list[Any], sources: list[Any]) -> None:
        for variable, loaded in matched(variables, sources):
            first = self._variables.setdefault(id(loaded), variable)
            if first is not variable:
                _replace(layer, variable, first)
            elif variable.dtype != loaded.dtype.name:
                variable.assign(tf.cast(loaded, variable.dtype))
            else:
                # As the new variable is, so that it can be unfrozen.
                tensorflow_internals.set_trainable(
                    loaded, keras_internals.stored_value(variable).trainable
                )
                keras_internals.set_stored_value(variable, loaded)

    def _equip(self, saved: SavedLayer, layer: Any) -> None:
        """Give a traced layer each of its weights that no layer within it holds."""
        for owner in saved.descendants():
            held = {id(weight) for weight in layer.weights}
            for loaded in owner.weights:
                if self.of(loaded) is None:
                    self._variables[id(loaded)] = _wrap(loaded)
                if id(self.of(loaded)) not in held:
                    keras_internals.track_variable(layer, self.of(loaded))
            for loaded, described in _described_weights(owner):
                self._restore_rules(self.of(loaded), described)
        for loss in getattr(saved.node, "regularization_losses", ()):
            captured = [v for trace in loss.concrete_functions for v in trace.variables]
            variable = self.of(captured[0]) if captured else None
            if variable is not None and variable.regularizer is None:
                variable.regularizer = _SavedRegularizer(loss)

    def _restore_rules(self, variable: Any, described: dict[str, Any]) -> None:
        for rule in ("regularizer", "constraint"):
            if variable is not None and described.get(rule) and getattr(variable, rule) is None:
                try:
                    setattr(variable, rule, self._names.deserialize(described[rule]))
                except RevivalError as error:
                    self.notes.append(f"The weight {described['path']!r} has no {rule}: {error}.")

    def _restore_trainable(self, saved: SavedLayer, layer: Any) -> None:
        """The public setter would also change the layers within."""
        if not saved.keras2:
            keras_internals.set_own_trainable(layer, saved.trainable)
            for loaded, described in _described_weights(saved):
                if self.of(loaded) is not None:
                    self.of(loaded).trainable = described["trainable"]
        elif not saved.trainable:
            layer.trainable = False


class _SavedRegularizer(keras.Regularizer):  # type: ignore[misc]
    """Keras 2 saved each weight's penalty as a function that reads the weight itself."""

    def __init__(self, penalty: Any) -> None:
        self._penalty = penalty

    def __call__(self, weight: Any) -> Any:
        return self._penalty()


def _described_weights(saved: SavedLayer) -> Iterator[tuple[Any, dict[str, Any]]]:
    described = () if saved.keras2 else saved.entry.get("weights", ())
    return zip(listed(saved.node, "weights"), described, strict=False)


def matched(variables: list[Any], sources: list[Any]) -> Iterator[tuple[Any, Any]]:
    ours, theirs = ([tuple(v.shape) for v in side] for side in (variables, sources))
    if ours != theirs:
        raise RevivalError(f"its config makes weights of shapes {ours}, but {theirs} were saved")
    return zip(variables, sources, strict=True)


def _wrap(loaded: Any) -> Any:
    name = loaded.name.rpartition("/")[2].partition(":")[0]
    variable = keras.Variable(
        loaded, dtype=loaded.dtype.name, trainable=loaded.trainable, name=name
    )
    keras_internals.set_stored_value(variable, loaded)
    return variable


def _replace(layer: Any, old: Any, new: Any) -> None:
    """Tie a weight to one that another layer holds too."""
    attributes = vars(layer)
    for name, value in list(attributes.items()):
        if value is old:
            attributes[name] = new
        elif isinstance(value, list):
            for index in [index for index, item in enumerate(value) if item is old]:
                value[index] = new
