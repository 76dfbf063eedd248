"""Saying what is wrong with a pipeline file, and on which line. No value is ever quoted from it."""

import contextlib
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, get_args, get_origin

from pydantic import BaseModel, ValidationError

from savedflow.serializer.arguments import did_you_mean

Keys: TypeAlias = Sequence[str | int]


def explain(error: ValidationError, root: type[BaseModel]) -> Iterator[tuple[Keys, str]]:
    """The keys that lead to each problem, and the problem."""
    found = error.errors()
    misspelt = {tuple(e["loc"][:-1]) for e in found if e["type"] == "extra_forbidden"}
    for problem in found:
        keys, kind = problem["loc"], problem["type"]
        if kind == "extra_forbidden":
            yield keys, f"There is no such key here.{_key_hint(root, keys)}"
        elif kind == "missing":
            if keys[:-1] not in misspelt:
                yield keys[:-1], f"It needs `{keys[-1]}`."
        elif kind == "literal_error":
            choices = re.findall("'(.*?)'", problem["msg"])
            yield keys, f"{problem['msg']}.{did_you_mean(str(problem['input']), choices)}"
        elif kind in ("model_type", "dict_type"):
            yield keys, "It should be a table, with a [heading] of its own."
        else:
            message = problem["msg"]
            ours = message.removeprefix("Value error, ")
            yield keys, ours if kind == "value_error" else f"{message}."


def _key_hint(root: type[BaseModel], keys: Keys) -> str:
    """A key that is spelt right may be in the wrong table."""
    key = str(keys[-1])
    if key == "schedule":
        return " A schedule is given as 'cron' or 'interval'."
    homes = [f"[{heading}]" for heading, table in _headings(root) if key in table.model_fields]
    if homes:
        return f" It belongs under {' or '.join(homes)}."
    valid = _table_at(root, keys[:-1]).model_fields
    return f"{did_you_mean(key, valid)} The keys here are: {', '.join(sorted(valid))}."


def _headings(table: type[BaseModel], above: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    for name, field in table.model_fields.items():
        for inner in _tables_in(field.annotation):
            heading = f"{above}.{name}" if above else f"{name}.NAME"
            yield f"[{heading}]" if get_origin(field.annotation) is list else heading, inner
            yield from _headings(inner, heading)


def _table_at(root: type[BaseModel], keys: Keys) -> type[BaseModel]:
    """A key that is no field is a pipeline's name."""
    for key in keys:
        if field := root.model_fields.get(str(key)):
            root = next(_tables_in(field.annotation))
    return root


def _tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables_in(argument)


def place_of(text: str, keys: Keys) -> str:
    """The line of the deepest of ``keys`` that ``text`` has, and the way to it.

    The parser keeps no positions, so it is asked about ever longer beginnings of the text.
    """
    file, lines, start = tomllib.loads(text), text.split("\n"), 0
    path, inherited = _present(file, keys), _present(file, ["defaults", *keys[2:]])
    if path[:1] == ["pipelines"] and len(inherited[1:]) > len(path[2:]):
        path = inherited
    for end in range(1, len(lines) + 1):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            if _present(tomllib.loads("\n".join(lines[:end])), path) == path:
                break
            start = end
    way = ".".join(key if isinstance(key, str) else str(key + 1) for key in path)  # tables from 1
    return f"line {start + 1}, {way}" if path else "line 1"


def _present(value: object, keys: Keys) -> list[str | int]:
    path = []
    for key in keys:
        if isinstance(value, list) and str(key).isdecimal():
            value = {n: table for n, table in enumerate(value) if isinstance(table, dict)}
            key = int(key)
        if not isinstance(value, dict) or key not in value:
            break
        value = value[key]
        path.append(key)
    return path
