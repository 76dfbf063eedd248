"""The top-level graph, which is all that TF Serving's loader reads."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from savedflow.engine.objects.asset import PATH, Asset
from savedflow.engine.objects.calls import tensor_specs
from savedflow.engine.objects.exports import Export, call_node
from savedflow.engine.objects.gathering import Gathering
from savedflow.engine.objects.reviving import Constant
from savedflow.engine.objects.tables import CREATE, INITIALIZE, Resource
from savedflow.engine.objects.variable import Variable
from savedflow.engine.tracing.session import Trace, unique_name
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.savedmodel.checkpoint_graph import GRAPH_KEY
from savedflow.serializer.formats.savedmodel.meta_graphs import AssetFile, SaverOps
from savedflow.serializer.graph.ir import AttrValue, Function, Node, Output, Shape
from savedflow.serializer.graph.signatures import Endpoint, Signature, SignatureValue
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.snapshot import ArrayTensor

_PREDICT = "tensorflow/serving/predict"


@dataclasses.dataclass(frozen=True)
class StateFunctions:
    """The traces that take one object's other state out and put it back, with its keys in order."""

    keys: Sequence[str]
    read: Trace
    write: Trace


class ServingGraph:
    """Each object is one node, made when it is first needed, and every signature one call."""

    def __init__(self, gathering: Gathering, asset_paths: Mapping[int, str]) -> None:
        self._gathering = gathering
        self.nodes: dict[str, Node] = {}
        self.assets = [
            AssetFile(path, self._placeholder(f"asset_path_{number}", PATH))
            for number, path in asset_paths.items()
        ]
        self._fed = {n: item.tensor for n, item in zip(asset_paths, self.assets, strict=True)}
        self._tensors: dict[int, Output] = {}
        self._setup: list[str] = []

    def _add(
        self,
        name: str,
        op: str,
        *inputs: Output,
        after: Sequence[str] = (),
        **attrs: AttrValue,
    ) -> Output:
        return self._put(Node(name, op, inputs, attrs, tuple(after)))

    def _put(self, node: Node) -> Output:
        name = unique_name(node.name, self.nodes)
        self.nodes[name] = node if name == node.name else dataclasses.replace(node, name=name)
        return Output(name)

    def _placeholder(self, name: str, spec: TensorSpec) -> Output:
        return self._add(name, "Placeholder", dtype=spec.type, shape=Shape(spec.shape))

    def _strings(self, name: str, value: Array | Sequence[bytes]) -> Output:
        return self._add(name, "Const", dtype=DType.string, value=np.array(value, dtype=object))

    def _handle(self, name: str, spec: TensorSpec) -> Output:
        """Two variables with one shared name would silently be one."""
        shape, shared = Shape(spec.shape), name.encode()
        return self._add(name, "VarHandleOp", dtype=spec.type, shape=shape, shared_name=shared)

    def _tensor(self, number: int) -> Output:
        if number not in self._tensors:
            self._tensors[number] = self._make(number)
        return self._tensors[number]

    def _make(self, number: int) -> Output:
        obj = self._gathering.entries[number].obj
        if isinstance(obj, Variable):
            return self._handle(f"variable_{number}", TensorSpec(obj.cell.shape, obj.cell.dtype))
        if isinstance(obj, Constant):
            return self._put(Node(f"constant_{number}", "Const", (), obj.node.attrs))
        if isinstance(obj, Asset):  # only the init op is fed paths, so a variable remembers it
            handle, fed = self._handle(f"asset_{number}", PATH), self._fed[number]
            keep = self._add(f"keep_{number}", "AssignVariableOp", handle, fed, dtype=PATH.type)
            self._setup.append(keep.node)
            return self._add(f"path_{number}", "ReadVariableOp", handle, dtype=PATH.type)
        return self._inline(f"resource_{number}", self._child_trace(number, CREATE))

    def constant_name(self, number: int) -> str:
        return self._tensor(number).node

    def _child_trace(self, number: int, name: str) -> Trace:
        entries = self._gathering.entries
        return entries[entries[number].children[name]].traces[0]

    def _captures(self, trace: Trace, *, fed: bool = False) -> list[Output]:
        """With ``fed``, an asset is the loader's own feed."""
        return [
            self._fed[number] if fed and number in self._fed else self._tensor(number)
            for number in self._gathering.numbers(trace)
        ]

    def _inline(self, prefix: str, trace: Trace) -> Output:
        function: Function = self._gathering.session.functions[trace.function.name]
        captures = zip(function.inputs, self._captures(trace), strict=True)
        arguments = {argument.name: tensor for argument, tensor in captures}

        def moved(value: Output) -> Output:
            return arguments.get(value.node) or value._replace(node=f"{prefix}/{value.node}")

        for node in function.nodes:
            name = moved(Output(node.name)).node
            controls = tuple(moved(Output(source)).node for source in node.controls)
            inputs = tuple(map(moved, node.inputs))
            self.nodes[name] = Node(name, node.op, inputs, node.attrs, controls)
        return moved(function.returns[0])

    def signature(self, key: str, export: Export) -> Signature:
        prefix = key if key[0].isascii() and key[0].isalnum() else f"signature_{key}"
        inputs = {
            name: Endpoint(self._placeholder(f"{prefix}_{name}", spec), spec)
            for name, spec in export.inputs.items()
        }
        feeds = [*(endpoint.tensor for endpoint in inputs.values()), *self._captures(export.trace)]
        call = self._put(call_node(prefix, export.trace.function, feeds)).node
        results = (Output(call, position) for position in range(len(export.trace.function.outputs)))
        outputs = {
            name: SignatureValue(
                spec, tuple(Endpoint(next(results), p) for p in tensor_specs(spec))
            )
            for name, spec in sorted(export.trace.outputs.items())
        }
        values = {name: SignatureValue(feed.spec, (feed,)) for name, feed in inputs.items()}
        return Signature(values, outputs, _PREDICT, export.defaults)

    def saver(
        self,
        tensors: Mapping[str, ArrayTensor],
        variables: Mapping[str, int],
        others: Sequence[StateFunctions],
    ) -> SaverOps:
        """``variables`` gives the node that each of their keys belongs to."""
        keys = [*variables, *(key for other in others for key in other.keys), GRAPH_KEY]
        dtypes = tuple(tensors[key].dtype for key in keys)
        filename = self._placeholder("saver_filename", PATH)
        names = self._strings("tensor_names", [key.encode() for key in keys])
        whole = self._strings("shape_and_slices", [b""] * len(keys))
        restore = self._add("RestoreV2", "RestoreV2", filename, names, whole, dtypes=dtypes).node
        restored = {key: Output(restore, position) for position, key in enumerate(keys)}
        writes, values = [], []
        for key, number in variables.items():
            handle, dtype = self._tensor(number), tensors[key].dtype
            writes.append(
                self._add(
                    f"assign_{number}", "AssignVariableOp", handle, restored[key], dtype=dtype
                )
            )
            values.append(self._add(f"read_{number}", "ReadVariableOp", handle, dtype=dtype))
        for other in others:
            inputs = [
                *(restored[key] for key in other.keys),
                *self._captures(other.write, fed=True),
            ]
            writes.append(self._put(call_node("write_state", other.write.function, inputs)))
            read = self._put(
                call_node("read_state", other.read.function, self._captures(other.read))
            )
            values += [Output(read.node, position) for position in range(len(other.keys))]
        values.append(self._strings("object_graph", tensors[GRAPH_KEY].array))
        save = self._add("SaveV2", "SaveV2", filename, names, whole, *values, dtypes=dtypes)
        return SaverOps(
            filename,
            self._add("restore_all", "NoOp", after=[write.node for write in writes]).node,
            self._add("save_all", "Identity", filename, after=[save.node], T=DType.string),
        )

    def init_op(self) -> str:
        """Initializers run one after another. Call this last: it serves the nodes made so far."""
        last: tuple[str, ...] = ()
        for number, entry in enumerate(self._gathering.entries):
            if isinstance(entry.obj, Resource) and INITIALIZE in entry.children:
                trace = self._child_trace(number, INITIALIZE)
                inputs = self._captures(trace, fed=True)
                call = call_node(f"initialize_{number}", trace.function, inputs)
                last = (self._put(dataclasses.replace(call, controls=last)).node,)
        return self._add("init", "NoOp", after=[*self._setup, *last]).node
