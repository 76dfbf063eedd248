"""Regular expressions. They run on RE2, whose syntax and matches differ from Python's ``re``."""

import functools
import re
from typing import Any

from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.kernels.rows import each
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|.?", re.DOTALL
)


@functools.lru_cache(256)
def compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"{pattern!r} is not a valid RE2 pattern: {error}") from error


def _template(rewrite: bytes) -> list[bytes | int]:
    """Literal pieces and group numbers. As in RE2, an unknown escape ends the text."""
    pieces: list[bytes | int] = []
    for literal, escaped in re.findall(rb"([^\\]+)|\\(.?)", rewrite, re.DOTALL):
        if escaped.isdigit():
            pieces.append(int(escaped))
        elif literal or escaped == b"\\":
            pieces.append(literal or escaped)
        else:
            break
    return pieces


@kernel("StaticRegexReplace")
def _static_replace(x: Array, *, pattern: bytes, rewrite: bytes, replace_global: bool) -> Array:
    regex, template = compiled(pattern), _template(rewrite)
    if any(isinstance(piece, int) and piece > regex.groups for piece in template):
        return x

    def replace(text: bytes) -> bytes:
        pieces, position, previous_end = [], 0, -1
        while match := regex.search(text, position):
            start, end = match.span()
            if start == end == previous_end:  # an empty match may not touch the previous match
                if position == len(text):
                    break
                pieces.append(_CHARACTER.findall(text, position, position + 4)[0])
                position += len(pieces[-1])
                continue
            pieces.append(text[position:start])
            pieces += [(match[p] or b"") if isinstance(p, int) else p for p in template]
            position = previous_end = end
            if not replace_global:
                break
        return b"".join(pieces) + text[position:]

    return each(replace, x)


@kernel("RegexReplace")
def _replace(x: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    return _static_replace(
        x,
        pattern=scalar(pattern, "the pattern"),
        rewrite=scalar(rewrite, "the rewrite"),
        replace_global=replace_global,
    )


@kernel("StaticRegexFullMatch")
def _static_full_match(x: Array, *, pattern: bytes) -> Array:
    regex = compiled(pattern)
    return each(lambda text: regex.fullmatch(text) is not None, x, bool)


@kernel("RegexFullMatch")
def _full_match(x: Array, pattern: Array) -> Array:
    return _static_full_match(x, pattern=scalar(pattern, "the pattern"))
