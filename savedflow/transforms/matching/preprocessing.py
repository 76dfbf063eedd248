"""Whether a template without a config has each preprocessing layer's numbers in their place.

These layers have no weights to be paired by, and their names differ between processes. So a layer
is known by the model's inputs that reach it, and by how many of its class they have passed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from savedflow.serializer.collecting import grouped
from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import Function, Node
from savedflow.transforms.matching.architecture import class_of, held_layers, model_layers, plain
from savedflow.transforms.matching.needs import Serving, is_floating
from savedflow.transforms.matching.wiring import texts

_FIELDS = {
    "Normalization": ("mean", "variance", "invert"),
    "Discretization": ("bin_boundaries",),
    "Rescaling": ("scale", "offset"),
}
LOOKUPS = ("IntegerLookup", "StringLookup", "TextVectorization")

# What lies upstream: ("input", its position), or (a layer's class, its name).
_Past: TypeAlias = frozenset[tuple[str, int | str]]


class _Site(NamedTuple):
    """One call of a layer."""

    kind: str
    name: str
    values: Mapping[str, Any]
    past: _Past

    @property
    def place(self) -> tuple[set[int | str], int]:
        inputs = {name for kind, name in self.past if kind == "input"}
        return inputs, sum(kind == self.kind for kind, _ in self.past)


def unproved_settings(config: dict[str, Any], serving: Serving) -> list[str]:
    """The settings of a config that no function of the graph is seen to have."""
    wanted: list[_Site] = []
    _follow(plain(config), None, wanted)
    return _fewest_unproved(wanted, serving)


def tables_in_place(config: dict[str, Any], serving: Serving) -> dict[str, set[int]]:
    """For each lookup layer, the ``table_contents`` that the graph is seen to use in its place."""
    wanted: list[_Site] = []
    _follow(plain(config), None, wanted)
    graphs = (_graph_sites(*body) for body in serving.bodies())
    found = [site for site in max(graphs, key=len, default=[]) if site.kind == "lookup"]
    lookups = [site for site in wanted if site.kind == "lookup"]
    if len(found) != len(lookups):
        return {}
    return {
        site.name: {int(x.values["table"]) for x in found if x.place == site.place}
        for site in lookups
    }


def _fewest_unproved(wanted: list[_Site], serving: Serving) -> list[str]:
    wanted = [site for site in wanted if site.kind in _FIELDS]
    if not wanted:
        return []
    graphs = [[], *(_graph_sites(*body) for body in serving.bodies())]
    return min((list(_unproved(wanted, sites)) for sites in graphs), key=len)


def _unproved(wanted: list[_Site], found: list[_Site]) -> Iterator[str]:
    for site in wanted:
        given = {f: site.values.get(f) for f in _FIELDS[site.kind]}
        peers, own = ([x for x in sites if x.kind == site.kind] for sites in (wanted, found))
        is_uniform = all(x.values.get(f) == given[f] for x in peers for f in given)
        if not (is_uniform and len(own) == len(peers)):
            own = [x for x in own if x.place == site.place]
        if next(iter(given.values())) is None:  # adapted, so its weights are compared
            continue
        for field, value in given.items():
            if not (
                own and all(_is_same(0 if value is None else value, x.values[field]) for x in own)
            ):
                yield f"{site.name}.{field}"
        axis = site.values.get("axis")
        if axis is not None and not all(_is_along(axis, x.values.get("mean")) for x in own):
            yield f"{site.name}.axis"


def _is_same(value: Any, constant: Any) -> bool:
    """The graph holds a value in its own type, and perhaps broadcast."""
    try:
        given, known = np.array(value, float).ravel(), np.ravel(constant)
    except (TypeError, ValueError):
        return False
    if isinstance(constant, np.ndarray) and given.size and not known.size % given.size:
        given = np.resize(given, known.size)
    if not isinstance(constant, np.ndarray):
        known = known.astype(np.float32)
    with np.errstate(over="ignore"):
        return np.array_equal(given.astype(known.dtype) if is_floating(known) else given, known)


def _is_along(axis: Any, mean: Array | None) -> bool:
    if mean is None or mean.size < 2:
        return True
    axes = axis if isinstance(axis, list) else [axis]
    return all(n == 1 or at in axes or at - mean.ndim in axes for at, n in enumerate(mean.shape))


def _follow(layer: dict[str, Any], given: list[_Past] | None, sites: list[_Site]) -> _Past:
    """Notes the sites within one call of ``layer``, and returns the past of its outputs."""
    kind, config = "lookup" if class_of(layer) in LOOKUPS else class_of(layer), layer["config"]
    past: _Past = frozenset().union(*(given or [frozenset({("input", 0)})]))
    if kind in (*_FIELDS, "lookup"):
        sites.append(_Site(kind, config["name"], config, past))
        return past | {(kind, len(sites))}
    layers = model_layers(layer)
    if not layers or "input_layers" not in config:
        for inner in layers or held_layers(config):
            past = _follow(inner, [past], sites)
        return past
    inputs = list(texts(config["input_layers"]))
    if given is None:
        given = [frozenset({("input", at)}) for at in range(len(inputs))]
    pasts = dict(
        zip(inputs, given if len(given) == len(inputs) else [past] * len(inputs), strict=True)
    )
    for inner in layers:
        for call in inner.get("inbound_nodes") or ():
            fed = [pasts[name] for name in texts(call) if name in pasts]
            name = str(inner.get("name"))
            pasts[name] = pasts.get(name, frozenset()) | _follow(inner, fed, sites)
    return frozenset().union(*(pasts.get(name, ()) for name in texts(config["output_layers"])))


def _graph_sites(function: Function, inputs: int, constants: Mapping[str, Array]) -> list[_Site]:
    computed = (node for node in function.nodes if node.name not in constants)
    scopes = grouped((node.name.rpartition("/")[0], node) for node in computed)
    pasts: defaultdict[str, _Past] = defaultdict(frozenset)
    pasts |= {x.name: frozenset({("input", at)}) for at, x in enumerate(function.inputs[:inputs])}
    ends = {nodes[-1].name: scope for scope, nodes in scopes.items()}
    sites = []
    for node in function.nodes:
        past: _Past = frozenset().union(*(pasts[source.node] for source in node.inputs))
        if node.name in ends and (found := _recognize(scopes[ends[node.name]], constants)):
            sites.append(_Site(found[0], node.name, found[1], past))
            past |= {(found[0], node.name)}
        pasts[node.name] = past
    return sites


def _recognize(
    nodes: Iterable[Node], constants: Mapping[str, Array]
) -> tuple[str, dict[str, Any]] | None:
    """The class and settings of the layer whose name scope holds these nodes."""
    by_op = {node.op: node for node in nodes}
    operands = {
        op: constants[source.node]
        for op, node in by_op.items()
        for source in node.inputs
        if source.node in constants
    }
    if (find := by_op.get("LookupTableFindV2")) and find.inputs[0].node in constants:
        return "lookup", {"table": constants[find.inputs[0].node]}
    if "Bucketize" in by_op:
        return "Discretization", {"bin_boundaries": by_op["Bucketize"].attrs.get("boundaries", ())}
    if "Sqrt" in operands and (mean := operands.get("Sub", operands.get("AddV2"))) is not None:
        values = {"mean": mean, "variance": operands["Sqrt"], "invert": "Sub" not in operands}
        return "Normalization", values
    if by_op.keys() - {"Cast"} == {"Mul", "AddV2"} == operands.keys():
        return "Rescaling", {"scale": operands["Mul"], "offset": operands["AddV2"]}
    return None


def moved_settings(source: Serving, template: Serving) -> list[str]:
    """As ``unproved_settings``, for a source that has a graph and no config."""
    sites = max((_graph_sites(*body) for body in source.bodies()), key=len, default=[])
    listed = [
        site._replace(
            name=site.name.rpartition("/")[0],
            values={field: np.ravel(value).tolist() for field, value in site.values.items()},
        )
        for site in sites
    ]
    return _fewest_unproved(listed, template)
