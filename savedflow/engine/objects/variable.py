"""An array that is saved with the checkpoint and can change between calls."""

import weakref
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from savedflow.engine.runtime.cells import VariableCell, handle
from savedflow.engine.tracing import state
from savedflow.engine.tracing.arraylike import ArrayLike, unwrap
from savedflow.engine.tracing.session import HANDLE, Capture
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.tensors import to_array

# A trace knows only the cell of a variable that it captures.
_owners: "weakref.WeakValueDictionary[int, Variable]" = weakref.WeakValueDictionary()


class Variable(ArrayLike):
    """Behaves like an array of fixed shape and dtype, in plain and in traced code.

    ``value`` is copied. ``trainable`` says whether TensorFlow takes gradients for it.
    """

    def __init__(
        self,
        value: Any,
        dtype: DType | npt.DTypeLike | None = None,
        *,
        trainable: bool = True,
        name: str = "Variable",
    ) -> None:
        state.require_eager("Creating a Variable")
        wanted = None if dtype is None else DType.of(dtype)
        array = to_array(value, wanted, f"The value of the variable {name!r}")
        cell = VariableCell(wanted or DType.of(array.dtype), array.shape, name, array.copy())
        self.__setstate__({"cell": cell, "trainable": trainable})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.cell: VariableCell = attributes["cell"]
        self.trainable: bool = attributes["trainable"]
        vars(self).update(attributes)
        _owners.setdefault(id(self.cell), self)

    @classmethod
    def of(cls, cell: VariableCell, *, trainable: bool = False) -> "Variable":
        """The variable that holds ``cell``, or a new one if there is none."""
        variable = _owners.get(id(cell))
        if variable is None:
            variable = cls.__new__(cls)
            variable.__setstate__({"cell": cell, "trainable": trainable})
        return variable

    def __copy__(self) -> "Variable":
        return Variable(self.cell.read(), self.cell.dtype, trainable=self.trainable, name=self.name)

    def __repr__(self) -> str:
        return f"<Variable {self.name!r} {self.cell.dtype} {self.shape}>"

    @property
    def name(self) -> str:
        return self.cell.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.cell.dtype.numpy

    @property
    def shape(self) -> Any:
        return self.cell.peek().shape if self.cell.initialized else self.cell.shape

    def read_value(self) -> Any:
        return state.read(self.cell)

    def captured(self) -> tuple[Capture, Array]:
        return Capture(self.cell, HANDLE), handle(self.cell)

    def numpy(self) -> Array:
        """A copy of the current value."""
        state.require_eager("Variable.numpy()")
        return self.cell.read().copy()

    def assign(self, value: Any) -> Self:
        state.assign(self.cell, value)
        return self

    def assign_add(self, value: Any) -> Self:
        state.assign_add(self.cell, value)
        return self

    def assign_sub(self, value: Any) -> Self:
        return self.assign(self - value)

    def __setitem__(self, key: Any, value: Any) -> None:
        changed = self.copy()
        changed[unwrap(key)] = unwrap(value)
        self.assign(changed)

    def __iadd__(self, value: Any) -> Self:
        return self.assign(self + value)

    def __isub__(self, value: Any) -> Self:
        return self.assign_sub(value)

    def __imul__(self, value: Any) -> Self:
        return self.assign(self * value)

    def __itruediv__(self, value: Any) -> Self:
        return self.assign(self / value)
