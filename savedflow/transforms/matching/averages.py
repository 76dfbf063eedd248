"""Where a checkpoint keeps the moving average of each weight."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from savedflow.serializer.collecting import grouped
from savedflow.serializer.dtypes import Array
from savedflow.transforms.matching import keras_files
from savedflow.transforms.matching.purposes import AVERAGE, TRAINED
from savedflow.transforms.matching.sides import Side, in_natural_order

_KERAS_LIST = "_model_variables_moving_average"
_NAMED = re.compile(rf"(.+)/{AVERAGE}|(?:.+?/)??average/(.+)")
_KERAS_NAME = re.compile(r"(^|/)average/|_average$")
_SAMPLED_NUMBERS = 4096


@dataclass(frozen=True)
class StoredAverages:
    """What was found of them.

    Attributes:
        of: The keys that claim to be the average of each of the checkpoint's keys.
        covers_training: They come from a Keras optimizer, which averages all that it trains. Any
            other weight is frozen, and so is its own average.
        doubt: Why these may not be the averages.
    """

    of: dict[str, list[str]] = field(default_factory=dict)
    covers_training: bool = False
    doubt: str = ""


class _OptimizerState(NamedTuple):
    """An optimizer's values in its order. Unless they are ``known`` averages, any may be."""

    keys: list[str]
    known: bool


def moving_averages(source: Side, template: Side, pairs: Mapping[str, str]) -> StoredAverages:
    """``pairs`` has the checkpoint's key for each of the template's."""
    links = list(_by_objects(source)) or list(_by_names(source))
    linked = {average for _, average in links}
    states = list(_optimizer_states(source))
    unplaced = [state for state in states if not linked.issuperset(state.keys)]
    if by_order := _by_order(source, template, pairs, unplaced):
        return by_order
    weights = set(pairs.values())
    found = grouped(x for x in sorted(set(links)) if x[0] in weights and x[1] in source.tensors)
    return StoredAverages(dict(found), covers_training=bool(states) and not unplaced)


def _by_objects(source: Side) -> Iterator[tuple[str, str]]:
    nodes = source.nodes
    for node in nodes:
        links = [(of, slot) for of, name, slot in node.slots if name in ("average", AVERAGE)]
        if TRAINED in node.children and _KERAS_LIST in node.children:
            weights, averages = (nodes[node.children[n]].children for n in (TRAINED, _KERAS_LIST))
            links += [(weights[place], averages[place]) for place in weights.keys() & averages]
        for weight, average in links:
            for name in nodes[weight].attributes.keys() & nodes[average].attributes:
                yield nodes[weight].attributes[name].key, nodes[average].attributes[name].key


def _by_names(source: Side) -> Iterator[tuple[str, str]]:
    """As ``tf.train.ExponentialMovingAverage`` and tf-keras' optimizers name them."""
    for average, name in source.full_names.items():
        if match := _NAMED.fullmatch(name):
            keys = source.bearers.get(match[1] or match[2], [])
            if len(keys) == 1:
                yield keys[0], average


def _optimizer_states(source: Side) -> Iterator[_OptimizerState]:
    """An object graph and a legacy file name the averages. Other Keras files only number them."""
    named = [source.listed(node, _KERAS_LIST) for node in range(len(source.nodes))]
    numbered: defaultdict[str, list[str]] = defaultdict(list)
    if source.weights and source.weights.hdf5:
        legacy = keras_files.legacy_optimizer(source.weights)
        named.append([key for key in legacy if _KERAS_NAME.search(key)])
        for key in in_natural_order(source.tensors):
            group = key.rpartition("/")[0]
            if source.purposes[key] == "optimizer" and group.endswith("/vars"):
                numbered[group].append(key)
    yield from (_OptimizerState(keys, known=True) for keys in named if keys)
    yield from (_OptimizerState(keys, known=False) for keys in numbered.values())


def _by_order(
    source: Side, template: Side, pairs: Mapping[str, str], states: list[_OptimizerState]
) -> StoredAverages | None:
    """After its counters, a Keras optimizer has the averages in the order of the weights."""
    if not (states and template.nodes):
        return None
    trained = [pairs.get(key, "") for key in template.listed(0, "trainable_variables")]
    if not (trained and all(trained)):
        return None
    specs, found = list(map(source.spec, trained)), []
    for keys, known in states:
        counters = itertools.takewhile(lambda key: not source.tensors[key].shape, keys)
        for start in [0] if known else range(1, len(list(counters)) + 1):
            averages = keys if known else keys[start : start + len(trained)]
            if list(map(source.spec, averages)) != specs:
                continue
            links = dict(zip(trained, averages, strict=True))
            doubt = _misplaced(source, links, pairs.values())
            is_shown = known or _has_same_optimizer(source, keys, template) or _near(source, links)
            if not (doubt or is_shown):
                doubt = "nothing shows that the checkpoint's optimizer keeps moving averages"
            found.append(StoredAverages({key: [links[key]] for key in links}, True, doubt))
    return min(found, key=lambda averages: bool(averages.doubt), default=None)


def _has_same_optimizer(source: Side, state: list[str], template: Side) -> bool:
    """Whether the template's optimizer keeps averages, and as many other values as ``state``."""
    own = [key for key, purpose in template.purposes.items() if purpose == "optimizer"]
    ours, theirs = (
        Counter(side.spec(key) for key in keys if side.tensors[key].shape)
        for side, keys in ((template, own), (source, state))
    )
    return ours == theirs and any(_KERAS_NAME.search(template.full_names.get(k, "")) for k in own)


def _misplaced(source: Side, links: Mapping[str, str], weights: Iterable[str]) -> str:
    """The order is the template's, which is wrong if training froze other layers."""
    matrices = [key for key in weights if len(source.tensors[key].shape) > 1]
    for key in filter(links.__contains__, matrices):
        if not _near(source, {key: links[key]}):
            rivals = (other for other in matrices if source.spec(other) == source.spec(key))
            if any(_near(source, {other: links[key]}) for other in rivals):
                return "the checkpoint's optimizer seems to train other layers than the template's"
    return ""


def _near(source: Side, links: Mapping[str, str]) -> bool:
    """An average lies near its weight, which a momentum and an unrelated weight do not."""
    weights, averages = (
        np.concatenate([_sample(source, key) for key in keys]) for keys in (links, links.values())
    )
    with np.errstate(all="ignore"):
        return bool(2 * np.linalg.norm(weights - averages) < np.linalg.norm(weights))


def _sample(source: Side, key: str) -> Array:
    tensor = source.tensors[key]
    if tensor.dtype.numpy.hasobject:
        return np.zeros(0)
    rows = math.ceil(_SAMPLED_NUMBERS / max(math.prod(tensor.shape[1:]), 1))
    return tensor.read(0, min(rows, tensor.rows)).ravel().real.astype(float)
