"""The variables and tables of a loaded model, as values."""

from collections.abc import Mapping

from savedflow.engine.runtime.cells import TableCell, VariableCell, value_of, with_rows
from savedflow.engine.runtime.executor import Executor
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.tensors.deferred import DeferredTensor
from savedflow.serializer.snapshot import ArrayTensor, Tensor
from savedflow.transforms.translation.values import RANDOM, UntranslatableError, Value

_LARGEST_SETTING = 8  # items; so short a variable of integers may be an axis or a shape


def _place(array: Array | DeferredTensor) -> object:
    if isinstance(array, DeferredTensor):
        return array
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype


def is_seed(held: object) -> bool:
    """Keras's recurrent layers advance their seeds even in inference, for masks that go unused.

    No output may depend on a seed, so such a write can be left out.
    """
    return isinstance(held, VariableCell) and "seed_generator_state" in held.name


class ModelState:
    """A variable that holds the array read from a stored tensor becomes that tensor again.

    So the translation keeps none of the loaded weights, and they stream when it is written.
    """

    def __init__(
        self,
        executor: Executor,
        read: Mapping[str, ArrayTensor] | None = None,
        stored: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.executor, self._stored = executor, stored or {}
        self._keys = {_place(value_of(tensor)): key for key, tensor in (read or {}).items()}
        self.tables: list[tuple[TableCell, Value]] = []  # each with what is looked up in it
        self._values: dict[VariableCell, Value] = {}

    def read(self, cell: VariableCell) -> Value:
        if is_seed(cell):
            raise UntranslatableError(RANDOM)
        if not cell.initialized:
            raise UntranslatableError(f"the variable {cell.name!r} has no value")
        if cell not in self._values:
            array = cell.peek()
            value = self._values[cell] = Value(cell.dtype, array.shape)
            if cell.dtype is DType.string or (value.kind != "f" and array.size <= _LARGEST_SETTING):
                value.sketch = with_rows(array)
            elif key := self._keys.get(_place(array)):
                value.weight = key, self._stored[key]
            else:
                value.weight = cell.name, ArrayTensor(with_rows(array), cell.dtype)
        return self._values[cell]
