"""Any fsspec file system. Only calls that take a path literally are used: others expand globs."""

import contextlib
import errno
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.extras import missing_extra
from savedflow.serializer.storage.backend import Buffer, Sink, Stat, T

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure"}
_STREAM_ABOVE = 32 << 20  # smaller files go up in one request
_create_lock = threading.Lock()  # only object stores create atomically by themselves


def _stat(info: Mapping[str, Any]) -> Stat:
    times = [info.get(key) for key in ("LastModified", "last_modified", "mtime", "created")]
    time = next((t for t in times if isinstance(t, datetime | float | int)), None)
    modified = time.timestamp() if isinstance(time, datetime) else time
    tag = info.get("ETag") or info.get("etag") or (modified and f"{modified:.3f}")
    stamp = str(tag or "").strip('"')
    return Stat(info["type"] == "directory", info.get("size") or 0, stamp, modified)


def connect(url: str, options: Mapping[str, Any]) -> "Remote":
    import fsspec

    protocol = url.partition("://")[0]
    try:
        cached_listings = fsspec.get_filesystem_class(protocol).async_impl
        # A cached listing hides what other clients have written since.
        fresh = {"use_listings_cache": False} if cached_listings else {}
        return Remote(*fsspec.core.url_to_fs(url, **{**options, **fresh}))
    except ImportError as error:
        if protocol in _EXTRAS:
            raise missing_extra(_EXTRAS[protocol], f"Using {protocol}://") from error
        raise
    except ValueError as error:
        if protocol not in fsspec.available_protocols() and protocol not in fsspec.registry:
            raise InvalidArgumentError(
                f"{protocol}:// is not a storage that fsspec knows. Check its spelling."
            ) from error
        raise


@dataclass(frozen=True)
class Remote:
    fs: Any
    path: str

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

    def walk(self) -> dict[str, Stat]:
        if self.fs.async_impl and "://" not in self.path:
            # Consoles mark a folder with an empty object whose name ends in a slash.
            infos = self.fs.find(self.path, detail=True)
            return self._below({k: v for k, v in infos.items() if not k.endswith("/")})
        found = {}  # fsspec's own walk skips a folder that it fails to list
        for name, entry in self.list().items():
            if entry.is_dir:
                below = Remote(self.fs, f"{self.path}/{name}".removeprefix("/" * (not self.path)))
                found |= {f"{name}/{rest}": file for rest, file in below.walk().items()}
            else:
                found[name] = entry
        return found

    def read_into(self, offset: int, buffer: memoryview) -> int:
        data = self.fs.cat_file(self.path, start=offset, end=offset + len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    def _make_parent(self) -> None:
        if not self.fs.async_impl:  # on an object store this would create the bucket
            self.fs.makedirs(self.fs._parent(self.path), exist_ok=True)

    def write(self, fill: Callable[[Sink], T], durable: bool) -> T:
        self._make_parent()
        held = bytearray()
        with contextlib.ExitStack() as stack:
            streams = []

            def sink(data: Buffer) -> None:
                held.extend(data)
                if len(held) > _STREAM_ABOVE:
                    if not streams:
                        streams.append(stack.enter_context(self.fs.open(self.path, "wb")))
                    streams[0].write(held)
                    held.clear()

            result = fill(sink)
            if streams:
                streams[0].write(held)
            else:
                self.fs.pipe_file(self.path, bytes(held))
        return result

    def create(self, data: bytes, durable: bool) -> None:
        self._make_parent()
        try:
            with contextlib.nullcontext() if self.fs.async_impl else _create_lock:
                self.fs.pipe_file(self.path, data, mode="create")
        except OSError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code == "PreconditionFailed":
                raise FileExistsError(self.path) from error
            if code == "ConditionalRequestConflict":
                raise OSError(errno.EBUSY, "another writer is creating it") from error
            raise

    def copy_from(self, source: "Remote") -> None:
        self._make_parent()
        self.fs.cp_file(source.path, self.path)

    def remove(self) -> None:
        self.fs.rm_file(self.path)

    def remove_tree(self) -> None:
        if not self.stat().is_dir:
            self.remove()
            return
        for name, entry in self.list().items():
            below = Remote(self.fs, f"{self.path}/{name}")
            with contextlib.suppress(FileNotFoundError):
                below.remove_tree() if entry.is_dir else below.remove()
        if not self.fs.async_impl:
            self.fs.rmdir(self.path)
