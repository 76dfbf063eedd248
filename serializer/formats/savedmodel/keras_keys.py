"""The key table: what each variable of a saved Keras 3 model is called in its checkpoints.

Keras names weights by position and class, which only the model's code can reproduce. Recording the
names at save time lets later checkpoints be matched without that code.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from savedflow.serializer.arguments import checked
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.sealing import require_known
from savedflow.serializer.storage.files import File

KEY_TABLE_FILE = names.KEY_TABLE
VERSION = 1

Role: TypeAlias = Literal["weight", "seed", "state", "metric", "optimizer"]


@dataclass(frozen=True)
class VariableKeys:
    """One stored variable.

    Attributes:
        key: Its key among the model's own tensors.
        role: ``state`` is that of a stateful recurrent layer.
        path: Keras' ``variable.path``. Not always unique, and numbered anew in each process.
        layer: The name of the layer that owns it.
        weights_keys: Its datasets in ``.weights.h5`` and ``.keras``; a tied weight has several.
        checkpoint_path: Child names that lead to it from the model in a ``tf.train.Checkpoint``.
        baked: The graph holds something computed from it, so a new value alone changes nothing.
    """

    key: str
    role: Role
    path: str
    layer: str | None = None
    weights_keys: tuple[str, ...] = ()
    checkpoint_path: tuple[str, ...] | None = None
    baked: bool = False


@dataclass(frozen=True)
class BakedValue:
    """Something learned that is in the graph and in no variable, such as a vocabulary.

    A ``.keras`` file has it either as the ``member`` of its zip, or as the ``field`` of the layer's
    config. ``digest`` is the ``baked_digest`` of the member's bytes or the field's JSON value.

    Attributes:
        group: The layer's group in ``.weights.h5``, such as ``layers/string_lookup``.
    """

    layer: str
    group: str | None
    digest: str
    member: str | None = None
    field: str | None = None


@dataclass(frozen=True)
class KeyTable:
    variables: tuple[VariableKeys, ...]
    baked: tuple[BakedValue, ...] = ()
    version: int = VERSION

    def keys(self, role: Role) -> frozenset[str]:
        return frozenset(variable.key for variable in self.variables if variable.role == role)


def read_key_table(file: File) -> KeyTable:
    try:
        stored = json.loads(file.read())
        require_known(file, stored["version"], VERSION)
        table: KeyTable = checked("table", stored, KeyTable)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise file.damaged("it is not a table of Keras keys") from error
    return table


def write_key_table(table: KeyTable) -> bytes:
    return json.dumps(asdict(table), separators=(",", ":"), ensure_ascii=False).encode()


def baked_digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()
