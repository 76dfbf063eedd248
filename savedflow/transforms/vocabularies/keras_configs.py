"""The sizes and boundaries in what Keras wrote about a template's layers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from savedflow.serializer.collecting import reachable
from savedflow.serializer.formats.savedmodel import keras_keys, keras_metadata
from savedflow.serializer.formats.savedmodel.graph_edits import Resize
from savedflow.serializer.storage.files import File, MemoryFile
from savedflow.transforms.matching.architecture import (
    all_layers,
    class_of,
    held_layers,
    model_layers,
)
from savedflow.transforms.matching.sides import Side
from savedflow.transforms.vocabularies.changes import SiteChange
from savedflow.transforms.vocabularies.sizes import Sizes

_SHAPES = ("build_config", "build_input_shape", "batch_shape", "batch_input_shape", "shape")


def keras_files(
    template: Side, changes: Sequence[SiteChange], variables: Mapping[str, Resize], sizes: Sizes
) -> dict[str, File]:
    written = {}
    if file := template.snapshot.files.get(keras_metadata.METADATA_FILE):
        nodes = keras_metadata.read_keras_metadata(file)
        configs = _Configs(template, changes, variables, sizes)
        for node in nodes:
            configs.update(node.metadata, node.node_id)
        written[keras_metadata.METADATA_FILE] = keras_metadata.write_keras_metadata(nodes)
    if table := template.key_table:
        altered = {c.old.chain[-1]: c.new for c in changes if c.alters_tokens}
        baked = tuple(
            dataclasses.replace(value, digest=keras_keys.baked_digest(altered[value.layer].content))
            if value.layer in altered
            else value
            for value in table.baked
        )
        table = dataclasses.replace(table, baked=baked)
        written[keras_keys.KEY_TABLE_FILE] = keras_keys.write_key_table(table)
    return {name: MemoryFile(name, data) for name, data in written.items()}


class _Configs:
    def __init__(
        self,
        template: Side,
        changes: Sequence[SiteChange],
        variables: Mapping[str, Resize],
        sizes: Sizes,
    ) -> None:
        self._template, self._variables, self._sizes = template, variables, sizes
        self._changes = {change.site.layer: change for change in changes}
        for node, change in list(self._changes.items()):  # the lookup in a TextVectorization
            if node is not None:
                self._changes |= dict.fromkeys(self._inner(node), change)

    def _inner(self, node: int) -> list[int]:
        """The layers that a layer holds, perhaps in lists, nearest first."""
        objects, layers = self._template.serving.meta_graphs[0].object_graph, self._template.layers
        assert objects
        below = reachable([node], lambda at: objects.nodes[at].children.values())
        return [child for child in below if child in layers and child != node]

    def update(self, layer: dict[str, Any], node: int | None) -> None:
        """``layer`` describes ``node``. A model's config repeats those of its layers."""
        config = layer.get("config")
        if not isinstance(config, dict):
            return
        keys = self._template.keys_below(node) if node in self._template.layers else []
        inner = list(held_layers(config))
        own = [self._variables[key] for key in keys if key in self._variables]
        for holder in (layer, config):
            if change := self._changes.get(node):
                _set_vocabulary(holder, change)
        for resize in () if any(all_layers(config)) else own:
            _replace(config, "input_dim", resize.old[0], resize.new[0])
            if len(resize.old) > 1:
                _replace(config, "units", resize.old[-1], resize.new[-1])
        for (name, old), new in self._sizes.depths.items():
            if name == config.get("name"):
                _replace(config, "num_tokens", old, new)
        if class_of(layer) != "Embedding":
            rows = {resize.old[0]: resize.new[0] for resize in own if not model_layers(layer)}
            self._set_shapes(layer, rows)
        below = reversed(self._inner(node)) if inner and node is not None else ()
        named = {self._template.layers[child].get("name"): child for child in below}
        for each in inner:
            self.update(each, named.get(each["config"].get("name")))

    def _set_shapes(self, layer: dict[str, Any], rows: Mapping[Any, Any]) -> None:
        """``rows`` has the changes of the layer's own weights, which settle a doubt."""

        def visit(value: Any, is_shape: bool) -> None:
            if is_shape and isinstance(value, list) and all(map(_is_size, value)) and value:
                new = self._sizes.shapes.served.get(tuple(value), value)
                value[:] = [b or rows.get(a, a) for a, b in zip(value, new, strict=True)]
            elif isinstance(value, list):
                for item in value:
                    visit(item, is_shape)
            elif isinstance(value, dict):
                if isinstance(axes := value.get("axes"), dict):
                    axes.update({axis: rows.get(size, size) for axis, size in axes.items()})
                for key in value.keys() - {"layers", "layer"}:
                    visit(value[key], is_shape or key in _SHAPES)

        visit(layer, False)


def _is_size(value: Any) -> bool:
    return value is None or isinstance(value, int)


def _replace(config: dict[str, Any], field: str, old: Any, new: Any) -> None:
    if field in config and config[field] == old:
        config[field] = new


def _set_vocabulary(config: dict[str, Any], change: SiteChange) -> None:
    """The table is what a layer is revived from, so a copy of the tokens is left out."""
    new = change.new
    if config.get("vocabulary_size") is not None:
        config["vocabulary_size"] = new.size
    if config.get("max_tokens") is not None:
        config["max_tokens"] = new.max_tokens
    if config.get("num_bins") is not None:
        config["num_bins"] += change.growth
    if config.get("bin_boundaries") is not None:
        config["bin_boundaries"] = new.tokens.tolist()
    config.update(dict.fromkeys(config.keys() & {"vocabulary", "idf_weights"}))
