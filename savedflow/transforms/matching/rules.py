"""Choosing the rule that pairs a kind of checkpoint with a kind of template."""

import re
from collections.abc import Callable, Iterable, Iterator, Set

from savedflow.serializer.collecting import grouped
from savedflow.serializer.errors import InvalidArgumentError, some
from savedflow.serializer.formats.checkpoints.contents import WeightFile
from savedflow.serializer.formats.savedmodel.checkpoint_graph import TABLE_PARTS
from savedflow.transforms.matching import keras_files, naming, walking
from savedflow.transforms.matching.keras_layers import layers_of
from savedflow.transforms.matching.naming import ListPlace, Named
from savedflow.transforms.matching.purposes import weight_paths
from savedflow.transforms.matching.sides import Found, Side, in_natural_order, short_key

_IN_LIST = re.compile(rf"({walking.WEIGHTED}|layer-|)([0-9]{{1,9}})")


def pair(source: Side, template: Side, wanted: Set[str], root: str | None) -> Found:
    """``wanted`` are the template's keys that need a value."""
    if source.nodes:
        if template.nodes and not (template.is_flat or source.is_flat):
            return _by_objects(source, template, wanted, root)
        return _by_full_names(source, template, root)
    root = (root or "").strip("/")
    inside = {k for k in source.tensors if not root or k.startswith((f"{root}/", f"{root}."))}
    if root and not inside:
        tops = sorted({key.partition("/")[0] for key in source.tensors})
        raise InvalidArgumentError(
            f"No name in {source.snapshot.origin} begins with the root {root!r}. "
            f"They begin with: {some(tops, 20)}."
        )
    keys = [key for key in source.tensors if key in inside]
    if source.weights and source.weights.hdf5:
        found = _by_hdf5(source, source.weights, keys, template, root)
    else:
        names = {key[len(root) + 1 if root else 0 :].removesuffix(":0"): key for key in keys}
        found = _by_paths(source, names, template, wanted)
    found.root, found.inside = root, inside
    return found


def _by_objects(source: Side, template: Side, wanted: Set[str], root: str | None) -> Found:
    if root is None and source.key_table and template.key_table and _is_shifted(source, template):
        found = Found(
            walking.RULE, keras_files.recorded_alike(source.key_table, template.key_table)
        )
    else:
        found = walking.by_walking(source, template, wanted, root)
    placed = {
        ours: theirs
        for ours, theirs in found.pairs.items()
        if ours in wanted and any(map(_IN_LIST.fullmatch, theirs.split("/")))
    }
    for depth in range(2, 5):  # a variable's layer, and those around it
        layers = {
            ours: (_name_part(template, ours, depth), _name_part(source, theirs, depth))
            for ours, theirs in placed.items()
        }
        found.doubts |= naming.swapped_names({k: pair for k, pair in layers.items() if all(pair)})
    if template.key_table and wanted - found.pairs.keys() - found.doubts.keys():
        found.remedy = (
            "tf.train.Checkpoint leaves out the Keras 3 layers that are held in a list. "
            "If that is the cause, save with model.save_weights() instead."
        )
    return found


def _is_shifted(source: Side, template: Side) -> bool:
    """Whether LoRA or quantization has put weights at other places of the two models' lists."""
    sides = (source, template)
    theirs, ours = ([_name_part(x, key, 1) for key in x.listed(0, "variables")] for x in sides)
    return theirs != ours and any(x.is_changed for side in sides for x in layers_of(side).values())


def _name_part(side: Side, key: str, depth: int) -> str:
    parts = side.full_names.get(key, "").split("/")
    return parts[-depth] if depth <= len(parts) else ""


def _listed(side: Side) -> dict[str, None]:
    """The keys whose order Keras recorded."""
    nodes = weight_paths(side.nodes)
    lists = (side.listed(node, "variables") for node in nodes)
    return dict.fromkeys(key for keys in lists for key in keys)


def model_order(side: Side) -> list[str]:
    keys = dict.fromkeys([*_listed(side), *in_natural_order(side.tensors)])
    return [key for key in keys if side.purposes[key] == "weight" and key not in side.doubles]


def _by_full_names(source: Side, template: Side, root: str | None) -> Found:
    start = walking.find_root(source, root or "")
    positions = {
        key: tuple(map(_position, path))
        for node, path in weight_paths(source.nodes, start).items()
        for key in source.held[node].values()
    }
    keys = [key for key in model_order(source) if key in positions]
    order = model_order(template)
    if source.scopes and template.scopes and not start:  # two graphs show what runs when
        keys, order = _as_run(source, keys), _as_run(template, order)
        positions = {key: (ListPlace("", number),) for number, key in enumerate(keys)}
    theirs = [item._replace(position=positions[item.key]) for item in naming.named(source, keys)]
    ours = naming.named(template, order, scoped=source.is_flat)  # a checkpoint has no scopes
    found = naming.by_names(theirs, template, ours)
    found.root, found.inside = root, set(source.keys_below(start))
    if root is None and (paths := [positions[key] for key in found.pairs.values()]):
        top = paths[0][0]  # the model is one child of the checkpoint, beside the loop's own state
        if all(path[0] == top for path in paths) and isinstance(top, str):
            found.inside = set(source.keys_below(source.nodes[0].children[top]))
    return found


def _as_run(side: Side, keys: list[str]) -> list[str]:
    ranks = {key: rank for rank, key in enumerate(side.scopes)}
    return sorted(keys, key=lambda key: ranks.get(key, len(ranks)))


def _position(name: str) -> ListPlace | str:
    match = _IN_LIST.fullmatch(name)
    return ListPlace(match[1], int(match[2])) if match else name


def _by_hdf5(source: Side, file: WeightFile, keys: list[str], template: Side, root: str) -> Found:
    legacy = keras_files.legacy_layers(file)
    legacy = legacy and {name: naming.as_built(source, items) for name, items in legacy.items()}
    ordered = legacy is None or file.config is not None
    if legacy is not None and root:
        layer = root.removeprefix("model_weights/")
        theirs = legacy.get(layer, [])
    elif legacy is not None and 0 in template.layers:
        return keras_files.by_legacy_order(legacy, template, ordered=ordered)
    elif legacy is not None:
        theirs = [item for variables in legacy.values() for item in variables]
    elif template.key_table:
        return keras_files.by_key_table(source, file, template.key_table, root)
    elif 0 in template.layers:
        return keras_files.TfKerasGroups(source, file, template, root).found
    else:
        weights = [key for key in keys if source.purposes[key] == "weight"]
        theirs = list(keras_files.named_datasets(file, weights))
    ours = naming.named(template, model_order(template))
    if legacy is None:  # the file numbers each layer's variables, so their order must be known
        listed = _listed(template)
        ours = list(keras_files.numbered([item for item in ours if item.key in listed]))
    return naming.by_names(theirs, template, ours, ordered=ordered)


def _by_paths(source: Side, names: dict[str, str], template: Side, wanted: Set[str]) -> Found:
    """One way of naming must serve for the whole file, so that no name can mean two things."""
    attempts = [
        _exactly("variable paths", names, template, lambda key: [key, short_key(key)]),
        *([_by_attributes(names, template)] if template.nodes and not template.is_flat else []),
        _exactly(
            "variable names", names, template, lambda key: [template.full_names.get(key, key)]
        ),
    ]
    if template.is_flat or template.layers:
        weights = {name: key for name, key in names.items() if source.purposes[key] == "weight"}
        theirs = [Named(key, tuple(name.split("/"))) for name, key in weights.items()]
        ours = naming.named(template, model_order(template))
        attempts.append(naming.by_names(naming.as_built(source, theirs), template, ours))
        attempts[-1].remedy = ""

    def reach(found: Found) -> tuple[int, int]:
        understood = len(found.pairs) + sum(map(len, found.copies.values()))
        return len(wanted & {*found.pairs, *found.doubts}), understood

    return max(attempts, key=reach)


def _exactly(
    rule: str, names: dict[str, str], template: Side, spellings: Callable[[str], Iterable[str]]
) -> Found:
    keys = template.tensors.keys() - template.doubles.keys()
    bearers = grouped((name, key) for key in keys for name in spellings(key))
    return _collected(rule, ((set(bearers[name]), name, key) for name, key in names.items()))


def _by_attributes(names: dict[str, str], template: Side) -> Found:
    """Any path of attributes to a variable will do, joined by slashes or by dots."""

    def follow(name: str) -> set[str]:
        part = next((part for part in TABLE_PARTS if name.endswith(part)), "")
        nodes = _reached(template, 0, name.removesuffix(part))
        return {key for node in nodes for key in template.held[node].values() if key.endswith(part)}

    return _collected("variable paths", ((follow(name), name, key) for name, key in names.items()))


def _reached(template: Side, root: int, path: str) -> Iterator[int]:
    """A child's own name may hold a separator too."""
    pending = [(root, path)]
    for node, rest in pending:
        children = template.nodes[node].children
        if rest in children:
            yield children[rest]
        cuts = (cut.start() for cut in re.finditer("[/.]", rest))
        pending += [(children[rest[:at]], rest[at + 1 :]) for at in cuts if rest[:at] in children]


def _collected(rule: str, meanings: Iterable[tuple[set[str], str, str]]) -> Found:
    """``meanings`` has the template's keys that a name may mean, the name, and its own key."""
    found = Found(rule, {})
    for keys, name, theirs in meanings:
        for key in keys:
            if len(keys) > 1:
                found.doubts[key] = f"several variables are called {name!r}"
            else:
                found.add(key, theirs)
    return found
