"""Faults at the level of single system calls and S3 requests, below all of savedflow's code."""

import contextlib
import errno
import itertools
import os
import re
import shutil
import threading
from collections import Counter
from pathlib import Path

import pytest

from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.storage import retries
from savedflow.serializer.storage.location import Location

KINDS = ("stop", "full disk", "lost reply")
_S3_READS = ("get_", "head_", "list_")


class Fault:
    """Strikes the change to the storage that has this number.

    After a ``stop``, no change reaches the storage any more, so clean-up code can do as little as
    after a kill. After a ``full disk``, only removing and renaming work. With a ``lost reply``,
    the change is made and reported as failed. A read leaves the same state as the change before.
    """

    def __init__(self, kind=None, number=-1):
        self.kind, self.number, self.changes = kind, number, []
        self._lock = threading.Lock()

    @property
    def struck(self):
        return 0 <= self.number < len(self.changes)

    @contextlib.contextmanager
    def change(self, verb, path, size=0, needs_space=True):
        with self._lock:
            self.changes.append((verb, str(path), size))
            past = len(self.changes) - 1 - self.number
        if past >= 0 and self.kind == "stop":
            raise OSError(errno.ECANCELED, "the process is dead")
        if past >= 0 and self.kind == "full disk" and needs_space:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        yield
        if past == 0 and self.kind == "lost reply":
            raise ConnectionResetError("the reply was lost")

    def sent(self):
        """Bytes that went to the storage, leaving out links and copies on the server."""
        return sum(size for _, _, size in self.changes)

    @contextlib.contextmanager
    def on(self, store):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(retries, "OPERATION_DELAYS", (0,) * len(retries.OPERATION_DELAYS))
            patch.setattr(retries, "STEP_DELAYS", (0,) * len(retries.STEP_DELAYS))
            self._on_disk(patch, store.url) if store.is_local else self._on_s3(patch)
            yield self

    def _on_disk(self, patch, folder):
        def intercept(name, needs_space):
            call = getattr(os, name)

            def intercepted(path, *args, **kwargs):
                if kwargs.get("dir_fd") is None and not os.fspath(path).startswith(folder):
                    return call(path, *args, **kwargs)
                if name == "mkdir" and os.path.isdir(path):
                    return call(path, *args, **kwargs)
                with self.change(name, path, needs_space=needs_space):
                    return call(path, *args, **kwargs)

            patch.setattr(os, name, intercepted)

        def opening(path, mode="r", *args, open_path=Path.open, **kwargs):
            if "r" in mode or not str(path).startswith(folder):
                return open_path(path, mode, *args, **kwargs)
            with self.change("open", path):
                open_path(path, mode).close()
            return _Halving(self, open_path(path, "ab", buffering=0))

        def copyfile(source, target):
            data = Path(source).read_bytes()
            with Path(target).open("wb") as file:
                file.write(data)

        for name in ("link", "mkdir", "rename", "replace", "rmdir", "unlink"):
            intercept(name, needs_space=name in ("link", "mkdir"))
        patch.setattr(Path, "open", opening)
        patch.setattr(shutil, "copyfile", copyfile)

    def _on_s3(self, patch):
        from s3fs import S3FileSystem

        async def request(fs, method, *args, call=S3FileSystem._call_s3, **kwargs):
            if method.startswith(_S3_READS):
                return await call(fs, method, *args, **kwargs)
            size, frees = len(kwargs.get("Body", b"")), method.startswith(("delete", "abort"))
            with self.change(method, kwargs.get("Key"), size, needs_space=not frees):
                return await call(fs, method, *args, **kwargs)

        patch.setattr(S3FileSystem, "_call_s3", request)


class _Halving:
    """A file whose first write is two changes, so that a fault can leave it half written."""

    def __init__(self, fault, file):
        self._fault, self._file = fault, file
        self.flush, self.fileno = file.flush, file.fileno

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()

    def write(self, data):
        data = bytes(data)
        half = 0 if self._file.tell() else len(data) // 2
        for part in filter(None, (data[:half], data[half:])):
            with self._fault.change("write", self._file.name, len(part)):
                self._file.write(part)


def stopped_at_each_change(folder, run, unless):
    """Yields with the folder as each stop leaves it, and last as the whole run does.

    Changes to the paths that ``unless`` matches are not struck.
    """
    start = shutil.copytree(folder, folder.with_name(f"{folder.name}-start"))
    with Fault().on(Location(folder)) as whole:
        run()
    numbers = [n for n, (_, path, _) in enumerate(whole.changes) if not re.search(unless, path)]
    for number in [*numbers, len(whole.changes)]:
        shutil.rmtree(folder)
        shutil.copytree(start, folder)
        with Fault("stop", number).on(Location(folder)) as fault:
            try:
                run()
            except SavedflowError:
                assert fault.struck
        yield
    shutil.rmtree(start)


def sweep(job, store, kind, stride=1):
    """Strike each of the job's changes in turn, rerun it, and count what the strikes left."""
    left = Counter()
    for number in itertools.count(min(stride // 2, 4), stride):
        place = store / f"{kind} {number}"
        root = place / "model"
        job.prepare(root)
        failure = None
        with Fault(kind, number).on(place) as fault:
            try:
                job.run(root)
            except SavedflowError as error:
                failure = error
        if not fault.struck:
            break
        try:
            state = job.state(root)
            assert failure or state == "new"
            assert kind != "lost reply" or failure is None, failure
            assert kind != "full disk" or not failure or "space" in str(failure), failure
            job.finish(root, state, changed=bool(sum(left.values()) % 2))
        except BaseException as error:
            error.add_note(f"{job}: {kind} at change {number}, {fault.changes[number]}: {failure}")
            raise
        left[state] += 1
        if place.is_local:
            place.remove_tree()
    assert failure is None
    assert left, "the job has changed nothing"
    return left
