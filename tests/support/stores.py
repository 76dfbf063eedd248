"""Empty places on every kind of storage. Import the fixtures, or call ``empty_store``."""

import errno
import functools
import os
import uuid
from pathlib import Path

import fsspec
import pytest

from savedflow.serializer.storage.location import Location
from support import hierarchical, servers

LOCAL_KINDS = ("disk", "memory", "mounted")
_BUCKET = "models"
_OPTIONS = {"s3": servers.s3_options, "az": servers.azure_options, "gs": servers.gcs_options}


@functools.cache
def bucket(protocol):
    """The session's bucket on ``s3``, ``az`` or ``gs``; the first call starts the server."""
    options = _OPTIONS[protocol]()
    fs = fsspec.filesystem(protocol, **options)
    if protocol == "s3":
        fs.call_s3("create_bucket", Bucket=_BUCKET)  # mkdir names the region, which moto refuses
    else:
        fs.mkdir(_BUCKET)
    return Location(f"{protocol}://{_BUCKET}", options)


def mount(folder, monkeypatch):
    """In this process, refuse links and renames into ``folder``, as a mounted bucket does."""
    folder = Path(folder)

    def refusing(call):
        def refuse(source, target, *args, **kwargs):
            if folder in Path(os.fsdecode(target)).absolute().parents:
                raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
            return call(source, target, *args, **kwargs)

        return refuse

    for name in ("link", "symlink", "rename", "replace"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


def empty_store(kind, request):
    """A new ``Location`` with nothing at or below it, emptied again after the test."""
    name = uuid.uuid4().hex
    if kind in _OPTIONS:
        location = bucket(kind) / name
    elif kind.startswith("hierarchical "):
        monkeypatch = request.getfixturevalue("monkeypatch")
        location = hierarchical.bucket(kind.removeprefix("hierarchical "), monkeypatch) / name
    elif kind == "memory":
        location = Location(f"memory://{name}")
    elif kind == "dir":
        location = Location(f"dir://{name}", {"path": str(request.getfixturevalue("tmp_path"))})
    else:
        folder = request.getfixturevalue("tmp_path") / name
        if kind == "mounted":
            mount(folder, request.getfixturevalue("monkeypatch"))
        location = Location(folder)
    if not location.is_local:
        request.addfinalizer(location.remove_tree)
    return location


@pytest.fixture(params=LOCAL_KINDS)
def store(request):
    return empty_store(request.param, request)


@pytest.fixture
def s3_store(request):
    return empty_store("s3", request)


@pytest.fixture(params=[*LOCAL_KINDS, "s3"])
def any_store(request):
    return empty_store(request.param, request)
