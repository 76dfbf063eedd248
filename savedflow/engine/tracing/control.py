"""``cond``, ``while_loop`` and ``scan``, which take what their namesakes in ``jax.lax`` take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.engine.tracing import dims
from savedflow.engine.tracing.blame import refusal
from savedflow.engine.tracing.builder import GraphBuilder, GraphValue, active, is_tracing, shapes_of
from savedflow.engine.tracing.engine import op, ops, read, result_type, tensor, vector
from savedflow.engine.tracing.session import Session
from savedflow.engine.tracing.tracer import Tracer, is_weak
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.ir import FunctionRef
from savedflow.serializer.graph.specs import fits

_ABSENT = object()


def _leaves(structure: Any) -> list[Any]:
    return [leaf for leaf in nesting.flatten(structure) if leaf is not None]


def _map(change: Callable[[Any], Any], structure: Any) -> Any:
    return nesting.map_leaves(lambda leaf: None if leaf is None else change(leaf), structure)


def _pack(structure: Any, items: Sequence[Any]) -> Any:
    remaining = iter(items)
    return _map(lambda _: next(remaining), structure)


def _own_copy(leaf: Any) -> Any:
    """Bodies get values, not the caller's arrays, so a change in place stays inside."""
    leaf = read(leaf)
    is_array = isinstance(leaf, np.ndarray | Tracer) and not is_weak(leaf)
    return leaf.copy() if is_array else leaf


def _traced(leaf: Any) -> Tracer:
    return Tracer(tensor(leaf).value, weak=is_weak(leaf) and not isinstance(leaf, bool))


def _invalid(message: str) -> Exception:
    return refusal(message) if is_tracing() else InvalidArgumentError(message)


def _truth(pred: Any, what: str) -> Any:
    pred = tensor(pred) if is_tracing() else np.asarray(read(pred))
    if pred.ndim or pred.dtype == object:
        raise _invalid(
            f"{what} must be a single truth value, not an array of {pred.ndim} axes. "
            "Reduce it with .any() or .all(), or use np.where."
        )
    return pred.astype(bool)


def _common(first: Any, second: Any, what: str) -> list[Tracer]:
    """The type of each leaf that is one of two, as a tracer of no graph. Python numbers adapt."""
    outlines = [[(path, x is None) for path, x in nesting.leaves(s)] for s in (first, second)]
    if outlines[0] != outlines[1]:
        raise refusal(f"{what} must have one structure, but are {first} and {second}.")
    common = []
    for a, b in zip(_leaves(first), _leaves(second), strict=True):
        dtype = result_type(a, b)
        if any(x.dtype != dtype and not x.weak for x in (a, b)) or not fits(
            a.spec.shape, b.spec.shape
        ):
            raise refusal(
                f"{what} must have one type and shape, but are {a.spec} and {b.spec}. "
                "Make them agree with astype, reshape or np.broadcast_to."
            )
        kind = a.value.type if a.dtype == dtype else b.value.type
        value = GraphValue(kind, dims.either(a.value.dims, b.value.dims))
        common.append(Tracer(value, weak=a.weak and b.weak))
    return common


def _returns(graph: GraphBuilder, results: Any, types: Sequence[Tracer]) -> list[GraphValue]:
    with graph.recording():
        pairs = zip(_leaves(results), types, strict=True)
        return graph.returns([tensor(x, common.value.type).value for x, common in pairs])


def _borrowed(graphs: Sequence[GraphBuilder]) -> list[GraphValue]:
    """The outer values that any of ``graphs`` uses, which TensorFlow hands to all of them."""
    outer = {output: value for graph in graphs for output, (value, _) in graph.borrowed.items()}
    return list(outer.values())


def _define(
    graph: GraphBuilder, name: str, inputs: Sequence[GraphValue], returns: Sequence[GraphValue]
) -> FunctionRef:
    function = graph.finish(name, [graph.local(value) for value in inputs], returns)
    active().callees.update({**graph.callees, function.name: function})
    return FunctionRef(function.name)


def _op_name(stateful: str, graphs: Sequence[GraphBuilder]) -> str:
    return stateful if any(graph.effects() for graph in graphs) else f"Stateless{stateful}"


def _with_weakness(results: Sequence[Tracer], types: Sequence[Tracer]) -> list[Tracer]:
    return [Tracer(x.value, weak=common.weak) for x, common in zip(results, types, strict=False)]


def cond(
    pred: Any,
    true_fun: Callable[..., Any],
    false_fun: Callable[..., Any],
    *operands: Any,
    operand: Any = _ABSENT,
) -> Any:
    """``true_fun(*operands)`` if ``pred``, else ``false_fun(*operands)``. Only one of them runs.

    Both must return the same structure, types and shapes.
    """
    if operand is not _ABSENT:
        if operands:
            raise _invalid("cond takes its operands by position or one as operand=, not both.")
        operands = (operand,)
    pred = _truth(pred, "The predicate of cond")
    if not is_tracing():
        return _map(_own_copy, (true_fun if pred else false_fun)(*_map(_own_copy, operands)))
    operands = _map(lambda x: tensor(x) if isinstance(x, np.ndarray) else read(x), operands)
    graphs = [GraphBuilder(active().session, active()) for _ in range(2)]
    results = []
    for graph, branch in zip(graphs, (true_fun, false_fun), strict=True):
        with graph.recording():
            results.append(_map(_traced, branch(*_map(_own_copy, operands))))
    types = _common(results[0], results[1], "The results of cond's branches")
    returns = [
        _returns(graph, result, types) for graph, result in zip(graphs, results, strict=True)
    ]
    outer = _borrowed(graphs)
    outputs = ops(
        _op_name("If", graphs),
        pred,
        [Tracer(value) for value in outer],
        shapes=[x.value.dims for x in types],
        Tout=tuple(x.value.type for x in types),
        then_branch=_define(graphs[0], "cond_true", outer, returns[0]),
        else_branch=_define(graphs[1], "cond_false", outer, returns[1]),
        output_shapes=shapes_of([x.value for x in types]),
    )
    return _pack(results[0], _with_weakness(outputs, types))


@dataclass(frozen=True)
class _LoopPart:
    """The condition or body of a loop, traced.

    TensorFlow's gradient expects a loop to carry a step count and a limit before anything else.
    """

    graph: GraphBuilder
    inputs: list[GraphValue]
    result: Any

    @classmethod
    def of(cls, part: Callable[[Any, Any], Any], init: Any, types: Sequence[Tracer]) -> "_LoopPart":
        graph = GraphBuilder(active().session, active())
        counters = [graph.argument(name, DType.int32, ()) for name in ("step", "limit")]
        carried = [graph.argument("carry", x.value.type, x.value.dims) for x in types]
        carry = _pack(init, _with_weakness([Tracer(value) for value in carried], types))
        with graph.recording():
            result = _map(_traced, part(Tracer(counters[0]), carry))
        return cls(graph, [*counters, *carried], result)


def _assumptions(types: Sequence[Tracer], init: Sequence[Tracer]) -> list[Any]:
    """Each carry's type, and which of its axes are taken to keep their first length."""
    return [
        (
            x.spec,
            x.weak,
            [a == b for a, b in zip(x.value.dims or (), i.value.dims or (), strict=False)],
        )
        for x, i in zip(types, init, strict=True)
    ]


def _loop(
    test: Callable[[Any, Any], Any], advance: Callable[[Any, Any], Any], init: Any, limit: Any = -1
) -> Any:
    """Emit a ``While``. The body is traced again until the carry's types stop widening."""
    init = _map(_traced, init)
    types = _leaves(init)
    while True:
        body = _LoopPart.of(advance, init, types)
        wider = _common(_pack(init, types), body.result, "The carry before and after a step")
        if _assumptions(wider, _leaves(init)) == _assumptions(types, _leaves(init)):
            break
        types = wider
    condition = _LoopPart.of(test, init, types)
    verdict = condition.graph.returns([condition.result.value])
    with body.graph.recording():
        step = Tracer(body.inputs[0]) + 1
    returns = body.graph.returns([step.value, body.inputs[1]])
    returns += _returns(body.graph, body.result, types)
    outer = _borrowed([condition.graph, body.graph])
    returns += [body.graph.local(value) for value in outer]
    carried = [*body.inputs[:2], *(x.value for x in types), *outer]
    start = [tensor(x, common.value.type) for x, common in zip(_leaves(init), types, strict=True)]
    outputs = ops(
        _op_name("While", [condition.graph, body.graph]),
        [np.int32(0), tensor(limit, np.int32), *start, *map(Tracer, outer)],
        shapes=[value.dims for value in carried],
        cond=_define(condition.graph, "while_cond", [*condition.inputs, *outer], verdict),
        body=_define(body.graph, "while_body", [*body.inputs, *outer], returns),
        output_shapes=shapes_of(carried),
    )
    return _pack(init, _with_weakness(outputs[2:], types))


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Replace the value with ``body_fun(value)`` for as long as ``cond_fun(value)`` holds.

    The value may be a nest, and must keep its structure, types and shapes.
    """

    def holds(value: Any) -> Any:
        return _truth(cond_fun(value), "The result of cond_fun")

    if is_tracing():
        return _loop(lambda _, value: holds(value), lambda _, value: body_fun(value), init_val)
    value = _map(_own_copy, init_val)
    while holds(value):
        value = _map(_own_copy, body_fun(value))
    return value


def _step(f: Callable[[Any, Any], Any], carry: Any, x: Any) -> Any:
    result = f(carry, x)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise _invalid("scan's function must return a pair (carry, y). Use None for no y.")
    return result


def _length(xs: Any, length: Any) -> Any:
    if any(x.ndim == 0 for x in _leaves(xs)):
        raise _invalid("scan needs arrays with an axis to loop over, but xs holds a scalar.")
    lengths = [x.shape[0] for x in _leaves(xs)] + ([] if length is None else [length])
    fixed = sorted({int(n) for n in lengths if not isinstance(n, Tracer)})
    if not lengths or len(fixed) > 1 or min(fixed, default=0) < 0:
        raise _invalid(f"scan needs one length, from xs or length=, but got {fixed or 'none'}.")
    return fixed[0] if fixed else lengths[0]


def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: Any = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run ``carry, y = f(carry, x)`` along the first axis of ``xs``; give the carry and all ``y``.

    ``init``, ``xs`` and ``y`` may be nests or ``None``. ``unroll`` changes nothing.
    """
    xs = _map(tensor if is_tracing() else lambda x: np.asarray(read(x)), xs)
    length = _length(xs, length)
    if is_tracing():
        return _traced_scan(f, init, xs, length, reverse)
    carry, ys = _map(_own_copy, init), []
    if length == 0:  # only a trace can tell what f would have returned
        with GraphBuilder(Session()).recording():
            empty = _traced_scan(f, init, _map(tensor, xs), 0, reverse)[1]
        return carry, _map(lambda y: np.empty([n or 0 for n in y.spec.shape], y.dtype), empty)
    for i in range(length)[:: -1 if reverse else 1]:
        x = _pack(xs, [_own_copy(column[i]) for column in _leaves(xs)])
        carry, y = _map(_own_copy, _step(f, carry, x))
        ys.append(y)
    columns = zip(*map(_leaves, ys[::-1] if reverse else ys), strict=True)
    return carry, _pack(ys[0], [_stacked(column) for column in columns])


def _stacked(items: Sequence[Any]) -> Any:
    """A carry may start as a Python number, which adapts to the type of the later ones."""
    if isinstance(items[0], bytes):
        return np.array(items, object)
    kinds = {item if is_weak(item) else np.asarray(item).dtype for item in items}
    return np.stack(items).astype(np.result_type(*kinds), copy=False)


def _element_shape(shape: Sequence[Any]) -> Any:
    return vector([n if isinstance(n, int) else -1 for n in shape])


def _item(items: Tracer, i: Any, like: Tracer) -> Any:
    shape = like.dims[1:]
    hint = _element_shape(shape)
    return op("TensorListGetItem", items, i, hint, shape=shape, element_dtype=like.value.type)


def _traced_scan(
    f: Callable[[Any, Any], Any], init: Any, xs: Any, length: Any, reverse: bool
) -> tuple[Any, Any]:
    """Rows go in and out through tensor lists, which keeps the gradient linear in the length."""
    count = tensor(length, np.int32)
    sources = []
    for x in _leaves(xs):
        if x.dims[0] != (length if isinstance(length, int) else (length.factors or [None])[0]):
            x = x.reshape(length, *x.shape[1:])  # fails when run if the lengths differ
        sources.append((op("TensorListFromTensor", x, _element_shape(x.dims[1:]), shape=()), x))
    y: Any = None

    def advance(step: Any, state: Any) -> Any:
        nonlocal y
        i = count - 1 - step if reverse else step
        carry, y = _step(f, state[0], _pack(xs, [_item(items, i, x) for items, x in sources]))
        y = _map(tensor, y)
        return carry, [
            op("TensorListSetItem", items, i, row, shape=())
            for items, row in zip(state[1], _leaves(y), strict=False)
        ]

    # The lists for y can be made only once its types are known, which a discarded loop tells.
    with GraphBuilder(active().session, active()).recording():
        _loop(lambda step, _: step < count, advance, (init, []))
    lists = [
        op(
            "TensorListReserve",
            _element_shape(row.dims),
            count,
            shape=(),
            element_dtype=row.spec.type,
        )
        for row in _leaves(y)
    ]
    carry, lists = _loop(lambda step, _: step < count, advance, (init, lists), count)
    sizes = {
        dim: size
        for x in _leaves(_map(tensor, (xs, init)))
        if x.value.dims is not None
        for dim, size in zip(x.dims, x.shape, strict=True)
    }
    rows = zip(lists, _leaves(y), strict=True)
    return carry, _pack(y, [_stack(items, length, row, sizes) for items, row in rows])


def _stack(items: Tracer, length: Any, row: Tracer, sizes: Mapping[dims.Dim, Any]) -> Any:
    """An empty list needs its rows' whole shape: the ``sizes`` seen outside the loop, else 0."""
    shape = [dim if isinstance(dim, int) else sizes.get(dim) for dim in row.dims]
    unknown = np.where(length == 0, 0, -1)[()]
    hint = vector([unknown if size is None else size for size in shape])
    return op("TensorListStack", items, hint, shape=(length, *shape), element_dtype=row.spec.type)
