"""Matching Keras' HDF5 files, which name a weight by the place of its layer."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from savedflow.serializer.collecting import grouped
from savedflow.serializer.formats.checkpoints.contents import WeightFile
from savedflow.serializer.formats.savedmodel.keras_keys import KeyTable, VariableKeys
from savedflow.transforms.matching import naming
from savedflow.transforms.matching.architecture import all_layers, model_layers
from savedflow.transforms.matching.naming import ListPlace, Named
from savedflow.transforms.matching.sides import Found, Side
from savedflow.transforms.matching.walking import WEIGHTED

_OWN = "top_level_model_weights"
_OPTIMIZER = "optimizer_weights"
_UNORDERED = (
    "Freezing layers of a nested model reorders this kind of file. If that is the cause, save the "
    "whole model with model.save(), or its weights without the suffix .h5."
)


def group_of(key: str) -> str:
    """The group of the layer that owns the dataset ``<group>/vars/<number>``."""
    return "/".join(key.split("/")[:-2])


def below(*names: str) -> str:
    return "/".join(filter(None, names))


def by_key_table(source: Side, weights: WeightFile, table: KeyTable, root: str) -> Found:
    found, layers = Found("recorded Keras keys", {}), {}
    for entry in table.variables:
        keys = [key for name in entry.weights_keys if (key := below(root, name)) in source.tensors]
        if keys:
            found.pairs[entry.key], *found.copies[entry.key] = keys
            if entry.layer and len(keys) == 1 and (name := _name(weights, group_of(keys[0]))):
                layers[entry.key] = entry.layer, name
    found.doubts = naming.swapped_names(layers)
    return found


def recorded_alike(theirs: KeyTable, ours: KeyTable) -> dict[str, str]:
    """The keys of two saved models that would have one name in a checkpoint."""
    stored = {x: item.key for item in theirs.variables for x in _checkpoint_names(item)}
    found = ((item.key, x) for item in ours.variables for x in _checkpoint_names(item))
    return {key: stored[name] for key, name in found if name in stored}


def _checkpoint_names(item: VariableKeys) -> list[object]:
    """The last is the surest."""
    return [name for name in (item.checkpoint_path, *item.weights_keys[:1]) if name]


def _name(weights: WeightFile, group: str) -> str:
    return str(weights.attributes.get(below(group, "vars"), {}).get("name") or "")


def named_datasets(weights: WeightFile, keys: list[str]) -> Iterator[Named]:
    """Files without the layers' names have those that Keras would give: class and counter."""
    for key in keys:
        parts = group_of(key).split("/") if group_of(key) else []
        chain, position = [_name(weights, "")], list[ListPlace | str]()
        parent = weights.config
        for end, part in enumerate(parts):
            group = below(*parts[: end + 1])
            in_list = below(*parts[:end], "vars") not in weights.attributes
            position.append(ListPlace(*naming.split_number(part)) if in_list else part)
            if below(group, "vars") in weights.attributes:
                chain.append(_name(weights, group) or part)
                number, parent = _described(parent, _name(weights, group))
                if number is not None:  # a config has all classes in one order
                    position[-1] = ListPlace("", number)
        yield Named(key, (*chain, key.rpartition("/")[2]), tuple(position))


def _described(model: dict[str, Any] | None, name: str) -> tuple[int | None, dict[str, Any] | None]:
    """The number and config of one of a Sequential or Functional model's layers."""
    layers = enumerate(model_layers(model) if model else ())
    return next((item for item in layers if item[1]["config"].get("name") == name), (None, None))


def owners(weights: WeightFile, pairs: Mapping[str, str]) -> dict[str, naming.Chain]:
    """For each of the template's keys, the file's names of the layers around it."""
    chains: dict[str, naming.Chain]
    if legacy := legacy_layers(weights):
        chains = {item.key: (layer,) for layer, items in legacy.items() for item in items}
    else:
        chains = {x.key: x.chain[1:-1] for x in named_datasets(weights, list(pairs.values()))}
    return {ours: chains[theirs] for ours, theirs in pairs.items() if theirs in chains}


def numbered(variables: list[Named]) -> Iterator[Named]:
    """With the number that it has in its layer in place of each variable's name."""
    layers: defaultdict[naming.Chain, dict[str, int]] = defaultdict(dict)
    for item in variables:
        numbers = layers[item.chain[:-1]]
        number = numbers.setdefault(item.chain[-1], len(numbers))
        yield item._replace(chain=(*item.chain[:-1], str(number)))


class TfKerasGroups:
    """Finds the group of each layer of a tf-keras template, by attribute or by class and rank."""

    def __init__(self, source: Side, weights: WeightFile, template: Side, root: str) -> None:
        self._source, self._template = source, template
        self._groups = grouped(group.rpartition("/")[::2] for group in weights.attributes if group)
        self._seen: set[int] = set()
        self.found = Found("layer positions", {})
        self._layer(0, root)

    def _layer(self, node: int, group: str) -> None:
        self._seen.add(node)
        template, children = self._template, self._template.nodes[node].children
        for number, key in enumerate(self._own_variables(node)):
            names = (str(number), *(n for n, c in children.items() if self._key(c) == key))
            datasets = (below(group, "vars", name) for name in names)
            if dataset := next(filter(self._source.tensors.__contains__, datasets), None):
                self.found.pairs[key] = dataset
        # tf-keras goes through the attributes backwards, and stores a layer at the first meeting.
        for name in sorted({*self._groups[group]} - {"metrics", "optimizer"}, reverse=True):
            child = children.get(name)
            if name == "layers":
                self._list(_sublayers(template, node), below(group, name))
            elif child is not None and child not in template.layers:
                self._list(template.nodes[child].children.values(), below(group, name))
            elif child is not None and child not in self._seen:
                self._layer(child, below(group, name))

    def _list(self, members: Iterable[int], group: str) -> None:
        ranked = sorted(self._groups[group], key=naming.split_number)
        stored = grouped((_squeezed(naming.split_number(name)[0]), name) for name in ranked)
        for node in members:
            if node in self._template.layers and node not in self._seen:
                kind = str(self._template.layers[node].get("class_name")).rpartition(">")[2]
                if names := stored[_squeezed(kind)]:
                    self._layer(node, below(group, names.pop(0)))

    def _own_variables(self, node: int) -> list[str]:
        template = self._template
        inner = {key for sub in _sublayers(template, node) for key in template.keys_below(sub)}
        listed = [key for key in template.listed(node, "variables") if key not in inner]
        held = filter(None, map(self._key, template.nodes[node].children.values()))
        keys = [key for key in dict.fromkeys([*listed, *held]) if key in template.variables]
        return sorted(keys, key=lambda key: _is_frozen(template, key))

    def _key(self, node: int) -> str | None:
        keys = self._template.held[node].values()
        return next((key for key in keys if key in self._template.variables), None)


def _sublayers(template: Side, node: int) -> list[int]:
    """A tf-keras model's ``layers``: by the order of its attributes, and a dict's by their keys."""
    nodes, layers = template.nodes, template.layers
    if listed := _numbered_children(nodes[node].children, "layer-"):
        return [child for child in listed if child in layers]
    found, seen, stack = [], set(), [node]
    while stack:
        if (current := stack.pop()) in seen:
            continue
        seen.add(current)
        children = nodes[current].children
        if current in layers and current != node:
            found.append(current)
        else:
            names = sorted(children) if current in template.dicts else list(children)
            stack += [children[name] for name in reversed(names) if name != "keras_api"]
    return found


def _squeezed(name: str) -> str:
    """Equal for a class's name and its snake case."""
    return re.sub(r"[\W_]", "", name).lower()


def _numbered_children(children: Mapping[str, int], prefix: str) -> list[int]:
    names = (f"{prefix}{number}" for number in range(len(children)))
    return [children[name] for name in names if name in children]


def legacy_layers(weights: WeightFile) -> dict[str, list[Named]] | None:
    """The layers with weights, in the model's order, if the file is in Keras 2's format."""
    top = next(
        (g for g in ("", "model_weights") if "layer_names" in weights.attributes.get(g, {})), None
    )
    if top is None:
        return None
    layers = {}
    configs = {item["config"]["name"]: item for item in reversed(list(all_layers(weights.config)))}
    for at, layer in enumerate([*_texts(weights.attributes[top], "layer_names"), _OWN]):
        names = _texts(weights.attributes.get(below(top, layer), {}), "weight_names")
        inner = [item["config"]["name"] for item in all_layers(configs.get(layer))]
        names.sort(key=functools.partial(_rank, {name: n for n, name in enumerate(inner)}))
        variables = [
            Named(
                key,
                tuple(name.removesuffix(":0").split("/")),
                (ListPlace("", at), ListPlace("", n)),
            )
            for n, name in enumerate(names)
            if (key := below(top, layer, name)) in weights.tensors
        ]
        if variables:
            layers[layer] = variables
    return layers


def legacy_optimizer(weights: WeightFile) -> list[str]:
    """The keys of the optimizer's state in its own order, if the file is in Keras 2's format."""
    names = _texts(weights.attributes.get(_OPTIMIZER, {}), "weight_names")
    return [key for name in names if (key := below(_OPTIMIZER, name)) in weights.tensors]


def _rank(layers: Mapping[str, int], weight: str) -> int:
    """The file lists frozen weights last, but its config has the layers in their order."""
    return max((layers.get(name, 0) for name in weight.split("/")[:-1]), default=0)


def _texts(attributes: Mapping[str, Any], name: str) -> list[str]:
    value = attributes.get(name)
    return list(map(str, value)) if isinstance(value, list) else []


def by_legacy_order(stored: dict[str, list[Named]], template: Side, *, ordered: bool) -> Found:
    """The Nth layer with weights meets the Nth, and within it, names and order must agree.

    Unless a config has ``ordered`` them, the file's weights have the frozen ones last.
    """
    found = Found("layer positions", {}, remedy="" if ordered else _UNORDERED)
    names: dict[str, tuple[str, str]] = {}
    children = template.nodes[0].children
    nodes = _numbered_children(children, WEIGHTED) or _numbered_children(children, "layer-")
    nodes = nodes or _sublayers(template, 0)
    ours = [(node, keys) for node in dict.fromkeys(nodes) if (keys := _weights(template, node))]
    inner = {key for _, keys in ours for key in keys}
    theirs = [item for item in stored.items() if item[0] != _OWN]
    meetings = [(keys, variables) for (_, keys), (_, variables) in zip(ours, theirs, strict=False)]
    meetings.append(([k for k in _weights(template, 0) if k not in inner], stored.get(_OWN, [])))
    for keys, variables in meetings:
        listed = keys if ordered else sorted(keys, key=lambda key: _is_frozen(template, key))
        part = naming.by_names(variables, template, naming.named(template, listed), ordered=ordered)
        for key, value in part.pairs.items():
            found.add(key, value)
        found.likely |= part.likely
        found.doubts |= part.doubts
    for (node, keys), (name, _) in zip(ours, theirs, strict=False):
        names |= dict.fromkeys(keys, (str(template.layers.get(node, {}).get("name")), name))
    found.doubts |= naming.swapped_names(names)
    return found


def _weights(template: Side, node: int) -> list[str]:
    listed = template.listed(node, "weights") or template.listed(node, "variables")
    keys = listed or template.keys_below(node)
    return [key for key in keys if key in template.variables and template.purposes[key] == "weight"]


def _is_frozen(template: Side, key: str) -> bool:
    return template.variables[key].role != "trainable"
