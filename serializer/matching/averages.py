"""Where a checkpoint keeps the moving average of each weight."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from savedflow.serializer.matching.purposes import AVERAGE, TRAINED
from savedflow.serializer.matching.sides import Side

_KERAS_LIST = "_model_variables_moving_average"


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
    for key, name in source.full_names.items():
        for spelling in (f"{name}/{AVERAGE}", f"average/{name}"):
            if len(bearers[name]) == 1:
                yield from ((key, average) for average in bearers.get(spelling, ()))


def _by_key_table(
    source: Side, template: Side, pairs: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """An HDF5 file only numbers the optimizer's state, so the template needs the same optimizer."""
    entries = template.key_table.variables if template.key_table else ()
    state = [entry for entry in entries if entry.role == "optimizer"]
    stored = {key for key, purpose in source.purposes.items() if purpose == "optimizer"}
    if {key for entry in state for key in entry.weights_keys} != stored or not all(
        source.spec(key) == template.spec(entry.key)
        for entry in state
        for key in entry.weights_keys
    ):
        return
    averages: defaultdict[str, list[str]] = defaultdict(list)
    for entry in state:
        averages[entry.path.rpartition("/")[2]] += entry.weights_keys
    for entry in entries:
        if entry.key in pairs:
            name = f"{entry.path.replace('/', '_')}_average"
            yield from ((pairs[entry.key], average) for average in averages[name])
