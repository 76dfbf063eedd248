"""The value that stands in for an array while tracing, and sends NumPy's calls to the rules."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from savedflow.engine.runtime.registry import import_families
from savedflow.engine.tracing.arraylike import ArrayLike, unwrap
from savedflow.engine.tracing.blame import refusal
from savedflow.engine.tracing.builder import GraphValue, active
from savedflow.engine.tracing.dims import Axes, known
from savedflow.serializer.errors import NotANumberError, TracingError
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.specs import TensorSpec

PRINTED = "<savedflow traced "

_FAMILIES = "savedflow.engine.tracing.rules"
_PLAIN_ARRAYS = (
    "To size a new array by a traced value, write np.zeros_like(x, shape=(n, 3)) or "
    "np.arange(n, like=x). To index a plain array by one, write np.asarray(table, like=x)[ids], "
    "or make the table a Variable."
)


@dataclass(frozen=True)
class TracingRule:
    """With ``view``, NumPy's result may share the memory of the first argument."""

    lower: Callable[..., Any]
    view: bool


registered: dict[Any, TracingRule] = {}


@functools.cache
def rules() -> Mapping[Any, TracingRule]:
    """Every rule by its NumPy function, or by its name for one of SciPy's ufuncs."""
    import_families(_FAMILIES)
    return registered


@dataclass
class _Memory:
    """Counts the in-place changes to an array and its views."""

    version: int = 0


class Tracer(ArrayLike):
    """An array whose content is known only when the graph runs.

    A ``weak`` one stands for a Python number, such as an unknown dimension, and adapts to the type
    of the array that it meets. ``factors`` are the dimensions that it is the product of.
    """

    def __init__(
        self, value: GraphValue, *, weak: bool = False, factors: Axes | None = None
    ) -> None:
        self._value, self.weak, self.factors = value, weak, factors
        self._memory, self._version = _Memory(), 0
        self._origin: tuple[Tracer, Any, int] | None = None  # indexed, by which key, and when
        self._made_in = value.graph

    @property
    def value(self) -> GraphValue:
        if self._version != self._memory.version:
            raise refusal(
                "This array may share memory with one that was changed in place, which a graph "
                "cannot follow. Take a .copy() before the change, or write a = a + b for a += b."
            )
        return self._value

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.type.numpy

    @property
    def dims(self) -> Axes:
        if self._value.dims is None:
            raise refusal(
                "This needs the number of axes of a traced value, which is unknown. "
                "Give its TensorSpec a shape such as [None, None], or reshape it first."
            )
        return self._value.dims

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(known(self._value.dims), self._value.type)

    def __repr__(self) -> str:
        return f"{PRINTED}{self.spec}>"

    def read_value(self) -> "Tracer":
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    def apply_operator(self, ufunc: np.ufunc, *operands: Any) -> Any:
        """Python numbers give a Python number under an operator, though not under a ufunc."""
        weak = all(map(is_weak, operands))
        if weak and ufunc is np.power and type(operands[1]) is int and operands[1] < 0:
            operands = (operands[0], float(operands[1]))
        result = ufunc(*operands)
        if weak:
            for part in nesting.flatten(result):
                part.weak = part.dtype != bool
            factors = [x.factors if isinstance(x, Tracer) else (x,) for x in operands]
            if ufunc is np.multiply and result.dtype.kind == "i" and None not in factors:
                result.factors = tuple(f for each in factors for f in each or () if f != 1)
        return result

    def apply_in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        if self._value.dims == ():  # NumPy's scalars are immutable
            return self.apply_operator(ufunc, self, other)
        return ufunc(self, other, out=self)

    def __getitem__(self, key: Any) -> Any:
        result = dispatch(operator.getitem, (self, key), {})
        parts = unwrap(key if isinstance(key, tuple) else (key,))
        if result.dims and not any(np.ndim(part) for part in parts):
            result.share(self)
            result._origin = (self, key, self._version)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        # x[key] += y has changed a view of x, and now stores that very view back.
        source, index, version = getattr(value, "_origin", None) or (None, None, None)
        if source is self and index is key and version == self._version:
            self._version = self._memory.version
        self.overwrite(dispatch(operator.setitem, (self, key, value), {}))

    def sort(self, axis: int = -1, **options: Any) -> None:
        self.overwrite(np.sort(self, axis, **options))

    def fill(self, value: Any) -> None:
        self[...] = value

    def share(self, base: "Tracer") -> None:
        self._memory, self._version, self._made_in = base._memory, base._version, base._made_in

    def overwrite(self, new: Any) -> None:
        """Change this array in place, after which its views are of no further use."""
        if self._made_in is not active():
            raise refusal(
                "A branch or loop body cannot change an outer array in place. "
                "Take a .copy(), and return the changed array."
            )
        self._value = new.value
        self._version = self._memory.version = self._memory.version + 1

    def __len__(self) -> int:
        if not self.dims:
            raise TypeError("len() of unsized object")
        if not isinstance(self.dims[0], int):
            raise refusal(
                f"len() and for loops need a fixed length, but this is {self.spec}. "
                "Use x.shape[0] for the length, and sf.scan to loop."
            )
        return self.dims[0]

    def __iter__(self) -> Iterator[Any]:
        return iter([self[i] for i in range(len(self))])

    def __bool__(self) -> NoReturn:
        raise refusal(
            "A Python if, while, and, or or not cannot depend on a traced value. Use np.where or "
            "sf.cond to choose, sf.while_loop to repeat, and & | ~ to combine conditions."
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise refusal(
            "A traced value cannot become a plain array. Use x.astype(...) for np.asarray(x, ...), "
            f"np.stack for np.array([...]), and np.zeros_like(x) to write into. {_PLAIN_ARRAYS}"
        )

    def __hash__(self) -> NoReturn:
        raise refusal(
            "A traced value cannot be looked up in a dict or set. Use sf.LookupTable or np.isin."
        )

    def __round__(self, ndigits: int | None = None) -> Any:
        rounded: Any = np.round(self, ndigits or 0)
        return rounded.astype(np.int64) if ndigits is None else rounded

    def _refuse_number(self) -> NoReturn:
        raise refusal(
            "A traced value cannot become a Python number. Use x.astype(...) for int() and "
            f"float(), NumPy's functions for math's, and sf.scan for range(). {_PLAIN_ARRAYS}",
            NotANumberError,
        )

    __index__ = __int__ = __float__ = __complex__ = _refuse_number

    def __copy__(self) -> Any:
        return np.copy(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return np.copy(self)


def _refuse_attribute(name: str, tracer: Tracer) -> NoReturn:
    raise _untraceable(f"ndarray.{name}")


for _name in ("argpartition", "choose", "flat", "partition", "put", "resize", "tobytes", "view"):
    setattr(Tracer, _name, property(functools.partial(_refuse_attribute, _name)))


def is_weak(x: Any) -> bool:
    return x.weak if isinstance(x, Tracer) else type(x) in (bool, int, float, complex)


def name_of(function: Any) -> str:
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(function.__self__)}.{function.__name__}"
    if function in (operator.getitem, operator.setitem):
        return "Indexing"
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module.replace('numpy', 'np')}.{function.__name__}"


def _untraceable(name: str) -> TracingError:
    return refusal(
        f"{name} cannot be traced. Write it with the functions in docs/reference/tracing.md, "
        "or compute it outside the traced function."
    )


def dispatch(function: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
    """Apply the rule for ``function``, and report what it rejects at the user's line."""
    rule = rules().get(function)
    if rule is None and isinstance(function, np.ufunc):
        rule = rules().get(function.__name__)
    if rule is None:
        raise _untraceable(name_of(function))
    options = {name: unwrap(value) for name, value in kwargs.items()}
    out = options.pop("out", None)
    chosen = options.pop("where", None) if out and isinstance(function, np.ufunc) else None
    try:
        result = rule.lower(*unwrap(args), **options)
        if out is not None:
            return _store(result, kwargs["out"], chosen)
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise refusal(f"{name_of(function)}: {str(error).rstrip('.')}.") from error
    if function in (np.shape, np.size):
        return result
    base = args[0] if rule.view and args and isinstance(args[0], Tracer) else None
    return nesting.map_leaves(lambda part: _new_array(part, base), result)


def _new_array(part: Any, base: Tracer | None) -> Any:
    """A rule may hand back its own argument, where NumPy gives a new array or a view."""
    if not isinstance(part, Tracer):
        return part
    array = Tracer(part.value)
    array._made_in = active()
    if base is not None:
        array.share(base)
    return array


def _store(result: Tracer, out: Any, chosen: Any) -> Tracer:
    (target,) = out if isinstance(out, tuple) else (out,)
    if not isinstance(target, Tracer):
        raise ValueError(
            "a traced value cannot be written into a plain array or a Variable. "
            "Write a = a + b for a += b, leave out out=, or use assign()"
        )
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{result.dtype} cannot be stored in {target.dtype}. Write a = a + b")
    stored = result.astype(target.dtype)
    if chosen is not None:
        stored = np.where(chosen, stored, target)
    target.overwrite(
        stored if stored.dims == target.dims else np.broadcast_to(stored, target.shape)
    )
    return target
