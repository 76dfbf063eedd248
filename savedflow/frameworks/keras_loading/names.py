"""What the names in a config may stand for.

Keras' own deserializer imports modules that a config names, and reaches any of its functions, some
of which download or unpickle. So it only ever sees configs whose every name was resolved here: to
one of the caller's objects, or to a part of Keras that builds models.
"""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

import keras

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_internals import SOURCE
from savedflow.frameworks.keras_loading.saved import Json, RevivalError
from savedflow.frameworks.keras_loading.stand_ins import STAND_INS
from savedflow.serializer.collecting import map_items

_MARKERS = {"__keras_tensor__", "__tensor__", "__numpy__", "__bytes__", "__ellipsis__", "__slice__"}
_BUILDING_BLOCKS = (
    keras.Operation,
    keras.Initializer,
    keras.Regularizer,
    keras.constraints.Constraint,
    keras.Loss,
    keras.Metric,
    keras.Optimizer,
    keras.optimizers.schedules.LearningRateSchedule,
    keras.DTypePolicy,
    keras.Quantizer,
    keras.random.SeedGenerator,
)
_PLAIN_CONFIGS = (f"{SOURCE}quantizers.", f"{SOURCE}layers.preprocessing.feature_space")
_OUTWARD_LAYERS = {"TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
_FUNCTION_HOMES = ("keras.activations", "keras.losses", "keras.metrics", "keras.ops")
_FUNCTION_SOURCES = tuple(home.replace("keras.", SOURCE) + "." for home in _FUNCTION_HOMES)

# Keras 2 stored no modules, but the end of the key that holds an object tells its kind.
_HOME_BY_KEY = {
    "initializer": "keras.initializers",
    "regularizer": "keras.regularizers",
    "constraint": "keras.constraints",
    "loss": "keras.losses",
    "metrics": "keras.metrics",
    "optimizer": "keras.optimizers",
    "learning_rate": "keras.optimizers.schedules",
    "dtype": "keras.dtype_policies",
}
_MODEL_HOMES = {
    "Functional": f"{SOURCE}models.functional",
    "Layer": f"{SOURCE}layers.layer",
    "Model": "keras",
    "Sequential": "keras",
}


def is_object(value: Any) -> bool:
    """Whether ``value`` is a serialized object, rather than data."""
    return isinstance(value, dict) and "class_name" in value and "config" in value


def _in_keras(module: str, name: str) -> Any:
    """A look in tables that exist already, which imports nothing."""
    found = keras_internals.exported(f"{module}.{name}")
    if found is None and module.startswith(SOURCE) and module in sys.modules:
        found = vars(sys.modules[module]).get(name)
    return found


def _current_name(module: str, name: str) -> str:
    """Keras keeps an old name as an alias in its public module, but does not read files by it."""
    if module.startswith("keras.") and module in sys.modules and not _in_keras(module, name):
        item = vars(sys.modules[module]).get(name)
        current = str(getattr(item, "__name__", name))
        if _in_keras(module, current) is item:
            return current
    return name


def with_current_names(value: Any) -> Any:
    """A copy of a config, in which what Keras has renamed since has its new name."""
    copy = map_items(with_current_names, value)
    if is_object(copy):
        field = "config" if copy["class_name"] == "function" else "class_name"
        if isinstance(copy[field], str):
            copy[field] = _current_name(str(copy.get("module")), copy[field])
    return copy


def _is_allowed(item: Any) -> bool:
    if inspect.isclass(item):
        is_block = issubclass(item, _BUILDING_BLOCKS) or item.__module__.startswith(_PLAIN_CONFIGS)
        return is_block and item.__name__ not in _OUTWARD_LAYERS
    source = str(getattr(item, "__module__", ""))
    return source.startswith(_FUNCTION_SOURCES) or keras_internals.is_keras2_hard_sigmoid(item)


class Names:
    """The caller's objects, those registered with Keras, and Keras' own."""

    def __init__(self, custom_objects: Mapping[str, Any] | None) -> None:
        self.custom_objects = STAND_INS | dict(custom_objects or {})

    def custom(self, name: str) -> Any:
        return keras.saving.get_registered_object(name, self.custom_objects)

    def resolve(self, entry: Json, home: str = "keras.layers") -> tuple[Any, Json]:
        """The class or function of ``entry``, and the fields that lead Keras to the same one."""
        is_function = entry["class_name"] == "function"
        name = str(entry["config"] if is_function else entry["class_name"])
        module = str(entry.get("module") or "").removeprefix("tf_")
        from_keras = module.partition(".")[0] == "keras"
        if not from_keras:
            for key in (entry.get("registered_name"), name, name.rpartition(">")[2]):
                if isinstance(key, str) and (found := self.custom(key)) is not None:
                    fields = {"module": None, "registered_name": key}
                    return found, fields | ({"config": key} if is_function else {})
        if from_keras:
            homes = [module]
        elif is_function and module in ("", "builtins"):
            homes = [home, *_FUNCTION_HOMES]
        else:
            homes = [] if module else [_MODEL_HOMES.get(name, home), "keras._legacy.layers"]
        for candidate in homes:
            found = _in_keras(candidate, name)
            if _is_allowed(found) and inspect.isclass(found) != is_function:
                return found, {"module": candidate, "registered_name": None}
        kind = "function" if is_function else "class"
        raise RevivalError(f"the {kind} {name!r} is not in `custom_objects`")

    def vet(self, value: Any, home: str = "keras.layers") -> Any:
        """A copy of ``value`` that is safe to give to Keras."""
        if isinstance(value, list | tuple):
            return type(value)(self.vet(item, home) for item in value)
        if not isinstance(value, dict):
            return value
        if value.get("class_name") == "__lambda__":
            raise RevivalError("its function is stored as bytecode, which savedflow never runs")
        if isinstance(value.get("vocabulary"), str):
            raise RevivalError("its vocabulary is a file outside the model")
        if not is_object(value):
            return {key: self.vet(item, _home_of(key, home)) for key, item in value.items()}
        if value["class_name"] in _MARKERS:
            return {**value, "config": self.vet(value["config"])}
        _, fields = self.resolve(value, home)
        kept = {key: self.vet(item) for key, item in value.items() if key != "compile_config"}
        return kept | fields

    def deserialize(self, value: Any, home: str = "keras.layers") -> Any:
        return keras.saving.deserialize_keras_object(
            self.vet(value, home), self.custom_objects, safe_mode=True
        )


def _home_of(key: str, outer: str) -> str:
    return next((home for end, home in _HOME_BY_KEY.items() if key.endswith(end)), outer)
