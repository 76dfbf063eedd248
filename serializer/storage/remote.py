"""Any fsspec file system. Only calls that take a path literally are used: others expand globs."""

import contextlib
import errno
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Any

from savedflow.serializer.arguments import did_you_mean
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.extras import missing_extra
from savedflow.serializer.storage import transfers
from savedflow.serializer.storage.backend import Sink, Stat, T, walk_by_listing
from savedflow.serializer.storage.retries import status_of
from savedflow.serializer.storage.secrets import redact

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure"}
_LOST_ON_AZURE = re.compile(r"#|[? ](/|$)")  # cut short by adlfs, or left out of listings
_COPY_POLL_SECONDS = 0.2
_LARGEST_S3_COPY = 5 * 10**9  # in one request
_create_lock = threading.Lock()  # only object stores create atomically by themselves


def _stat(info: Mapping[str, Any]) -> Stat:
    times = [info.get(key) for key in ("LastModified", "last_modified", "mtime", "created")]
    when = next((t for t in times if isinstance(t, datetime | float | int)), None)
    modified = when.timestamp() if isinstance(when, datetime) else when
    etag = info.get("ETag") or info.get("etag")
    revision = str(etag or (modified and f"{modified:.6f}") or "").strip('"')
    size = info.get("size") or 0
    return Stat(info["type"] == "directory", size, revision, modified, is_etag=bool(etag))


def check_protocols(url: str) -> None:
    """Of each URL in a chain. This imports no driver."""
    import fsspec

    known = {*fsspec.available_protocols(), *fsspec.registry}
    for protocol in re.findall(r"(?:^|::)([^:/]+)://", url):
        if protocol not in known:
            raise InvalidArgumentError(
                f"{protocol}:// is not a storage that fsspec knows."
                + (did_you_mean(protocol, known) or " Check its spelling.")
            )


def connect(url: str, options: Mapping[str, Any]) -> "Remote":
    import fsspec

    protocol = url.partition("://")[0]
    if "::" in protocol:
        raise InvalidArgumentError(
            f"A layer such as {protocol.partition('::')[0]}:: could hide what others have written. "
            "Give the URL without it, or a place in a zip or tar file as zip://inner::outer."
        )
    check_protocols(f"{protocol}://")
    try:
        cached_listings = fsspec.get_filesystem_class(protocol).async_impl
        # A cached listing hides what other clients have written since.
        fresh = {"use_listings_cache": False} if cached_listings else {}
        fs, path = fsspec.core.url_to_fs(url, **{**options, **fresh})
    except ImportError as error:
        if protocol in _EXTRAS:
            raise missing_extra(_EXTRAS[protocol], f"Using {protocol}://") from error
        raise
    if fs.protocol == "dir" and fs.fs.async_impl:
        raise InvalidArgumentError(
            f"{redact(url)} wraps a remote store, whose cached listings could hide what others "
            "have written. Give that store's own URL, such as s3://bucket/folder."
        )
    if "az" in fs.protocol and _LOST_ON_AZURE.search(url):
        raise InvalidArgumentError(
            f"On Azure a name cannot hold '#', or end in '?' or a space. Rename {redact(url)!r}."
        )
    return Remote(fs, path)


@dataclass(frozen=True)
class Remote:
    fs: Any
    path: str

    @property
    def _is_object_store(self) -> bool:
        """Their drivers are the async ones. ``dir://`` claims to be, but never wraps one here."""
        return bool(self.fs.async_impl) and self.fs.protocol != "dir"

    @property
    def checks_uploads(self) -> bool:
        """botocore sends checksums unless it is told not to, and gcsfs only if it is told to."""
        if hasattr(self.fs, "call_s3"):
            usual = getattr(self.fs.s3.meta.config, "request_checksum_calculation", None)
            return usual == "when_supported" or bool(transfers.s3_checksum(self.fs))
        return not self._is_object_store or getattr(self.fs, "consistency", "") in ("md5", "crc32c")

    def stat(self) -> Stat:
        return _stat(self.fs.info(self.path))

    def _below(self, infos: Mapping[str, Mapping[str, Any]]) -> dict[str, Stat]:
        prefix = f"{self.path.strip('/')}/".lstrip("/")
        names = {name.strip("/"): info for name, info in infos.items()}
        return {
            name.removeprefix(prefix): _stat(info)
            for name, info in names.items()
            if name.startswith(prefix) and name
        }

    def list(self) -> dict[str, Stat]:
        return self._below({info["name"]: info for info in self.fs.ls(self.path, detail=True)})

    def _child(self, name: str) -> "Remote":
        return Remote(self.fs, f"{self.path}/{name}") if name else self

    def walk(self) -> dict[str, Stat]:
        if not self._is_object_store:  # fsspec's own walk skips a folder that it fails to list
            return walk_by_listing(lambda folder: self._child(folder).list())
        infos = self.fs.find(self.path, detail=True)
        if not isinstance(infos, dict):  # how adlfs answers for a file
            return {}
        # Consoles mark a folder with an empty object whose name ends in a slash.
        return self._below({name: info for name, info in infos.items() if not name.endswith("/")})

    def read_into(self, offset: int, buffer: memoryview) -> int:
        return transfers.read_in_parts(self._read_part, offset, buffer)

    def _read_part(self, offset: int, buffer: memoryview) -> int:
        try:
            data = self.fs.cat_file(self.path, start=offset, end=offset + len(buffer))
        except Exception as error:
            if status_of(error) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return 0
            raise
        if len(data) > len(buffer):
            raise OSError(errno.EPROTO, "it sent another range than was asked for")
        buffer[: len(data)] = data
        return len(data)

    def read(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    def _make_parent(self) -> None:
        if not self._is_object_store:  # on an object store this would create the bucket
            self.fs.makedirs(self.fs._parent(self.path), exist_ok=True)

    def write(self, fill: Callable[[Sink], T], durable: bool) -> T:
        self._make_parent()
        upload = transfers.s3_upload if hasattr(self.fs, "call_s3") else transfers.stream_upload
        return transfers.write_in_parts(
            fill,
            lambda data: self.fs.pipe_file(self.path, data),
            lambda: upload(self.fs, self.path),
        )

    def create(self, data: bytes, durable: bool) -> None:
        self._make_parent()
        try:
            with contextlib.nullcontext() if self._is_object_store else _create_lock:
                self.fs.pipe_file(self.path, data, mode="create")
        except OSError as error:
            if status_of(error) == HTTPStatus.PRECONDITION_FAILED:
                raise FileExistsError(self.path) from error
            if status_of(error) == HTTPStatus.CONFLICT:
                raise OSError(errno.EBUSY, "another writer is creating it") from error
            raise

    def copy_from(self, source: "Remote") -> bool:
        """Copy on the server; ``False`` if it cannot."""
        if transfers.s3_checksum(self.fs):
            return self._copy_whole(source)
        self._make_parent()
        self.fs.cp_file(source.path, self.path)
        if "az" in self.fs.protocol:
            self._await_copy()
        return True

    def _copy_whole(self, source: "Remote") -> bool:
        """s3fs would copy in parts, whose checksums it leaves out and MinIO does not compute."""
        if source.stat().size > _LARGEST_S3_COPY:
            return False
        bucket, key, _ = self.fs.split_path(self.path)
        origin = dict(zip(("Bucket", "Key"), self.fs.split_path(source.path), strict=False))
        self.fs.call_s3("copy_object", Bucket=bucket, Key=key, CopySource=origin)
        return True

    def _await_copy(self) -> None:
        """adlfs returns once Azure has begun to copy."""
        from fsspec.asyn import sync

        container, name, _ = self.fs.split_path(self.path)
        blob = self.fs.service_client.get_blob_client(container, name)
        while (copy := sync(self.fs.loop, blob.get_blob_properties).copy).status == "pending":
            time.sleep(_COPY_POLL_SECONDS)
        if copy.status in ("aborted", "failed"):
            raise OSError(errno.EIO, f"the copy has the status {copy.status}")

    def remove(self) -> None:
        self.fs.rm_file(self.path)

    def remove_if_empty(self) -> None:
        if self.stat().is_dir and not self._entries():
            self._remove_folder()

    def remove_tree(self) -> None:
        if not self.stat().is_dir:
            self.remove()
            return
        entries = self._entries()
        files = [self._child(name) for name, entry in entries.items() if not entry.is_dir]
        transfers.in_parallel(lambda file: _unless_gone(file.remove), files)
        for name, entry in entries.items():
            if entry.is_dir:
                _unless_gone(self._child(name).remove_tree)
        self._remove_folder()

    def _entries(self) -> dict[str, Stat]:
        """gcsfs reports an empty folder as missing."""
        with contextlib.suppress(FileNotFoundError):
            return self.list()
        return {}

    def _remove_folder(self) -> None:
        """A flat bucket has at most a mark, which a console or a mount has left."""
        if not self._is_object_store:
            self.fs.rmdir(self.path)
        elif "/" not in self.path:  # a bucket is never ours to remove
            return
        elif "az" in self.fs.protocol:
            self._remove_azure_folder()
        elif hasattr(self.fs, "call_s3"):  # older releases of s3fs drop a path's last slash
            bucket, key, _ = self.fs.split_path(self.path)
            _unless_gone(lambda: self.fs.call_s3("delete_object", Bucket=bucket, Key=f"{key}/"))
        else:
            _unless_gone(lambda: self.fs.rm_file(f"{self.path}/"))
            if "gs" in self.fs.protocol:
                with _unless_refilled():
                    self.fs.rmdir(self.path)

    def _remove_azure_folder(self) -> None:
        """With a hierarchical namespace a folder is a blob, and no name may end in a slash."""
        with contextlib.suppress(FileNotFoundError), _unless_refilled():
            self.remove()
            return
        try:
            self.fs.rm_file(f"{self.path}/")
        except Exception as error:
            if status_of(error) != HTTPStatus.BAD_REQUEST:
                raise


@contextlib.contextmanager
def _unless_refilled() -> Iterator[None]:
    """A discarded run may still be writing to the folder, and removes the rest as it fails."""
    try:
        yield
    except Exception as error:
        not_empty = (HTTPStatus.BAD_REQUEST, HTTPStatus.CONFLICT)  # on Google, on Azure
        if status_of(error.__cause__ or error) not in not_empty:
            raise


def _unless_gone(remove: Callable[[], None]) -> None:
    with contextlib.suppress(FileNotFoundError):
        remove()
