"""Branches and loops. Each value that passes through one has a lane, which is dropped if unused."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.values import (
    GAP,
    Block,
    ListValue,
    Scope,
    UntranslatableError,
    Value,
    common_shape,
)


def _vague(value: Value) -> Value:
    """Stands in for a gap that ``value`` meets, so that the search for other gaps can go on."""
    if isinstance(held := value.held, ListValue):
        shape = held.shape and (None,) * len(held.shape)
        return replace(held, slots=_vague(held.slots), shape=shape, is_blank=False).value()
    return replace(value, shape=value.shape and (None,) * len(value.shape))


def _unless_gap(g: Builder, result: Value, *sources: Value) -> Value:
    """Nothing may be concluded from a stand-in: an output could become a wrong constant."""
    if not any(source.is_gap for source in sources):
        return result
    return g.record(GAP, result.parts, {}, [Value(result.dtype, None, held=GAP)]).outputs[0]


def _either(one: Value, other: Value) -> Value:
    """A new value, about which is known what holds for both."""
    if one.is_gap or other.is_gap:
        one, other = (other, _vague(other)) if one.is_gap else (one, _vague(one))
    if one.is_gap:
        return Value(one.dtype, None, held=GAP)
    if isinstance(one.held, ListValue) and isinstance(other.held, ListValue):
        a, b = one.held, other.held
        shapes = [each.shape for each in (a, b) if not each.is_blank] or [a.shape]
        log, slots = _either(a.log, b.log), _either(a.slots, b.slots)
        shape, is_blank = common_shape(shapes[0], shapes[-1]), a.is_blank and b.is_blank
        return replace(a, log=log, slots=slots, shape=shape, is_blank=is_blank, rows=None).value()
    if one.held is not None or other.held is not None:
        raise UntranslatableError("only a run can tell which variable or table it uses")
    return Value(one.dtype, common_shape(one.shape, other.shape), is_sequence=one.is_sequence)


def _lanes(result: Value, *others: Value) -> list[tuple[Value, ...]]:
    count = len(result.parts)
    columns = [[value] * count if value.is_gap else value.parts for value in (result, *others)]
    return list(zip(*columns, strict=True))


def _known(value: Value) -> object:
    held = value.held
    lists = (held.shape, held.is_blank) if isinstance(held, ListValue) else None
    return [part.shape for part in value.parts], lists


def _record(
    g: Builder, op: str, inputs: list[Value | None], lanes: list[tuple[Value, ...]], **blocks: Block
) -> None:
    g.record(op, inputs, dict(blocks), [lane[0] for lane in lanes]).lanes = lanes
    for lane in lanes:
        lane[0].lane = lane
        if op == "Loop":
            lane[2].lane = lane


def choose(g: Builder, condition: Value, then: Block, otherwise: Block) -> list[Value]:
    """The outputs of one block or the other."""
    results, lanes = [], []
    for one, other in zip(then.outputs, otherwise.outputs, strict=True):
        results.append(one if one is other else _either(one, other))
        lanes += [] if one is other else _lanes(results[-1], one, other)
    blocks = {"then_branch": Block(then.scope), "else_branch": Block(otherwise.scope)}
    _record(g, "If", [condition], lanes, **blocks)
    return list(map(partial(_unless_gap, g), results, then.outputs, otherwise.outputs))


def branch(
    g: Builder,
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> list[Value]:
    if condition.constant is not None:
        return list(then() if condition.constant else otherwise())
    blocks = []
    for build in (then, otherwise):
        with g.inside(Scope(g.scope)) as scope:
            blocks.append(Block(scope, [], list(build())))
    return choose(g, condition, *blocks)


def loop(
    g: Builder,
    initial: Sequence[Value],
    test: Callable[[Sequence[Value]], Value],
    step: Callable[[Sequence[Value]], Sequence[Value]],
) -> list[Value]:
    """The body is translated again until what it assumes of its inputs holds for its outputs.

    At first it assumes that none changes, so weights and constants stay outside the loop.
    """
    given, carried = list(initial), set[int]()
    while True:
        with g.inside(Scope(g.scope)) as scope:
            made = step(given)
            changing = carried | {n for n, value in enumerate(made) if value is not given[n]}
            wider = {n: _either(given[n], made[n]) for n in changing}
            if changing == carried and all(_known(wider[n]) == _known(given[n]) for n in carried):
                again = test(made)
                break
        given, carried = [wider.get(n, value) for n, value in enumerate(given)], changing
    results = [wider.get(n, value) for n, value in enumerate(given)]
    lanes = [x for n in sorted(carried) for x in _lanes(results[n], initial[n], given[n], made[n])]
    body = Block(scope, [Value(DType.int64, ()), Value(DType.bool, ())], [again])
    _record(g, "Loop", [None, test(initial)], lanes, body=body)
    return list(map(partial(_unless_gap, g), results, initial, made))


def repeat(
    g: Builder, count: Value, initial: Value, step: Callable[[Value, Value], Value]
) -> Value:
    """``initial`` after ``step(index, value)`` for each index below ``count``."""
    return loop(
        g,
        [g.constant(0), initial],
        lambda values: g.op("Less", values[0], count),
        lambda values: [g.op("Add", values[0], 1), step(*values)],
    )[1]
