"""Walks a function's nodes: inlines calls, folds constants, and applies a rule to each other node.

A node that cannot be translated leaves a gap, and the walk goes on. Only the gaps that an output
needs are faults, and those are all reported together.
"""

import functools
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from savedflow.engine.runtime import frames
from savedflow.engine.runtime.cells import TableCell, VariableCell
from savedflow.engine.runtime.lowering import ALIASES, CALLS
from savedflow.engine.runtime.pruning import has_effect, live_nodes
from savedflow.engine.runtime.registry import Kernel, bind
from savedflow.engine.runtime.reuse import worth_keeping
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import SavedflowError, UnsupportedError
from savedflow.serializer.graph.ir import Function, Node, Output, Shape
from savedflow.transforms.translation import complexes, dataflow, flow, folding
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rules
from savedflow.transforms.translation.state import ModelState, is_seed
from savedflow.transforms.translation.values import (
    GAP,
    RANDOM,
    Block,
    NotConstantError,
    Problem,
    Scope,
    UntranslatableError,
    Value,
)

NO_RULE = "it has no equivalent in standard ONNX that savedflow knows"
WRITES = "it writes a variable or a table, and an ONNX model keeps no state"

_ON_CELLS = ("Assign", "LookupTable", "Resource")
_DRAWS = re.compile("Random|Multinomial|StatelessShuffle|TruncatedNormal")
_FORWARDS = ALIASES | {"LoopCond", "PlaceholderWithDefault"}
_FORWARDS |= {ref + op for ref in ("", "Ref") for op in ("Enter", "Exit", "NextIteration")}


def _within(layer: str, name: str) -> str:
    """The name of a function's node often starts with the end of its caller's layer."""
    outer, inner = layer.split("/") if layer else [], name.split("/")
    shared = max(n for n in range(len(outer) + 1) if outer[len(outer) - n :] == inner[:n])
    return "/".join(outer + inner[shared:])


class Translator(Builder):
    """A builder that can also translate the functions of a model.

    Attributes:
        writes: The nodes that change state. They are faults even if no output needs them.
        dtypes: The types of all results so far.
    """

    def __init__(self, state: ModelState) -> None:
        super().__init__()
        self.state, self.library = state, state.executor.library
        self.writes: list[Problem] = []
        self.dtypes: set[DType] = set()
        self._calling: list[Function] = []

    def call(self, function: Function | str, inputs: Sequence[Value]) -> list[Value]:
        function = self.library.function(function) if isinstance(function, str) else function
        if any(function is caller for caller in self._calling):
            raise UntranslatableError("it calls itself")
        self._calling.append(function)
        caller = self.source
        try:
            return self._walk(function, inputs, posixpath.dirname(caller))
        finally:
            self.source = caller
            self._calling.pop()

    def like(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        """What the rule of another TensorFlow op, with one result, makes of these inputs."""
        return self._apply(Node(self.source, op, attrs=attrs), inputs)[0]  # type: ignore[no-any-return]

    def _apply(self, node: Node, inputs: Sequence[Value]) -> Sequence[Any]:
        found = rules()[node.op]
        kernel = Kernel(functools.partial(found.function, self), False, found.keywords)
        bound = bind(kernel, node, self.library.require_signature(node.op))
        return complexes.by_parts(self, node.op, inputs, lambda values: bound(*values))

    def _walk(self, function: Function, inputs: Sequence[Value], layer: str) -> list[Value]:
        """A TF1 node lies in the innermost branch of its inputs, or in none if it never runs."""
        values = {Output(a.name): value for a, value in zip(function.inputs, inputs, strict=True)}
        scopes: dict[Output | str, Scope | None] = {}
        branches: dict[tuple[Scope, Value, bool], Scope] = {}
        for node in frames.collapse(function, live_nodes(self.library, function)):
            around = [scopes.get(output, self.scope) for output in node.inputs]
            around += [scopes.get(name, self.scope) for name in node.controls]
            alive = [scope for scope in around if scope]
            self.source = _within(layer, node.name)
            if node.op in frames.MERGES and any(around[: len(node.inputs)]):
                scope, results = self._merge(node, [values.get(x) for x in node.inputs], around)
            elif len(alive) < len(around):
                count = max(len(node.inputs), 2) if node.op in _FORWARDS else 0
                count = getattr(node, "exits", count) or len(self.library.output_types(node))
                scopes |= dict.fromkeys([node.name, *(Output(node.name, n) for n in range(count))])
                continue
            else:
                scope = max(alive, key=lambda scope: scope.depth, default=self.scope)
                with self.inside(scope):
                    results = self._node(node, [values[source] for source in node.inputs])
            scopes[node.name] = scope
            for position, result in enumerate(results):
                output = Output(node.name, position)
                values[output], scopes[output] = result, scope
                if node.op in frames.SWITCHES:
                    test, side = values[node.inputs[1]], bool(position)
                    if test.constant is None:
                        new = Scope(scope, (test, side))
                        scopes[output] = branches.setdefault((scope, test, side), new)
                    elif bool(test.constant) != side:
                        scopes[output] = None
        if any(scopes.get(output, self.scope) is not self.scope for output in function.returns):
            raise UntranslatableError("an output lies in a branch that may not be taken")
        return [values[output] for output in function.returns]

    def _merge(
        self, node: Node, inputs: list[Value | None], around: list[Scope | None]
    ) -> tuple[Scope, list[Value]]:
        blocks = [
            Block(scope, [], [value, self.constant(index, DType.int32)])
            for index, (value, scope) in enumerate(zip(inputs, around, strict=False))
            if value and scope
        ]
        if len(blocks) == 1:
            return blocks[0].scope, blocks[0].outputs
        sides = {block.scope.taken_if: block for block in blocks}
        outer, (test, _) = blocks[0].scope.parent, blocks[0].scope.taken_if or (None, None)
        if not (outer and test and len(blocks) == 2 and {*sides} == {(test, True), (test, False)}):
            return self.scope, self._gap(node, [], "it does not join the two sides of a condition")
        with self.inside(outer):
            return outer, flow.choose(self, test, sides[test, True], sides[test, False])

    def _node(self, node: Node, inputs: list[Value]) -> list[Value]:
        try:
            if isinstance(node, frames.Frame):
                return self._frame(node, inputs)
            if node.op in _FORWARDS:
                return inputs
            if node.op in frames.SWITCHES:
                return inputs[:1] * 2
            if node.op in CALLS or node.op in self.library.functions:
                return self.call(next(self.library.callees(node)), inputs)
            return self._operation(node, inputs)
        except UntranslatableError as error:
            return self._gap(node, inputs, str(error))
        except SavedflowError:
            raise
        except Exception as error:
            raise UnsupportedError(
                f"The node {node.name!r} ({node.op}) cannot be translated to ONNX: {error!r}. "
                "Check that the model runs, with `savedflow run`."
            ) from error

    def _frame(self, frame: frames.Frame, inputs: list[Value]) -> list[Value]:
        loop = dataflow.unravel(frame)
        step = functools.partial(self.call, loop.step)
        last = flow.loop(self, inputs, lambda values: self.call(loop.test, values)[0], step)
        return self.call(loop.exits, last)

    def _operation(self, node: Node, inputs: list[Value]) -> list[Value]:
        constants = [value.constant for value in inputs]
        folded = folding.fold(self.library, node, constants)
        found = rules().get(node.op)
        if folded is not None and (found is None or worth_keeping(folded, constants)):
            return list(map(self.constant, folded, self.library.output_types(node)))
        if found is None:
            return self._without_rule(node, inputs)
        if any(value.is_gap for value in inputs) and not any(self.library.callees(node)):
            try:  # only to list this node's own fault too, if it has one
                self._apply(node, inputs)
            except Exception as error:
                if isinstance(error, UntranslatableError if found.picky else NotConstantError):
                    raise
            return self._gap(node, inputs, None)
        results = list(map(self._typed, self._apply(node, inputs), self.library.output_types(node)))
        hints = node.attrs.get("_output_shapes")
        for value, hint in zip(results, hints if isinstance(hints, tuple) else (), strict=False):
            if value.shape is None and value.step and isinstance(hint, Shape) and hint.dims:
                value.shape = (None,) * len(hint.dims)
        sketches = folding.sketch(self.library, node, inputs)
        return results if sketches is None else list(map(self.sketched, results, sketches))

    def _without_rule(self, node: Node, inputs: list[Value]) -> list[Value]:
        cells = any(isinstance(value.held, VariableCell | TableCell) for value in inputs)
        cells |= node.op.startswith(_ON_CELLS)  # even if a gap hides which one it is
        refs = any(port.is_ref for port in self.library.require_signature(node.op).inputs)
        if not (refs or (cells and has_effect(self.library, node))):
            return self._gap(node, inputs, RANDOM if _DRAWS.search(node.op) else NO_RULE)
        if not is_seed(inputs[0].held):
            self.writes.append(Problem(node.op, WRITES, self.source))
        return self._gap(node, inputs, None)

    def _typed(self, made: Any, dtype: DType) -> Value:
        self.dtypes.add(dtype)
        if not isinstance(made, Value):
            return self.constant(made, dtype)
        return made if made.held is not None else self.cast(made, dtype)

    def _gap(self, node: Node, inputs: list[Value], cause: str | None) -> list[Value]:
        """With no ``cause``, the node only follows another gap."""
        is_frame = isinstance(node, frames.Frame)
        dtypes = [DType.variant] * node.exits if is_frame else self.library.output_types(node)  # type: ignore[attr-defined]
        results = [Value(dtype, None, held=GAP) for dtype in dtypes]
        step = self.record(GAP, [part for value in inputs for part in value.parts], {}, results)
        step.problem = Problem(node.op, cause, self.source) if cause else None
        return results
