"""The form in which a loaded model was stored, for saving it again with its current values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from savedflow.engine.objects.copying import NotCopyable
from savedflow.engine.objects.module import links
from savedflow.engine.runtime.cells import TableCell, VariableCell
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.names import ANSWERS
from savedflow.serializer.snapshot import ArrayTensor, FetchedModel, Snapshot
from savedflow.serializer.storage.files import File, MemoryFile

Reader: TypeAlias = Callable[[], Mapping[str, ArrayTensor]]


def require_value(cell: VariableCell | TableCell, what: str) -> None:
    if not cell.initialized:
        raise InvalidArgumentError(f"The {what} has no value to save. Restore or assign it first.")


def current_value(cell: VariableCell, where: str) -> ArrayTensor:
    """No copy is needed: an assignment replaces a cell's array and never writes to it."""
    require_value(cell, f"variable {where}")
    return ArrayTensor(cell.read(), cell.dtype)


@dataclass(eq=False)
class StoredModel(NotCopyable):
    """What a root needs to be written with its original graph.

    Attributes:
        model: As it was fetched, without the tensors that live objects have taken over.
        readers: Each gives some current values by checkpoint key. ``None`` if the graph's own
            checkpoint cannot hold all the state.
        objects: The revived nodes of a TF2 model, by number.
    """

    model: FetchedModel
    readers: Sequence[Reader] | None
    objects: Sequence[Any] = ()
    _links: list[tuple[Any, Any, Any]] = field(default_factory=list)

    def remember(self, root: object) -> None:
        self._links = list(links(root))

    def describes(self, root: object) -> bool:
        """Whether nothing has been added below ``root``, nor removed, since ``remember``."""
        then, now = (
            {(id(parent), name, id(child)) for parent, name, child in found}
            for found in (self._links, list(links(root)))
        )
        return self.readers is not None and then == now

    def files(self) -> dict[str, File]:
        """Without the trainer's answers, which are of the values that it was loaded with."""
        folder, kept = self.model.folder.path, (n for n in self.model.files if n != ANSWERS)
        return {name: MemoryFile(name, (folder / name).read_bytes()) for name in kept}

    def snapshot(self) -> Snapshot:
        tensors = dict(self.model.tensors)
        for reader in self.readers or ():
            tensors.update(reader())
        graph = MemoryFile("saved_model.pb", self.model.graph)
        origin = f"the model loaded from {self.model.origin}"
        return Snapshot(origin, "live", dict(sorted(tensors.items())), graph, files=self.files())
