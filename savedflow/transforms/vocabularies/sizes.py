"""Finding every place where a graph holds a vocabulary's size, and proving that none is left."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from savedflow.serializer.collecting import grouped, reachable
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import MismatchError
from savedflow.serializer.formats.savedmodel.graph_edits import GraphEdits, Resize, Wire
from savedflow.transforms.vocabularies.changes import EXPORT_AGAIN, SiteChange, refusal
from savedflow.transforms.vocabularies.flow import Flow, FlowStep
from savedflow.transforms.vocabularies.shapes import GATHERS, Shapes
from savedflow.transforms.vocabularies.sites import COUNTS

_SAME_MOMENT = "Save the vocabulary and the weights from one model, with one row for each id."

_DEPTHS = {"OneHot": 1, "DenseBincount": 1, "RaggedBincount": 2, "SparseBincount": 3}  # by input
_ARITHMETIC = ("AddV2", "FloorDiv", "FloorMod", "Mod", "Mul", "RealDiv", "Sub")
_BOUNDS = ("ClipByValue", "Maximum", "Minimum", "Select", "SelectV2")
_COMPARISONS = ("Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "NotEqual")
_HASHES = ("RaggedCross", "SparseCross", "SparseCrossHashed")
_NO_IDS = (*_ARITHMETIC, *_DEPTHS, *_HASHES, "LookupTableFindV2", "Rank", "Shape", "Size", "Where")
_LIMITS = ("maxlength", "minlength")  # the attributes of ops that count into a sparse tensor
_AXES = ("axis", "dim", "dimension", "perm", "reduction_indices")
# The ops through which a constant may reach its use, with the inputs that they pass on.
_PASSING = {
    **dict.fromkeys([*_BOUNDS, "AddV2", "Pack", "Range", "Sub"], slice(None)),
    **dict.fromkeys(["ExpandDims", "Reshape", "StridedSlice"], slice(1)),
    "ConcatV2": slice(-1),
}
_FEW = 8  # the most numbers in a constant that is a size or a shape


class Sizes:
    """Adds to ``edits``, or refuses. ``variables`` are the keys that change shape.

    Attributes:
        depths: The new width of one-hot and counting ops, by their layer's name and the old.
    """

    def __init__(
        self,
        flow: Flow,
        changes: Sequence[SiteChange],
        variables: Mapping[str, Resize],
        edits: GraphEdits,
    ) -> None:
        self._flow, self._changes, self._edits = flow, changes, edits
        self._ids = grouped((value, change) for change in changes for value in self._ids_of(change))
        self._buckets = {change: self._unknown_ids(change) for change in changes}
        self._explained: set[tuple[int, int | None]] = set()
        self._checks: set[FlowStep] = set()
        self.depths: dict[tuple[str | None, int], int] = {}
        seeds = edits.shapes | {x: variables[k] for x, k in flow.keys.items() if k in variables}
        encoders = (step for step in flow.steps if step.op in _DEPTHS)
        for step in sorted(encoders, key=lambda step: step.function not in flow.served):
            seeds |= self._encoder(step)
        self.shapes = Shapes(flow, seeds)
        edits.shapes = self.shapes.resized
        for step in flow.steps:
            if step.op in GATHERS and self.shapes.is_by_rows(step):
                self._gather(step)
            elif step.op == "Reshape":
                self._reshape(step)
            elif step.op == "ConcatV2" and (resize := edits.shapes.get(step.output())):
                self._explained.update(resize.changes)
        for key, resize in variables.items():
            self._explain(key, resize)
        for step in flow.steps:
            if step not in self._checks:
                self._prove(step)

    def _ids_of(self, change: SiteChange) -> Iterator[Wire]:
        """The tensors that hold its ids, perhaps rearranged."""
        flow = self._flow

        def onward(value: Wire) -> Iterator[Wire]:
            yield from flow.copies.get(value, ())
            for step in flow.users.get(value, ()):
                is_index = step.op in GATHERS and value != step.inputs[0]
                if not (is_index or step.op in _NO_IDS) and flow.meta.library.signature(step.op):
                    types = enumerate(flow.meta.library.output_types(step.node))
                    yield from (step.output(at) for at, t in types if t.name.startswith("int"))

        gives_ids = change.old.has_ids and not change.old.invert
        return reachable((step.output() for step in change.site.uses if gives_ids), onward)

    def _unknown_ids(self, change: SiteChange) -> int:
        """Moves the ids of unknown tokens, where they come after the others, and counts them."""
        flow, old, count = self._flow, change.old, 0
        if not old.has_ids or old.invert or old.is_bins or old.values.min():
            return 0
        for find in change.site.uses:
            if self._patch(find, 2, {old.size: change.new.size}):
                count = 1
            selections = (step for step in flow.takers(find.output()) if step.op == "SelectV2")
            for add in (x for step in selections for x in flow.makers(step.inputs[1])):
                hashes = flow.makers(add.inputs[0]) if add.op == "AddV2" else []
                buckets = [x.node.attrs.get("num_buckets") for x in hashes]
                if buckets and isinstance(buckets[0], int):
                    self._patch(add, 1, {old.size: change.new.size})
                    count = buckets[0]
        return count

    def _patch(self, step: FlowStep, at: int, sizes: Mapping[int, int], axes: int = 1) -> bool:
        """Replace these sizes among the first ``axes`` numbers of an input, if it is a constant."""
        content = self._flow.constant(step.inputs[at])
        if content is None or content.dtype.kind != "i" or not content.size:
            return False
        new = content.copy()
        new.flat[:axes] = [sizes.get(size, size) for size in content.flat[:axes].tolist()]
        if not np.array_equal(new, content):
            self._edits.operands[step.output(), at] = new
        return any(size in sizes for size in content.flat[:axes].tolist())

    def _behind(
        self, step: FlowStep, at: int, ops: Sequence[str]
    ) -> Iterator[tuple[FlowStep, int]]:
        """This input, and those of the ``ops`` that compute it."""

        def earlier(use: tuple[FlowStep, int]) -> Iterator[tuple[FlowStep, int]]:
            value = use[0].inputs[use[1]]
            for maker in filter(None, map(self._flow.maker, self._flow.copied(value))):
                if maker.op in (*ops, "Cast"):
                    passed = range(len(maker.inputs))[_PASSING.get(maker.op, slice(None))]
                    yield from ((maker, position) for position in passed)

        return reachable([(step, at)], earlier)

    def _encoder(self, step: FlowStep) -> dict[Wire, Resize]:
        uses = list(self._behind(step, _DEPTHS[step.op], ("Maximum", "Minimum")))
        given = (self._flow.constant(user.inputs[at]) for user, at in uses)
        depth = max((int(x) for x in given if x is not None and not x.ndim), default=None)
        ids = self._ids.get(step.inputs[1 if step.op in COUNTS[1:] else 0], [])
        if depth is None:
            return {}
        place = self._flow.layer_of(step), depth
        is_known = bool(ids) or step.function in self._flow.served
        new = depth if is_known else self.depths.get(place, depth)  # a layer's own trace
        for change in ids:
            if change.new.padded:
                new = change.new.max_tokens or depth
            elif depth == change.old.size + self._buckets[change]:
                new = depth + change.growth
        for change in ids:
            if change.growth > 0 and change.new.size > new:
                raise self._built_in(change.old.size, step)
        if new == depth:
            return {}
        self.depths[place] = new
        self._explained.add((depth, new))
        for user, at in uses:
            self._patch(user, at, {depth: new})
        for check in self._range_checks(step):
            self._checks.add(check)
            for user, at in self._behind(check, 0, ()):
                self._patch(user, at, {depth: new})
        old = self._flow.shapes.get(step.output()) or ()
        axis = range(len(old))[step.attrs.get("axis", -1)] if old else 0
        sizes = tuple(new if at == axis and n else n for at, n in enumerate(old))
        return {step.output(): Resize(old, sizes)}

    def _range_checks(self, encoder: FlowStep) -> Iterator[FlowStep]:
        """tf-keras' ``CategoryEncoding`` asserts that its width is greater than any id."""
        flow = self._flow
        for step in flow.steps:
            is_near = step.function == encoder.function and step.op == "Greater"
            if is_near and encoder.path[: len(step.path) - 1] == step.path[:-1]:
                later = reachable([step], lambda each: flow.takers(each.output()))
                ops = {each.op for each in (*later, *flow.makers(step.inputs[1]))}
                if ops == {"Max", "Greater", "LogicalAnd", "Assert"}:
                    yield step

    def _gather(self, step: FlowStep) -> None:
        flow, (table, ids) = self._flow, step.inputs[:2]
        origins = flow.origins(table)
        keys = [flow.keys[origin] for origin in origins if origin in flow.keys]
        resize = self.shapes.resized.get(table)
        dims = flow.side.tensors[keys[0]].shape if keys else flow.shapes.get(table)
        before, rows = (resize.old[0], resize.new[0]) if resize else (dims or (None,))[:1] * 2
        if before is None or rows is None:
            return
        for change in self._ids.get(ids, ()):
            is_fixed = keys[0] in flow.side.captured_arrays if keys else not resize
            if is_fixed and change.alters_tokens and all(map(flow.is_stored, origins)):
                raise refusal(change.old, f"indexes a constant of the graph, in {step.node.name!r}")
            if keys or resize:
                name = flow.side.names[keys[0]] if keys else step.node.name
                self._check_rows(change, name, before, rows)
                self._explained.add((before, rows))
        for select in flow.makers(ids) if before != rows else ():  # adds the rows to negative ids
            for add in flow.makers(select.inputs[1]) if select.op == "SelectV2" else ():
                if add.op == "AddV2" and add.inputs[0] == select.inputs[2]:
                    for user, at in self._behind(add, 1, ("StridedSlice",)):
                        self._patch(user, at, {before: rows})

    def _check_rows(self, change: SiteChange, name: str, before: int, rows: int) -> None:
        """A table with rows to spare may keep its size. One that was rounded up may be again."""
        old, new = (x.size + self._buckets[change] for x in (change.old, change.new))
        spare = before - old
        is_roomy = spare > 1 or rows == change.new.max_tokens or (spare > 0 and rows == before)
        if rows - new != spare and not (is_roomy and rows >= new):
            what = "bins" if change.new.is_bins else "ids"
            had = f"and {before} rows for {old} in the template"
            cause = f"has {new} {what} in the checkpoint, but {name!r} has {rows} rows there, {had}"
            raise refusal(change.old, cause, _SAME_MOMENT)

    def _reshape(self, step: FlowStep) -> None:
        if not (resize := self.shapes.resized.get(step.inputs[0])) or not resize.changes:
            return
        options = grouped(zip(*resize, strict=True))
        sizes = {a: b for a, b in resize.changes if b is not None and set(options[a]) == {b}}
        for user, at in self._behind(step, 1, ("Pack",)):
            content = self._flow.constant(user.inputs[at])
            for size in () if content is None else content.ravel().tolist():
                if size > 1 and size not in sizes and set(options[size]) != {size}:
                    raise self._built_in(resize.changes[0][0], step)
            self._patch(user, at, sizes, _FEW)

    def _explain(self, key: str, resize: Resize) -> None:
        """A variable changes size only as a vocabulary does, give or take its special tokens."""
        for old, new in resize.changes:
            if (old, new) not in self._explained and not any(
                new == old + change.growth and len(change.old.tokens) <= old <= change.old.size + 2
                for change in self._changes
            ):
                near = self._nearest(old)
                raise refusal(
                    near.old,
                    f"goes from {near.old.size} to {near.new.size} ids, which does not explain "
                    f"why {self._flow.side.names[key]!r} goes from {old} to {new}",
                    f"{_SAME_MOMENT} If the model's code has changed, export the template again.",
                )

    def _prove(self, step: FlowStep) -> None:
        resized = [self.shapes.resized[x] for x in step.inputs if x in self.shapes.resized]
        is_served = step.function in self._flow.served
        if resized and is_served and (found := self.shapes.disagreement(step)):
            change = self._nearest(found[0])
            cause = f"has {change.new.size} ids in the checkpoint, but in {step.node.name!r}"
            raise refusal(
                change.old, f"{cause} the sizes {found[1]} and {found[2]} meet", _SAME_MOMENT
            )
        if resized and (lost := self.shapes.lost_size(step)):
            raise self._built_in(lost, step)
        sizes = {old for resize in resized for old, new in resize.changes if new}
        near = sizes.copy() if step.op in GATHERS else set()
        growing = {c for value in step.inputs for c in self._ids.get(value, ()) if c.growth}
        for limit in (step.attrs.get(name, -1) for name in _LIMITS):
            for change in growing:
                if limit == change.old.size or 0 < limit < change.new.size:
                    raise self._built_in(change.old.size, step)
        if step.op in (*_ARITHMETIC, *_BOUNDS, *_COMPARISONS):
            near |= {size for c in growing for size in (len(c.old.tokens), c.old.size)}
        sizes |= {size + step for size in near for step in (-1, 0, 1)}
        for content in self._constants(step) if sizes else ():
            numbers = content.ravel().tolist() if content.size <= _FEW else []
            lengths = content.shape[-1:] if near else ()
            for number in (*numbers, *lengths):
                if number in sizes and number > 2:
                    raise self._built_in(number, step)

    def _constants(self, step: FlowStep) -> Iterator[Array]:
        """Those that reach a step as they were, and not as an axis."""
        signature = self._flow.meta.library.signature(step.op)
        has_axis = bool(signature and signature.inputs and signature.inputs[-1].name in _AXES)
        for position in range(len(step.inputs) - has_axis):
            value = step.inputs[position]
            if (value not in self._ids and value not in self.shapes.resized) or step.op in GATHERS:
                for user, at in self._behind(step, position, tuple(_PASSING)):
                    if (user.output(), at) not in self._edits.operands and user.op != "Cast":
                        found = map(self._flow.constant, self._flow.origins(user.inputs[at]))
                        yield from (x for x in found if x is not None and x.dtype.kind in "if")

    def _nearest(self, size: float) -> SiteChange:
        growing = [change for change in self._changes if change.growth] or self._changes
        return min(growing, key=lambda change: abs(change.old.size - size))

    def _built_in(self, size: float, step: FlowStep) -> MismatchError:
        near = self._nearest(size)
        return refusal(
            near.old,
            f"goes from {near.old.size} to {near.new.size} ids, but its size is built into "
            f"{step.node.name!r} ({step.op}) in a way that savedflow cannot prove safe to change",
            f"{EXPORT_AGAIN} Or let the model read the size at run time.",
        )
