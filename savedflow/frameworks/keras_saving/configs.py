"""Each layer's class and config, as Keras serializes them, without vocabularies."""

import json
import warnings
from typing import Any

import keras

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_saving import anatomy
from savedflow.frameworks.preserving import preserved
from savedflow.frameworks.refusals import without_config


def holds_vocabulary(layer: Any) -> bool:
    return keras_internals.is_lookup(layer) or isinstance(layer, keras.layers.TextVectorization)


def serialized(value: Any) -> Any:
    """Raises if ``value`` has no form in JSON."""
    with warnings.catch_warnings():  # the warning is about Keras' own loader
        warnings.filterwarnings("ignore", "The object being serialized includes a `lambda`")
        return json.loads(json.dumps(keras.saving.serialize_keras_object(value)))


def describe_classes(layers: list[Any]) -> dict[int, dict[str, Any]]:
    """By ``id`` of layer. A layer without a usable config has a stub in those of its parents."""
    described: dict[int, dict[str, Any]] = {}

    def describe(layer: Any) -> None:
        if id(layer) in described:
            return
        described[id(layer)] = {}
        for child in anatomy.sublayers(layer):
            describe(child)
        described[id(layer)] = _describe(layer)

    with preserved(layers):
        for layer in filter(holds_vocabulary, layers):
            _drop_vocabulary(layer)
        for layer in layers:
            describe(layer)
    for layer in {type(layer): layer for layer in layers}.values():
        _warn_of_builtin_name(layer)
    return described


def require_configs(layers: list[Any], described: dict[int, dict[str, Any]]) -> None:
    """Without traces, a config is the only way back. Built-in layers make their own sublayers."""
    made = {
        id(child)
        for layer in layers
        if not isinstance(layer, keras.Model)
        for child in anatomy.sublayers(layer)
        if anatomy.is_builtin(child)
    }
    for layer in reversed(layers):
        problem = described[id(layer)].get("config_error")
        if problem is None and '"__lambda__"' in json.dumps(described[id(layer)]["config"]):
            problem = "It holds a Python lambda, and savedflow never runs stored bytecode."
        if problem is not None and id(layer) not in made:
            raise without_config(layer, problem)


def _drop_vocabulary(layer: Any) -> None:
    get_config = layer.get_config

    def without_vocabulary() -> dict[str, Any]:
        config: dict[str, Any] = get_config()
        return config | dict.fromkeys(config.keys() & {"vocabulary", "idf_weights"})

    vars(layer)["get_config"] = without_vocabulary


def _describe(layer: Any) -> dict[str, Any]:
    if isinstance(layer, keras.Model):  # the root's saver decides whether these are kept
        vars(layer)["get_compile_config"] = dict
    try:
        found, error = serialized(layer), {}
    except Exception as cause:  # get_config is the user's code
        stub = {"name": layer.name, "trainable": layer.trainable, "dtype": layer.dtype_policy.name}
        vars(layer)["get_config"] = stub.copy
        try:
            serialized(layer.get_build_config())
        except Exception:
            vars(layer)["get_build_config"] = dict
        found = serialized(layer)
        reason = " ".join(str(cause).strip().partition("\n\n")[0].split())
        error = {"config": None, "config_error": f"{type(cause).__name__}: {reason}"}
    fields = ("module", "class_name", "registered_name", "config", "build_config")
    return {name: found.get(name) for name in fields} | error


def _warn_of_builtin_name(layer: Any) -> None:
    name = type(layer).__name__
    taken = name in ("Functional", "Model", "Sequential") or hasattr(keras.layers, name)
    if taken and not anatomy.is_builtin(layer):
        warnings.warn(
            f"The custom class {type(layer).__module__}.{name} has the name of a built-in Keras "
            "layer, which Keras may build in its place. Rename it, or always pass it in "
            "custom_objects.",
            stacklevel=1,
        )
