"""From a location as it was typed to its one spelling: an absolute path, or a URL."""

import os
import re
from urllib.parse import unquote

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage import system
from savedflow.serializer.storage.secrets import redact

_FILE_URL = re.compile(r"file:(//localhost(?=/)|//|(?=/))")
_COLLAPSED_URL = re.compile(r"([a-z][a-z0-9]+):(/(?!/)|\\)")
_NO_PATH = re.compile(r"\A(://|\Z)|[\0\ud800-\udc7f\udd00-\udfff]")  # the rest stand for bytes


def normalize(typed: object) -> str:
    text = os.fspath(typed) if isinstance(typed, str | os.PathLike) else None
    if not isinstance(text, str) or _NO_PATH.search(text):
        found = repr(redact(text)) if isinstance(text, str) else f"a {type(typed).__name__}"
        raise InvalidArgumentError(f"A location must be a path or a URL, not {found}.")
    if prefix := _FILE_URL.match(text):
        text = unquote(text[prefix.end() :], errors="surrogateescape")
    if collapsed := _COLLAPSED_URL.match(text):
        raise InvalidArgumentError(
            f"A location starts with {collapsed[0]!r}, as a URL does once pathlib has dropped one "
            f"of its slashes. Give the URL as a string that starts with '{collapsed[1]}://', or "
            "the absolute path of the folder."
        )
    text = system.plain_drive(text.removeprefix("local://"))
    if "://" not in text:
        return system.absolute(text)
    start, path, end = split(text)
    return start + path.rstrip("/") + end


def split(url: str) -> tuple[str, str, str]:
    """A URL's protocol, its path, and its query or the URL that it is chained to."""
    protocol, separator, rest = url.partition("://")
    if not separator:
        return "", url, ""
    path, mark, end = rest.partition("?" if protocol.startswith("http") else "::")
    return protocol + separator, path, mark + end


def shown(url: str) -> str:
    """Without credentials, and as valid text even if the name's bytes are no UTF-8."""
    text = redact(url) if "://" in url else url
    return text.encode(errors="backslashreplace").decode()
