"""Compile settings and optimizer state, so that training goes on where it stopped."""

from collections.abc import Iterator
from typing import Any

import keras

from savedflow.frameworks.keras_loading.building import reason_of
from savedflow.frameworks.keras_loading.layouts import ModelLayout, listed
from savedflow.frameworks.keras_loading.names import Names, is_object
from savedflow.frameworks.keras_loading.optimizer_state import inner_optimizer, restore_from_model
from savedflow.frameworks.keras_loading.saved import Json, RevivalError, SavedLayer, legal_name
from savedflow.frameworks.keras_loading.translation import function_entry, translate
from savedflow.frameworks.keras_loading.weights import Weights, all_layers
from savedflow.frameworks.keras_rows import sum_repeated_rows

_IDLE_OPTIONS = ("jit_compile", "is_legacy_optimizer", "adaptive_epsilon")
_SMALL_EPSILON = 1e-6


def compile_keras2(model: Any, settings: Json, names: Names) -> Json:
    """``settings`` are a ``training_config``, or the ``compile_config`` of a ``.keras`` file.

    Returns the options that the optimizer had.
    """
    optimizer, options = _keras2_optimizer(
        settings.get("optimizer_config") or settings["optimizer"], names
    )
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
    return options


def is_legacy(options: Json) -> bool:
    """Whether these are of ``tf_keras.optimizers.legacy``, as all were before Keras 2.11."""
    return "decay" in options


def step_differences(model: Any, options: Json) -> Iterator[str]:
    """A note for each way in which Keras 3 cannot train as the Keras 2 optimizer did."""
    kind, causes = type(inner_optimizer(model)).__name__, []
    if _has_outer_epsilon(kind, options) and options["epsilon"] > _SMALL_EPSILON:
        causes.append(f"added its epsilon of {options['epsilon']:g} after the square root")
    tables = (x for x in all_layers(model) if isinstance(x, keras.layers.Embedding))
    if is_legacy(options) and options.get("momentum") and any(x.trainable for x in tables):
        causes.append("applied momentum only to the rows of an Embedding that the batch used")
    for cause in causes:
        yield f"Training steps will differ from Keras 2's, whose {kind} {cause}."


def _has_outer_epsilon(kind: str, options: Json) -> bool:
    """Whether it divided by ``sqrt(v) + epsilon``, where Keras 3 takes the root of the sum."""
    divides = kind == "Adagrad" or (kind == "RMSprop" and not options.get("momentum"))
    return divides and is_legacy(options) and bool(options.get("epsilon"))


def _keras2_optimizer(entry: Any, names: Names) -> tuple[Any, Json]:
    if isinstance(entry, str):
        return keras.optimizers.get(entry), {}
    config = {key: value for key, value in entry["config"].items() if key not in _IDLE_OPTIONS}
    if "LossScaleOptimizer" in entry["class_name"]:
        inner = config.get("inner_optimizer") or config["optimizer"]
        optimizer, options = _keras2_optimizer(inner, names)
        return keras.optimizers.LossScaleOptimizer(optimizer), options
    if "lr" in config:
        config["learning_rate"] = config.pop("lr")
    rate: Any = config.get("learning_rate")
    if is_object(rate) and rate["config"].get("name", "") is None:
        named = {key: value for key, value in rate["config"].items() if key != "name"}
        config["learning_rate"] = rate | {"config": named}  # a Keras 3 schedule needs its default
    name = entry["class_name"]
    name = name if names.custom(name) else name.removeprefix("Custom>")
    options = entry["config"]
    if _has_outer_epsilon(name, options):
        config["epsilon"] **= 2  # the two divisors then differ by less than the old epsilon
    if (decay := config.pop("decay", 0)) and name != "Nadam":  # whose decay is of its momentum
        if isinstance(config["learning_rate"], dict):
            raise RevivalError("Keras 3 cannot decay a learning rate that has a schedule")
        schedule = {
            "initial_learning_rate": config["learning_rate"],
            "decay_steps": 1,
            "decay_rate": decay,
        }
        config["learning_rate"] = {"class_name": "InverseTimeDecay", "config": schedule}
    config.pop("schedule_decay", None)
    entry = translate({"class_name": name, "config": config}, names)
    return names.deserialize(entry, "keras.optimizers"), options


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
                self._restore_keras2(model)
        except Exception as error:  # the classes of losses and optimizers ran
            state = "has a new optimizer" if model.compiled else "is not compiled"
            self.notes.append(f"The model {state}, because {reason_of(error)}.")

    def _restore_keras2(self, model: Any) -> None:
        node = self._saved.node
        options = compile_keras2(model, self._saved.entry["training_config"], self._names)
        sum_repeated_rows(model.optimizer)
        self.notes += step_differences(model, options)
        if hasattr(getattr(node, "optimizer", None), "_exclude_from_weight_decay"):
            self.notes.append(
                "Every weight will decay: Keras 2 did not save which ones were excluded."
            )
        restore_from_model(model, self._saved, self._layout, self._weights.of)

    def _restore_keras3(self, model: Any) -> None:
        entry, node = self._saved.entry, self._saved.node
        optimizers = {}
        for attribute, described in entry.get("optimizers", {}).items():
            optimizer = optimizers[attribute] = self._names.deserialize(described["config"])
            if described.get("sums_repeated_rows"):
                sum_repeated_rows(optimizer)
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
