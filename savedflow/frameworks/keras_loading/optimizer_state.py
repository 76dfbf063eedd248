"""The state of a Keras 2 optimizer, from a SavedModel or a file, in its Keras 3 successor."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_loading.layouts import ModelLayout, listed
from savedflow.frameworks.keras_loading.saved import RevivalError, SavedLayer
from savedflow.serializer.formats.checkpoints.contents import WeightFile
from savedflow.serializer.formats.tensors.reading import read_tensor

_ADAM = {"m": "_momentums", "v": "_velocities", "vhat": "_velocity_hats"}
_RMSPROP = {"rms": "_velocities", "momentum": "_momentums", "mg": "_average_gradients"}
# The slots of Keras 2's first optimizers, and the lists that hold the same in later ones.
_SLOT_LISTS = {
    "SGD": {"momentum": "momentums"},
    "Adam": _ADAM,
    "AdamW": _ADAM,
    "Adamax": {"m": "_m", "v": "_u"},
    "Nadam": {"m": "_momentums", "v": "_velocities"},
    "RMSprop": _RMSPROP,
    "Adagrad": {"accumulator": "_accumulators"},
    "Adadelta": {"accum_grad": "_accumulated_grads", "accum_var": "_accumulated_delta_vars"},
    "Ftrl": {"accumulator": "_accumulators", "linear": "_linears"},
}
_IN_FILES = ("SGD", "RMSprop", "Adam", "AdamW", "Adagrad")
_AVERAGES = "_model_variables_moving_average"
_NOT_SLOTS = ("_variables", "_trainable_variables")
_HDF5, _ARCHIVE = "optimizer_weights", "optimizer/vars/"


class KerasSlot(NamedTuple):
    """``place`` names the Keras 3 optimizer's list, and ``weight`` is a Keras 3 variable."""

    place: str
    weight: Any
    value: Any


def inner_optimizer(model: Any) -> Any:
    return getattr(model.optimizer, "inner_optimizer", model.optimizer)


def by_unique_names(weights: list[tuple[str, Any]]) -> dict[str, Any]:
    """In their order. One without a name of its own goes by its number."""
    uses = Counter(name for name, _ in weights)
    return {name if uses[name] == 1 else str(n): x for n, (name, x) in enumerate(weights)}


def restore_from_model(
    model: Any, root: SavedLayer, layout: ModelLayout, of: Callable[[Any], Any]
) -> None:
    """``of`` gives the Keras variable for each that was loaded."""
    source = getattr(root.node, "optimizer", None)
    steps = listed(source, "iter") or listed(source, "_iterations")
    if not steps or not steps[0].numpy():
        return
    optimizer = inner_optimizer(model)
    lists = _SLOT_LISTS.get(type(optimizer).__name__, {})
    slots = [KerasSlot(lists.get(name, name), of(x), value) for x, name, value in layout.slots()]
    if not slots:
        weights = by_unique_names([(x.name, of(x)) for x in root.all_weights()])
        trained = list(map(of, listed(root.node, "trainable_variables")))  # saved with the traces
        trained = trained or [x for x in weights.values() if x is not None and x.trainable]
        for name, held in vars(source).items():
            if (
                name not in _NOT_SLOTS
                and isinstance(held, list)
                and (values := listed(source, name))
            ):
                named = _named_weights([value.name for value in values], weights)
                slots += _in_turn([name], named if len(named) == len(values) else trained, values)
    _assign(model, steps[0], slots)
    if product := listed(source, "_u_product") or listed(source, "momentum_cache"):
        keras_internals.momentum_product(optimizer).assign(np.asarray(product[0]))


def restore_from_file(
    model: Any, contents: WeightFile, weights: Mapping[str, Any], *, is_legacy: bool
) -> None:
    """``weights`` are the model's in Keras 2's order, by the file's names if it has any."""
    values = {name: read_tensor(key, contents.tensors[key]) for name, key in _state_keys(contents)}
    counters = [name for name in list(values)[:1] if not values[name].shape]
    steps = values.pop(counters[0]) if counters else 0  # the first RMSprop did not store its own
    if not (steps or (values and not counters)):
        return
    optimizer = inner_optimizer(model)
    if (kind := type(optimizer).__name__) not in _IN_FILES:
        raise RevivalError(f"savedflow reads that of {', '.join(_IN_FILES)}, but not of {kind}")
    model.optimizer.build(model.trainable_variables)
    places = [name for name in _SLOT_LISTS[kind].values() if getattr(optimizer, name, None)]
    rounds = [[name] for name in places]  # each round goes through all of the weights
    if kind.startswith("Adam") and not is_legacy:
        rounds[:2] = [places[:2]]
    rounds = [[_AVERAGES]] * bool(optimizer.use_ema) + rounds
    trained = _named_weights(list(values), weights) or [x for x in weights.values() if x.trainable]
    stored, slots = list(values.values()), list[KerasSlot]()
    for names in rounds:
        count = len(names) * len(trained)
        slots += _in_turn(names, trained, stored[:count])
        del stored[:count]
    # SGD keeps momentums that it does not use, and the first Adam kept stand-ins for amsgrad.
    if places and any(value.shape != (1,) for value in stored):
        raise RevivalError("it is of more weights than the model now trains")
    _assign(model, steps, slots)


def _state_keys(contents: WeightFile) -> list[tuple[str, str]]:
    """Each value's name and key, in the optimizer's order."""
    names: Any = contents.attributes.get(_HDF5, {}).get("weight_names") or []
    numbers = range(sum(key.startswith(_ARCHIVE) for key in contents.tensors))
    return [(name, f"{_HDF5}/{name}") for name in names] + [
        (str(number), f"{_ARCHIVE}{number}") for number in numbers
    ]


def _named_weights(slots: list[str], weights: Mapping[str, Any]) -> list[Any]:
    """Those in slots' names, as in ``Adam/dense/kernel/m:0`` or ``Adam/m/dense/kernel:0``.

    They are the ones that were trained, whatever was frozen since. Empty unless all are found.
    """
    found = {}
    for slot in slots:
        parts = slot.removesuffix(":0").split("/")
        ends = (len(parts), len(parts) - 1)
        spans = (f"{'/'.join(parts[start:end])}:0" for start in range(len(parts)) for end in ends)
        if (name := next(filter(weights.__contains__, spans), None)) is None:
            return []
        found[name] = weights[name]
    return list(found.values())


def _in_turn(places: list[str], weights: list[Any], values: list[Any]) -> Iterator[KerasSlot]:
    """Each weight has one value for each of the places."""
    if len(values) != len(places) * len(weights):
        raise RevivalError("it is of other weights than the model now trains")
    owners = ((place, weight) for weight in weights for place in places)
    return (KerasSlot(*owner, value) for owner, value in zip(owners, values, strict=True))


def _assign(model: Any, steps: Any, slots: list[KerasSlot]) -> None:
    """All or nothing."""
    optimizer = inner_optimizer(model)
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    numbers = {id(variable): number for number, variable in enumerate(model.trainable_variables)}
    assignments = [(keras_internals.step_count(optimizer), steps)]
    is_plain_sgd = isinstance(optimizer, keras.optimizers.SGD) and not optimizer.momentum
    for place, weight, value in slots:
        number = numbers.get(id(weight))
        if number is not None and not (is_plain_sgd and place == "momentums"):
            targets = getattr(optimizer, place, None)
            if not targets or targets[number].shape != value.shape:
                raise RevivalError(f"Keras 3's optimizer has no place for the saved {place!r}")
            assignments.append((targets[number], value))
    for variable, value in assignments:
        variable.assign(np.asarray(value))
