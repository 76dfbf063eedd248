"""The gates and ``run`` read a large variable only as far as they use it."""

import copy
import errno
import json
import shutil
import tempfile
import tracemalloc

import numpy as np
import pytest

import savedflow as sf
from savedflow.cli import main
from savedflow.jobs.reading import load_on_demand
from savedflow.serializer.errors import TransientStorageError
from savedflow.serializer.formats.names import SAVED_MODEL_MANIFEST
from savedflow.serializer.storage import maps, system
from support.stores import empty_store

MIB = 1 << 20
TABLE = np.arange(8 * MIB, dtype="float32").reshape(-1, 64)  # 32 MiB
IDS = np.array([3, len(TABLE) - 1, 3])
DAMAGED_ROW = len(TABLE) // 2
_IDS = [sf.TensorSpec([None], "int64")]


class Table(sf.Module):
    def __init__(self, table=TABLE, flags=0):
        self.flags = sf.Variable(np.ones(flags, bool))
        self.table = sf.Variable(table)

    @sf.function(input_signature=_IDS)
    def look_up(self, ids):
        return {"y": self.table[ids]}

    @sf.function(input_signature=_IDS)
    def score(self, ids):
        return {"y": self.table[ids] + np.max(self.table, axis=0)}

    @sf.function(input_signature=_IDS)
    def double(self, ids):
        self.table.assign(self.table * 2)
        return {"y": self.table[ids]}


def store(place, layout="savedmodel", *, manifest=True, **made):
    model = Table(**made)
    signatures = {"serving_default": model.look_up, "score": model.score, "double": model.double}
    sf.save(model, place, signatures=signatures, layout=layout, durable=False)
    if not manifest:
        (place / SAVED_MODEL_MANIFEST).remove()
    return place


def answer(model, ids=IDS, signature="serving_default"):
    return model.signatures[signature](ids=np.asarray(ids))["y"]


def damage(place):
    """Changes a number of ``DAMAGED_ROW``."""
    row = TABLE[DAMAGED_ROW].tobytes()
    (file,) = (place / name for name in place.walk() if row in (place / name).read())
    file.write(file.read().replace(row, b"bad!" + row[4:]))


@pytest.fixture(autouse=True)
def _no_room_in_memory(monkeypatch):
    monkeypatch.setattr(maps, "_KEPT_IN_MEMORY", 0)


@pytest.fixture(params=["disk", "memory"])
def place(request):
    return empty_store(request.param, request)


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read_into = [], sf.Location.read_into

    def counted(self, offset, buffer):
        sizes.append(len(buffer))
        return read_into(self, offset, buffer)

    monkeypatch.setattr(sf.Location, "read_into", counted)
    return sizes


@pytest.mark.parametrize(
    "how", [{}, {"layout": "zarr"}, {"manifest": False}, {"flags": 3}], ids=str
)
def test_rows_and_whole_tables_are_right_and_never_held(place, how):
    store(place, **how)
    model = load_on_demand(place, None, None)
    tracemalloc.start()
    try:
        rows = answer(model)
        scores = answer(model, signature="score")
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert np.array_equal(rows, TABLE[IDS])
    assert np.array_equal(scores, TABLE[IDS] + TABLE[-1])
    assert held < TABLE.nbytes * 0.6  # the cache of blocks may hold 16 MiB
    assert model.table.read_value().flags.aligned


@pytest.mark.parametrize("layout", ["savedmodel", "zarr"])
def test_damage_is_found_in_what_is_read_and_only_there(place, layout):
    damage(store(place, layout))
    model = load_on_demand(place, None, None)
    assert np.array_equal(answer(model), TABLE[IDS])
    for ids, signature in [([DAMAGED_ROW], "serving_default")] * 2 + [(IDS, "score")]:
        with pytest.raises(sf.CorruptModelError, match="manifest's hash"):
            answer(model, ids, signature)


def test_under_one_checksum_no_row_is_used_before_all_are_verified(place):
    damage(store(place, manifest=False))
    model = load_on_demand(place, None, None)
    for _ in range(2):
        with pytest.raises(sf.CorruptModelError, match="checksum"):
            answer(model)


def test_run_fetches_only_its_rows_from_a_bucket(request, bytes_read, capsys):
    place = store(empty_store("memory", request))
    bytes_read.clear()
    main(["run", place.url, json.dumps({"instances": IDS.tolist()})])
    assert json.loads(capsys.readouterr().out)["predictions"] == TABLE[IDS].tolist()
    assert 0 < sum(bytes_read) < 5 * MIB


def test_gates_fetch_only_their_rows_of_the_live_version(request):
    base = empty_store("memory", request)
    sf.publish(store(empty_store("memory", request)), base)
    damage(base / "1")
    moved = store(empty_store("memory", request), table=TABLE + 8)

    def gates(ids):
        return sf.Gates(examples={"serving_default": {"ids": np.array(ids)}}, tolerance=0.5)

    with pytest.raises(sf.RefusedError, match="manifest's hash"):
        sf.publish(moved, base, gates=gates([DAMAGED_ROW]))
    with pytest.raises(sf.RefusedError, match="differ from the live ones by 8"):
        sf.publish(moved, base, gates=gates([0]))
    assert sf.publish(moved, base, gates=gates(IDS)).version == 2


def test_a_model_outlives_its_folder_and_never_writes_to_it(tmp_path):
    kept = []
    gates = sf.Gates(checks=[lambda candidate: kept.append(candidate.model)])
    sf.publish(store(sf.Location(tmp_path / "m")), tmp_path / "base", gates=gates, durable=False)
    other = load_on_demand(sf.Location(tmp_path / "base"), None, None)
    assert np.array_equal(answer(other, signature="double"), 2 * TABLE[IDS])
    sf.verify(tmp_path / "base/1")
    shutil.rmtree(tmp_path / "base")
    assert np.array_equal(answer(kept[0]), TABLE[IDS])
    assert np.array_equal(copy.deepcopy(kept[0].table).numpy(), TABLE)


def test_where_files_cannot_be_held_none_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "can_hold_files", lambda: False)
    monkeypatch.setattr(maps.MappedFile, "__init__", None)
    model = load_on_demand(store(sf.Location(tmp_path / "m")), None, None)
    assert np.array_equal(answer(model), TABLE[IDS])


def test_a_passing_failure_of_the_storage_stays_one(request, monkeypatch):
    model = load_on_demand(store(empty_store("memory", request)), None, None)

    def fail(*_):
        raise TransientStorageError("busy")

    with monkeypatch.context() as patch:
        patch.setattr(sf.Location, "read_into", fail)
        with pytest.raises(TransientStorageError):
            answer(model, [DAMAGED_ROW])
    assert np.array_equal(answer(model, [DAMAGED_ROW]), TABLE[[DAMAGED_ROW]])


def test_a_full_temporary_disk_is_named(request, monkeypatch):
    model = load_on_demand(store(empty_store("memory", request)), None, None)

    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(sf.StorageError, match=r"No space left.*TMPDIR"):
        answer(model)
