"""Where a checkpoint keeps the moving average of each weight."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from savedflow.serializer.matching.purposes import AVERAGE, TRAINED
from savedflow.serializer.matching.sides import Side

_KERAS_LIST = "_model_variables_moving_average"
_NAMED = re.compile(rf"(.+)/{AVERAGE}|(?:.+?/)??average/(.+)")


def moving_averages(source: Side, template: Side, pairs: Mapping[str, str]) -> dict[str, set[str]]:
    """The keys that claim to be the average of each of the checkpoint's keys."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    links = list(_by_objects(source)) or [
        *_by_names(source),
        *_by_key_table(source, template, pairs),
    ]
    for key, average in links:
        if average in source.tensors:
            found[key].add(average)
    return dict(found)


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
    bearers: defaultdict[str, list[str]] = defaultdict(list)
    for key, name in source.full_names.items():
        bearers[name].append(key)
    for average, name in source.full_names.items():
        if match := _NAMED.fullmatch(name):
            keys = bearers.get(match[1] or match[2], [])
            if len(keys) == 1:
                yield keys[0], average


def _by_key_table(
    source: Side, template: Side, pairs: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """An HDF5 file only numbers the optimizer's state, so the template needs the same optimizer."""
    if not (template.key_table and "optimizer" in template.nodes[0].children):
        return
    listed = template.listed(template.nodes[0].children["optimizer"], "variables")
    state = {f"optimizer/vars/{number}": key for number, key in enumerate(listed)}
    stored = {key: source.spec(key) for key in source.tensors if key.startswith("optimizer/")}
    if stored != {dataset: template.spec(key) for dataset, key in state.items()}:
        return
    datasets: defaultdict[str, list[str]] = defaultdict(list)
    for dataset, key in state.items():
        datasets[template.full_names.get(key, "").rpartition("/")[2]].append(dataset)
    for ours, theirs in pairs.items():
        name = template.full_names.get(ours, "").replace("/", "_")
        yield from ((theirs, dataset) for dataset in datasets[f"{name}_average"])
