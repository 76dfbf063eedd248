"""A TF1 loop, whose nodes form a cycle, as the three functions of an ordinary one."""

from dataclasses import dataclass

from savedflow.engine.runtime.frames import MERGES, SWITCHES, Frame
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Argument, Function, Node, Output
from savedflow.serializer.graph.ordering import in_order
from savedflow.transforms.translation.values import UntranslatableError


@dataclass(frozen=True)
class FrameLoop:
    """Each function takes one value for each input of the frame, and ``step`` gives the next."""

    test: Function
    step: Function
    exits: Function


def unravel(frame: Frame) -> FrameLoop:
    entering = [output.node for output in frame.inputs]
    nodes = {node.name: node for node in frame.body.nodes if node.name not in entering}
    following = {name: Output(name) for name in entering}
    merges = set()
    for node in list(nodes.values()):
        ends = sorted(node.inputs, key=lambda output: output.node not in following)
        if node.op in MERGES and len(ends) == 2 and ends[1].node.endswith(":last"):
            following[ends[0].node] = Output(ends[1].node.removesuffix(":last"))
            nodes[node.name] = Node(node.name, "Identity", (ends[0],))
            merges.add(node.name)
    switches = [n for n in nodes.values() if n.op in SWITCHES and n.inputs[0].node in merges]
    switches = [n for n in switches if getattr(nodes.get(n.inputs[1].node), "op", "") == "LoopCond"]
    if len({node.inputs[1] for node in switches}) != 1 or len(following) != len(entering):
        raise UntranslatableError("its loop is not of the form that tf.while_loop builds")
    nodes |= {n.name: Node(n.name, "IdentityN", (n.inputs[0],) * 2) for n in switches}

    def function(*returns: Output) -> Function:
        name = frame.body.name
        needed = in_order(nodes, [output.node for output in returns], set(entering), repr(name))
        arguments = tuple(Argument(each, DType.variant) for each in entering)
        return Function(name, arguments, (), tuple(needed), returns, attrs=frame.body.attrs)

    return FrameLoop(
        function(switches[0].inputs[1]),
        function(*following.values()),
        function(*frame.body.returns[: frame.exits]),
    )
