"""What each kind of Keras object saves. docs/reference/formats.md lists children and metadata."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from savedflow.engine.objects.protocol import Description, SaveContext, register_saver, saver_for
from savedflow.frameworks import keras_internals, tensorflow_internals
from savedflow.frameworks.keras_rows import sums_repeated_rows
from savedflow.frameworks.keras_saving import anatomy, configs
from savedflow.frameworks.keras_saving.signatures import ServingFunctions, input_names
from savedflow.frameworks.keras_saving.traces import Traces
from savedflow.serializer.errors import ConflictError, TracingError
from savedflow.serializer.options import TraceOptions

# tf-keras ignores the metadata's version. This is the one thing that it reads before any config,
# and it stops with an error that quotes the text.
_TF_KERAS_REFUSAL = {
    "class_name": "TypeSpec",
    "type_spec": "This is a Keras 3 model, which tf-keras cannot load. "
    'Use savedflow.load(path, runtime="keras")',
}


class KerasContext(SaveContext):
    """The save of one model, with what could only be learned from the model as a whole."""

    def __init__(
        self,
        options: TraceOptions,
        model: Any,
        classes: dict[int, dict[str, Any]],
        serving: ServingFunctions,
        traces: dict[int, Traces],
    ) -> None:
        super().__init__(options)
        self.model, self.classes, self.serving, self.traces = model, classes, serving, traces
        self.input_names = input_names(model)

    def describe(self, obj: object, path: str = "root") -> Description | None:
        """A user's saver for a layer class adds to what every layer saves."""
        described = super().describe(obj, path)
        is_layer = isinstance(obj, keras.Layer)
        if described is None or not is_layer or saver_for(type(obj)) is _save_layer:
            return described
        layer = _save_layer(obj, self)
        return Description(
            described.identifier,
            {**layer.metadata, "saver_metadata": described.metadata},
            {**described.children, **layer.children},
            {**described.functions, **layer.functions},
        )

    def variables(self) -> list[Any]:
        """All but the optimizers', with those that only a function knows of."""
        found = anatomy.stored(self.model.variables)
        for layer in anatomy.all_layers(self.model):
            found += anatomy.stored(
                [*anatomy.states(layer), *anatomy.metric_variables(layer)]
                + [item for item in anatomy.resources(layer) if isinstance(item, tf.Variable)]
                + anatomy.idf_weights(layer)
            )
        found += self.serving.variables
        functions = [function for traces in self.traces.values() for function in traces.concrete]
        found += [variable for function in functions for variable in anatomy.captured(function)]
        return anatomy.distinct(found)

    def optimizers(self) -> dict[str, Any]:
        """By the name of their node."""
        kept = anatomy.optimizers(self.model) if self.options.include_optimizer else {}
        return {_optimizer_node(name): optimizer for name, optimizer in kept.items()}


@register_saver(keras.Layer)
def _save_layer(layer: Any, context: SaveContext) -> Description:
    if not isinstance(context, KerasContext) or id(layer) not in context.classes:
        raise TracingError(
            f"The Keras layer {layer.name!r} can only be saved as part of a Keras model. Save "
            "that model by itself, and use what savedflow.load gives in the layer's place."
        )
    lists = {
        "weights": anatomy.stored(layer.weights),
        "seeds": anatomy.stored(anatomy.seeds(layer)),
        "states": anatomy.stored(anatomy.states(layer)),
        "metric_variables": anatomy.stored(anatomy.metric_variables(layer)),
        "resources": anatomy.resources(layer),
    }
    children: dict[str, Any] = {name: items for name, items in lists.items() if items}
    children |= {f"layer-{n}": child for n, child in enumerate(anatomy.sublayers(layer))}
    metadata = _metadata(layer) | context.classes[id(layer)]
    traces = context.traces.get(id(layer))
    metadata["traced_training"] = traces.modes if traces else []
    if traces and traces.error:
        metadata["trace_error"] = traces.error
    functions = {"traced_call": traces.function} if traces and traces.modes else {}
    description = Description(f"_keras_3_{metadata['kind']}", metadata, children, functions)
    if isinstance(layer, keras.layers.InputLayer):
        description = _as_input(description, layer, context)
    if keras_internals.is_lookup(layer):
        description = _as_lookup(description, layer)
    return _as_root(description, context) if layer is context.model else description


@register_saver(keras.optimizers.Optimizer)
def _save_optimizer(optimizer: Any, context: SaveContext) -> Description:
    variables = anatomy.stored(optimizer.variables)
    return Description("_keras_3_optimizer", children={"variables": variables})


def _kind(layer: Any) -> str:
    kinds = {
        "functional": keras.Function,
        "sequential": keras.Sequential,
        "model": keras.Model,
        "input": keras.layers.InputLayer,
        "rnn": keras.layers.RNN,
    }
    other = "lookup" if keras_internals.is_lookup(layer) else "layer"
    return next((kind for kind, cls in kinds.items() if isinstance(layer, cls)), other)


def _metadata(layer: Any) -> dict[str, Any]:
    shape = keras_internals.given_input_shape(layer)
    return {
        "kind": _kind(layer),
        "name": layer.name,
        "trainable": layer.trainable,
        "expects_training_arg": keras_internals.takes_training(layer),
        "dtype": _optional(layer.dtype_policy),
        "autocast": layer.autocast,
        "batch_input_shape": None if shape is None else [None, *shape],
        "stateful": any(anatomy.states(part) for part in anatomy.all_layers(layer)),
        "supports_masking": layer.supports_masking,
        "must_restore_from_config": configs.holds_vocabulary(layer),
        "input_spec": keras.tree.map_structure(_input_spec, layer.input_spec),
        "activity_regularizer": _optional(layer.activity_regularizer),
        "builtin": anatomy.is_builtin(layer),
        "built": layer.built,
        "weights": [_weight(variable) for variable in anatomy.own_weights(layer)],
    }


def _optional(value: Any) -> Any:
    """An object without a config is named, so that a reviver can say what it lacks."""
    try:
        return configs.serialized(value)
    except (NotImplementedError, TypeError, OSError):
        return {"class_name": type(value).__name__, "config": None}


def _input_spec(spec: Any) -> Any:
    return None if spec is None else configs.serialized(vars(spec))


def _weight(variable: Any) -> dict[str, Any]:
    return {
        "name": variable.name,
        "path": variable.path,
        "trainable": variable.trainable,
        "regularizer": _optional(variable.regularizer),
        "constraint": _optional(variable.constraint),
        "autocast": keras_internals.autocasts(variable),
    }


def _as_input(description: Description, layer: Any, context: KerasContext) -> Description:
    tensor = layer.output
    metadata = {
        "dtype": tensor.dtype,
        "batch_input_shape": list(tensor.shape),
        "sparse": tensor.sparse,
        "ragged": anatomy.is_ragged(tensor),
        "optional": getattr(layer, "optional", False),
        "tensor_name": context.input_names.get(id(tensor), tensor.name),
    }
    return replace(description, metadata=description.metadata | metadata)


def _as_lookup(description: Description, layer: Any) -> Description:
    table = layer.lookup_table
    _check_vocabulary_file(layer)
    if not int(table.size()):
        warnings.warn(
            f"The layer {layer.name!r} has no vocabulary, so a signature that uses it will fail. "
            "Call its adapt() or set_vocabulary() before saving.",
            stacklevel=1,
        )
    children = {**description.children, "table": table}
    if anatomy.idf_weights(layer):
        children["idf_weights"] = layer.idf_weights
    metadata = {
        "key_dtype": table.key_dtype.name,
        "value_dtype": table.value_dtype.name,
        "vocabulary_size": layer.vocabulary_size(),
    }
    return replace(description, metadata=description.metadata | metadata, children=children)


def _check_vocabulary_file(layer: Any) -> None:
    """The file is what gets saved, but the model learned from what it held when it was read."""
    initializer = tensorflow_internals.table_initializer(layer.lookup_table)
    if not isinstance(initializer, tf.lookup.TextFileInitializer):
        return
    path = tensorflow_internals.vocabulary_asset(initializer).asset_path.numpy().decode()
    if not tf.io.gfile.exists(path):  # the save itself reports this
        return
    # Anonymous, because tables that are named after one file share their contents.
    table = layer.lookup_table
    now = tf.lookup.StaticHashTable(
        copy.copy(initializer), table.default_value, experimental_is_anonymous=True
    )
    keys, values = table.export()
    if int(now.size()) != len(keys) or not np.array_equal(now.lookup(keys), values):
        raise ConflictError(
            f"{path} has changed since the layer {layer.name!r} read its vocabulary from it. Put "
            "the old file back, or call the layer's set_vocabulary() with the one you mean."
        )


def _as_root(description: Description, context: KerasContext) -> Description:
    model, serve = context.model, context.serving.serve
    children = {
        "variables": anatomy.stored(model.variables),
        "trainable_variables": anatomy.stored(model.trainable_variables),
        "non_trainable_variables": anatomy.stored(model.non_trainable_variables),
        **description.children,
        "all_variables": context.variables(),
        **context.optimizers(),
    }
    metadata = {
        "format": _TF_KERAS_REFUSAL,
        **description.metadata,
        "keras_version": keras.version(),
        **_training_metadata(model, context.options.include_optimizer),
    }
    held = keras_internals.held_layers(model)
    if inputs := [layer for layer in held if isinstance(layer, keras.layers.InputLayer)]:
        metadata["batch_input_shape"] = list(inputs[0].batch_shape) if len(inputs) == 1 else None
    functions = {} if serve is None else {"serve": serve, "__call__": serve}
    return Description(
        description.identifier, metadata, children, {**description.functions, **functions}
    )


def _optimizer_node(attribute: str) -> str:
    return attribute if attribute == "optimizer" else f"optimizer-{attribute}"


def _training_metadata(model: Any, include: bool) -> dict[str, Any]:
    if not include:
        return {"compile_config": None, "optimizers": {}}
    places = {id(weight): place for place, weight in enumerate(model.weights)}
    try:
        optimizers = {
            attribute: {
                "child": _optimizer_node(attribute),
                "config": configs.serialized(optimizer),
                "built": optimizer.built,
                **({"sums_repeated_rows": True} if sums_repeated_rows(optimizer) else {}),
                "weights": [
                    places.get(id(item)) for item in keras_internals.own_trainable(optimizer)
                ],
            }
            for attribute, optimizer in anatomy.optimizers(model).items()
        }
        compile_config = configs.serialized(model.get_compile_config() or None)
    except (NotImplementedError, TypeError, OSError) as error:
        raise TracingError(
            f"The compile settings of {model.name!r} have no config. Give its optimizer, losses "
            f"and metrics a get_config(), or save with include_optimizer=False.\n{error}"
        ) from error
    return {"compile_config": compile_config, "optimizers": optimizers}
