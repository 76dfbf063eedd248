"""The top-level graph of one loaded TF1 model, with the state that its nodes name."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from savedflow.engine.objects.asset import Asset
from savedflow.engine.objects.copying import NotCopyable
from savedflow.engine.runtime.cells import Value
from savedflow.engine.runtime.executor import Executor
from savedflow.engine.runtime.pruning import (
    function_ops,
    has_effect,
    missing_ops,
    prune,
    require_ops,
)
from savedflow.engine.tracing import state
from savedflow.serializer.collecting import reachable
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import ExecutionError
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.graph.ir import Function, Output

_PREFIX = np.array(b"variables", dtype=object)  # RestoreV2 reads what it is handed, not a file


class GraphSession(NotCopyable):
    """Feeds the assets' paths to everything that it runs.

    A part of the restore or init op that needs a missing op is left out, so that the model still
    loads. A call that shares state with such a part fails, and names those ops.
    """

    def __init__(
        self, meta: MetaGraph, assets: Mapping[Output, Asset], files: Iterable[Path]
    ) -> None:
        self.meta = meta
        self.executor = Executor(meta.library, files=files, checkpoints=lambda _: self._checkpoint)
        self._assets = {
            tensor: item for tensor, item in assets.items() if tensor.node in meta.nodes
        }
        self._checkpoint: Mapping[str, Value] = {}
        self._left_out: dict[str, set[str]] = {}  # the missing ops, by the state that they touch
        self._postponed = False
        self._lock = threading.RLock()

    def prune(
        self,
        feeds: Sequence[Output],
        fetches: Sequence[Output],
        targets: Sequence[str],
        name: str,
    ) -> Function:
        paths = [tensor for tensor in self._assets if tensor not in feeds]
        library, nodes = self.meta.library, self.meta.nodes
        return prune(library, nodes, [*feeds, *paths], fetches, targets, name=name)

    def call(self, function: Function, inputs: Sequence[Array]) -> list[Array]:
        state.require_eager("A TF1 model")
        return self.executor.call(function, [*inputs, *self.ready(function, len(inputs))])

    def ready(self, function: Function, fed: int) -> list[Array]:
        """What a call needs after its first ``fed`` inputs."""
        if self._postponed:
            self.initialize()
        if self._left_out:
            touched = [self._left_out.get(node.name, ()) for node in function.nodes]
            needed = function_ops(self.meta.library, function).union(*touched)
            require_ops(needed, f"{function.name}, with what loads its state,")
        return self._paths(function, fed)

    def _paths(self, function: Function, fed: int) -> list[Array]:
        tensors = (Output.parse(argument.name) for argument in function.inputs[fed:])
        return [self._assets[tensor].captured()[1] for tensor in tensors]

    def restore(self, tensors: Mapping[str, Value]) -> None:
        """Run the saver's restore op on ``tensors``, which the variables adopt."""
        if saver := self.meta.saver:
            with self._lock:
                self._checkpoint = tensors
                try:
                    self._run([saver.restore], {saver.filename: _PREFIX}, "the restore op")
                finally:
                    self._checkpoint = {}

    def initialize(self, *, may_postpone: bool = False) -> None:
        """With ``may_postpone``, an init op that reads unrestored variables waits for a call."""
        with self._lock:
            try:
                self._run(self.meta.initializers, {}, "the init op")
            except ExecutionError:
                if not may_postpone:
                    raise
                self._postponed = True
            else:
                self._postponed = False

    def _run(self, targets: Sequence[str], feeds: Mapping[Output, Array], name: str) -> None:
        if not targets:
            return
        function = self.prune(list(feeds), [], targets, name)
        if missing_ops(function_ops(self.meta.library, function)):
            parts = [self.prune(list(feeds), [], [part], name) for part in self._parts(targets)]
            runnable = [part.effects[0] for part in parts if part.effects and self._admit(part)]
            function = self.prune(list(feeds), [], runnable, name)
        self.executor.call(function, [*feeds.values(), *self._paths(function, len(feeds))])

    def _parts(self, targets: Sequence[str]) -> list[str]:
        """The ops that ``targets`` group."""
        nodes = self.meta.nodes
        found = reachable(targets, lambda n: nodes[n].controls if nodes[n].op == "NoOp" else ())
        return [name for name in found if nodes[name].op != "NoOp"]

    def _admit(self, part: Function) -> bool:
        library = self.meta.library
        lacking = missing_ops(function_ops(library, part))
        for node in part.nodes if lacking else ():
            if node.op == "VarHandleOp" or has_effect(library, node):
                self._left_out.setdefault(node.name, set()).update(lacking)
        return not lacking
