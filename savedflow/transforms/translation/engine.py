"""Walks a function's nodes: inlines calls, folds constants, and applies a rule to each other node.

A node that cannot be translated leaves a gap, and the walk goes on. Only the gaps that an output
needs are faults, and those are all reported together.
"""

import functools
from collections.abc import Sequence
from typing import Any

from savedflow.engine.runtime.lowering import ALIASES, CALLS
from savedflow.engine.runtime.pruning import live_nodes
from savedflow.engine.runtime.registry import Kernel, bind
from savedflow.engine.runtime.reuse import worth_keeping
from savedflow.serializer.graph.ir import Function, Node
from savedflow.serializer.graph.library import Library
from savedflow.transforms.translation import folding
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rules
from savedflow.transforms.translation.values import GAP, Problem, UntranslatableError, Value

_NO_RULE = "standard ONNX has no such op, or savedflow has no rule for it"


class Translator(Builder):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library

    def call(self, function: Function, inputs: Sequence[Value]) -> list[Value]:
        results = {a.name: [value] for a, value in zip(function.inputs, inputs, strict=True)}
        for node in live_nodes(self.library, function):
            given = [results[name][position] for name, position in node.inputs]
            results[node.name] = self._node(node, given)
        return [results[name][position] for name, position in function.returns]

    def _node(self, node: Node, inputs: list[Value]) -> list[Value]:
        if node.op in ALIASES:
            return inputs
        if node.op in CALLS or node.op in self.library.functions:
            return self.call(self.library.function(next(self.library.callees(node))), inputs)
        self.source = node.name
        constants = [value.constant for value in inputs]
        folded = folding.fold(self.library, node, constants)
        if folded is not None and (node.op not in rules() or worth_keeping(folded, constants)):
            return list(map(self.constant, folded, self.library.output_types(node)))
        if node.op not in rules():
            return self._gap(node, inputs, _NO_RULE)
        if any(value.is_gap for value in inputs):
            return self._gap(node, inputs, None)
        try:
            return self._apply(node, inputs)
        except UntranslatableError as error:
            return self._gap(node, inputs, str(error))

    def _apply(self, node: Node, inputs: list[Value]) -> list[Value]:
        found = rules()[node.op]
        kernel = Kernel(functools.partial(found.function, self), False, found.keywords)
        made: Sequence[Any] = bind(kernel, node, self.library.require_signature(node.op))(*inputs)
        results = [
            self.cast(value, dtype) if isinstance(value, Value) else self.constant(value, dtype)
            for value, dtype in zip(made, self.library.output_types(node), strict=True)
        ]
        sketches = folding.sketch(self.library, node, inputs)
        return results if sketches is None else list(map(self.sketched, results, sketches))

    def _gap(self, node: Node, inputs: list[Value], cause: str | None) -> list[Value]:
        """With no ``cause``, the node only follows another gap."""
        results = [Value(dtype, None) for dtype in self.library.output_types(node)]
        step = self.record(GAP, inputs, {}, results)
        step.problem = Problem(node.op, cause, node.name) if cause else None
        return results
