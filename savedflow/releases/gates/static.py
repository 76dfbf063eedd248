"""The gates that read a SavedModel's graph and the weights, and run nothing."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from savedflow.engine.runtime.pruning import prune
from savedflow.engine.runtime.usage import VariableUse, variable_use
from savedflow.releases.contents import SERVE, Contents
from savedflow.releases.gates import tables
from savedflow.releases.gates.finite import not_finite
from savedflow.releases.gates.graphs import Findings
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import some_quoted
from savedflow.serializer.formats.answers import coarsest
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.stored_variables import (
    VARIABLE_OPS,
    Restored,
    restored_tensors,
)
from savedflow.serializer.graph.ir import Function, Node, Output, Shape
from savedflow.serializer.graph.ops import stock_signature
from savedflow.serializer.graph.specs import fits

_ACCELERATOR_OPS = ("CudnnRNN", "Nccl", "TPU", "TRTEngineOp")
_PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
_ANY_SERVER = frozenset({"", "job:localhost", "replica:0", "task:0", "device:cpu:0", "cpu:0"})


class StaticGates:
    """Looks at the top-level graph, since that is what a server runs."""

    def __init__(self, contents: Contents) -> None:
        assert isinstance(contents.meta, MetaGraph)
        self._meta = meta = contents.meta
        self._tensors, self._library = contents.snapshot.tensors, meta.library
        self.signatures, self._not_finite = meta.signatures, contents.not_finite

    def gates(self) -> dict[str, Findings]:
        return {name: functools.partial(gate.find, self) for name, gate in STATIC_GATES.items()}

    def unless_run(self) -> dict[str, Findings]:
        return {}

    def keeps_state(self, key: str) -> bool:
        return bool(self._uses[f"signature {key!r}"].writes)

    def read_only_by_others(self, key: str) -> set[str]:
        own = self._uses[f"signature {key!r}"].reads | self._uses[self._init.name].reads
        others = self._read - self._resources(own)
        stored = (found for name, found in self._stored.items() if self._resources([name]) & others)
        return {tensor.key for found in stored for tensor in found}

    @functools.cached_property
    def narrowest_float(self) -> str:
        types = {node.attrs.get(name) for node in self._nodes for name in ("T", "DstT")}
        return coarsest({dtype.name for dtype in types if isinstance(dtype, DType)})

    def _prune(
        self, name: str, feeds: Sequence[Output], fetches: Sequence[Output], target: str | None
    ) -> Function:
        fed = list(dict.fromkeys([*feeds, *(asset.tensor for asset in self._meta.assets)]))
        targets = [target] if target else []
        return prune(self._library, self._meta.nodes, fed, fetches, targets, name=name)

    @functools.cached_property
    def _signatures(self) -> list[Function]:
        return [
            self._prune(
                f"signature {key!r}", [f.tensor for f in item.feeds.values()], item.fetches, None
            )
            for key, item in self._meta.signatures.items()
        ]

    @functools.cached_property
    def _init(self) -> Function:
        """A server runs only this, and not the collection of table initializers."""
        return self._prune("the init op", (), (), self._meta.init_op)

    @functools.cached_property
    def _restore(self) -> Function:
        saver = self._meta.saver
        return self._prune("the restore op", (), (), saver.restore if saver else None)

    @functools.cached_property
    def _nodes(self) -> list[Node]:
        """All that the signatures and the init op may run."""
        nodes = tuple(node for each in [*self._signatures, self._init] for node in each.nodes)
        return list(self._library.walk(Function("serving", (), (), nodes, ())))

    @functools.cached_property
    def _ops(self) -> list[str]:
        return sorted({node.op for node in self._nodes}.difference(self._library.functions))

    @functools.cached_property
    def _uses(self) -> dict[str, VariableUse]:
        functions = [*self._signatures, self._init]
        return {each.name: variable_use(self._library, each) for each in functions}

    @functools.cached_property
    def _stored(self) -> dict[str, tuple[Restored, ...]]:
        return restored_tensors(self._meta)

    @functools.cached_property
    def _variables(self) -> dict[str, Node]:
        return {node.name: node for node in self._nodes if node.op in VARIABLE_OPS}

    def _resources(self, nodes: Iterable[str]) -> set[str]:
        """Several nodes may stand for one variable or table."""
        found = (self._variables.get(name) or self._meta.nodes.get(name) for name in nodes)
        return {tables.resource_name(node) for node in found if node}

    @functools.cached_property
    def _read(self) -> set[str]:
        return self._resources(name for use in self._uses.values() for name in use.reads)

    def _finite(self) -> Iterator[str]:
        used = self._read | {tables.resource_name(n) for n in self._nodes if "Table" in n.op}
        served = {
            found.key: tables.resource_name(self._meta.nodes[name])
            for name, restored in self._stored.items()
            if not self._signatures or self._resources([name]) & used
            for found in restored
            if found.key in self._tensors
        }
        if not self._read <= self._resources([*self._stored, *self._uses[self._init.name].writes]):
            # A saver of its own hides which tensors these are, so all the unexplained ones count.
            explained = {found.key for restored in self._stored.values() for found in restored}
            unexplained = self._tensors.keys() - explained
            served |= {key: key for key in unexplained}
        tensors = {key: self._tensors[key] for key in served}
        for key, fault in not_finite(tensors, self._not_finite):
            key_too = "" if key == served[key] else f" ({key})"
            yield f"{served[key]!r}{key_too} {fault}"

    def _assets(self) -> Iterator[str]:
        """Opening the staged model has shown that the assets which it declares are there."""
        if not any(op.startswith(tables.FROM_FILE) for op in self._ops):
            return
        for path in tables.outside_files(self._library, [*self._signatures, self._init]):
            yield (
                f"A table is filled from {path!r}, which is not one of the model's assets. "
                "Export the model with that file as an asset."
            )

    def _tables(self) -> Iterator[str]:
        if not tables.STATIC_TABLES.intersection(self._ops):
            return
        use = tables.TableUse(self._library)
        for function in [*self._signatures, self._init]:
            use.follow(function)
        if use.searched - use.filled:
            use.follow(self._restore)
        for name in sorted(use.searched - use.filled):
            yield (
                f"The table {name!r} has no initializer that a server runs. Export the model "
                "with the table as an attribute or, in TF1, with main_op=tables_initializer()."
            )

    def _restored(self) -> Iterator[str]:
        for name, restored in self._stored.items():
            for found in restored:
                if problem := self._mismatch(self._meta.nodes[name], found):
                    yield f"{name!r} is restored from {found.key!r}, which {problem}."
        unset = self._read - self._resources([*self._stored, *self._uses[self._init.name].writes])
        if unset:
            unset -= self._resources(variable_use(self._library, self._restore).writes)
        for name in sorted(unset):
            yield f"The variable {name!r} is read, but neither restored nor initialized."

    def _mismatch(self, node: Node, found: Restored) -> str | None:
        tensor = self._tensors.get(found.key)
        if tensor is None:
            return "the model's variables lack"
        dtype, shape = node.attrs.get("dtype"), node.attrs.get("shape")
        if node.op not in VARIABLE_OPS or not isinstance(dtype, DType):
            return None
        dims = shape.dims if isinstance(shape, Shape) else None
        if node.op == "Variable":  # the oldest graphs write an unknown shape as a scalar's
            dims = dims or None
        dims = found.place[0] if found.slice else dims
        if dtype is tensor.dtype and fits(dims, tensor.shape):
            return None
        return f"is {tensor.dtype} {list(tensor.shape)} and not {dtype} {list(dims or ())}"

    def _servable(self) -> Iterator[str]:
        if set(self._meta.tags) != {SERVE}:
            yield f"The server must be started with --saved_model_tags={','.join(self._meta.tags)}."
        if not self._signatures:
            yield "The model has no signature, so a server can answer no request with it."

    def _gpu_ops(self) -> Iterator[str]:
        if ops := [op for op in self._ops if op.startswith(_ACCELERATOR_OPS)]:
            yield f"These ops run only on an accelerator: {', '.join(ops)}."

    def _devices(self) -> Iterator[str]:
        devices = {node.device for node in [*self._nodes, *self._restore.nodes]}
        if pins := sorted(d for d in devices if not _ANY_SERVER.issuperset(d.lower().split("/"))):
            yield f"Ops are pinned to {', '.join(pins)}. --clear-devices removes the pins."

    def _custom_ops(self) -> Iterator[str]:
        if ops := [op for op in self._ops if op in _PYTHON_OPS or not stock_signature(op)]:
            yield f"These ops are not in stock TensorFlow, or call Python: {', '.join(ops)}."

    def _writes(self) -> Iterator[str]:
        for function in self._signatures:
            if written := sorted(self._resources(self._uses[function.name].writes)):
                yield f"The {function.name} writes {some_quoted(written, 3)}."


class StaticGate(NamedTuple):
    """``find`` yields one sentence for each fault."""

    find: Callable[[StaticGates], Iterable[str]]
    only_warns: bool = False


STATIC_GATES = {
    "finite": StaticGate(StaticGates._finite),
    "assets": StaticGate(StaticGates._assets),
    "tables": StaticGate(StaticGates._tables),
    "restored": StaticGate(StaticGates._restored),
    "signatures": StaticGate(StaticGates._servable, only_warns=True),
    "gpu-ops": StaticGate(StaticGates._gpu_ops, only_warns=True),
    "devices": StaticGate(StaticGates._devices, only_warns=True),
    "custom-ops": StaticGate(StaticGates._custom_ops, only_warns=True),
    "writes": StaticGate(StaticGates._writes, only_warns=True),
}
