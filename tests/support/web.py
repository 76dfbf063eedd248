"""A web server for a folder, on loopback, as capable or as plain as a test needs."""

import contextlib
import functools
import http.server
import threading
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Site:
    """``failures`` are statuses to answer with, one a request, before behaving again."""

    folder: Path
    ranges: bool = True
    listings: bool = True
    lengths: bool = True
    longest_range: int = 2**62
    authorization: str | None = None
    moved_to: str | None = None
    failures: list[int] = field(default_factory=list)
    header_values: list[str] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)
    url: str = ""


class _Handler(http.server.SimpleHTTPRequestHandler):
    def __init__(self, site, *args):
        self.site = site
        with contextlib.suppress(ConnectionError):  # a client may hang up after the headers
            super().__init__(*args, directory=site.folder)

    def log_message(self, *args):
        pass

    def send_header(self, keyword, value):
        if self.site.lengths or keyword != "Content-Length":
            super().send_header(keyword, value)

    def list_directory(self, path):
        return super().list_directory(path) if self.site.listings else self.send_error(403)

    def do_GET(self):
        site, path = self.site, Path(self.translate_path(self.path))
        site.requests.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.header_values += self.headers.values()
        if site.failures:
            self.send_error(site.failures.pop(0))
        elif site.moved_to:
            self.send_response(302)
            self.send_header("Location", site.moved_to)
            self.end_headers()
        elif site.authorization not in (None, self.headers["Authorization"]):
            self.send_error(401)
        elif site.ranges and self.headers["Range"] and path.is_file():
            self._send_range(path)
        else:
            super().do_GET()

    def do_POST(self):
        self.do_GET()

    def _send_range(self, path):
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with path.open("rb") as file:
            file.seek(first)
            data = file.read(min(last + 1 - first, self.site.longest_range))
        stat = path.stat()
        span = f"{first}-{first + len(data) - 1}" if data else "*"
        self.send_response(206 if data else 416)
        self.send_header("Content-Range", f"bytes {span}/{stat.st_size}")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("ETag", f'"{stat.st_mtime_ns}"')
        self.end_headers()
        self.wfile.write(data)


@contextlib.contextmanager
def serve(folder, **behaviour):
    site = Site(folder, **behaviour)
    handler = functools.partial(_Handler, site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(64)
        site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield site
        finally:
            server.shutdown()
