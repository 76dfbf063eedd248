"""Keeps credentials out of everything that is printed, logged or stored."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "***"
# People paste passwords without escaping their slashes and spaces. Only on the web is "a:1/b@c"
# taken for a port and a path.
_USER = re.compile(
    r"(?<=://)([^/\s]*|[^/\s:]*:(?!:|\d+/)\S*|(?<!http://)(?<!https://)[^/\s:]*:\d+/\S*"
    r"|[^/\s:]*:(?!:|\d+\b)[^/@\n]*)(?=@)"
)
# Off the web, a "?" with no "=" after it is part of a name. urllib3 quotes a URL without its host.
_QUERY = re.compile(
    r"(?:(?:https?://|url: /)[^\s?]*\?|://[^\s?]*\?(?=(?:(?!::)[^\s'\"])*=))((?:(?!::)[^\s'\"])+)"
)
_IN_CONNECTION_STRING = re.compile(r"(?:AccountKey|SharedAccessSignature|sig)=([^;&]+)")
_PUBLIC_OPTIONS = frozenset({"endpoint_url", "region_name", "host", "project", "account_name"})
_SHORTEST_SECRET = 4  # masking shorter values would shred the message


def redact(text: str) -> str:
    """Mask the user, password and query of every URL in ``text``."""
    text = _QUERY.sub(lambda match: match[0].removesuffix(match[1]) + MASK, text)
    return _USER.sub(MASK, text)


def _secrets(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _url_secrets(str(item)) if key in _PUBLIC_OPTIONS else _secrets(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item)
    elif isinstance(value, str):
        yield value
        yield from _IN_CONNECTION_STRING.findall(value)


def _url_secrets(url: str) -> Iterator[str]:
    for user in _USER.findall(url):
        password = user.partition(":")[2] or user
        yield from (password, unquote(password))
    yield from _QUERY.findall(url)


def scrub(text: str, url: str, options: Mapping[str, Any]) -> str:
    """``text`` without the secrets of this URL and these storage options."""
    for secret in sorted({*_url_secrets(url), *_secrets(options)}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return redact(text)
