"""Resources, and the one kind that savedflow can also create: lookup tables."""

import codecs
from collections.abc import Mapping
from typing import Any

import numpy as np

from savedflow.engine.objects.asset import Asset
from savedflow.engine.objects.module import LoadedObject
from savedflow.engine.objects.protocol import Description, SaveContext, register_saver
from savedflow.engine.objects.saveables import BY_DICT, Saveable
from savedflow.engine.runtime.cells import TableCell, content, handle
from savedflow.engine.tracing import state
from savedflow.engine.tracing.builder import is_tracing
from savedflow.engine.tracing.engine import op, ops
from savedflow.engine.tracing.functions import function
from savedflow.engine.tracing.session import HANDLE, Capture
from savedflow.engine.tracing.text import hash_bucket
from savedflow.engine.tracing.words import as_words
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError, SavedflowError
from savedflow.serializer.formats.savedmodel.checkpoint_graph import TABLE_PARTS
from savedflow.serializer.formats.savedmodel.object_graph import GENERIC
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.graph.tensors import to_array

CREATE, INITIALIZE = "_create_resource", "_initialize"
_WHOLE_LINE, _LINE_NUMBER = -2, -1  # as InitializeTableFromTextFileV2 numbers them
_VALUE_TYPES = {  # those for which TensorFlow has a hash table, by the type of its keys
    "string": ("int64", "int32", "float32", "float64", "string", "bool"),
    "int64": ("int64", "int32", "float32", "float64", "string"),
}


class Resource(LoadedObject):
    """Something that a model makes when it loads, and that its functions hold a handle to.

    Attributes:
        failure: Why it could not be made ready. Only a call that needs it raises this.
        needed_ops: The ops of the function that failed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.handle = handle(None)
        self.failure: SavedflowError | None = None
        self.needed_ops: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def require_ready(self) -> None:
        if self.failure is not None:
            raise type(self.failure)(str(self.failure)) from self.failure

    def captured(self) -> tuple[Capture, Array]:
        return Capture(self, HANDLE), self.handle


class LookupTable(Resource):
    """Maps strings or integers to values, in plain and in traced code.

    Args:
        entries: A mapping, or an ``Asset`` with one token a line, whose value is its line's
            number from 0.
        default: The value of other keys. If left out, it is -1 for numbers and empty for strings.
        oov_buckets: Instead of a default, other keys are hashed to this many numbers, which
            start at the size of the table.
    """

    def __init__(
        self, entries: Mapping[Any, Any] | Asset, default: Any = None, *, oov_buckets: int = 0
    ) -> None:
        state.require_eager("Creating a LookupTable")
        super().__init__()
        keys, values = _entries(entries)
        cell = TableCell(DType.of(keys.dtype), DType.of(values.dtype), name=_name(entries))
        cell.load(keys, values)
        self.handle = handle(cell)
        self.vocabulary = entries if isinstance(entries, Asset) else None
        self._oov_buckets = oov_buckets
        self._default: Array | None = _default(cell, default, oov_buckets)

    @classmethod
    def adopt(cls, resource: Resource) -> None:
        """Turn a loaded resource that proved to be a table into one. Its default is not stored."""
        resource.__class__ = cls
        vars(resource).update(_default=None, _oov_buckets=0)

    @property
    def cell(self) -> TableCell:
        return content(self.handle, TableCell)

    def __repr__(self) -> str:
        cell = self.cell
        return f"<LookupTable of {len(cell)} {cell.key_dtype} keys to {cell.value_dtype}>"

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    __iter__ = None  # or Python would iterate by looking up 0, 1, 2...

    def _handle(self) -> Any:
        return state.capture(self, HANDLE)

    def _ready(self) -> TableCell:
        self.require_ready()
        return self.cell

    def lookup(self, keys: Any, default: Any = None) -> Any:
        """The value of each key. ``default`` overrides the table's own, and its buckets."""
        cell = self.cell
        keys = state.conform(TensorSpec(None, cell.key_dtype), keys, "The keys")
        if default is not None:
            return self._find(keys, to_array(default, cell.value_dtype, "The default"))
        if self._default is None:
            return self._lookup_loaded(keys)
        found = self._find(keys, self._default)
        if not self._oov_buckets:
            return found
        text = keys if cell.key_dtype is DType.string else op("AsString", keys, shape=_dims(keys))
        return np.where(found == -1, hash_bucket(text, self._oov_buckets) + len(cell), found)

    def _find(self, keys: Any, default: Array) -> Any:
        cell, dims = self.cell, _dims(keys)
        if default.ndim < len(cell.value_shape):
            default = np.broadcast_to(default, cell.value_shape)
        if not is_tracing():
            return as_words(self._ready().find(keys, default))
        if dims is not None:
            dims = (*dims[: len(dims) - len(cell.key_shape)], *cell.value_shape)
        return op("LookupTableFindV2", self._handle(), keys, default, shape=dims)

    def _lookup_loaded(self, keys: Any) -> Any:
        """A table that savedflow wrote has its lookup with it. TensorFlow's keep no default."""
        if "find" in vars(self):
            return vars(self)["find"](keys)
        if not is_tracing():
            dtype = self.cell.value_dtype
            probes = (b"", b"?") if dtype is DType.string else (0, 1)
            one, other = (self._find(keys, np.array(probe, dtype.numpy)) for probe in probes)
            if np.array_equal(one, other, equal_nan=one.dtype.kind == "f"):
                return one
        raise InvalidArgumentError(
            "TensorFlow does not save a table's default, and these keys may need it. "
            "Call lookup(keys, default=...), or one of the model's functions."
        )

    def size(self) -> Any:
        if not is_tracing():
            return np.int64(len(self._ready()))
        return op("LookupTableSizeV2", self._handle(), shape=())

    def export(self) -> tuple[Any, Any]:
        """The keys and the values."""
        if not is_tracing():
            return self._ready().export()
        cell = self.cell
        keys, values = ops(
            "LookupTableExportV2",
            self._handle(),
            shapes=[None, None],
            Tkeys=cell.key_dtype,
            Tvalues=cell.value_dtype,
        )
        return keys, values

    def insert(self, keys: Any, values: Any) -> None:
        """Add or replace entries. Only a loaded mutable table can."""
        if not self.cell.mutable:
            raise InvalidArgumentError("This table is static. Build a new one with more entries.")
        self._write(keys, values, replace=False)

    def _write(self, keys: Any, values: Any, *, replace: bool = True) -> None:
        keys = state.conform(TensorSpec(None, self.cell.key_dtype), keys, "The keys")
        values = state.conform(TensorSpec(None, self.cell.value_dtype), values, "The values")
        if is_tracing():
            name = "LookupTableImportV2" if replace else "LookupTableInsertV2"
            ops(name, self._handle(), keys, values, shapes=[])
        elif replace:
            self._ready().load(keys, values)
        else:
            self._ready().insert(keys, values)

    def saveable(self, attribute: str) -> Saveable:
        """For a mutable table from before TensorFlow saved the functions that checkpoint it."""
        names = [attribute + part for part in TABLE_PARTS]
        types = (self.cell.key_dtype, self.cell.value_dtype)
        specs = {name: TensorSpec(None, dtype) for name, dtype in zip(names, types, strict=True)}

        def save() -> dict[str, Any]:
            return dict(zip(names, self.export(), strict=True))

        def restore(tensors: Mapping[str, Any]) -> None:
            self._write(*(tensors[name] for name in names))

        return Saveable(
            BY_DICT, function(save, input_signature=[]), function(restore, input_signature=[specs])
        )

    def describe(self, context: SaveContext) -> Description:
        """A new table gets the functions by which a loader makes, fills and reads it."""
        if self._default is None:
            return Description(GENERIC)
        cell = self.cell

        def create() -> Any:
            types = {"key_dtype": cell.key_dtype, "value_dtype": cell.value_dtype}
            return op("HashTableV2", shape=(), shared_name="table", **types)

        def initialize() -> None:
            keys, values = cell.export()
            if self.vocabulary is not None and _reads_as(self.vocabulary, keys):
                columns = {"key_index": _WHOLE_LINE, "value_index": _LINE_NUMBER}
                path = self.vocabulary.read_value()
                ops("InitializeTableFromTextFileV2", self._handle(), path, shapes=[], **columns)
            else:
                self._write(keys, values)

        def find(keys: Any) -> Any:
            return self.lookup(keys)

        functions = {
            CREATE: function(create, input_signature=[]),
            INITIALIZE: function(initialize, input_signature=[]),
            "find": function(find, input_signature=[TensorSpec(None, cell.key_dtype)]),
        }
        return Description(GENERIC, functions=functions)


register_saver(LookupTable)(LookupTable.describe)


def _dims(tensor: Any) -> Any:
    return tensor.shape if isinstance(tensor, np.ndarray) else tensor.spec.shape


def _reads_as(asset: Asset, tokens: Array) -> bool:
    """Whether TensorFlow's reader, which keeps a BOM and refuses blank lines, finds ``tokens``."""
    text = asset.contents()[""].replace(b"\r\n", b"\n")
    return b"" not in tokens.tolist() and text.removesuffix(b"\n") == b"\n".join(tokens)


def _name(entries: object) -> str:
    return str(entries.location) if isinstance(entries, Asset) else "of a mapping"


def _entries(entries: object) -> tuple[Array, Array]:
    if isinstance(entries, Asset):
        text = entries.location.read()
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = text.decode("utf-16", errors="replace").encode()
        tokens = _lines(text.removeprefix(codecs.BOM_UTF8), _name(entries))
        keys, values = to_array(tokens, DType.string), np.arange(len(tokens), dtype=np.int64)
    elif isinstance(entries, Mapping):
        keys, values = _column(list(entries), "keys"), _column(list(entries.values()), "values")
        if keys.dtype.kind in "iu":
            keys = to_array(keys, DType.int64, "A table's keys")
    else:
        raise InvalidArgumentError(
            f"A LookupTable is built from a mapping or an Asset, not a {type(entries).__name__}. "
            "For a vocabulary file, pass Asset(path)."
        )
    if not len(keys):
        raise InvalidArgumentError(f"The table {_name(entries)} has no entries. Give it some.")
    key_type, value_type = DType.of(keys.dtype).name, DType.of(values.dtype).name
    if value_type not in _VALUE_TYPES.get(key_type, ()) or (keys.ndim, values.ndim) != (1, 1):
        raise InvalidArgumentError(
            f"TensorFlow has no table from {key_type} {keys.shape[1:]} to {value_type} "
            f"{values.shape[1:]}. Map strings or integers to single numbers or strings."
        )
    return keys, values


def _lines(text: bytes, name: str) -> list[bytes]:
    """Carriage returns alone may end the lines, though TensorFlow would read one long token."""
    text = text.rstrip(b"\r\n")
    if b"\n" not in text:
        return text.splitlines()
    lines = [line.rstrip(b"\r") for line in text.split(b"\n")]
    for number, line in enumerate(lines, 1):
        if b"\r" in line:
            raise InvalidArgumentError(
                f"Line {number} of {name} holds a carriage return, which may end a line or be "
                f"part of the token: {line[:50]!r}. Save the file with one kind of line end, or "
                "build the table from a mapping."
            )
    return lines


def _column(items: list[Any], what: str) -> Array:
    """NumPy would turn the numbers in a mix of text and numbers into text."""
    has_text = any(isinstance(item, str | bytes) for item in items)
    return to_array(items, DType.string if has_text else None, f"A table's {what}")


def _default(cell: TableCell, default: Any, oov_buckets: int) -> Array:
    if not isinstance(oov_buckets, int | np.integer) or oov_buckets < 0:
        raise InvalidArgumentError(f"oov_buckets must be a count, not {oov_buckets!r}.")
    if oov_buckets and (
        default is not None or cell.value_dtype is not DType.int64 or -1 in cell.export()[1]
    ):
        raise InvalidArgumentError(
            "A table with oov_buckets takes no default, and its values must be int64 other than -1."
        )
    if default is None:
        default = {DType.string: "", DType.bool: False}.get(cell.value_dtype, -1)
    return TensorSpec([], cell.value_dtype).convert(default, "A table's default")
