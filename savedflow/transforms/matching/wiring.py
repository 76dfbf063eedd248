"""Whether the graph of a template without a config connects its layers as a config does.

Only layers with weights are known to be the same on both sides, so each is compared by the
nearest such layers that feed it. Masks and shapes travel apart from the values, in ways that
configs and graphs record differently: they may count or not.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any, TypeAlias

from savedflow.serializer.graph.ir import Function
from savedflow.transforms.matching.architecture import (
    Difference,
    all_layers,
    class_of,
    model_layers,
    plain,
)
from savedflow.transforms.matching.graph_evidence import layer_differences
from savedflow.transforms.matching.sides import Side

_Link: TypeAlias = tuple[str, str]  # from a layer with weights to the next
_END = ""  # the model's inputs, or its outputs
_NO_VALUES = frozenset({"Shape", "Size", "ZerosLike", "OnesLike", "NotEqual"})


def wiring_differences(
    config: dict[str, Any], template: Side, owners: Mapping[str, tuple[str, ...]]
) -> Iterator[Difference]:
    """``owners`` has the config's names for the layers around each of the template's keys."""
    config = plain(config)
    layers = list(all_layers(config))
    names = [layer["config"]["name"] for layer in layers if class_of(layer) != "InputLayer"]
    is_shared = len(set(names)) < len(names) or any(
        len(layer.get("inbound_nodes") or ()) > 1 for layer in layers
    )
    is_known = all(
        str(layer.get("module", "keras")).startswith("keras") and class_of(layer) != "Lambda"
        for layer in layers
    )
    if template.is_flat and template.scopes and is_known and not is_shared:
        paths = {(names, template.scopes.get(key, ())) for key, names in owners.items()}
        for root in {scope[:1] for _, scope in paths if scope}:
            yield from _model_differences(config, template, root, paths)


def _model_differences(
    model: dict[str, Any],
    template: Side,
    scope: tuple[str, ...],
    paths: Set[tuple[tuple[str, ...], tuple[str, ...]]],
) -> Iterator[Difference]:
    depth = len(scope)
    weighted = {
        inner[depth]: names[depth - 1]
        for names, inner in paths
        if inner[:depth] == scope and len(inner) > depth and len(names) >= depth
    }
    layers = {layer["config"].get("name"): layer for layer in model_layers(model)}
    if not weighted or not layers.keys() >= set(weighted.values()):
        return
    prefix = "/".join(scope) + "/"
    if body := template.serving.body(prefix):
        ours, all_ours = (_graph_links(*body, prefix, weighted, cut) for cut in (True, False))
        theirs, all_theirs = (_config_links(model, {*weighted.values()}, c) for c in (True, False))
        if odd := (ours - all_theirs) | (theirs - all_ours):
            start, end = min(odd)
            note = (
                f"only the {'template' if (start, end) in ours else 'checkpoint'} leads "
                f"from {start or 'the inputs'} to {end or 'the outputs'}"
            )
            yield f"{model['config'].get('name')}.connections", note
        for inner, name in weighted.items():
            nodes = (node for node in body[0].nodes if node.name.startswith(f"{prefix}{inner}/"))
            yield from layer_differences(layers[name], nodes)
    for inner, name in weighted.items():
        yield from _model_differences(layers[name], template, (*scope, inner), paths)


def _graph_links(
    function: Function, inputs: int, prefix: str, weighted: Mapping[str, str], cut: bool
) -> set[_Link]:
    """The function's first ``inputs`` arguments are the request's; the rest are captured."""
    links: set[_Link] = set()
    sources = defaultdict(set[str], {item.name: {_END} for item in function.inputs[:inputs]})
    inside = {node.name for node in function.nodes if node.name.startswith(prefix)}
    for node in function.nodes:
        given = {name for source in node.inputs for name in sources[source.node]}
        if cut and node.op in _NO_VALUES:
            continue
        if node.name not in inside:
            leaving = (sources[source.node] for source in node.inputs if source.node in inside)
            links |= {(name, _END) for names in leaving for name in names}
            given = {_END} if given else given
        elif layer := weighted.get(node.name.removeprefix(prefix).partition("/")[0]):
            links |= {(name, layer) for name in given - {layer}}
            given = {layer} if given else given
        sources[node.name] = given
    return links


def _config_links(model: dict[str, Any], weighted: Set[str], cut: bool) -> set[_Link]:
    links: set[_Link] = set()
    sources: dict[str, set[str]] = {}
    last = {_END}

    def feeding(value: Any) -> set[str]:
        return {source for name in texts(value, cut) for source in sources.get(name, ())}

    for layer in model_layers(model):
        name = str(layer.get("name") or layer["config"].get("name"))
        if class_of(layer) == "InputLayer":
            last = {_END}
        elif "output_layers" in model["config"]:
            last = feeding(layer.get("inbound_nodes"))
        if name in weighted:
            links |= {(source, name) for source in last}
            last = {name}
        sources[name] = last
    if "output_layers" in model["config"]:
        last = feeding(model["config"]["output_layers"])
    return links | {(source, _END) for source in last}


def texts(value: Any, cut: bool = False) -> Iterator[str]:
    """Every string in a part of a config, in Keras' order. ``cut`` leaves out the masks."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts(item, cut)
    elif isinstance(value, dict):
        kept = (value[key] for key in sorted(value) if not (cut and key.endswith("mask")))
        yield from texts(list(kept), cut)
