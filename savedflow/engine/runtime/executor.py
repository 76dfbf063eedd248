"""Runs the functions of one model, and owns the resources that they name."""

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime import pruning
from savedflow.engine.runtime.cells import TableCell, VariableCell, content
from savedflow.engine.runtime.environment import Checkpoints, Environment, resource_name
from savedflow.engine.runtime.frames import DEAD
from savedflow.engine.runtime.lowering import Lowering
from savedflow.engine.runtime.program import Program
from savedflow.engine.runtime.registry import bind, kernels
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import ExecutionError, InvalidArgumentError
from savedflow.serializer.garbage import collecting_afterwards
from savedflow.serializer.graph.ir import Function, Node
from savedflow.serializer.graph.library import Library, damaged_node


class Executor:
    """Safe to call from several threads.

    Args:
        files: The only paths that ops may read.
        checkpoints: Gives the tensors under a prefix, for ``RestoreV2``. Variables adopt those
            arrays, so nothing may write to them afterwards.
    """

    def __init__(
        self,
        library: Library,
        *,
        files: Iterable[str | os.PathLike[str]] = (),
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.library = library
        self._environment = Environment(checkpoints)
        self._plans: dict[int, tuple[Function, Program]] = {}  # the function keeps its id in use
        self._runnable: set[int] = set()
        self._compiling = threading.RLock()
        for path in files:
            self.allow(path)

    def allow(self, path: str | os.PathLike[str]) -> None:
        """Let ops read one more file."""
        self._environment.allow(path)

    def call(self, function: Function | str, inputs: Sequence[Array]) -> list[Array]:
        """The flat outputs, in arrays that belong to the caller."""
        if isinstance(function, str):
            function = self.library.function(function)
        if len(inputs) != len(function.inputs):
            raise InvalidArgumentError(
                f"{function.name} takes {len(function.inputs)} inputs, but got {len(inputs)}."
            )
        with np.errstate(all="ignore"):
            outputs = self._checked_plan(function)(inputs)
        for argument, value in zip(function.outputs, outputs, strict=True):
            if value is DEAD:
                raise ExecutionError(
                    f"The output {argument.name!r} of {function.name} lies in a branch that was "
                    "not taken. Fetch the result of the condition instead."
                )
        return [np.array(value, order="C") for value in outputs]

    def variable(self, node: Node) -> VariableCell:
        """The cell behind a top-level variable node."""
        made = self._create(node)
        return made if isinstance(made, VariableCell) else content(made, VariableCell)

    def table(self, node: Node) -> TableCell:
        """The cell behind a top-level table node. That of a dense table must have run before."""
        name = resource_name(node, "")
        if name in self._environment.tables:
            return self._environment.tables[name]
        if node.inputs:
            raise ExecutionError(
                f"The table {node.name!r} does not exist yet. Restore or initialize the model."
            )
        return content(self._create(node), TableCell)

    def _create(self, node: Node) -> Any:
        signature = self.library.require_signature(node.op)
        try:
            run = bind(kernels()[node.op], node, signature, environment=self._environment, scope="")
            return run()[0]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged_node(node, error) from error

    def _checked_plan(self, function: Function) -> Program:
        if id(function) in self._runnable:
            return self._plan(function)
        with collecting_afterwards():
            pruning.require_ops(pruning.function_ops(self.library, function), function.name)
            plan = self._plan(function)
        self._runnable.add(id(function))
        return plan

    def _plan(self, function: Function) -> Program:
        if id(function) not in self._plans:
            with self._compiling:
                if id(function) not in self._plans:
                    lowering = Lowering(self.library, self._environment, self._plan_by_name)
                    self._plans[id(function)] = function, lowering.compile(function)
        return self._plans[id(function)][1]

    def _plan_by_name(self, name: str) -> Program:
        return self._plan(self.library.function(name))
