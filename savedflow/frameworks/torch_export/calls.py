"""How a module is called: from the user's examples to named inputs, and to named outputs."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from savedflow.frameworks.torch_values import is_array, map_inputs, named_inputs, named_outputs
from savedflow.serializer.errors import InvalidArgumentError, TracingError

_FORMS = (
    "Give `examples` as a batch of inputs: a tensor, a tuple of arguments or a dict of them by "
    "name. With `savedflow export`, the factory returns the pair (module, examples)."
)


class Examples:
    """Batches of inputs. Arguments that are no tensors are fixed in the graph.

    Attributes:
        batches: Each example's tensors, by input name.
    """

    def __init__(self, model: Any, given: Any) -> None:
        if given is None:
            raise InvalidArgumentError(f"A PyTorch module is exported by calling it. {_FORMS}")
        are_several = isinstance(given, list) and all(isinstance(x, tuple | Mapping) for x in given)
        self._signature = inspect.signature(model.forward)
        calls = [self._call(each) for each in (given if are_several and given else [given])]
        self._positional, self._arguments = calls[0]
        self.batches = [_tensors(arguments) for _, arguments in calls]
        forms = [{name: (t.dtype, t.ndim) for name, t in batch.items()} for batch in self.batches]
        if any(form != forms[0] for form in forms):
            raise InvalidArgumentError("The examples differ in their names, types or ranks.")
        if not any(rank for _, rank in forms[0].values()):
            raise InvalidArgumentError(f"The examples hold no batch. {_FORMS}")
        sizes = {name: len(tensor) for name, tensor in self.batches[0].items() if tensor.ndim}
        self._batched = [name for name in sizes if sizes[name] == next(iter(sizes.values()))]

    def _call(self, example: Any) -> tuple[int, dict[str, Any]]:
        """How many arguments go by position, and all of them by name."""
        parameters = self._signature.parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if isinstance(example, Mapping):
            takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
            is_named = takes_any or example.keys() <= self._signature.parameters.keys()
            if is_named or len(example) == 1:
                return int(not is_named), dict(example)
            if not example.keys().isdisjoint(names):
                raise InvalidArgumentError(
                    f"The example has the keys {list(example)}, but forward() takes {names}. Leave "
                    "out the others or, if it takes the whole dict, put that in a tuple."
                )
        values = example if isinstance(example, tuple | list) else [example]
        names += [f"input_{n}" for n in range(len(names), len(values))]
        return len(values), dict(zip(names, values, strict=False))

    def call(self, model: Any, inputs: Sequence[Any]) -> Any:
        given = dict(zip(self.batches[0], inputs, strict=True))
        arguments = list(map_inputs(self._arguments, given.get).items())
        by_position = [value for _, value in arguments[: self._positional]]
        return model(*by_position, **dict(arguments[self._positional :]))

    def free_axes(self, name: str) -> list[int]:
        """The batch, and each axis in which the examples differ."""
        sizes = zip(*(batch[name].shape for batch in self.batches), strict=True)
        is_batched = name in self._batched
        return [n for n, seen in enumerate(sizes) if len(set(seen)) > 1 or (is_batched and not n)]

    def resized(self, batch: Mapping[str, Any], size: int) -> dict[str, Any]:
        """A copy, with its rows repeated or cut to this many."""
        return {
            name: batch[name][torch.arange(size) % len(batch[name])]
            if name in self._batched
            else batch[name].clone()
            for name in self.batches[0]
        }


class Served(torch.nn.Module):  # type: ignore[misc]
    """The module as the graph has it: it takes a list of tensors and gives one."""

    def __init__(self, model: Any, examples: Examples) -> None:
        super().__init__()
        self.model, self._call, self._inputs = model, examples.call, set(examples.batches[0])

    def answers(self, inputs: Sequence[Any]) -> dict[str, Any]:
        outputs = _outputs(self._call(self.model, inputs))
        found = {f"{name}_output" if name in self._inputs else name: x for name, x in outputs}
        if not found:
            raise TracingError(f"{type(self.model).__name__} returns no tensor to serve.")
        return found

    def forward(self, inputs: list[Any]) -> list[Any]:
        """Copies, since a value of the graph has one name, and may be returned twice."""
        return [tensor.clone() for tensor in self.answers(inputs).values()]


def _tensors(arguments: Mapping[str, Any]) -> dict[str, Any]:
    inputs = named_inputs(arguments)
    for name, value in inputs.items():
        if not (is_array(value) or isinstance(value, bool | int | float | str | None)):
            raise InvalidArgumentError(
                f"The example's {name!r} is a {type(value).__name__}, and not a tensor, or a dict, "
                f"tuple or list of tensors. {_FORMS}"
            )
    return {name: _tensor(name, value) for name, value in inputs.items() if is_array(value)}


def _tensor(name: str, value: Any) -> Any:
    tensor = torch.tensor(value.copy()) if isinstance(value, np.ndarray) else value.detach().cpu()
    if not tensor.numel():
        raise InvalidArgumentError(f"The example's {name!r} is empty. {_FORMS}")
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor.clone()


def _outputs(returned: Any) -> Iterator[tuple[str, Any]]:
    for name, value in named_outputs(returned):
        if not isinstance(value, torch.Tensor):
            raise TracingError(
                f"The module returns a {type(value).__name__} as {name!r}, but each output of an "
                "ONNX model is a tensor. Wrap it in a module that returns only tensors."
            )
        yield name, value
