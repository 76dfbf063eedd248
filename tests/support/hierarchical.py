"""Stand-ins for Azure and Google buckets with a hierarchical namespace, which no emulator has.

adlfs and gcsfs talk to them over loopback. Writing a file makes its folders, which stay until each
is deleted, and only an empty folder can be. Google's folders are managed over gRPC with TLS, so
there gcsfs is handed ``_FolderService`` in place of its client.
"""

import base64
import functools
import itertools
import json
import re
import threading
import time
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from savedflow.serializer.storage.location import Location

_BUCKET = "models"


class _Entry(NamedTuple):
    data: bytes | None  # None for a folder
    revision: int
    time: float


class _Bucket(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.entries, self.uploads, self.requests = {}, {}, []
        self.lock, self.revisions = threading.Lock(), itertools.count(1)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """gcsfs hangs up on the slower of two look-ups."""

    def put(self, name, data):
        self.entries[name] = _Entry(data, next(self.revisions), time.time())
        if (folder := name.rpartition("/")[0]) and folder not in self.entries:
            self.put(folder, None)

    def file(self, name):
        return name in self.entries and self.entries[name].data is not None

    def holds_anything(self, folder):
        return any(name.startswith(f"{folder}/") for name in self.entries)

    def below(self, prefix, shallow):
        names = sorted(name for name in self.entries if name.startswith(prefix))
        return [name for name in names if not (shallow and "/" in name[len(prefix) :])]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def respond(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.server.requests.append(f"{self.command} {self.path}")
            status, headers, data = self.answer(url.path, dict(parse_qsl(url.query)), body)
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = respond

    def download(self, data, span, headers):
        if not span:
            return 200, headers, data
        first, last = span.removeprefix("bytes=").split("-")
        if not (part := data[int(first) : int(last) + 1 if last else None]):
            return self.refusal(416, "InvalidRange")
        sent = f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}"
        return 206, {**headers, "Content-Range": sent}, part


class _Azure(_Handler):
    def refusal(self, status, code):
        return status, {"x-ms-error-code": code}, b""

    def answer(self, path, query, body):
        bucket = self.server
        container, _, name = unquote(path).removeprefix("/tester/").partition("/")
        if container != _BUCKET:
            return self.refusal(404, "ContainerNotFound")
        if query.get("comp") == "list":
            return self.listing(query.get("prefix", ""), "delimiter" in query)
        if self.command == "PUT":
            return self.upload(name, query, body)
        if self.command == "DELETE" and name.endswith("/"):
            return self.refusal(400, "InvalidUri")
        if name not in bucket.entries:
            return self.refusal(404, "BlobNotFound")
        if self.command != "DELETE":
            data, span = bucket.entries[name].data or b"", self.headers["x-ms-range"]
            return self.download(data, span, self.properties(name))
        if bucket.holds_anything(name):
            return self.refusal(409, "DirectoryIsNotEmpty")
        del bucket.entries[name]
        return 202, {}, b""

    def properties(self, name):
        entry = self.server.entries[name]
        mark = {"x-ms-meta-hdi_isfolder": "true"} if entry.data is None else {}
        when = formatdate(entry.time, usegmt=True)
        kind = {"x-ms-blob-type": "BlockBlob"}
        return {"ETag": f'"{entry.revision}"', "Last-Modified": when, **kind, **mark}

    def upload(self, name, query, body):
        bucket, status = self.server, 201
        if query.get("comp") == "block":
            bucket.uploads[name, query["blockid"]] = body
            return status, {}, b""
        if self.headers["If-None-Match"] and name in bucket.entries:
            return self.refusal(409, "BlobAlreadyExists")
        if query.get("comp") == "blocklist":
            blocks = re.findall("<Latest>(.*?)</Latest>", body.decode())
            body = b"".join(bucket.uploads.pop((name, block)) for block in blocks)
        elif source := self.headers["x-ms-copy-source"]:
            source = unquote(source).partition(f"/{_BUCKET}/")[2]
            if not bucket.file(source):
                return self.refusal(404, "CannotVerifyCopySource")
            body, status = bucket.entries[source].data, 202
        bucket.put(name, body)
        return status, self.properties(name), b""

    def listing(self, prefix, shallow):
        def element(name):
            data, known = self.server.entries[name].data, self.properties(name)
            if data is None and shallow:
                return f"<BlobPrefix><Name>{escape(name)}/</Name></BlobPrefix>"
            mark = "<hdi_isfolder>true</hdi_isfolder>" if data is None else ""
            return (
                f"<Blob><Name>{escape(name)}</Name><Metadata>{mark}</Metadata><Properties>"
                f"<Etag>{known['ETag']}</Etag><Content-Length>{len(data or b'')}</Content-Length>"
                f"<Last-Modified>{known['Last-Modified']}</Last-Modified>"
                "<BlobType>BlockBlob</BlobType></Properties></Blob>"
            )

        blobs = "".join(map(element, self.server.below(prefix, shallow)))
        page = (
            f'<EnumerationResults ContainerName="{_BUCKET}"><Prefix>{escape(prefix)}</Prefix>'
            f"{'<Delimiter>/</Delimiter>' if shallow else ''}<Blobs>{blobs}</Blobs>"
            "</EnumerationResults>"
        )
        return 200, {"Content-Type": "application/xml"}, page.encode()


class _Google(_Handler):
    def reply(self, value, status=200):
        return status, {"Content-Type": "application/json"}, json.dumps(value).encode()

    def refusal(self, status, reason):
        return self.reply({"error": {"code": status, "message": reason}}, status)

    def resource(self, name):
        data, revision, when = self.server.entries[name]
        updated = datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        revisions = {"generation": str(revision), "etag": str(revision), "updated": updated}
        return {"bucket": _BUCKET, "name": name, "size": str(len(data)), **revisions}

    def answer(self, path, query, body):
        bucket = self.server
        if path.startswith("/resumable/"):
            return self.resume(path, body)
        container, _, *names = map(unquote, path.partition("/b/")[2].rstrip("/").split("/"))
        if container != _BUCKET:
            return self.refusal(404, "No such bucket")
        if "uploadType" in query:
            return self.upload(query, body)
        if not names:
            return self.listing(query)
        if not bucket.file(names[0]):
            return self.refusal(404, "No such object")
        data = bucket.entries[names[0]].data
        if self.command == "DELETE":
            del bucket.entries[names[0]]
            return 204, {}, b""
        if "rewriteTo" in names:
            bucket.put(names[-1], data)
            return self.reply({"done": True, "resource": self.resource(names[-1])})
        if query.get("alt") == "media":
            return self.download(data, self.headers["Range"], {})
        return self.reply(self.resource(names[0]))

    def listing(self, query):
        bucket = self.server
        names = bucket.below(query.get("prefix", ""), "delimiter" in query)
        folders = [name for name in names if "delimiter" in query and not bucket.file(name)]
        if "includeFoldersAsPrefixes" not in query:
            folders = [f for f in folders if any(map(bucket.file, bucket.below(f"{f}/", False)))]
        items = [self.resource(name) for name in names if bucket.file(name)]
        prefixes = [f"{folder}/" for folder in folders]
        return self.reply({"kind": "storage#objects", "items": items, "prefixes": prefixes})

    def upload(self, query, body):
        bucket = self.server
        if query["uploadType"] == "resumable":
            session = f"/resumable/{next(bucket.revisions)}"
            bucket.uploads[session] = json.loads(body)["name"], bytearray()
            return 200, {"Location": f"{bucket.url}{session}?upload_id=1"}, b""
        _, about, data = body.rpartition(b"\n--")[0].split(b"\n\n", 2)
        name = json.loads(about.partition(b"\n")[0])["name"]
        if query.get("ifGenerationMatch") == "0" and bucket.file(name):
            return self.refusal(412, "The precondition failed")
        bucket.put(name, data)
        return self.reply(self.resource(name))

    def resume(self, session, body):
        name, data = self.server.uploads[session]
        data += body
        if self.command != "DELETE" and self.headers["Content-Range"].endswith("/*"):
            return 308, {"Range": f"bytes=0-{len(data) - 1}"}, b""
        del self.server.uploads[session]
        if self.command == "DELETE":
            return 204, {}, b""
        self.server.put(name, bytes(data))
        return self.reply(self.resource(name))


class _FolderService:
    def __init__(self, bucket):
        from google.api_core import exceptions
        from google.cloud import storage_control_v2

        self._bucket, self._errors, self._messages = bucket, exceptions, storage_control_v2

    def _find(self, verb, request):
        name = request.name.partition("/folders/")[2].rstrip("/")
        self._bucket.requests.append(f"{verb} {name}")
        if name not in self._bucket.entries or self._bucket.file(name):
            raise self._errors.NotFound("The folder does not exist.")
        return name

    def _folder(self, name):
        when = datetime.fromtimestamp(self._bucket.entries[name].time, UTC)
        path = f"projects/_/buckets/{_BUCKET}/folders/{name}/"
        return self._messages.Folder(name=path, create_time=when, update_time=when)

    async def get_storage_layout(self, name, **_):
        if f"/{_BUCKET}/" not in name:
            raise self._errors.NotFound("The bucket does not exist.")
        return self._messages.StorageLayout(hierarchical_namespace={"enabled": True})

    async def get_folder(self, request, **_):
        with self._bucket.lock:
            return self._folder(self._find("GetFolder", request))

    async def delete_folder(self, request, **_):
        with self._bucket.lock:
            if self._bucket.holds_anything(name := self._find("DeleteFolder", request)):
                raise self._errors.FailedPrecondition("The folder is not empty.")
            del self._bucket.entries[name]

    async def list_folders(self, request, **_):
        with self._bucket.lock:
            self._bucket.requests.append(f"ListFolders {request.prefix}")
            names = self._bucket.below(request.prefix, shallow=False)
            folders = [self._folder(name) for name in names if not self._bucket.file(name)]

        async def pages():
            for folder in folders:
                yield folder

        return pages()


@functools.cache
def server(protocol):
    """``entries`` has every file and folder by name, and ``requests`` all that was asked."""
    return _Bucket({"az": _Azure, "gs": _Google}[protocol])


def bucket(protocol, monkeypatch):
    url = server(protocol).url
    if protocol == "az":
        key = base64.b64encode(b"not checked").decode()
        account = f"AccountName=tester;AccountKey={key};BlobEndpoint={url}/tester"
        options = {"connection_string": f"DefaultEndpointsProtocol=http;{account};"}
    else:
        from gcsfs import GCSFileSystem

        async def client(_):
            return _FolderService(server(protocol))

        monkeypatch.setattr(GCSFileSystem, "_get_control_plane_client", client)
        monkeypatch.setattr(GCSFileSystem, "_serves_control_api", lambda _: True)
        options = {"token": "anon", "project": "test", "endpoint_url": url}
    return Location(f"{protocol}://{_BUCKET}", options)
