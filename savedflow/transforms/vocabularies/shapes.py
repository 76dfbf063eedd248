"""The shapes that follow when some tensors change theirs."""

from collections.abc import Iterator, Mapping

from savedflow.serializer.collecting import grouped
from savedflow.serializer.formats.savedmodel.graph_edits import Resize, Sizes, Wire, common
from savedflow.transforms.vocabularies.flow import Flow, FlowStep

GATHERS = ("GatherV2", "ResourceGather")

_PRODUCTS = ("MatMul", "BatchMatMulV2", "BatchMatMulV3", "SparseTensorDenseMatMul")
_MEASURES = ("Shape", "ShapeN", "VariableShape")
_PARTS_OF_SHAPES = ("ConcatV2", "GatherV2", "Pack", "Prod", "StridedSlice")
_MOVING = ("Einsum", "Reshape", "Transpose")
_BROADCASTS = ("AddV2", "BiasAdd", "Maximum", "Minimum", "Mul", "RealDiv", "SelectV2", "Sub")
# These work on an axis of any size, and their result need not have it.
_CONSUMING = frozenset(
    {*GATHERS, *_PRODUCTS, *_MEASURES, "All", "Any", "ArgMax", "ArgMin", "Einsum", "L2Loss", "Max"}
    | {"Mean", "Min", "Prod", "Reshape", "Size", "SparseSegmentMean", "SparseSegmentSqrtN"}
    | {"SparseSegmentSum", "Sum", "TopKV2", "VarIsInitializedOp"}
)


class Shapes:
    """TensorFlow notes each tensor's shape in the graph, and refuses one that is wrong.

    Attributes:
        resized: Every tensor whose shape changes. A size in doubt becomes unknown, which is safe.
        served: For each shape that changes in a signature, what all tensors of that shape become.
    """

    def __init__(self, flow: Flow, seeds: Mapping[Wire, Resize]) -> None:
        self._flow, self._seeds = flow, seeds
        self._measured: dict[Wire, set[int]] = {}
        self.resized: dict[Wire, Resize] = {}
        for value, resize in seeds.items():
            self._set(value, resize)
        self._spread()
        self.served = self._by_old_shape()
        for value, resize in list(self._handed_to_layers()):
            self._set(value, resize)
        self._spread()

    def _handed_to_layers(self) -> Iterator[tuple[Wire, Resize]]:
        """A layer's own trace takes what the whole model hands to the same nodes."""
        flow, unknown = self._flow, set(self._flow.open_inputs)
        served = (step for step in flow.steps if step.function in flow.served)
        named = grouped((step.path[-2:], step) for step in served)
        for value in flow.open_inputs:
            if not (old := flow.shapes.get(value)) or old not in self.served:
                continue
            twins = [
                twin.inputs[at]
                for step in flow.takers(value)
                for at, given in enumerate(step.inputs)
                if value in flow.origins(given)
                for twin in (step, *named[step.path[-2:]])
                if twin.op == step.op and at < len(twin.inputs)
                if not unknown.issuperset(flow.origins(twin.inputs[at]))
            ]
            found = [self.resized[x].of(old) if x in self.resized else old for x in twins]
            yield value, Resize(old, common(found) if found else self.served[old])

    def now(self, value: Wire) -> Sizes | None:
        return self.resized[value].new if value in self.resized else self._flow.shapes.get(value)

    def _by_old_shape(self) -> dict[Sizes, Sizes]:
        flow = self._flow
        values = {value for step in flow.steps for value in step.inputs}
        batches = grouped(
            (old, self.now(value) or old)
            for value in values
            if value.function in flow.served and (old := flow.shapes.get(value)) and old[0] is None
        )
        return {old: common(new) for old, new in batches.items() if set(new) != {old}}

    def _set(self, value: Wire, resize: Resize) -> bool:
        """Also for each copy. Says whether that is news."""
        if resize.old == resize.new or self.resized.get(value) == resize:
            return False
        self.resized[value] = resize
        for copy in self._flow.copies.get(value, ()):
            fed = [self.resized[x] for x in self._flow.feeders[copy] if x in self.resized]
            self._set(copy, Resize(fed[0].old, common(x.new for x in fed)))
        return True

    def _spread(self) -> None:
        is_moving = True
        while is_moving:
            is_moving = False
            for step in self._flow.steps:
                for value, resize in self._results(step):
                    is_moving |= self._set(value, resize)

    def _results(self, step: FlowStep) -> Iterator[tuple[Wire, Resize]]:
        given = [self.resized[value] for value in step.inputs if value in self.resized]
        origins = (x for value in step.inputs for x in self._flow.origins(value))
        measured = (
            {n for x in origins for n in self._measured.get(x, ())} if self._measured else set()
        )
        if step.op in _MEASURES:
            measured, given = {old for resize in given for old, _ in resize.changes}, []
        for value, old in self._outputs(step) if given or measured else ():
            if measured and step.op in (*_MEASURES, *_PARTS_OF_SHAPES) and not given:
                self._measured[value] = measured
            elif value not in self._seeds:
                new = self._infer(step, old) if given else old
                kept = zip(old, new, strict=True)
                yield value, Resize(old, tuple(None if a == b in measured else b for a, b in kept))

    def _outputs(self, step: FlowStep) -> Iterator[tuple[Wire, Sizes]]:
        for value in map(step.output, range(len(step.attrs.get("_output_shapes", ())))):
            if (old := self._flow.shapes[value]) is not None:
                yield value, old

    def _infer(self, step: FlowStep, old: Sizes) -> Sizes:
        inputs = [self._resize(value) for value in step.inputs]
        if step.op in GATHERS and not step.node.attrs.get("batch_dims") and self.is_by_rows(step):
            table, ids = inputs[:2]
            if table and (ids or step.inputs[1] not in self.resized):
                row = Resize(table.old[1:], table.new[1:])
                cut = len(old) - len(row.old)
                return (*(ids.of(old[:cut]) if ids else old[:cut]), *row.of(old[cut:]))
        if step.op in _PRODUCTS[:3] and (a := inputs[0]) and (b := inputs[1]):
            left, right = _contracted(step)
            rows, columns = -3 - left, -3 - right
            ends = Resize((a.old[rows], b.old[columns]), (a.new[rows], b.new[columns]))
            return (*(self._by_size(inputs, n) for n in old[:-2]), *ends.of(old[-2:]))
        alike = [x.new for x in inputs if x and x.old == old != x.new and step.op not in _MOVING]
        new = [self._by_size(inputs, size) for size in old]
        if alike:
            new = [next(filter(None, sizes), None) for sizes in zip(*alike, strict=True)]
        if step.op == "ConcatV2" and (axis := self._flow.constant(step.inputs[-1])) is not None:
            sizes = [x.new[int(axis)] if x else None for x in inputs[:-1]]
            known = None not in sizes and old[int(axis)] is not None
            new[int(axis)] = sum(filter(None, sizes)) if known else None
        elif step.op == "Reshape" and inputs[0]:
            new = [b if a in (1, *inputs[0].old) else None for a, b in zip(old, new, strict=True)]
        return tuple(new)

    def _resize(self, value: Wire) -> Resize | None:
        old = self._flow.shapes.get(value)
        return self.resized.get(value) or (None if old is None else Resize(old, old))

    @staticmethod
    def _by_size(inputs: list[Resize | None], size: int | None) -> int | None:
        found = {b for x in inputs if x for a, b in zip(*x, strict=True) if a == size}
        return None if len(found) > 1 else next(iter(found), size)

    def is_by_rows(self, gather: FlowStep) -> bool:
        axis = self._flow.constant(gather.inputs[2]) if gather.op == "GatherV2" else 0
        return axis is not None and bool(axis == 0)

    def lost_size(self, step: FlowStep) -> int | None:
        """A changed size that goes into a step which may depend on it, and does not come out."""
        sizes = (self.resized[x].changes for x in step.inputs if x in self.resized)
        lost = next((old for changes in sizes for old, _ in changes), None)
        outputs = [value for value, _ in self._outputs(step)]
        is_opaque = any(self._flow.meta.library.callees(step.node))
        is_kept = not outputs or any(value in self.resized for value in outputs)
        return lost if is_opaque or not (is_kept or step.op in _CONSUMING) else None

    def disagreement(self, step: FlowStep) -> tuple[int, int, int] | None:
        """Two sizes that must be equal and no longer are, after the one that both had."""
        inputs = [x for x in map(self._resize, step.inputs) if x and x.old]
        if step.op in _PRODUCTS[:3] and len(inputs) == 2:
            axes = [[(x, at) for x, at in zip(inputs, _contracted(step), strict=True)]]
        elif step.op in _BROADCASTS:
            rank = max((len(x.old) for x in inputs), default=0)
            axes = [[(x, -n) for x in inputs if len(x.old) >= n] for n in range(1, rank + 1)]
        else:
            return None
        for meeting in axes:
            sizes = {n: x.old[at] for x, at in meeting if (n := x.new[at]) and x.old[at] != 1}
            if len(sizes) > 1:
                return max(filter(None, sizes.values())), min(sizes), max(sizes)
        return None


def _contracted(product: FlowStep) -> tuple[int, int]:
    """The axis of each operand that is summed over."""
    attrs = product.node.attrs
    left, right = (attrs.get(f"transpose_{a}") or attrs.get(f"adj_{x}") for a, x in ("ax", "by"))
    return -2 if left else -1, -1 if right else -2
