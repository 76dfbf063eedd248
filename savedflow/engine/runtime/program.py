"""A compiled function: a flat list of steps over numbered slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from savedflow.engine.runtime.registry import Run
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import (
    ConflictError,
    CorruptModelError,
    ExecutionError,
    MissingExtraError,
    SavedflowError,
    StorageError,
    UnsupportedError,
)
from savedflow.serializer.graph.ir import Node


@dataclass(eq=False, slots=True)
class StaticValue:
    """What is known about a tensor before anything runs.

    Attributes:
        constant: Its content, if that is the same in every call.
        settled: Nothing will write to it, as nothing writes to the array that a variable holds.
        reference: It may be a TF1 variable itself, which is read when its value is needed.
        mortal: It may be dead, on the untaken side of a ``Switch``.
    """

    constant: Array | None = None
    settled: bool = False
    reference: bool = False
    mortal: bool = False


@dataclass(eq=False, slots=True)
class ProgramStep:
    """``required`` steps run even if nothing uses their outputs."""

    node: Node
    function: str
    run: Run
    inputs: list[StaticValue]
    outputs: list[StaticValue]
    required: bool = False


class NodeError(ExecutionError):
    """A failure that names its node already."""

    @property
    def where(self) -> str:
        """The node alone. The cause may quote the values that it was given."""
        return str(self).partition(" failed: ")[0].removeprefix("The ")


def blame(error: Exception, node: Node, function: str) -> SavedflowError:
    """``error`` as one of ours, naming the node that raised it."""
    kept = (ConflictError, CorruptModelError, MissingExtraError, StorageError, UnsupportedError)
    kind = type(error) if isinstance(error, kept) else NodeError
    cause = str(error) if isinstance(error, SavedflowError | ValueError) else repr(error)
    return kind(f"The node {node.name!r} ({node.op}) in {function!r} failed: {cause}")


def _getter(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class Program:
    """Holds no state of a call, so that any number of threads can run it."""

    def __init__(
        self,
        inputs: Sequence[StaticValue],
        steps: Sequence[ProgramStep],
        outputs: Sequence[StaticValue],
    ) -> None:
        made = [*inputs, *(value for step in steps for value in step.outputs)]
        used = [*outputs, *(value for step in steps for value in step.inputs)]
        slots = {value: slot for slot, value in enumerate(dict.fromkeys(made + used))}
        self._blank = [value.constant for value in slots][len(inputs) :]
        self._arity, self._results = len(inputs), [slots[value] for value in outputs]
        self._program = []
        needed_later = set(outputs)
        for step in reversed(steps):
            spent = {*step.inputs, *step.outputs} - needed_later
            needed_later |= spent
            first = slots[step.outputs[0]] if step.outputs else 0
            self._program.append(
                (
                    step.run,
                    _getter([slots[value] for value in step.inputs]),
                    slice(first, first + len(step.outputs)),
                    [slots[value] for value in spent if value.constant is None],
                    step,
                )
            )
        self._program.reverse()

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        if len(inputs) != self._arity:
            raise ValueError(f"the function takes {self._arity} inputs, but got {len(inputs)}")
        values = [*inputs, *self._blank]
        size = len(values)
        for run, take, made, spent, step in self._program:
            try:
                values[made] = run(*take(values))
                if len(values) != size:
                    raise ValueError(f"it gave another number of outputs than {len(step.outputs)}")
            except (NodeError, MissingExtraError):  # which node needs an extra does not matter
                raise
            except Exception as error:
                raise blame(error, step.node, step.function) from error
            for slot in spent:
                values[slot] = None
        return [values[slot] for slot in self._results]
