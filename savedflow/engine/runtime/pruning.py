"""The part of a graph that a call would run, and whether it can run here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from savedflow.engine.runtime.registry import kernels
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.graph.ir import Argument, Function, Node, Output
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.ordering import in_order, sources

TOP_LEVEL = "_top_level"  # the attribute of a function that was cut from the top-level graph

# TensorFlow calls these stateful, but leaving one out changes nothing.
_READS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VarHandleOp"})


def has_effect(library: Library, node: Node) -> bool:
    """Whether a function runs ``node`` even though nothing uses its results."""
    signature = library.signature(node.op)
    if signature is None:
        return node.op in library.functions and library.is_stateful(library.function(node.op))
    return signature.stateful and node.op not in _READS


def live_nodes(library: Library, function: Function) -> list[Node]:
    """The function's own nodes that a call runs, in order."""
    roots = [output.node for output in function.returns] + list(function.effects)
    roots += [node.name for node in function.nodes if has_effect(library, node)]
    return in_order(
        {node.name: node for node in function.nodes},
        roots,
        {argument.name for argument in function.inputs},
        repr(function.name),
    )


def prune(
    library: Library,
    nodes: Mapping[str, Node],
    feeds: Sequence[Output],
    fetches: Sequence[Output],
    targets: Sequence[str] = (),
    *,
    name: str = "pruned",
) -> Function:
    """A function from ``feeds`` to ``fetches`` of a top-level graph, which runs ``targets`` too."""
    for wanted in [*(output.node for output in [*feeds, *fetches]), *targets]:
        if wanted not in nodes:
            raise InvalidArgumentError(f"The graph has no node {wanted!r}, which {name} names.")
    fed = {feed: Output(str(feed)) for feed in feeds}  # no node has a colon in its name
    replaced = {feed.node for feed in feeds if nodes[feed.node].op == "Placeholder"}
    returns = tuple(fed.get(fetch, fetch) for fetch in fetches)
    effects = tuple(target for target in targets if target not in replaced)
    kept: dict[str, Node] = {}
    pending = [*(output.node for output in returns), *effects]
    while pending:
        if (current := pending.pop()) in nodes and current not in kept:
            node = nodes[current]
            kept[current] = replace(
                node,
                inputs=tuple(fed.get(output, output) for output in node.inputs),
                controls=tuple(source for source in node.controls if source not in replaced),
            )
            pending += sources(kept[current])
    return Function(
        name,
        tuple(_argument(library, nodes[feed.node], feed) for feed in feeds),
        tuple(_argument(library, nodes[fetch.node], fetch) for fetch in fetches),
        tuple(kept[node] for node in nodes if node in kept),
        returns,
        effects,
        {TOP_LEVEL: True},
    )


def _argument(library: Library, node: Node, output: Output) -> Argument:
    if library.signature(node.op) is None and node.op not in library.functions:
        return Argument(str(output), DType.variant)  # the call will name the op as missing
    dtypes = library.output_types(node)
    if output.position >= len(dtypes):
        raise InvalidArgumentError(
            f"The graph has no tensor '{output}': that node has {len(dtypes)} outputs."
        )
    return Argument(str(output), dtypes[output.position])


def function_ops(library: Library, function: Function | str) -> set[str]:
    """The ops that a call may run, through the functions that it calls."""
    start = library.function(function) if isinstance(function, str) else function
    nodes = library.walk(start, lambda each: live_nodes(library, each))
    return {node.op for node in nodes if node.op not in library.functions}


def missing_ops(ops: Iterable[str]) -> list[str]:
    """Those of ``ops`` that have no kernel, sorted."""
    return sorted(set(ops) - kernels().keys())


def require_ops(ops: Iterable[str], subject: str) -> None:
    if missing := missing_ops(ops):
        raise UnsupportedError(
            f"{subject} needs ops that savedflow cannot run: {', '.join(missing)}. "
            'Load the model with runtime="tensorflow", or supply them with '
            "savedflow.register_kernel before loading."
        )
