"""The vocabularies that a model's graph holds: its static tables and its bin boundaries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from savedflow.engine.runtime.kernels.tables import file_columns
from savedflow.serializer.collecting import grouped, reachable
from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.checkpoints.vocabularies import Vocabulary
from savedflow.serializer.formats.savedmodel.graph_edits import TOP, Wire
from savedflow.serializer.formats.savedmodel.object_graph import ResourceObject
from savedflow.transforms.vocabularies.flow import Flow, FlowStep

FROM_FILE = "InitializeTableFromTextFileV2"
COUNTS = ("DenseBincount", "RaggedBincount", "SparseBincount")

_FILLS = ("InitializeTableV2", "LookupTableImportV2", FROM_FILE)
_TABLES = ("HashTableV2", "AnonymousHashTable")


@dataclass(frozen=True, eq=False)
class Site:
    """One vocabulary, and its places in the graph.

    Attributes:
        uses: The steps that look tokens up, or that put numbers into bins.
        fill: The step that fills the table.
        asset: The file that it reads.
        idf: The constants or variables that hold the idf weights.
        layer: The node of its layer in the object graph, if Keras described that.
    """

    vocabulary: Vocabulary
    uses: list[FlowStep]
    fill: FlowStep | None = None
    asset: str | None = None
    idf: list[Wire] = field(default_factory=list)
    layer: int | None = None


def find_sites(flow: Flow) -> list[Site]:
    """Without the tables that nothing reads and no layer owns."""
    fills = {
        table: step
        for step in flow.steps
        if step.op in _FILLS
        for table in flow.makers(step.inputs[0])
        if table.op in _TABLES and table.function == TOP
    }
    tables = (_table(flow, table, fill) for table, fill in fills.items())
    return [*(site for site in tables if site), *_bins(flow)]


def is_count(array: Array) -> bool:
    return array.dtype.kind == "i" and bool((np.diff(array) == 1).all())


def _table(flow: Flow, table: FlowStep, fill: FlowStep) -> Site | None:
    uses = [step for step in flow.takers(table.output()) if step.op == "LookupTableFindV2"]
    path, layers = _owners(flow, table.output())
    origins = [origin for value in fill.inputs[1:] for origin in flow.origins(value)]
    asset = dict(_assets(flow)).get(origins[0]) if fill.op == FROM_FILE else None
    if asset:
        attrs, types = flow.meta.library.attrs(fill.node), table.attrs
        file = flow.side.snapshot.files[asset]
        try:
            columns = [*file_columns(file.read(), types["key_dtype"], types["value_dtype"], attrs)]
        except ValueError as error:
            raise file.damaged(str(error)) from error
    else:
        columns = [content for content in map(flow.content, origins) if content is not None]
    if len(columns) != 2 or not (uses or layers):
        return None
    described = [flow.side.layers[node] for node in layers]
    config = (described[-1].get("config") or {}) if described else {}
    if described[-2:-1] and described[-2].get("class_name") == "TextVectorization":
        del described[-1], layers[-1]
    invert = config.get("invert", is_count(columns[0]) and not is_count(columns[1]))
    if described and ("max_tokens" in config or len(described) > 1):
        chain = tuple(str(layer.get("name")) for layer in described[1:])
    elif flow.side.is_flat and uses:
        chain = max((_scope(step)[:-1] for step in uses), key=len)[1:]
    else:
        chain = ()
    idf = list(dict.fromkeys(value for step in uses for value in _idf_weights(flow, step)))
    tokens, values = columns[::-1] if invert else columns
    vocabulary = Vocabulary(
        chain or path or (table.node.name,),
        tokens,
        values,
        path="/".join(path),
        invert=bool(invert),
        idf_weights=flow.content(idf[0]) if idf else None,
        max_tokens=config.get("max_tokens"),
        padded=bool(config.get("pad_to_max_tokens")),
    )
    return Site(vocabulary, uses, fill, asset, idf, layers[-1] if layers else None)


def _assets(flow: Flow) -> Iterator[tuple[Wire, str]]:
    """The tensors that hold each asset's path. TensorFlow puts it into a variable first."""
    for asset in flow.meta.assets:
        fed = Wire(TOP, asset.tensor.node)
        holders = (step.inputs[0] for step in flow.takers(fed) if step.op == "AssignVariableOp")
        yield from ((value, asset.path) for value in (fed, *holders))


def _owners(flow: Flow, handle: Wire) -> tuple[tuple[str, ...], list[int]]:
    """The path of attributes to a table, and the Keras layers on the way, the model first."""
    objects = flow.meta.object_graph
    for number, path in objects.paths.items() if objects else ():
        assert objects
        if isinstance(objects.nodes[number].kind, ResourceObject) and (
            handle in flow.of_object(number)
        ):
            nodes = [0]
            for name in path:
                nodes.append(objects.nodes[nodes[-1]].children[name])
            return path, [node for node in nodes if node in flow.side.layers]
    return (), []


def _scope(step: FlowStep) -> tuple[str, ...]:
    return tuple(step.node.name.split("/")[:-1])


def _idf_weights(flow: Flow, find: FlowStep) -> Iterator[Wire]:
    """What the layer multiplies its counts by."""
    layer = _scope(find)[:-1]

    def within(step: FlowStep) -> Iterator[FlowStep]:
        takers = flow.takers(step.output())
        return (
            x for x in takers if x.function == find.function and _scope(x)[: len(layer)] == layer
        )

    for step in reachable([find], within):
        if step.op == "Mul" and any(x.op in COUNTS for x in flow.makers(step.inputs[0])):
            yield from (x for x in flow.origins(step.inputs[1]) if flow.is_stored(x))


def _bins(flow: Flow) -> Iterator[Site]:
    """Each function has its own copy of a layer's boundaries."""
    layers = {str(layer.get("name")): node for node, layer in flow.side.layers.items()}
    steps = (step for step in flow.steps if step.op == "Bucketize")
    copies = grouped(((_scope(x)[-1:], tuple(x.attrs.get("boundaries", ()))), x) for x in steps)
    for (_, boundaries), uses in copies.items():
        chain = max(map(_scope, uses), key=len)
        chain = chain[1:] or chain or (uses[0].node.name,)
        vocabulary = Vocabulary.of_bins(chain, np.array(boundaries))
        yield Site(vocabulary, uses, layer=layers.get(chain[-1]))


def without_repeated_calls(bins: list[Site]) -> list[Site]:
    """A graph calls the second use of a layer ``name_1``, which could also be another layer."""
    found: dict[tuple[str, bytes], Site] = {}
    for site in sorted(bins, key=lambda site: site.vocabulary.chain[-1]):
        name, boundaries = site.vocabulary.chain[-1], site.vocabulary.tokens.tobytes()
        key = re.sub(r"_[0-9]+$", "", name), boundaries
        if key in found:
            found[key] = replace(found[key], uses=found[key].uses + site.uses)
        else:
            found[name, boundaries] = site
    return list(found.values())
