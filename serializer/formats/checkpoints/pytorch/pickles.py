"""A pickle as data. Nothing that it names is imported or called.

``pickletools`` decodes the instructions. ``pickle.Unpickler`` would allocate whatever a length or
a memo's index claims, and overflow the stack while it hashes a deeply nested key.
"""

import pickletools
import warnings
from dataclasses import dataclass, field
from typing import IO, Any, cast

from savedflow.serializer import limits
from savedflow.serializer.storage.files import File
from savedflow.serializer.storage.streams import open_stream

PERSISTENT = "persistent id"  # the name of a call that stands for something outside the pickle

_READ_AHEAD = 1 << 16
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {
    op.name for op in pickletools.opcodes if op.arg and op.stack_after and not op.stack_before
} - {"GET", "BINGET", "LONG_BINGET", "GLOBAL", "PERSID", "EXT1", "EXT2", "EXT4"}


@dataclass(frozen=True)
class Global:
    """A class, function or constant, by its module and name."""

    name: str


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """An object that was never made: what would be called, and what would be put in the result."""

    name: str
    args: tuple[Any, ...] = ()
    state: Any = None
    entries: dict[Any, Any] = field(default_factory=dict)
    elements: list[Any] = field(default_factory=list)


class Pickles:
    """Those that follow one another from the start of a file. The limits cover them together.

    Attributes:
        outside: Every persistent id in those that have been loaded.
    """

    def __init__(self, file: File) -> None:
        self._file, self.position, self._steps = file, 0, 0
        self.outside: list[Call] = []
        self._stream = open_stream(file.size, file.read_into, _READ_AHEAD)

    def read(self, size: int) -> bytes:
        return self._counted(self._stream.read(min(size, self._room)))

    def readline(self) -> bytes:
        return self._counted(self._stream.readline(self._room))

    @property
    def _room(self) -> int:
        return min(self._file.size, limits.MAX_PICKLE_BYTES + 1) - self.position

    def _counted(self, data: bytes) -> bytes:
        self.position += len(data)
        if self.position > limits.MAX_PICKLE_BYTES:
            self._refuse(self.position, limits.MAX_PICKLE_BYTES, "bytes")
        return data

    def _refuse(self, count: int, limit: int, what: str) -> None:
        limits.check_limit(count, limit, self._file.name, f"or more {what} in its pickle")

    def load(self) -> Any:
        """The next one. It may nest deeply and hold itself, so never print, hash or compare it."""
        machine = _Machine()
        try:
            with warnings.catch_warnings(action="ignore"):  # about escapes in Python 2's strings
                for op, argument, _ in pickletools.genops(cast(IO[bytes], self)):
                    self._steps += 1
                    if self._steps > limits.MAX_PICKLE_STEPS:
                        self._refuse(self._steps, limits.MAX_PICKLE_STEPS, "instructions")
                    machine.run(op.name, argument)
            self.outside += machine.outside
            return machine.stack.pop()
        except (ValueError, LookupError) as error:
            raise self._file.damaged(
                f"its pickle is cut off or cannot be read at byte {self.position}"
            ) from error


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self.outside: list[Call] = []

    def run(self, op: str, argument: Any) -> None:
        match op:
            case "BINPUT" | "LONG_BINPUT" | "PUT" if 0 <= argument < 2**32:
                self._memo[argument] = self.stack[-1]
            case "MEMOIZE":
                self._memo[len(self._memo)] = self.stack[-1]
            case "MARK":
                self._below_marks.append(self.stack)
                self.stack = []
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = self._pop(1) if op == "APPEND" else self._marked()
                self._top(list, "elements").extend(values)
            case "SETITEM" | "SETITEMS":
                values = self._pop(2) if op == "SETITEM" else self._marked()
                self._top(dict, "entries").update(_entries(values))
            case "BUILD" if isinstance(self.stack[-2], Call):
                state = self.stack.pop()
                self.stack[-1].state = state
            case "POP" | "POP_MARK":
                self._pop(1) if op == "POP" and self.stack else self._marked()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                value = argument if op in _LITERALS else self._value(op, argument)
                self.stack.append(value)

    def _value(self, op: str, argument: Any) -> Any:
        match op:
            case "BINGET" | "LONG_BINGET" | "GET":
                return self._memo[argument]
            case "TUPLE":
                return tuple(self._marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(int(op[-1])))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                return _call(*self._pop(3 if op == "NEWOBJ_EX" else 2)[:2])
            case "BINPERSID":
                self.outside.append(_call(Global(PERSISTENT), self.stack.pop()))
                return self.outside[-1]
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "LIST" | "FROZENSET":
                return self._marked()
            case "EMPTY_DICT" | "DICT":
                return _entries(self._marked() if op == "DICT" else [])
            case "GLOBAL":
                return Global(argument.replace(" ", ".")[:200])
            case "STACK_GLOBAL":
                module, name = self._pop(2)
                if isinstance(module, str) and isinstance(name, str):
                    return Global(f"{module[:100]}.{name[:100]}")
            case "OBJ" | "INST":  # Python 2's old classes
                return Call("object", tuple(self._marked()))
        return _CONSTANTS[op]

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        values, self.stack = self.stack, self._below_marks.pop()
        return values

    def _top(self, kind: type, part: str) -> Any:
        top = self.stack[-1]
        if not isinstance(top, kind | Call):
            raise ValueError(f"expected a {kind.__name__}")
        return getattr(top, part, top)


def _call(function: Any, args: Any) -> Call:
    if not isinstance(args, tuple):
        raise ValueError("expected arguments")
    call = Call(function.name if isinstance(function, Global) else "object", args)
    match call:
        case Call("collections.OrderedDict", (list(pairs),)):  # as Python 2 pickled it
            if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
                raise ValueError("expected pairs")
            call.entries = {_key(key): value for key, value in pairs}
            pairs.clear()  # so that one list cannot fill any number of dicts
    return call


def _entries(values: list[Any]) -> dict[Any, Any]:
    return dict(zip(map(_key, values[::2]), values[1::2], strict=True))


def _key(key: Any) -> str | int | Call:
    """Any other key could take for ever to hash, so it is wrapped, and equals only itself."""
    is_plain = isinstance(key, str | Call) or (isinstance(key, int) and key.bit_length() <= 64)
    return cast(str | int | Call, key) if is_plain else Call("key", (key,))
