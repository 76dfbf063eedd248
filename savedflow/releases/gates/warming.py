"""Warmup requests that a server takes whatever its ``max_batch_size``: those of one row."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import TransientStorageError
from savedflow.serializer.formats.serving.warmup import MOST_REQUESTS
from savedflow.serializer.graph.signatures import Signature

Outputs: TypeAlias = Mapping[str, list[Array]]  # each output's dense parts
Caller: TypeAlias = Callable[[str, Mapping[str, Array]], Outputs]


class SignatureCall(NamedTuple):
    key: str
    signature: Signature
    inputs: Mapping[str, Array]

    def rows(self, start: int, stop: int) -> "SignatureCall":
        return self._replace(inputs={name: v[start:stop] for name, v in self.inputs.items()})


def warmup_calls(calls: Sequence[SignatureCall], caller: Caller | None) -> Iterator[SignatureCall]:
    """Signatures take turns, and so do the examples of each, so that the limit starves none."""
    by_key: dict[str, list[Iterator[SignatureCall]]] = {}
    for call in calls:
        by_key.setdefault(call.key, []).append(_pieces(call, caller))
    return _in_turn([_in_turn(pieces) for pieces in by_key.values()])


def _in_turn(sources: list[Iterator[SignatureCall]]) -> Iterator[SignatureCall]:
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*sources)))


def _pieces(call: SignatureCall, caller: Caller | None) -> Iterator[SignatureCall]:
    """Each row that runs by itself, or the whole call if it is no batch or none does."""
    count, cut = _batch_size(call), False
    if count > 1 and _answers_each_row(call.rows(0, 2), caller):
        for row in range(min(count, MOST_REQUESTS)):
            if _answers_each_row(piece := call.rows(row, row + 1), caller):
                cut = True
                yield piece
    if not cut:
        yield call


def _batch_size(call: SignatureCall) -> int:
    """The number of rows, or 0 unless the first axis of every input and output is left open."""
    values = [*call.signature.inputs.values(), *call.signature.outputs.values()]
    shapes = [part.spec.shape for value in values for part in value.parts]
    sizes = {len(value) if value.ndim else 0 for value in call.inputs.values()}
    is_open = all(shape is None or shape[:1] == (None,) for shape in shapes)
    return sizes.pop() if is_open and len(sizes) == 1 else 0


def _answers_each_row(call: SignatureCall, caller: Caller | None) -> bool:
    """Whether it runs, and gives one row for each that it got, as a batching server demands."""
    if caller is None:
        return True
    try:
        outputs = caller(call.key, call.inputs)
    except TransientStorageError:
        raise
    except Exception:  # TensorFlow's errors too
        return False
    rows = (_batch_size(call),)
    return all(part.shape[:1] == rows for parts in outputs.values() for part in parts)
