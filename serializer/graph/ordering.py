"""Which nodes a result needs, and an order in which they can run."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from savedflow.serializer.errors import corrupt_graph
from savedflow.serializer.graph.ir import Node

NEXT_ITERATION = frozenset({"NextIteration", "RefNextIteration"})


def sources(node: Node) -> list[str]:
    """The names of all that must come before ``node``."""
    return [*[output.node for output in node.inputs], *node.controls]


def in_order(
    nodes: Mapping[str, Node], roots: Iterable[str], arguments: Collection[str], where: str
) -> list[Node]:
    """``roots`` and all that they need, each after its sources and otherwise as in ``nodes``.

    The edge that closes a TF1 loop does not count for the order.
    """
    needed: dict[str, list[str]] = {}
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name not in needed and name not in arguments:
            if name not in nodes:
                raise corrupt_graph(f"{where} needs the node {name!r}, which it does not hold")
            needed[name] = sources(nodes[name])
            pending += needed[name]
    closing = {name for name in needed if nodes[name].op in NEXT_ITERATION}
    placed: dict[str, Node] = {}
    for start in nodes:
        if start not in needed or start in placed:
            continue
        path: dict[str, Iterator[str]] = {start: iter(needed[start])}
        while path:
            name = next(reversed(path))
            for source in path[name]:
                if source in placed or source in closing or source in arguments:
                    continue
                if source in path:
                    raise corrupt_graph(f"In {where}, the node {source!r} depends on itself")
                path[source] = iter(needed[source])
                break
            else:
                placed[path.popitem()[0]] = nodes[name]
    return list(placed.values())
