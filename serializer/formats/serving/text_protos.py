"""Protobuf's text format, read with each field's place, so that an edit keeps the rest as typed."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import dataclass

from google.protobuf import text_encoding

from savedflow.serializer.errors import InvalidArgumentError

_TOKEN = re.compile(r"""\#[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|\S""", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_WORD = re.compile(r"[\w.+-]+", re.ASCII)
_CLOSING = {"{": "}", "<": ">"}
_DEEPEST = 32


@dataclass(frozen=True)
class Field:
    """``values`` has several for a list. ``start`` and ``end`` are its place in the text."""

    name: str
    values: "tuple[str | Message, ...]"
    start: int
    end: int


@dataclass(frozen=True)
class Message:
    fields: tuple[Field, ...] = ()

    def named(self, name: str) -> list[Field]:
        return [field for field in self.fields if field.name == name]

    def words(self, name: str) -> list[str]:
        """Numbers, enums and unquoted strings."""
        return [v for field in self.named(name) for v in field.values if isinstance(v, str)]

    def word(self, name: str) -> str:
        return "".join(self.words(name)[-1:])

    def is_true(self, name: str) -> bool:
        return self.word(name) in ("true", "True", "t", "1")

    def below(self, *path: str) -> "list[Message]":
        values = (value for field in self.named(path[0]) for value in field.values)
        found = [value for value in values if isinstance(value, Message)]
        return [inner for each in found for inner in each.below(*path[1:])] if path[1:] else found


def decode(data: bytes) -> str:
    """As editors and shells save text, Windows' too."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    return re.sub("\r\n?", "\n", text)


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", text) + '"'


def tokens(text: str) -> list[str]:
    """Comments too."""
    return _TOKEN.findall(text)


def edited(text: str, edits: Iterable[tuple[Field, str]]) -> str:
    """With other text in the place of these fields, none of which may lie in another."""
    for field, new in sorted(edits, key=lambda edit: -edit[0].start):
        rest = text[field.end :]
        is_whole_line = not new and text[field.start - 1 : field.start] in ("", "\n")
        text = text[: field.start] + new + (rest.removeprefix("\n") if is_whole_line else rest)
    return text


def parse(text: str, origin: str) -> Message:
    return _Parser(text, origin).message("", 0)


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


class _Parser:
    def __init__(self, text: str, origin: str) -> None:
        self._text, self._origin, self._end = text, origin, 0
        self._tokens = [found for found in _TOKEN.finditer(text) if found[0][0] != "#"][::-1]

    @property
    def _next(self) -> str:
        return self._tokens[-1][0] if self._tokens else ""

    def _take(self) -> str:
        token = self._tokens.pop()
        self._end = token.end()
        return token[0]

    def _skip(self, *wanted: str) -> bool:
        return self._next in wanted and bool(self._take())

    def _error(self, wanted: str) -> InvalidArgumentError:
        line = line_of(self._text, self._tokens[-1].start() if self._tokens else self._end)
        found = repr(self._next[:40]) if self._tokens else "the end of the file"
        return InvalidArgumentError(
            f"{self._origin}, line {line}: expected {wanted}, not {found}. Correct the file."
        )

    def message(self, closing: str, depth: int) -> Message:
        fields = []
        while self._next != closing:
            if not _NAME.fullmatch(self._next):
                raise self._error(f"a name or {closing!r}" if closing else "a name or a # comment")
            start, name = self._tokens[-1].start(), self._take()
            values = self._values(self._skip(":"), depth)
            self._skip(",", ";")
            fields.append(Field(name, values, start, self._end))
        return Message(tuple(fields))

    def _values(self, has_colon: bool, depth: int) -> tuple[str | Message, ...]:
        if not self._skip("["):
            return (self._value(has_colon, depth),)
        values: list[str | Message] = []
        while not self._skip("]"):
            if values and not self._skip(","):
                raise self._error("',' or ']'")
            values.append(self._value(has_colon, depth))
        return tuple(values)

    def _value(self, has_colon: bool, depth: int) -> str | Message:
        if self._next in _CLOSING and depth < _DEEPEST:
            message = self.message(_CLOSING[self._take()], depth + 1)
            self._take()
            return message
        if not has_colon:
            raise self._error("':' or '{'")
        if _WORD.fullmatch(self._next):
            return self._take()
        parts = []
        while len(self._next) > 1 and self._next[0] in "\"'":
            try:
                parts.append(text_encoding.CUnescape(self._next[1:-1]))
            except ValueError:
                raise self._error("UTF-8 text with each backslash doubled") from None
            self._take()
        if not parts:
            raise self._error("a value")
        return b"".join(parts).decode(errors="surrogateescape")
