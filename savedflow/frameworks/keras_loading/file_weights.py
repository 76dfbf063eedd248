"""The weights in a file that Keras 2 wrote.

Keras 3 would hand them out by position, but orders the layers of a graph differently, and can so
swap two layers of one shape. Here each layer is found as Keras 2 named it.
"""

import collections
from collections.abc import Iterator
from typing import Any

import keras

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_loading.building import ModelBuilder
from savedflow.frameworks.keras_loading.file_vocabularies import escaped_asset
from savedflow.frameworks.keras_loading.optimizer_state import by_unique_names
from savedflow.frameworks.keras_loading.saved import RevivalError, SavedLayer, distinct
from savedflow.frameworks.keras_loading.weights import all_layers, matched
from savedflow.serializer.formats.checkpoints.contents import WeightFile
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.storage.files import LocalFolder

_RANDOM_STATE = "StateVar"  # a weight in Keras 2 only


def load_keras2_weights(
    root: SavedLayer, builder: ModelBuilder, contents: WeightFile
) -> dict[str, Any]:
    """Returns the weights in Keras 2's order, each by its name in the file, or else its number."""
    names: dict[int, str] = {}
    if contents.members:
        _Archive(builder, contents).load(root, builder.revived[root], "")
    else:
        names = dict(_load_hdf5(root, builder, contents))
    for saved, layer in builder.revived.items():
        if not saved.trainable:
            layer.trainable = False
    weights = distinct(_in_order(root, builder))
    return by_unique_names([(names.get(id(weight), ""), weight) for weight in weights])


def _load_hdf5(
    root: SavedLayer, builder: ModelBuilder, contents: WeightFile
) -> Iterator[tuple[int, str]]:
    """Yields the ``id`` and the name of each weight that it has assigned."""
    if root not in builder.wired:
        raise RevivalError(f"the config of {root} does not list its layers")
    for saved in root.layers:
        if (layer := builder.revived.get(saved)) is None:
            continue
        group = f"model_weights/{saved.name}"
        listed: Any = contents.attributes.get(group, {}).get("weight_names") or []
        names = [name for name in listed if _RANDOM_STATE not in name]
        values = [read_tensor(name, contents.tensors[f"{group}/{name}"]) for name in names]
        weights = distinct(_in_order(saved, builder))
        trainable_first = sorted(weights, key=lambda weight: not weight.trainable)
        try:
            for weight, value in matched(trainable_first, values):
                weight.assign(value)
        except RevivalError as error:
            raise RevivalError(f"for the layer {saved}, {error}") from error
        yield from zip(map(id, trainable_first), names, strict=True)
        for inner in all_layers(layer):
            if isinstance(inner, keras.layers.Normalization):
                inner.finalize_state()


def _in_order(saved: SavedLayer, builder: ModelBuilder) -> Iterator[Any]:
    layer = builder.revived[saved]
    if saved.layers and (saved in builder.wired or not keras_internals.own_trainable(layer)):
        for inner in saved.layers:
            if inner in builder.revived:
                yield from _in_order(inner, builder)
    else:
        yield from layer.weights


class _Archive:
    """A ``.keras`` file has a folder for each layer, named after its attribute or its class."""

    def __init__(self, builder: ModelBuilder, contents: WeightFile) -> None:
        self._builder = builder
        self._saved = {id(layer): saved for saved, layer in builder.revived.items()}
        self._tensors = _by_folder(contents.tensors)
        self._assets = _by_folder(contents.assets)
        self._done: set[int] = set()

    def load(self, saved: SavedLayer | None, layer: Any, path: str) -> None:
        self._done.add(id(layer))
        if saved in self._builder.wired:
            revived = self._builder.revived
            members = [(x.class_name, revived[x]) for x in saved.layers if x in revived]
            self._load_list(members, f"{path}/layers")
            return
        self._load_own(layer, path)
        for name, held in sorted(vars(layer).items(), reverse=True):
            if isinstance(held, keras.Layer) and id(held) not in self._done:
                self.load(self._saved.get(id(held)), held, f"{path}/{name}")
            elif isinstance(held, list | tuple | dict) and not keras_internals.is_bookkeeping(name):
                items = held.values() if isinstance(held, dict) else held
                members = [(type(x).__name__, x) for x in items if isinstance(x, keras.Layer)]
                self._load_list(members, f"{path}/{name}")

    def _load_list(self, members: list[tuple[str, Any]], path: str) -> None:
        counts: collections.Counter[str] = collections.Counter()
        for class_name, layer in members:
            if id(layer) not in self._done:
                kind = keras_internals.snake_case(class_name)
                name = f"{kind}_{counts[kind]}" if counts[kind] else kind
                counts[kind] += 1
                self.load(self._saved.get(id(layer)), layer, f"{path}/{name}")

    def _load_own(self, layer: Any, path: str) -> None:
        stored = self._tensors.get(f"{path}/vars", {})
        layer.load_own_variables(
            {name: read_tensor(name, tensor) for name, tensor in stored.items()}
        )
        if isinstance(layer, keras.layers.Discretization) and stored:
            layer.finalize_state()
        if assets := self._assets.get(path):
            folder = LocalFolder()
            for name, file in assets.items():
                (folder.path / name).write_bytes(escaped_asset(name, file))
            layer.load_assets(str(folder.path))


def _by_folder(items: Any) -> dict[str, dict[str, Any]]:
    """Windows wrote backslashes, and Keras 2.13 had another name for a model's layers."""
    folders: dict[str, dict[str, Any]] = {}
    for key, item in items.items():
        path = key.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
        folder, _, name = f"/{path}".rpartition("/")
        folders.setdefault(folder, {})[name] = item
    return folders
