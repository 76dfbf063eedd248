"""The tensors and the training step among the containers that a trainer pickled."""

from collections.abc import Iterator, Mapping
from typing import Any

from savedflow.serializer import limits
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoints.pytorch.pickles import Call
from savedflow.serializer.formats.checkpoints.pytorch.views import is_tensor
from savedflow.serializer.formats.tensors.ranges import check_name
from savedflow.serializer.storage.files import File

STEP_KEYS = ("global_step", "step", "iteration", "iter")  # the first that is there counts
SAVE_STATE_DICT = "Save its weights with torch.save(model.state_dict(), path)."

_ARGUMENTS = ("hyper_parameters", "datamodule_hyper_parameters")  # Lightning's; may hold modules
_CONTAINERS = (dict, list, tuple, Call)

Path = tuple[str, ...]


def entries_of(value: Any) -> Mapping[Any, Any]:
    """Those of a dict of any class."""
    return value.entries if isinstance(value, Call) else value if isinstance(value, dict) else {}


def stated_step(entries: Mapping[Any, Any]) -> int | None:
    steps = (entries.get(key) for key in STEP_KEYS)
    return next((step for step in steps if type(step) is int and 0 <= step < 2**63), None)


class Tree:
    """Looks in dicts, lists and tuples. Other objects are passed over, unless they are models."""

    def __init__(self, file: File) -> None:
        self._file, self._visits, self._name_bytes = file, 0, 0
        self._entered: set[int] = set()

    def tensors(self, root: Any) -> dict[str, Call]:
        """By path, joined with ``/``."""
        found: dict[str, Call] = {}
        for path, call in self._walk(root, (), None):
            self._name_bytes += sum(map(len, path))
            self._limit(self._name_bytes, limits.MAX_INDEX_BYTES, "or more bytes of names")
            self._limit(len(found) + 1, limits.MAX_TENSORS, "or more tensors")
            check_name(key := "/".join(path) or "tensor", self._file)
            if found.setdefault(key, call) is not call:
                raise UnsupportedError(
                    f"{self._file.name} holds two tensors that would both be called {key!r}. "
                    "Rename one, and save the file again."
                )
        return found

    def _limit(self, count: int, limit: int, what: str) -> None:
        limits.check_limit(count, limit, self._file.name, what)

    def _walk(self, value: Any, path: Path, module: Path | None) -> Iterator[tuple[Path, Call]]:
        """``module`` is the path of the pickled module that this is a part of."""
        if is_tensor(value):
            if module is not None:
                where = f" under {'/'.join(part[:100] for part in module)!r}" if module else ""
                raise UnsupportedError(
                    f"{self._file.name} holds a whole pickled module{where}, which only its own "
                    f"code can rebuild. {SAVE_STATE_DICT}"
                )
            yield path, value
            return
        if id(value) in self._entered:
            return
        self._limit(len(path), limits.MAX_PICKLE_DEPTH, "or more levels of containers")
        if isinstance(value, Call) and "_parameters" in (state := entries_of(value.state)):
            if path and path[0] in _ARGUMENTS:
                return
            module = path if module is None else module
            children = [(key, state.get(key)) for key in ("_parameters", "_modules")]
        else:
            elements = value.elements if isinstance(value, Call) else value
            listed = enumerate(elements) if isinstance(elements, list | tuple) else ()
            children = [*entries_of(value).items(), *listed]
        self._visits += len(children)  # again each time that the container is referred to
        self._limit(self._visits, limits.MAX_PICKLE_STEPS, "or more values in its pickle")
        self._entered.add(id(value))
        for place, (key, child) in enumerate(children):
            if isinstance(child, _CONTAINERS):
                name = f"#{place}" if isinstance(key, Call) else str(key)
                yield from self._walk(child, (*path, name), module)
        self._entered.remove(id(value))
