"""A head on a frozen table, and the bytes that publishing or mirroring it moves."""

import contextlib
import os
import threading
from collections import Counter

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer.storage.location import Location

ROWS, WIDTH = 5_000, 256
TABLE_BYTES = ROWS * WIDTH * 4
LITTLE = TABLE_BYTES // 50
IDS = np.array([0, 2_500, ROWS - 1])


def table(rows=ROWS):
    return np.arange(rows * WIDTH, dtype="float32").reshape(rows, WIDTH)


class Tuned(sf.Module):
    def __init__(self, head, values=None):
        self.table = sf.Variable(table() if values is None else values)
        self.head = sf.Variable(np.full(WIDTH, head, "float32"))

    @sf.function(input_signature=[sf.TensorSpec([None], "int64")])
    def __call__(self, ids):
        return {"y": self.table[ids] + self.head}


def tune(head, base, values=None, **options):
    return sf.publish(Tuned(head, values), base, durable=False, **options)


def check(folder, head):
    assert sf.verify(folder).unchecked == []
    found = sf.load(folder).signatures["serving_default"](ids=IDS)["y"]
    assert np.array_equal(found, table()[IDS] + head)


def table_file(version):
    listing = version.walk()
    return version / max(listing, key=lambda path: listing[path].size)


def spoil(file):
    """One bit of its third block. On a disk it is rot: the file keeps its inode and its time."""
    data = bytearray(file.read())
    data[min(2 << 20, len(data) - 1)] ^= 1
    if not file.is_local:
        file.write(data)
        return
    before = os.stat(file.url)
    with open(file.url, "r+b") as opened:
        opened.write(data)
    os.utime(file.url, ns=(before.st_atime_ns, before.st_mtime_ns))


@contextlib.contextmanager
def traffic(root):
    """Counts the bytes that are read and written at and below ``root``."""
    seen, lock = Counter(), threading.Lock()
    read, read_into, stream = Location.read, Location.read_into, Location.stream

    def count(way, place, size):
        with lock:
            seen[way] += size * root.contains(place)
        return size

    def reading(place):
        count("read", place, len(data := read(place)))
        return data

    def streaming(place, fill, **options):
        def counted(sink):
            return fill(lambda data: (count("written", place, len(data)), sink(data)))

        return stream(place, counted, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Location, "read", reading)
        patch.setattr(Location, "read_into", lambda p, *a: count("read", p, read_into(p, *a)))
        patch.setattr(Location, "stream", streaming)
        yield seen
