"""The parts of a Keras layer."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from savedflow.frameworks import keras_internals, tensorflow_internals
from savedflow.serializer.collecting import reachable

_RESOURCES = (tf.Variable, tf.saved_model.Asset, tf.saved_model.experimental.TrackableResource)
_SAVED_ELSEWHERE = (keras.Layer, keras.Metric, keras.Optimizer)


def distinct(items: Iterable[Any]) -> list[Any]:
    """By identity, because variables compare element by element."""
    return list({id(item): item for item in items}.values())


def numbered(names: Iterable[str]) -> list[str]:
    """As TensorFlow and Keras tell equal names apart."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        found.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return found


def dense(tensor: Any) -> Any:
    if isinstance(tensor, tf.SparseTensor):
        return tf.sparse.to_dense(tf.sparse.reorder(tensor))
    return tensor.to_tensor() if isinstance(tensor, tf.RaggedTensor) else tensor


def stored(variables: Iterable[Any]) -> list[Any]:
    """The ``tf.Variable`` in each Keras variable. Traces capture these, so each is saved once."""
    return [
        keras_internals.stored_value(item) if keras_internals.is_variable(item) else item
        for item in variables
    ]


def captured(concrete: Any) -> list[Any]:
    """The variables that a trace uses. It sees one replica of each distributed variable."""
    return [tensorflow_internals.distributed_variable(variable) for variable in concrete.variables]


def is_builtin(layer: Any) -> bool:
    return keras_internals.is_builtin(type(layer))


def is_ragged(tensor: Any) -> bool:
    return getattr(tensor, "ragged", False)  # before Keras 3.9, none is


def sublayers(layer: Any) -> list[Any]:
    ordered = layer.layers if isinstance(layer, keras.Function) else []
    return distinct([*ordered, *keras_internals.held_layers(layer)])


def all_layers(root: Any) -> list[Any]:
    """``root`` and everything under it, breadth first."""
    return list(reachable([root], sublayers, id))


def own_weights(layer: Any) -> list[Any]:
    return distinct(
        [*keras_internals.own_trainable(layer), *keras_internals.own_non_trainable(layer)]
    )


def seeds(layer: Any) -> list[Any]:
    return [generator.state for generator in keras_internals.seed_generators(layer)]


def states(layer: Any) -> list[Any]:
    if not isinstance(layer, keras.layers.RNN) or layer.states is None:
        return []
    return [state for state in keras.tree.flatten(layer.states) if state is not None]


def metric_variables(layer: Any) -> list[Any]:
    """Those of the metrics that the layer holds itself, which leaves out ``compile``'s."""
    compiled = set(map(id, keras_internals.compiled_metrics(layer)))
    own = [metric for metric in keras_internals.held_metrics(layer) if id(metric) not in compiled]
    return distinct(variable for metric in own for variable in metric.variables)


def idf_weights(layer: Any) -> list[Any]:
    return (
        [layer.idf_weights]
        if keras_internals.is_lookup(layer) and hasattr(layer, "idf_weights")
        else []
    )


def optimizers(model: Any) -> dict[str, Any]:
    """By attribute. A model with its own training step may have several."""
    held = vars(model).items()
    return {name: item for name, item in held if isinstance(item, keras.optimizers.Optimizer)}


def resources(layer: Any) -> list[Any]:
    """TensorFlow's own variables, tables and assets in the layer's attributes."""
    if keras_internals.is_lookup(layer):  # its other tables only count tokens during adapt()
        return []
    return distinct(_resources_in(tensorflow_internals.attribute_values(layer), set()))


def _resources_in(values: Iterable[Any], seen: set[int]) -> Iterable[Any]:
    for value in values:
        if (
            id(value) in seen
            or isinstance(value, _SAVED_ELSEWHERE)
            or keras_internals.is_variable(value)
        ):
            continue
        seen.add(id(value))
        if isinstance(value, _RESOURCES):
            yield value
        elif isinstance(value, dict):
            yield from _resources_in(value.values(), seen)
        elif isinstance(value, list | tuple):
            yield from _resources_in(value, seen)
        elif isinstance(value, tensorflow_internals.AutoTrackable):
            yield from _resources_in(tf.train.TrackableView.children(value).values(), seen)
