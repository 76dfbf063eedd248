"""Signatures as they are called: dense tensors by keyword in, a dict out."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from savedflow.engine.objects.arguments import convert
from savedflow.engine.objects.copying import NotCopyable
from savedflow.engine.runtime.executor import Executor
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.graph.ir import Function
from savedflow.serializer.graph.specs import TensorSpec


class Closure(NamedTuple):
    """A signature's function, what it takes after the inputs, and its results' names in order."""

    executor: Executor
    function: Function
    captured: Sequence[Array]
    returned: Sequence[str]


class LoadedSignature(NotCopyable, abc.ABC):
    """Takes its inputs by keyword, and a lone one also by position.

    Attributes:
        defaults: The values of the inputs that may be left out.
    """

    def __init__(self, name: str, defaults: Mapping[str, Any], positional: int = 0) -> None:
        self.name, self.defaults, self._positional = name, defaults, positional

    @property
    @abc.abstractmethod
    def inputs(self) -> Mapping[str, TensorSpec]:
        """What each keyword takes."""

    @property
    @abc.abstractmethod
    def outputs(self) -> Any:
        """The spec of each output, by name."""

    @abc.abstractmethod
    def _run(self, tensors: Sequence[Any]) -> Any:
        """The outputs, for one tensor for each of ``inputs``."""

    def __repr__(self) -> str:
        return f"<Signature {self.name!r}: {self._expected()}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs = self.inputs
        required = [name for name in inputs if name not in self.defaults]
        by_position = list(inputs)[: self._positional] or (required or list(inputs))
        if len(args) > (self._positional or len(by_position) == 1):
            raise self._refuse(f"got {len(args)} by position. Pass them by keyword")
        given = dict(zip(by_position, args, strict=False))
        if twice := given.keys() & kwargs.keys():
            raise self._refuse(f"got {min(twice)!r} both by position and by keyword")
        given = {**self.defaults, **given, **kwargs}
        if given.keys() != inputs.keys():
            unknown, absent = given.keys() - inputs.keys(), inputs.keys() - given.keys()
            problems = [f"got the unknown {name!r}" for name in sorted(unknown)]
            problems += [f"{name!r} is missing" for name in sorted(absent)]
            raise self._refuse(" and ".join(problems))
        return self._run(
            [
                convert(spec, given[name], f"The input {name!r} of {self.name!r}")[0]
                for name, spec in inputs.items()
            ]
        )

    def _expected(self) -> str:
        return ", ".join(f"{name} ({spec})" for name, spec in self.inputs.items()) or "no inputs"

    def _refuse(self, problem: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self.name!r} takes {self._expected()}, but {problem}.")


class UnknownSignatureError(InvalidArgumentError, KeyError):
    """A ``KeyError`` too, as a mapping must raise."""

    def __str__(self) -> str:
        return str(self.args[0])


class Signatures(Mapping[str, Any]):
    """A loaded model's signatures by key. Read-only: give others to ``save(signatures=...)``."""

    def __init__(self, signatures: Mapping[str, Any]) -> None:
        self._signatures = signatures

    def __getitem__(self, key: str) -> Any:
        if key not in self._signatures:
            raise UnknownSignatureError(
                f"The model has no signature {key!r}. It has: {', '.join(self) or 'none'}."
            )
        return self._signatures[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __repr__(self) -> str:
        return f"Signatures({list(self)})"
