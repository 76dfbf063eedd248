"""Turns a function into a plan: calls are inlined, constants folded and unused steps dropped."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from savedflow.engine.runtime import frames, reuse
from savedflow.engine.runtime.cells import frozen
from savedflow.engine.runtime.deferring import defer_reads, dereference
from savedflow.engine.runtime.environment import Environment
from savedflow.engine.runtime.program import Program, ProgramStep, StaticValue, blame
from savedflow.engine.runtime.pruning import TOP_LEVEL, has_effect, live_nodes
from savedflow.engine.runtime.registry import Run, bind, kernels
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError, InvalidArgumentError, corrupt_graph
from savedflow.serializer.graph.ir import Function, Node, Output
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.ops import OpSignature, Port
from savedflow.serializer.graph.tensors import to_array

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall", "BatchFunction"})
ALIASES = frozenset({"Identity", "IdentityN", "RefIdentity", "StopGradient", "NoOp"})

_SETTLED = frozenset({"ReadVariableOp", "RestoreV2"})
_READS_STATE = frozenset({"ReadFile", "VariableShape", "Placeholder", *frames.SWITCHES})
_MAX_INLINE_DEPTH = 64


def _each(ports: Sequence[Port], attrs: Mapping[str, Any]) -> list[Port]:
    """The port of each tensor."""
    return [port for port in ports for _ in range(port.count(attrs))]


def _converting(run: Run, dtypes: Sequence[DType]) -> Run:
    """Holds a user's kernel to the types of its op, on which the other kernels rely."""
    return lambda *values: [
        to_array(result, dtype, "its result")
        for result, dtype in zip(run(*values), dtypes, strict=True)
    ]


class _Body:
    """The values of one function's nodes while it is being lowered."""

    def __init__(self, function: Function, inputs: Sequence[StaticValue]) -> None:
        self.name = function.name
        self.scope = "" if TOP_LEVEL in function.attrs else function.name
        if len(inputs) != len(function.inputs):
            raise self.damaged(f"takes {len(function.inputs)} inputs, but is given {len(inputs)}")
        self.results = {a.name: [value] for a, value in zip(function.inputs, inputs, strict=True)}
        self.tokens: dict[str, StaticValue] = {}  # dead if the node of that name was skipped

    def damaged(self, cause: str) -> CorruptModelError:
        return corrupt_graph(f"The function {self.name!r} {cause}")

    def value(self, output: Output) -> StaticValue:
        try:
            return self.results[output.node][output.position]
        except LookupError:
            raise self.damaged(f"has no tensor '{output}'") from None


class Lowering:
    """Compiles one function. ``plans`` gives the plan of another, for calls made at run time."""

    def __init__(
        self, library: Library, environment: Environment, plans: Callable[[str], Program]
    ) -> None:
        self._library, self._environment, self._plans = library, environment, plans
        self._steps: list[ProgramStep] = []
        self._awaited: set[StaticValue] = set()
        self._inlining: list[str] = []

    def compile(self, function: Function, *, iteration: bool = False) -> Program:
        """With ``iteration``, it is the body of a TF1 loop, whose values may be dead."""
        inputs = [StaticValue(mortal=iteration) for _ in function.inputs]
        outputs = self._inline(function, inputs, keep_references=iteration)
        steps = self._needed_steps(outputs)
        unfed = [step.node.name for step in steps if step.node.op == "Placeholder"]
        if unfed:
            raise InvalidArgumentError(
                f"{function.name} depends on the placeholder {', '.join(map(repr, unfed))}, which "
                "is not among its inputs. Feed it through prune(), or export the model with it "
                "as an input."
            )
        defer_reads(steps, outputs)
        reuse.overwrite_spent_inputs(steps, outputs)
        reuse.keep_freed_memory()
        return Program(inputs, steps, outputs)

    def _needed_steps(self, outputs: Sequence[StaticValue]) -> list[ProgramStep]:
        needed, kept = self._awaited.union(outputs), []
        for step in reversed(self._steps):
            if step.required or not needed.isdisjoint(step.outputs):
                needed.update(step.inputs)
                kept.append(step)
        return kept[::-1]

    def _inline(
        self, function: Function, inputs: Sequence[StaticValue], *, keep_references: bool = False
    ) -> list[StaticValue]:
        body = _Body(function, inputs)
        nodes = frames.collapse(function, live_nodes(self._library, function))
        awaited = {*function.effects, *(name for node in nodes for name in node.controls)}
        self._inlining.append(function.name)
        for node in nodes:
            body.results[node.name] = self._lower(node, body, node.name in awaited)
        self._inlining.pop()
        outputs = [body.value(output) for output in function.returns]
        if keep_references:
            return outputs
        return [
            self._read(value, Node(output.node, "Identity"), body)
            for output, value in zip(function.returns, outputs, strict=True)
        ]

    def _lower(self, node: Node, body: _Body, awaited: bool) -> list[StaticValue]:
        if node.op == "ControlTrigger":  # it only waits, and is alive even after what is dead
            return []
        inputs = [body.value(output) for output in node.inputs]
        guards = [body.tokens[name] for name in node.controls if name in body.tokens]
        mortal = bool(guards) or any(value.mortal for value in inputs)
        if isinstance(node, frames.Frame):
            return self._loop(node, body, inputs)
        if node.op in ALIASES and not mortal:
            # As in TensorFlow, the identity of a TF1 variable goes on showing its updates.
            outputs = inputs
        elif not mortal and (callee := self._callee_to_inline(node)):
            return self._inline(callee, [self._read(value, node, body) for value in inputs])
        else:
            outputs = self._apply(node, body, inputs, guards if mortal else None, awaited)
        if awaited:
            self._awaited.update(outputs)
        return outputs

    def _callee_to_inline(self, node: Node) -> Function | None:
        if node.op not in CALLS and node.op not in self._library.functions:
            return None
        name = next(self._library.callees(node), "")
        if name in self._inlining or len(self._inlining) > _MAX_INLINE_DEPTH:
            return None
        return self._library.function(name)

    def _read(self, value: StaticValue, reader: Node, body: _Body) -> StaticValue:
        if not value.reference:
            return value
        content = StaticValue(settled=not value.mortal, mortal=value.mortal)
        self._steps.append(ProgramStep(reader, body.name, dereference, [value], [content]))
        return content

    def _loop(
        self, frame: frames.Frame, body: _Body, inputs: list[StaticValue]
    ) -> list[StaticValue]:
        inner = Lowering(self._library, self._environment, self._plans)
        run = frame.loop(inner.compile(frame.body, iteration=True))
        outputs = [StaticValue(mortal=True) for _ in range(frame.exits)]
        self._steps.append(ProgramStep(frame, body.name, run, inputs, outputs, required=True))
        return outputs

    def _apply(
        self,
        node: Node,
        body: _Body,
        inputs: list[StaticValue],
        guards: list[StaticValue] | None,
        awaited: bool,
    ) -> list[StaticValue]:
        """Add the node's own step. ``guards`` is ``None`` if it runs whatever branch is taken."""
        signature = self._library.require_signature(node.op)
        attrs = signature.with_defaults(node.attrs)
        try:
            takes, gives = _each(signature.inputs, attrs), _each(signature.outputs, attrs)
        except (KeyError, TypeError) as error:
            raise body.damaged(f"has a node {node.name!r} without attribute {error}") from error
        if len(takes) != len(inputs):
            raise body.damaged(f"gives {node.name!r} {len(inputs)} inputs, not {len(takes)}")
        inputs = [
            value if port.is_ref else self._read(value, node, body)
            for port, value in zip(takes, inputs, strict=True)
        ]
        mortal = guards is not None or node.op in frames.SWITCHES
        # References of a fixed type are the handles of old tables, and need no reading.
        outputs = [StaticValue(reference=p.is_ref and not p.dtype, mortal=mortal) for p in gives]
        step = ProgramStep(
            node, body.name, self._bind(node, signature, body, inputs), inputs, outputs
        )
        stateful = has_effect(self._library, node) or any(port.is_ref for port in takes)
        step.required = stateful or (awaited and not outputs)
        if guards is not None:
            body.tokens[node.name] = self._guard(step, guards)
        elif node.op in _SETTLED:
            for value in outputs:
                value.settled = True
        elif all(value.settled for value in inputs) and is_pure(self._library, node, signature):
            if _fold(step):
                return outputs
            reuse.remember(step)
        self._steps.append(step)
        return outputs

    def _bind(
        self, node: Node, signature: OpSignature, body: _Body, inputs: list[StaticValue]
    ) -> Run:
        if node.op in self._library.functions:
            plans = self._plans
            return lambda *values: plans(node.op)(values)
        found = kernels()[node.op]
        try:
            run = bind(
                found,
                node,
                signature,
                environment=self._environment,
                plans=self._plans,
                scope=body.scope,
                settled=bool(inputs) and inputs[-1].settled,
            )
        except Exception as error:
            raise blame(error, node, body.name) from error
        return run if found.built_in else _converting(run, self._library.output_types(node))

    @staticmethod
    def _guard(step: ProgramStep, guards: list[StaticValue]) -> StaticValue:
        if step.node.op in frames.MERGES:
            step.run = frames.merging(step.run)
        else:
            step.run = frames.guarded(step.run, len(step.inputs), len(step.outputs))
            step.inputs = step.inputs + guards
        step.outputs = [*step.outputs, StaticValue(mortal=True)]
        return step.outputs[-1]


def is_pure(library: Library, node: Node, signature: OpSignature) -> bool:
    """Whether the node's outputs follow from its inputs alone. Users' kernels may not."""
    return not (
        signature.stateful
        or node.op in _READS_STATE
        or any(port.is_ref for port in signature.inputs)
        or any(library.callees(node))
        or not kernels()[node.op].built_in
    )


def _fold(step: ProgramStep) -> bool:
    """Run a pure step now if its inputs are constants. A failure is left for the call to report."""
    if any(value.constant is None for value in step.inputs):
        return False
    try:
        results = step.run(*[value.constant for value in step.inputs])
    except Exception:
        return False
    if step.inputs and not reuse.worth_keeping(results, [value.constant for value in step.inputs]):
        return False
    for value, result in zip(step.outputs, results, strict=True):
        value.constant, value.settled = frozen(result), True
    return True
