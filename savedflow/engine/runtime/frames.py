"""TF1's control flow, in which untaken branches carry a dead value and loops are cycles.

The nodes between a loop's ``Enter`` and ``Exit`` nodes form a frame. Each frame is cut out as a
function for one iteration, so that what remains has no cycles.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from savedflow.engine.runtime.registry import Run
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Argument, Function, Node, Output
from savedflow.serializer.graph.ordering import NEXT_ITERATION, in_order, sources

DEAD: Any = type("Dead", (), {})()
SWITCHES = frozenset({"Switch", "RefSwitch"})
MERGES = frozenset({"Merge", "RefMerge"})

_ENTERS = frozenset({"Enter", "RefEnter"})
_EXITS = frozenset({"Exit", "RefExit"})


@dataclass(frozen=True)
class Frame(Node):
    """A loop, from the values of its ``Enter`` nodes to those of its ``Exit`` nodes.

    ``body`` takes what enters and then what the last iteration carried over. It returns what
    exits and then what it carries over. ``constant`` says which inputs every iteration sees.
    """

    body: Function = field(kw_only=True)
    constant: tuple[bool, ...] = field(kw_only=True)

    @property
    def exits(self) -> int:
        return len(self.body.returns) - len(self.body.inputs) + len(self.inputs)

    def loop(self, iterate: Callable[[Sequence[Any]], list[Any]]) -> Run:
        exits, constant = self.exits, self.constant
        nothing_carried = [DEAD] * (len(self.body.returns) - exits)

        def run(*entered: Any) -> list[Any]:
            lasting = [v if stays else DEAD for v, stays in zip(entered, constant, strict=True)]
            results, inputs = [DEAD] * exits, [*entered, *nothing_carried]
            while True:
                outputs = iterate(inputs)
                for position in range(exits):
                    if outputs[position] is not DEAD:
                        results[position] = outputs[position]
                carried = outputs[exits:]
                if all(value is DEAD for value in carried):
                    return results
                inputs = lasting + carried

        return run


def guarded(run: Run, inputs: int, outputs: int) -> Run:
    """``run``, skipped if any value is dead.

    Values after the first ``inputs`` stand for control edges, as does one more output.
    """
    skipped = [DEAD] * (outputs + 1)

    def guard(*values: Any) -> list[Any]:
        for value in values:
            if value is DEAD:
                return skipped
        return [*run(*values[:inputs]), None]

    return guard


def merging(run: Run) -> Run:
    """Like ``guarded`` for a ``Merge``, which is dead only if all of its inputs are."""

    def merge(*values: Any) -> list[Any]:
        value, index = run(*values)
        return [value, index, DEAD if value is DEAD else None]

    return merge


def collapse(function: Function, ordered: list[Node]) -> list[Node]:
    """The ordered nodes of ``function``, with each outermost loop as one ``Frame``."""
    if not any(node.op in _ENTERS for node in ordered):
        return ordered
    paths: dict[str, tuple[object, ...]] = {}  # the frames in which a node's results are
    outer: list[Node] = []
    enters: defaultdict[object, list[Node]] = defaultdict(list)
    members: defaultdict[object, list[Node]] = defaultdict(list)
    for node in ordered:
        path = max((paths.get(source, ()) for source in sources(node)), key=len, default=())
        (members[path[0]] if path else outer).append(node)
        if node.op in _ENTERS:
            if not path:
                enters[node.attrs["frame_name"]].append(node)
            path = (*path, node.attrs["frame_name"])
        paths[node.name] = path[:-1] if node.op in _EXITS else path
    for name, entering in enters.items():
        inside = members[name]
        exits = [node for node in inside if not paths[node.name]]
        nexts = [n for n in inside if n.op in NEXT_ITERATION and len(paths[n.name]) == 1]
        frame = _frame(function, entering, inside, exits, nexts)
        outer += [frame, *(_alias(n, n.name, Output(frame.name, i)) for i, n in enumerate(exits))]
    by_name = {node.name: node for node in outer}
    arguments = {argument.name for argument in function.inputs}
    return in_order(by_name, by_name, arguments, repr(function.name))


def _alias(like: Node, name: str, source: Output) -> Node:
    op = "RefIdentity" if like.op.startswith("Ref") else "Identity"
    return Node(name, op, (source,))


def _frame(
    function: Function, enters: list[Node], inside: list[Node], exits: list[Node], nexts: list[Node]
) -> Frame:
    arriving = [_alias(node, node.name, Output(f"{node.name}:in")) for node in enters]
    arriving += [_alias(node, f"{node.name}:last", Output(f"{node.name}:in")) for node in nexts]
    carried = {Output(node.name): Output(f"{node.name}:last") for node in nexts}
    nodes = [replace(n, inputs=tuple(carried.get(i, i) for i in n.inputs)) for n in inside]
    body = Function(
        function.name,
        tuple(Argument(node.inputs[0].node, DType.variant) for node in arriving),
        tuple(Argument(node.name, DType.variant) for node in exits + nexts),
        (*arriving, *nodes),
        tuple(Output(node.name) for node in exits + nexts),
        attrs=function.attrs,
    )
    return Frame(
        f"{enters[0].name}:loop",
        "Enter",
        tuple(Output(node.name) for node in enters),
        body=body,
        constant=tuple(bool(node.attrs.get("is_constant")) for node in enters),
    )
