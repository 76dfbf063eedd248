"""Ask Keras and TensorFlow what they would call each variable in a checkpoint."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_saving import anatomy, configs
from savedflow.frameworks.preserving import preserved
from savedflow.serializer.formats.savedmodel.keras_keys import (
    BakedValue,
    KeyTable,
    Role,
    VariableKeys,
    baked_digest,
)

_LEARNED_FIELDS = (
    (keras.layers.Normalization, ("mean", "variance")),
    (keras.layers.Discretization, ("bin_boundaries",)),
)


def key_table(model: Any, stored_keys: dict[str, Any], served: list[list[Any]]) -> KeyTable:
    """``stored_keys`` has each saved variable by its key; ``served`` has each signature's."""
    layers = anatomy.all_layers(model)
    with preserved(layers):
        weights_keys, groups = _weights_keys(model)
        inner = {
            id(c)
            for p in filter(configs.holds_vocabulary, layers)
            for c in keras_internals.held_layers(p)
        }
        baked_values = [
            value
            for layer in layers
            if id(layer) not in inner  # a TextVectorization answers for its own lookup
            for value in _baked(layer, groups.get(id(layer)))
        ]
    checkpoint_paths = _checkpoint_paths(model)
    owners: dict[int, tuple[Role, str, str | None]] = {}
    for variable, role, layer in _roles(model, layers):
        [saved] = anatomy.stored([variable])
        owners.setdefault(id(saved), (role, _path(variable), layer))
    baked = _baked_variables(layers, served)
    entries = []
    for key, variable in stored_keys.items():
        role, path, layer = owners.get(id(variable), ("weight", _path(variable), None))
        names = tuple(weights_keys[id(variable)])
        place = checkpoint_paths.get(id(variable))
        entries.append(VariableKeys(key, role, path, layer, names, place, id(variable) in baked))
    return KeyTable(tuple(entries), tuple(baked_values))


def _path(variable: Any) -> str:
    is_keras = keras_internals.is_variable(variable)
    return str(variable.path if is_keras else variable.name.removesuffix(":0"))


def _roles(model: Any, layers: list[Any]) -> Iterator[tuple[Any, Role, str | None]]:
    """A variable's first role counts, so weights come after the special kinds."""
    for layer in layers:
        yield from ((item, "seed", layer.name) for item in anatomy.seeds(layer))
        yield from ((item, "state", layer.name) for item in anatomy.states(layer))
        yield from ((item, "metric", layer.name) for item in anatomy.metric_variables(layer))
    for layer in layers:
        raw = [item for item in anatomy.resources(layer) if isinstance(item, tf.Variable)]
        for item in (*anatomy.own_weights(layer), *anatomy.idf_weights(layer), *raw):
            yield item, "weight", layer.name
    for optimizer in anatomy.optimizers(model).values():
        yield from ((item, "optimizer", None) for item in optimizer.variables)
    yield keras_internals.global_seed_generator().state, "seed", None


def _weights_keys(model: Any) -> tuple[dict[int, list[str]], dict[int, str]]:
    """The datasets of each variable and the group of each layer, by ``id``."""
    for layer in filter(anatomy.idf_weights, anatomy.all_layers(model)):
        # Keras writes a copy of this variable, which could not be recognized.
        own = {"idf_weights": layer.idf_weights}
        vars(layer)["save_own_variables"] = lambda store, own=own: store.update(own)
    for layer in anatomy.all_layers(model):
        if getattr(layer, "lora_enabled", False):  # likewise of a kernel with its adapter merged
            vars(layer)["lora_enabled"] = False
    contents, groups = keras_internals.weights_file_groups(model)
    keys = defaultdict(list)
    for group, datasets in contents.items():
        for name, variable in zip(datasets, anatomy.stored(datasets.values()), strict=True):
            if isinstance(variable, tf.Variable):
                keys[id(variable)].append(f"{group}/vars/{name}".lstrip("/"))
    return keys, groups


def _checkpoint_paths(model: Any) -> dict[int, tuple[str, ...]]:
    """An optimizer lists the weights too, but in an order that changes when layers are frozen."""
    paths: dict[int, tuple[str, ...]] = {}
    seen = {id(model): model}
    queue: deque[tuple[Any, tuple[str, ...]]] = deque([(model, ())])
    while queue:
        parent, path = queue.popleft()
        for name, child in tf.train.TrackableView.children(parent).items():
            if id(child) in seen:
                continue
            if (
                isinstance(parent, keras.optimizers.Optimizer)
                and name == keras_internals.TRAINABLE_LIST
            ):
                continue
            seen[id(child)] = child
            if keras_internals.is_variable(child) or isinstance(child, tf.Variable):
                paths.setdefault(id(anatomy.stored([child])[0]), (*path, name))
            else:
                queue.append((child, (*path, name)))
    return paths


def _baked_variables(layers: list[Any], served: list[list[Any]]) -> set[int]:
    """``finalize_state`` is how Keras layers turn their variables into constants."""
    used = [{id(variable) for variable in variables} for variables in served]
    baked = set()
    for layer in layers:
        if isinstance(layer, keras.layers.Normalization):
            sources = anatomy.own_weights(layer)[:2]
        elif hasattr(layer, "finalize_state"):
            sources = [*anatomy.own_weights(layer), *anatomy.idf_weights(layer)]
        else:
            continue
        baked |= {
            id(item) for item in anatomy.stored(sources) if not all(id(item) in ids for ids in used)
        }
    return baked


def _baked(layer: Any, group: str | None) -> Iterator[BakedValue]:
    fields = next((names for cls, names in _LEARNED_FIELDS if isinstance(layer, cls)), ())
    fields = ("vocabulary",) if configs.holds_vocabulary(layer) else fields
    try:
        config = layer.get_config() if fields else {}
        values = {field: configs.serialized(config.get(field)) for field in fields}
        files = _asset_files(layer) if group is not None else {}
    except (UnicodeError, NotImplementedError):  # Keras cannot write this layer's .keras either
        return
    for field, value in values.items():
        if value is not None:
            yield BakedValue(layer.name, group, baked_digest(value), field=field)
    for name, data in files.items():
        member = "/".join(filter(None, ["assets", group, name]))
        yield BakedValue(layer.name, group, baked_digest(data), member=member)


def _asset_files(layer: Any) -> dict[str, bytes]:
    if not hasattr(layer, "save_assets"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        layer.save_assets(folder)
        files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
