"""The variables of each Keras 3 layer that may have a LoRA adapter, or be quantized.

``enable_lora`` and ``quantize`` add variables to a layer that is built. Their paths lack the layers
around it, and a quantized kernel moves behind its bias. So names alone do not show a layer.
"""

import re
import weakref
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from savedflow.serializer.collecting import grouped
from savedflow.transforms.matching.architecture import all_layers
from savedflow.transforms.matching.sides import Side

KERNELS = ("kernel", "embeddings")
FACTOR = re.compile(r"lora_(kernel|embeddings)_[ab]")

_SIGNS_OF_CHANGE = re.compile(rf"{FACTOR.pattern}|(kernel|embeddings)_scale")
_LEGACY = "model_weights/"
_FIRST = {"kernel": 0, "embeddings": 0, "bias": 1}

_Variables: TypeAlias = list[tuple[str, tuple[str, ...]]]  # each key with its path


@dataclass(frozen=True, eq=False)
class KerasLayer:
    """One layer's own variables.

    Attributes:
        chain: The names of the layers around it, and its own.
        keys: By each variable's name or, in a ``.weights.h5``, its number. In that file's order.
        config: Empty unless this side records it.
    """

    chain: tuple[str, ...]
    keys: dict[str, str]
    config: dict[str, Any]

    @property
    def is_changed(self) -> bool:
        """Whether it shows LoRA or quantization by name."""
        return any(map(_SIGNS_OF_CHANGE.fullmatch, self.keys))

    @property
    def kernel(self) -> str | None:
        return next((self.keys[name] for name in (*KERNELS, "0") if name in self.keys), None)


_found: weakref.WeakKeyDictionary[Side, dict[str, KerasLayer]] = weakref.WeakKeyDictionary()


def layers_of(side: Side) -> dict[str, KerasLayer]:
    """The layer of each key, as far as it shows."""
    if side not in _found:
        layers = (_layer(*item) for item in _owned(side) if item[0])
        _found[side] = {key: layer for layer in layers if layer for key in layer.keys.values()}
    return _found[side]


def _layer(variables: _Variables, config: Any) -> KerasLayer | None:
    ordered = sorted(variables, key=lambda item: _FIRST.get(item[1][-1], len(_FIRST)))
    keys = {path[-1]: key for key, path in ordered}
    chain = max((path[:-1] for _, path in variables), key=len)
    is_whole = len(keys) == len(variables)
    return KerasLayer(chain, keys, config if isinstance(config, dict) else {}) if is_whole else None


def _owned(side: Side) -> Iterator[tuple[_Variables, Any]]:
    paths = {key: tuple(name.split("/")) for key, name in side.full_names.items()}

    def with_paths(keys: list[str]) -> _Variables:
        return [(key, paths[key]) for key in keys if key in paths]

    if side.key_table:
        for node, described in side.layers.items():
            own = side.listed(node, "weights")[: len(described.get("weights", ()))]
            yield with_paths(own), described.get("config")
    elif side.is_flat:
        yield from ((run, None) for run in _runs(with_paths(side.listed(0, "variables"))))
    elif side.nodes:
        for owner in side.nodes:
            held = (side.held[at] for name, at in owner.children.items() if not name.isdigit())
            yield with_paths([key for keys in held for key in keys.values()]), None
    else:
        yield from _in_file(side, paths)


def _runs(variables: _Variables) -> list[_Variables]:
    """A model lists each layer's variables together."""
    runs: list[_Variables] = []
    for key, path in variables:
        last = [other for _, other in runs[-1]] if runs else []
        if not last or any(x[-2:-1] != path[-2:-1] or x[-1] == path[-1] for x in last):
            runs.append([])
        runs[-1].append((key, path))
    return runs


def _in_file(side: Side, paths: dict[str, tuple[str, ...]]) -> Iterator[tuple[_Variables, Any]]:
    """A path with one layer's name belongs to the only longer one that ends in that name."""
    places: dict[str, tuple[Hashable, tuple[str, ...]]] = {
        key: (path[1], path[2:] or path) if key.startswith(_LEGACY) else ("", path)
        for key, path in paths.items()
        if side.purposes[key] == "weight"
    }
    chains = {(top, path[:-1]) for top, path in places.values()}
    longer = grouped(((top, chain[-1:]), chain) for top, chain in chains if len(chain) > 1)

    def owner(top: Hashable, chain: tuple[str, ...]) -> tuple[Hashable, tuple[str, ...]]:
        candidates = longer.get((top, chain), [])
        return top, candidates[0] if len(candidates) == 1 else chain

    layers = grouped((owner(top, path[:-1]), (key, path)) for key, (top, path) in places.items())
    described = all_layers(side.weights.config if side.weights else None)
    configs = grouped((str(x["config"]["name"]), x["config"]) for x in described)
    uses = Counter("".join(chain[-1:]) for _, chain in layers)
    for (_, chain), variables in layers.items():
        name = "".join(chain[-1:])
        yield variables, configs[name][0] if uses[name] == len(configs[name]) == 1 else None
