"""The parts of a loaded model that belong to the process which loaded it."""

from typing import NoReturn, Self

from savedflow.serializer.errors import UnsupportedError


class NotCopyableError(UnsupportedError, TypeError):
    """A ``TypeError`` too, which is how ``pickle`` and ``copy`` refuse."""


class NotCopyable:
    """A shallow copy works, and shares all its state."""

    def __reduce__(self) -> NoReturn:
        raise NotCopyableError(
            "A loaded model, with its signatures and functions, cannot be pickled or deep-copied. "
            "For a copy, or in another process, pass its location and call savedflow.load again. "
            "If you have changed its variables, savedflow.save it first."
        )

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
