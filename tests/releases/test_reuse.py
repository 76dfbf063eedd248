"""A version, and its mirror, cost what changed."""

import dataclasses
import os

import numpy as np
import pytest

import savedflow as sf
from savedflow.releases.publication import numbering
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from savedflow.serializer.snapshot import ArrayTensor
from savedflow.serializer.storage import system
from savedflow.steps.tracing import trace_functions
from support import faults
from support.stores import empty_store
from support.tuning import (
    LITTLE,
    ROWS,
    TABLE_BYTES,
    WIDTH,
    Tuned,
    check,
    spoil,
    table,
    table_file,
    traffic,
    tune,
)
from support.versions import children


@pytest.fixture
def base(tmp_path):
    return sf.Location(tmp_path / "base")


@pytest.fixture
def mirror(tmp_path):
    return sf.Location(tmp_path / "mirror")


@pytest.fixture(params=["link", "clone"])
def link(request, monkeypatch):
    """Few test machines have a disk that clones, so the kernel's part is played by a copy."""
    if request.param == "clone":
        monkeypatch.setattr(system, "can_clone", lambda _: True)
        monkeypatch.setattr(system, "clone", lambda a, b: os.write(b, os.read(a, 2 * TABLE_BYTES)))
    return request.param == "link"


def is_linked(folder):
    return os.path.samefile(table_file(folder / "1").url, table_file(folder / "2").url)


def test_a_new_head_costs_little_and_outlives_its_neighbour(base, mirror, link):
    tune(1, base)
    sf.sync(base, mirror)
    with traffic(base.parent) as seen:
        tune(2, base, link=link)
        sf.sync(base, mirror, link=link)
    assert 0 < seen["written"] < LITTLE
    assert is_linked(base) == is_linked(mirror) == link
    tune(3, base, link=link, keep=1)
    assert sf.sync(base, mirror, link=link).removed == (1, 2)
    check(base / "3", 3)
    check(mirror / "3", 3)


def test_without_link_later_damage_is_not_shared(base, mirror):
    for head in (1, 2):
        tune(head, base)
    sf.sync(base, mirror)
    for folder in (base, mirror):
        spoil(table_file(folder / "2"))
        check(folder / "1", 1)


def test_a_mount_without_links_still_gets_whole_versions(store):
    for head in (1, 2):
        tune(head, store, link=True, keep=1)
    check(store / "2", 2)


@pytest.mark.parametrize("harm", [spoil, lambda file: file.write(b"cut"), sf.Location.remove])
def test_a_damaged_neighbour_reaches_neither_a_version_nor_a_mirror(base, mirror, link, harm):
    tune(1, base)
    sf.sync(base, mirror)
    harm(table_file(base / "1"))
    harm(table_file(mirror / "1"))
    tune(2, base, link=link, gates=sf.Gates(waive=["compatibility"]))
    with traffic(base) as seen:
        sf.sync(base, mirror, link=link)
    assert harm is not spoil or 1 << 20 <= seen["read"] < (1 << 20) + LITTLE  # only that block
    check(base / "2", 2)
    check(mirror / "2", 2)


def test_a_neighbour_that_the_disk_cannot_read_is_passed_over(base, mirror, monkeypatch):
    tune(1, base)
    sf.sync(base, mirror)
    bad, read_into = [table_file(base / "1"), table_file(mirror / "1")], sf.Location.read_into

    def failing(place, *arguments):
        if place in bad:
            raise errors.TransientStorageError("Input/output error")
        return read_into(place, *arguments)

    monkeypatch.setattr(sf.Location, "read_into", failing)
    tune(2, base, link=True)
    sf.sync(base, mirror, link=True)
    check(mirror / "2", 2)


def test_a_mirror_fetches_the_rows_that_a_table_gains_or_changes(base, mirror):
    tune(1, base)
    sf.sync(base, mirror)
    grown = table(ROWS + 100)
    grown[1_500] = -1
    tune(1, base, grown)
    with traffic(base) as seen:
        sf.sync(base, mirror)
    last_block = TABLE_BYTES % (1 << 20) + 100 * WIDTH * 4
    assert 0 < seen["read"] - last_block - (1 << 20) < LITTLE
    assert np.array_equal(sf.load(mirror / "2").table.numpy(), grown)


@pytest.mark.parametrize("stored", [False, True])
def test_an_unchanged_model_writes_nothing(base, tmp_path, stored):
    source = Tuned(1)
    if stored:
        sf.save(source, source := tmp_path / "model", layout="savedmodel")
        (source / names.SAVED_MODEL_MANIFEST).unlink()  # as TensorFlow leaves it
    first = sf.publish(source, base)
    with faults.Fault().on(base) as seen:
        report = sf.publish(source, base)
    assert (report.outcome, report.version, report.digest) == ("unchanged", 1, first.digest)
    assert seen.changes == []


def test_a_change_in_the_last_row_alone_is_a_new_version(base):
    tune(1, base)
    changed = table()
    changed[-1, -1] = -1
    assert tune(1, base, changed, link=True).version == 2
    assert np.array_equal(sf.load(base / "2").table.numpy(), changed)


def test_a_source_that_fails_its_checksum_is_not_passed_as_unchanged(base):
    snapshot = trace_functions(Tuned(1))
    sf.publish(snapshot, base)
    snapshot.tensors["table/.ATTRIBUTES/VARIABLE_VALUE"].crc32c = 1
    with pytest.raises(errors.CorruptModelError, match="checksum"):
        sf.publish(snapshot, base)


def test_new_weights_are_read_once_and_never_back(base):
    class Counted(ArrayTensor):
        rows_read = 0

        def read(self, start, stop):
            self.rows_read += stop - start
            return super().read(start, stop)

    tune(1, base)
    snapshot, new = trace_functions(Tuned(2)), Counted(table() + 1)
    tensors = {**snapshot.tensors, "table/.ATTRIBUTES/VARIABLE_VALUE": new}
    with traffic(base) as seen:
        sf.publish(dataclasses.replace(snapshot, tensors=tensors), base, link=True)
    assert new.rows_read == ROWS
    assert seen["read"] < LITTLE


def test_nan_in_a_reused_file_is_found_again(base):
    values = table()
    values[[0, -1], 0] = np.nan, np.inf
    tune(1, base, values, gates=sf.Gates(waive=["finite"]))
    with pytest.raises(sf.RefusedError, match=f"in 2 of {ROWS * WIDTH} values"):
        tune(2, base, values, link=True)
    assert children(base) == ["1"]


def test_a_staged_file_that_changes_during_the_gates_gets_no_number(base):
    def meddle(candidate):
        (staging,) = children(base)
        table_file(base / staging).write(bytes(TABLE_BYTES))

    with pytest.raises(errors.ConflictError, match=r"data-00001-of-00002 was changed"):
        tune(1, base, gates=sf.Gates(checks=[meddle]))
    assert children(base) == []


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_staged_file_that_was_replaced_before_the_gates_is_read(store, monkeypatch, is_whole):
    def check_version(publication, receipts, check_version=numbering.check_version):
        file = table_file(publication.plan.target.staging.root)
        file.write(file.read() if is_whole else bytes(TABLE_BYTES))
        return check_version(publication, receipts)

    monkeypatch.setattr(numbering, "check_version", check_version)
    if is_whole:
        check(store / str(tune(1, store).version), 1)
    else:
        with pytest.raises(errors.CorruptModelError, match="data-00001-of-00002 is damaged"):
            tune(1, store)
        assert children(store) == []


def test_on_a_storage_without_etags_an_unchanged_time_proves_nothing(request, tmp_path):
    root = empty_store("dir", request)
    tune(1, root / "base")
    sf.save(Tuned(1), root / "archive")
    for folder in ("base/1", "archive"):
        spoil(table_file(sf.Location(tmp_path) / root.name / folder))
    tune(2, root / "base")
    sf.save(Tuned(2), root / "archive", overwrite=True)
    check(root / "base/2", 2)
    check(root / "archive", 2)
