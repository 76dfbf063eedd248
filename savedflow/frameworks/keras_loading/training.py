"""Compile settings and optimizer state, so that training goes on where it stopped."""

from typing import Any

import keras
import numpy as np

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_loading.building import reason_of
from savedflow.frameworks.keras_loading.layouts import ModelLayout, listed
from savedflow.frameworks.keras_loading.names import Names, is_object
from savedflow.frameworks.keras_loading.saved import Json, RevivalError, SavedLayer, legal_name
from savedflow.frameworks.keras_loading.translation import function_entry, translate
from savedflow.frameworks.keras_loading.weights import Weights

# The slots of Keras 2's first optimizers, and the lists that hold the same in later ones.
_SLOT_LISTS = {
    "SGD": {"momentum": "momentums"},
    "Adam": {"m": "_momentums", "v": "_velocities", "vhat": "_velocity_hats"},
    "Adamax": {"m": "_m", "v": "_u"},
    "Nadam": {"m": "_momentums", "v": "_velocities"},
    "RMSprop": {"rms": "_velocities", "momentum": "_momentums", "mg": "_average_gradients"},
    "Adagrad": {"accumulator": "_accumulators"},
    "Adadelta": {"accum_grad": "_accumulated_grads", "accum_var": "_accumulated_delta_vars"},
    "Ftrl": {"accumulator": "_accumulators", "linear": "_linears"},
}
_NOT_SLOTS = ("_variables", "_trainable_variables")
_IDLE_OPTIONS = ("jit_compile", "is_legacy_optimizer", "adaptive_epsilon")


def compile_keras2(model: Any, settings: Json, names: Names) -> None:
    """``settings`` are a ``training_config``, or the ``compile_config`` of a ``.keras`` file."""
    optimizer = _keras2_optimizer(settings.get("optimizer_config") or settings["optimizer"], names)
    arguments = {
        key: names.deserialize(_keras2_objective(settings.get(key), names), home)
        for key, home in [
            ("loss", "keras.losses"),
            ("loss_weights", "keras.losses"),
            ("metrics", "keras.metrics"),
            ("weighted_metrics", "keras.metrics"),
        ]
    }
    if len(getattr(model, "outputs", None) or [None]) == 1:
        for key in ("metrics", "weighted_metrics"):  # stored with one list for each output
            arguments[key] = [m for m in keras.tree.flatten(arguments[key]) if m] or None
    for loss in filter(None, keras.tree.flatten(arguments["loss"])):
        keras.losses.get(loss)  # an unknown name would otherwise fail in the first step
    model.compile(optimizer, **arguments)


def _keras2_optimizer(entry: Any, names: Names) -> Any:
    if isinstance(entry, str):
        return keras.optimizers.get(entry)
    config = {key: value for key, value in entry["config"].items() if key not in _IDLE_OPTIONS}
    if "LossScaleOptimizer" in entry["class_name"]:
        inner = config.get("inner_optimizer") or config["optimizer"]
        return keras.optimizers.LossScaleOptimizer(_keras2_optimizer(inner, names))
    if "lr" in config:
        config["learning_rate"] = config.pop("lr")
    name = entry["class_name"]
    name = name if names.custom(name) else name.removeprefix("Custom>")
    if (decay := config.pop("decay", 0)) and name != "Nadam":  # whose decay is of its momentum
        schedule = {
            "initial_learning_rate": config["learning_rate"],
            "decay_steps": 1,
            "decay_rate": decay,
        }
        config["learning_rate"] = {"class_name": "InverseTimeDecay", "config": schedule}
    config.pop("schedule_decay", None)
    entry = translate({"class_name": name, "config": config}, names)
    return names.deserialize(entry, "keras.optimizers")


def _keras2_objective(value: Any, names: Names) -> Any:
    """Losses or metrics, alone or in a list or dict by output."""
    if isinstance(value, list | tuple):
        return [_keras2_objective(item, names) for item in value]
    if isinstance(value, str):
        return function_entry(value) if names.custom(value) else value
    if not isinstance(value, dict):
        return value
    if not is_object(value):
        return {legal_name(key): _keras2_objective(item, names) for key, item in value.items()}
    entry = translate(value, names)
    config = entry["config"]
    if isinstance(config, dict):
        if config.get("reduction") == "auto":
            config["reduction"] = "sum_over_batch_size"
        if entry["class_name"] == "MeanMetricWrapper" and isinstance(config["fn"], str):
            config["fn"] = function_entry(config["fn"])
        elif (
            entry["class_name"] != "MeanMetricWrapper" and names.custom(entry["class_name"]) is None
        ):
            config.pop("fn", None)
    return entry


class Training:
    """Failures become ``notes``: a model that cannot be compiled still predicts."""

    def __init__(
        self, saved: SavedLayer, layout: ModelLayout, weights: Weights, names: Names
    ) -> None:
        self._saved, self._layout, self._weights, self._names = saved, layout, weights, names
        self.notes: list[str] = []

    def restore(self, model: Any) -> None:
        entry = self._saved.entry
        try:
            if not self._saved.keras2:
                self._restore_keras3(model)
            elif entry.get("training_config"):
                compile_keras2(model, entry["training_config"], self._names)
                self._restore_keras2_optimizer(model)
        except Exception as error:  # the classes of losses and optimizers ran
            state = "has a new optimizer" if model.compiled else "is not compiled"
            self.notes.append(f"The model {state}, because {reason_of(error)}.")

    def _restore_keras3(self, model: Any) -> None:
        entry, node = self._saved.entry, self._saved.node
        optimizers = {}
        for attribute, described in entry.get("optimizers", {}).items():
            optimizer = optimizers[attribute] = self._names.deserialize(described["config"])
            if described["built"]:
                weights = listed(node, "weights")
                optimizer.build([self._weights.of(weights[i]) for i in described["weights"]])
                values = listed(getattr(node, described["child"]), "variables")
                optimizer.set_weights([value.numpy() for value in values])
        main = optimizers.pop("optimizer", None)
        for attribute, optimizer in optimizers.items():
            if not hasattr(type(model), attribute):
                setattr(model, attribute, optimizer)
        if main is None or not entry.get("compile_config"):
            return
        model.optimizer = main  # for compile(optimizer=model.optimizer, ...) if the rest fails
        settings = {k: v for k, v in entry["compile_config"].items() if k != "optimizer"}
        settings = self._names.deserialize(settings)
        if type(model).compile is keras.Model.compile:
            model.compile(main, **settings)
        else:
            keras.Model.compile(model, main, **settings)
            self.notes.append(f"The compile method of {self._saved} has not been called.")

    def _restore_keras2_optimizer(self, model: Any) -> None:
        source = getattr(self._saved.node, "optimizer", None)
        steps = listed(source, "iter") or listed(source, "_iterations")
        if not steps or not steps[0].numpy():
            return
        optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        slots = self._layout.slots()
        if slots:
            lists = _SLOT_LISTS.get(type(optimizer).__name__, {})
            states = [(lists.get(name, name), weight, slot) for weight, name, slot in slots]
        else:
            trained = listed(self._saved.node, "trainable_variables")
            names = [name for name in vars(source) if name not in _NOT_SLOTS]
            states = [
                (name, weight, slot)
                for name in names
                if isinstance(getattr(source, name), list) and listed(source, name)
                for weight, slot in zip(trained, listed(source, name), strict=True)
            ]
        model.optimizer.build(model.trainable_variables)
        places = {id(variable): place for place, variable in enumerate(model.trainable_variables)}
        assignments = [(keras_internals.step_count(optimizer), steps[0])]
        for name, weight, slot in states:
            place = places.get(id(self._weights.of(weight)))
            if place is not None:
                targets = getattr(optimizer, name, None)
                if not targets or targets[place].shape != slot.shape:
                    raise RevivalError(f"Keras 3's optimizer has no place for the saved {name!r}")
                assignments.append((targets[place], slot))
        if product := listed(source, "_u_product") or listed(source, "momentum_cache"):
            assignments.append((keras_internals.momentum_product(optimizer), product[0]))
        for variable, value in assignments:
            variable.assign(np.asarray(value))
