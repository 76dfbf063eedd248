"""What ``Location`` promises on every store. A subclass supplies the ``store`` fixture."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest

from savedflow.serializer.errors import ConflictError, NotFoundError
from savedflow.serializer.storage.files import StoredFile
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.transfers import WHOLE_SIZE

NAMES = ["w[1]", "w 2 (new)", "größe-模型-🙂", "a%20b+c&d=e", ".hidden"]
NAMES += [] if sys.platform == "win32" else ["w*", "w?1", "dense:0"]


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def read_range(location, offset, size):
    buffer = bytearray(size)
    return bytes(buffer[: location.read_into(offset, memoryview(buffer))])


def sizes(listing):
    return {name: None if stat.is_dir else stat.size for name, stat in listing.items()}


def other_client(store):
    """Shares no cache with ours."""
    return fsspec.core.url_to_fs(store.url, skip_instance_cache=True, **store.storage_options)


def race(count, action):
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        return action(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


class StoreContract:
    def test_nothing_is_there_at_first(self, store):
        assert (store.stat(), store.list(), store.walk()) == (None, {}, {})
        (store / "file").remove()
        store.remove_tree()

    def test_a_missing_file_is_named(self, store):
        for read in (Location.read, lambda file: read_range(file, 0, 1), (store / "b").copy_from):
            with pytest.raises(NotFoundError, match="absent"):
                read(store / "absent")

    @pytest.mark.parametrize("data", [b"", b"0123456789"])
    def test_what_is_written_is_read(self, store, data):
        file = store / "a/b/file"
        file.write(b"something longer than either")
        file.write(data, durable=True)
        assert (file.read(), file.stat().size, file.stat().is_dir) == (data, len(data), False)
        for offset, size in [(0, 10), (3, 4), (7, 9), (10, 1), (50, 1), (2, 0)]:
            assert read_range(file, offset, size) == data[offset : offset + size]

    def test_listings_hold_only_what_lies_below(self, store):
        for name in ("m/a", "m/d/bb", "m/d/e/ccc", "m2/x", "m.old"):
            (store / name).write(name.rpartition("/")[2].encode())
        assert sizes((store / "m").list()) == {"a": 1, "d": None}
        assert sizes((store / "m").walk()) == {"a": 1, "d/bb": 2, "d/e/ccc": 3}
        assert (store / "m/d").stat().is_dir
        assert ((store / "m/a").list(), (store / "m/a").walk()) == ({}, {})
        (store / "m").remove_tree()
        assert sizes(store.list()) == {"m2": None, "m.old": 5}

    def test_only_an_empty_folder_is_removed_as_such(self, store):
        for name in ("full/file", "emptied/file"):
            (store / name).write(b"x")
        (store / "emptied/file").remove()
        for name in ("full", "full/file", "emptied", "absent"):
            (store / name).remove_if_empty()
        assert (set(store.list()), set(store.walk())) == ({"full"}, {"full/file"})

    @pytest.mark.parametrize("name", NAMES)
    def test_names_are_taken_literally(self, store, name):
        bystanders = {"w1/w1", "ww1/ww1"}
        for path in bystanders:
            (store / path).write(b"bystander")
        folder = store / name
        assert folder.stat() is None
        assert (folder / name).create(b"mine")
        (folder / "copy").copy_from(folder / name)
        assert (folder.name, (folder / "copy").read()) == (name, b"mine")
        assert set(folder.list()) == set(folder.walk()) == {name, "copy"}
        assert name in store.list()
        folder.remove_tree()
        assert set(store.walk()) == bystanders

    @pytest.mark.parametrize("data", [b"", b"second"])
    def test_create_never_replaces(self, store, data):
        assert (store / "record").create(b"first", durable=True)
        assert not (store / "record").create(data)
        assert (sizes(store.list()), (store / "record").read()) == ({"record": 5}, b"first")

    def test_of_rival_creators_one_wins(self, store):
        for round in range(10):
            file = store / f"log/{round}"
            won = race(8, lambda number, file=file: file.create(b"%d" % number * 1000))
            assert won.count(True) == 1
            assert file.read() == b"%d" % won.index(True) * 1000

    def test_rivals_can_write_list_and_remove(self, store):
        def work(number):
            for count in range(5):
                (store / f"{count}/{number}").write(b"x")
                assert f"{count}/{number}" in store.walk()

        race(4, work)
        assert len(store.walk()) == 20
        race(4, lambda _: store.remove_tree())
        assert store.stat() is None

    def test_another_clients_changes_show_at_once(self, store):
        (store / "old").write(b"1")
        assert set(store.list()) == set(store.walk()) == {"old"}
        assert (store / "new").stat() is None
        fs, path = other_client(store)
        fs.pipe_file(f"{path}/new", b"22")
        fs.rm_file(f"{path}/old")
        assert sizes(store.list()) == sizes(store.walk()) == {"new": 2}
        assert ((store / "old").stat(), (store / "new").read()) == (None, b"22")

    def test_a_file_that_changes_while_being_read_is_noticed(self, store):
        location = store / "weights"
        location.write(b"before")
        file = StoredFile(location, store.walk()["weights"])
        file.check_unchanged(location.stat())
        file.check_unchanged(store.list()["weights"])
        location.write(b"new")
        with pytest.raises(ConflictError, match="weights was changed"):
            file.read()
        location.remove()
        with pytest.raises(ConflictError, match="weights was deleted"):
            file.read()

    def test_rewriting_a_copy_leaves_its_source(self, store):
        (store / "a").write(b"source")
        (store / "b").write(b"in the way")
        (store / "b").copy_from(store / "a", durable=True)
        assert (store / "b").read() == b"source"
        (store / "b").write(b"changed")
        assert (store / "a").read() == b"source"

    def test_files_are_copied_between_stores(self, store, tmp_path):
        (tmp_path / "in").write_bytes(b"value")
        (store / "file").copy_from(Location(tmp_path / "in"))
        Location(tmp_path / "out").copy_from(store / "file")
        assert (tmp_path / "out").read_bytes() == b"value"

    def test_a_rename_moves_all_or_nothing(self, store):
        (store / "a/file").write(b"x")
        moved = (store / "a").rename_to(store / "b")
        assert set(store.walk()) == {"b/file" if moved else "a/file"}

    def test_a_large_file_travels_in_parts(self, store):
        data = noise(WHOLE_SIZE + 12_345)

        def fill(sink):
            reused = bytearray(3_000_000)
            for start in range(0, len(data), len(reused)):
                piece = data[start : start + len(reused)]
                reused[: len(piece)] = piece
                sink(memoryview(reused)[: len(piece)])
            return "receipt"

        assert (store / "large").stream(fill) == "receipt"
        same = read_range(store / "large", 7, 2 * WHOLE_SIZE) == data[7:]
        assert same

    def test_a_location_can_be_sent_to_a_worker(self, store):
        (store / "file").write(b"x")
        assert pickle.loads(pickle.dumps(store / "file")).read() == b"x"


class ObjectStoreContract(StoreContract):
    @pytest.mark.parametrize("size", [10, WHOLE_SIZE + 10])
    def test_a_failed_write_leaves_the_old_file(self, store, size):
        def fill(sink):
            sink(bytes(size))
            raise ConflictError("the source changed")

        (store / "file").write(b"old")
        with pytest.raises(ConflictError):
            (store / "file").stream(fill)
        assert (store / "file").read() == b"old"

    def test_a_missing_bucket_is_not_created(self, store):
        protocol = store.url.partition("://")[0]
        bucket = Location(f"{protocol}://no-such-bucket", store.storage_options)
        with pytest.raises(NotFoundError, match="no-such-bucket"):
            (bucket / "file").write(b"x")
        assert (bucket / "file").stat() is None
