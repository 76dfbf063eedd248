import posix
import subprocess
import sys

import numpy as np
import pytest

import savedflow as sf
from support import faults, jobs, promises
from support.command import savedflow

CHECKPOINT = ["variables/variables.index", "variables/variables.data-00000-of-00007"]


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
@pytest.mark.parametrize("changes", [0, 9, 1000])
def test_saving_leaves_the_live_model_as_it_was_also_when_it_fails(tmp_path, layout, changes):
    model = jobs.Numbered(3, (5,))
    before, layer, failed = dict(vars(model)), model.layers[0], False
    with faults.Fault("full disk", changes).on(sf.Location(tmp_path)) as fault:
        try:
            sf.save(model, tmp_path / "model", layout=layout, durable=False)
        except sf.SavedflowError:
            failed = True
    assert failed == fault.struck == (changes < 1000)
    assert all(vars(model)[name] is value for name, value in before.items())
    assert np.array_equal(layer.numpy(), np.arange(5) + 3)
    model.bias.assign(10)  # still writable, and still the one that the function reads
    assert model(np.ones(1, "float32"))["y"].tolist() == [13]


def test_we_delete_only_what_we_wrote(folder):
    promises.we_delete_only_what_we_wrote(folder)


@pytest.mark.parametrize("old", jobs.LAYOUTS)
def test_someone_elses_log_folder_stays(folder, old):
    jobs.save(folder / "model", 1, old)
    (folder / "model/_log/training.txt").write(b"loss 0.1")
    jobs.save(folder / "model", 2, "savedmodel", overwrite=True)
    assert [*(folder / "model/_log").list()] == ["training.txt"]
    assert jobs.identify(folder / "model") == 2


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_overwriting_never_follows_a_link_out_of_the_model(folder, tmp_path, layout):
    shared = tmp_path / "shared"
    jobs.save(shared, 1, "savedmodel")
    jobs.save(folder / "model", 2, "savedmodel")
    for name in ("assets", "assets.extra"):
        (folder / "model" / name).remove_tree()
        posix.symlink(shared / name, (folder / "model" / name).url)  # past the mount's refusal
    jobs.save(folder / "model", 3, layout, overwrite=True)
    assert jobs.identify(folder / "model") == 3
    assert jobs.identify(sf.Location(shared)) == 1


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_clean_removes_idle_leftovers_and_their_writer_fails(folder, layout):
    promises.clean_removes_idle_leftovers_and_their_writer_fails(folder, layout)


def test_the_clean_command_says_what_it_removed(tmp_path):
    promises.stop_after_batches(tmp_path / "model", 1, 1)
    (leftover,) = (tmp_path / "model").iterdir()
    assert "Nothing to remove" in savedflow("clean", tmp_path / "model").out
    done = savedflow("clean", tmp_path / "model", "--idle-hours", "0", "--json")
    assert done.json["removed"] == [str(leftover)]
    assert not leftover.exists()
    jobs.save(tmp_path / "model", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "does not exist"),
        (["."], "neither a model nor"),
        (["notes.txt"], "is a file"),
        ([".", "--idle-hours", "nan"], "0 or more"),
    ],
)
def test_clean_refuses_what_is_no_destination(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert message in savedflow("clean", *arguments, status=1).err
    assert (tmp_path / "notes.txt").exists()


def test_clean_never_imports_prefect(tmp_path):
    jobs.save(tmp_path, 1)
    command = [sys.executable, "-X", "importtime", "-m", "savedflow", "clean", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "savedflow.cli" in imports
    assert "prefect" not in imports


def test_only_our_own_remains_go_from_a_discarded_number(folder):
    promises.only_our_own_remains_go_from_a_discarded_number(folder)


@pytest.mark.parametrize("saves", [1, 2])
def test_clean_keeps_a_model_whose_record_is_lost(folder, saves):
    for number in range(saves):
        jobs.save(folder, number, overwrite=True)
    record = folder / f"_log/0000000{saves}.pb"
    copy = record.read()
    record.remove()
    with pytest.raises(sf.SavedflowError, match=record.name):
        sf.verify(folder)
    assert sf.clean(folder, idle_hours=0).removed == []
    record.write(copy)
    assert jobs.identify(folder) == saves - 1


@pytest.mark.parametrize("paths", [CHECKPOINT, ["assets/number.txt"]], ids=["checkpoint", "asset"])
def test_files_with_a_savedmodels_names_stay_beside_an_archive(folder, paths):
    root = folder / "model"
    jobs.save(root, 1)
    for path in paths:
        (root / path).write(b"mine")
    jobs.save(root, 2, overwrite=True)
    with pytest.raises(sf.SavedflowError, match="no part of the model there"):
        jobs.save(root, 3, "savedmodel", overwrite=True)
    assert jobs.identify(root) == 2
    assert jobs.strays(root) == {f"model/{path}" for path in paths}
    assert {(root / path).read() for path in paths} == {b"mine"}


class OverAnotherToolsModel(jobs.Save):
    def prepare(self, root):
        super().prepare(root)
        (root / "assets.extra").remove_tree()
        (root / "assets/old.txt").write(b"old")

    def state(self, root):
        try:
            return "new" if sf.load(root).bias.numpy() == jobs.NEW else "old"
        except sf.SavedflowError:
            return "unfinished"


def test_a_rerun_finishes_removing_a_savedmodel_without_a_manifest(tmp_path):
    left = faults.sweep(OverAnotherToolsModel("savedmodel", "zarr"), sf.Location(tmp_path), "stop")
    assert left.keys() == {"old", "new"}


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
@pytest.mark.parametrize("lost", ["_log", "_log/00000001.pb"])
def test_an_archive_without_its_log_is_replaced_only_with_overwrite(folder, layout, lost):
    root = folder / "model"
    jobs.save(root, 1)
    (root / lost).remove_tree() if lost == "_log" else (root / lost).remove()
    before = root.walk()
    with pytest.raises(sf.SavedflowError, match=r"holds a whole model.*overwrite=True"):
        jobs.save(root, 2, layout)
    assert root.walk() == before
    jobs.save(root, 2, layout, overwrite=True)
    assert (jobs.identify(root), jobs.strays(root)) == (2, set())
