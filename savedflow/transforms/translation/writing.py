"""The steps that a translation's outputs need, as an ONNX model and its weights."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import onnx
from onnx import helper

from savedflow.serializer.collecting import reachable
from savedflow.serializer.snapshot import ArrayTensor, Tensor
from savedflow.transforms.translation import schemas
from savedflow.transforms.translation.values import Block, Problem, Scope, Step, Value

_LARGEST_INLINE = 1024  # items; a larger constant is stored with the weights


def _sources(value: Value) -> list[Value]:
    if value.step is None:
        return list(value.lane)
    inner = (output for block in value.step.blocks for output in block.outputs)
    return [*value.lane, *filter(None, value.step.inputs), *inner]


def needed_values(outputs: Iterable[Value]) -> set[Value]:
    return set(reachable(outputs, _sources))


def needed_steps(outputs: Iterable[Value]) -> list[Step]:
    """In the order in which they were made, with those of subgraphs."""
    steps = {value.step for value in needed_values(outputs) if value.step}
    return sorted(steps, key=lambda step: step.serial)


def _connect_lanes(outputs: Collection[Value]) -> None:
    """Give each branch and loop the inputs and outputs that are in use."""
    used = needed_values(outputs)
    for step in filter(lambda step: step.lanes, needed_steps(outputs)):
        results, *columns = map(list, zip(*(x for x in step.lanes if x[0] in used), strict=True))
        step.outputs, step.lanes = results, []
        if step.op == "Loop":
            step.inputs += columns.pop(0)
            step.blocks[0].inputs += columns.pop(0)
        for block, column in zip(step.blocks, columns, strict=True):
            block.outputs += column


def problems(outputs: Iterable[Value]) -> list[Problem]:
    return [step.problem for step in needed_steps(outputs) if step.problem]


def write_model(
    main: Scope, inputs: Mapping[str, Value], outputs: Mapping[str, Value]
) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
    """The initializers hold no data: that is in the tensors, by name."""
    _connect_lanes(outputs.values())
    writer = _Writer(inputs, outputs)
    graph = writer.graph(Block(main, list(inputs.values()), list(outputs.values())), outputs)
    nodes = [*writer.constants, *graph.node]
    initializers = [
        onnx.TensorProto(name=name, data_type=schemas.element_type(t.dtype), dims=t.shape)
        for name, t in writer.tensors.items()
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "main", graph.input, graph.output, initializers),
        opset_imports=[helper.make_opsetid(d, schemas.OPSETS[d]) for d in sorted(writer.domains)],
        ir_version=schemas.IR_VERSION,
        producer_name="savedflow",
    )
    return model, writer.tensors


class _Writer:
    def __init__(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> None:
        self.constants: list[onnx.NodeProto] = []
        self.tensors: dict[str, Tensor] = {}
        self.domains = {""}
        self._names: dict[object, str] = {value: name for name, value in inputs.items()}
        self._taken = {*inputs, *outputs}
        self._counts: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}#{next(self._counts[wanted]) + 2}"
        self._taken.add(name)
        return name

    def _name(self, value: Value | None) -> str:
        if value is None:
            return ""
        content, key = value.constant, value
        if content is not None and content.size <= _LARGEST_INLINE and not content.dtype.hasobject:
            key = value.dtype, content.shape, content.tobytes()  # type: ignore[assignment]
        if key not in self._names:
            wanted = value.weight[0] if value.weight else value.step and value.step.source
            name = self._names[key] = self._fresh(wanted or "value")
            if value.weight:
                self.tensors[name] = value.weight[1]
            elif content is not None and key is value and not content.dtype.hasobject:
                self.tensors[name] = ArrayTensor(content)
            elif content is not None:
                self.constants += [schemas.node_proto("Constant", [], [name], {"value": content})]
        return self._names[key]

    def graph(self, block: Block, output_names: Iterable[str] | None = None) -> onnx.GraphProto:
        inputs = [
            helper.make_value_info(self._name(v), schemas.type_proto(v)) for v in block.inputs
        ]
        nodes = [self._node(s) for s in needed_steps(block.outputs) if s.scope is block.scope]
        outputs = []
        names = output_names or [self._fresh("result") for _ in block.outputs]
        for name, value in zip(names, block.outputs, strict=True):
            if self._name(value) != name:  # a signature may return an input under its own name
                nodes.append(helper.make_node("Identity", [self._name(value)], [name]))
            outputs.append(helper.make_value_info(name, schemas.type_proto(value)))
        return helper.make_graph(nodes, "block", inputs, outputs)

    def _node(self, step: Step) -> onnx.NodeProto:
        attrs = {k: self.graph(v) if isinstance(v, Block) else v for k, v in step.attrs.items()}
        inputs, outputs = list(map(self._name, step.inputs)), list(map(self._name, step.outputs))
        node = schemas.node_proto(step.op, inputs, outputs, attrs)
        node.name = outputs[0]
        self.domains.add(node.domain)
        return node
