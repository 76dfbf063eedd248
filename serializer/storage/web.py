"""A web server, read only. It need not list folders or serve ranges.

fsspec's driver takes a whole file for the range that it asked for, and a failure for a missing
file.
"""

import contextlib
import errno
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from html.parser import HTMLParser
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import requests

from savedflow.serializer import limits
from savedflow.serializer.storage import transfers
from savedflow.serializer.storage.backend import ReadOnly, Stat, is_safe_path, walk_by_listing
from savedflow.serializer.storage.disk import Disk
from savedflow.serializer.storage.scratch import Copies
from savedflow.serializer.storage.secrets import redact

_TIMEOUT = 60  # seconds of silence
_PARTIAL, _PAST_THE_END = 206, 416
_HARMLESS_HEADERS = frozenset({"accept", "accept-encoding", "range", "user-agent"})


class _WebSession(requests.Session):
    def rebuild_auth(self, request: requests.PreparedRequest, response: requests.Response) -> None:
        """requests keeps only ``Authorization`` from another host, but any header can be secret."""
        if self.should_strip_auth(response.url, request.url):  # type: ignore[no-untyped-call]
            for name in {name.lower() for name in request.headers} - _HARMLESS_HEADERS:
                del request.headers[name]
        super().rebuild_auth(request, response)  # type: ignore[no-untyped-call]


_session = _WebSession()


class _RefusalError(Exception):
    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"the server answered {response.status_code} {response.reason}")
        self.status, self.strerror = response.status_code, str(self)


class _Links(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.targets += [value for name, value in attrs if name == "href" and value]


@functools.lru_cache(maxsize=64)
def _downloads(url: str, options: str, revision: str, size: str | None) -> Copies:
    return Copies()


def _revision(response: requests.Response) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified") or ""


def _is_page(response: requests.Response) -> bool:
    return response.headers.get("Content-Type", "").startswith("text/html")


@dataclass(frozen=True, repr=False)
class Web(ReadOnly):
    url: str
    options: Mapping[str, Any]

    def _below(self, name: str) -> "Web":
        path, mark, query = self.url.partition("?")
        return Web(f"{path}/{quote(name)}{mark}{query}", self.options)

    def _get(self, start: int | None = None, stop: int = 0) -> requests.Response:
        headers = {**self.options.get("headers", {}), "Accept-Encoding": "identity"}
        if start is not None:
            headers["Range"] = f"bytes={start}-{stop - 1}"
        return _session.get(self.url, headers=headers, stream=True, timeout=_TIMEOUT)

    @contextlib.contextmanager
    def _answer(self, start: int | None = None, stop: int = 0) -> Iterator[requests.Response]:
        with self._get(start, stop) as response:
            if not response.ok and response.status_code != _PAST_THE_END:
                raise _RefusalError(response)
            yield response

    @contextlib.contextmanager
    def _download(self, response: requests.Response) -> Iterator[Disk]:
        """The whole file from a server that ignores ranges, kept for as long as it is current."""
        size, revision = response.headers.get("Content-Length"), _revision(response)
        copies = _downloads(self.url, repr(self.options), revision, size) if revision else Copies()
        response.raw.decode_content = True
        yield copies.get(redact(self.url), int(size or 0), lambda: response.raw)

    def stat(self) -> Stat:
        # Not HEAD, which a URL that was signed for GET refuses.
        with self._get(0, 1) as response:
            if response.history and urlsplit(response.url).path.endswith("/"):
                return Stat(is_dir=True)
            headers = response.headers
            if response.status_code == _PAST_THE_END:
                size = 0
            elif not response.ok:
                raise _RefusalError(response)
            elif _is_page(response) and not urlsplit(self.url).path.endswith((".html", ".htm")):
                return Stat(is_dir=True)
            elif response.status_code == _PARTIAL:
                size = int(headers["Content-Range"].rpartition("/")[2])
                response.raw.drain_conn()
            elif "Content-Length" in headers and "Content-Encoding" not in headers:
                size = int(headers["Content-Length"])
            else:
                with self._download(response) as copy:
                    size = copy.stat().size
            date = headers.get("Last-Modified")
            modified = parsedate_to_datetime(date).timestamp() if date else None
            return Stat(False, size, _revision(response), modified)

    def list(self) -> dict[str, Stat]:
        """What the folder's page links to directly below itself; nothing if it has no page."""
        try:
            with self._below("")._answer() as response:
                if not _is_page(response):
                    return {}
                page = response.raw.read(limits.MAX_LISTING_BYTES + 1, decode_content=True)
        except _RefusalError as error:
            if error.status in (400, 403, 405):
                return {}
            raise
        limits.check_limit(len(page), limits.MAX_LISTING_BYTES, redact(self.url), "or more bytes")
        folder, names = urlsplit(response.url), set()
        for target in _Links(page.decode(errors="replace")).targets:
            link = urlsplit(urljoin(response.url, target))
            above, _, name = unquote(link.path).removesuffix("/").rpartition("/")
            here = (link.hostname, f"{above}/") == (folder.hostname, unquote(folder.path))
            if here and is_safe_path(name):
                names.add(name)
        stats = transfers.in_parallel(lambda name: self._below(name).stat(), sorted(names))
        return dict(zip(sorted(names), stats, strict=True))

    def walk(self) -> dict[str, Stat]:
        return walk_by_listing(lambda folder: (self._below(folder) if folder else self).list())

    def read(self) -> bytes:
        with self._answer() as response:
            return response.content

    def read_into(self, offset: int, buffer: memoryview) -> int:
        return transfers.read_in_parts(self._read_part, offset, buffer)

    def _read_part(self, offset: int, buffer: memoryview) -> int:
        with self._answer(offset, offset + len(buffer)) as response:
            if response.status_code == _PAST_THE_END:
                return 0
            if response.status_code != _PARTIAL:
                with self._download(response) as copy:
                    return copy.read_into(offset, buffer)
            span, _, size = response.headers["Content-Range"].removeprefix("bytes ").partition("/")
            first, last = map(int, span.split("-"))
            if first != offset or last >= offset + len(buffer):
                raise OSError(errno.EPROTO, "the server sent another range than was asked for")
            count = last + 1 - first
            buffer[:count] = response.content
        if count < len(buffer) and str(last + 1) != size:  # some servers cap a range's length
            return count + self._read_part(offset + count, buffer[count:])
        return count
