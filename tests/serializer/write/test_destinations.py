import os

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.write import commits, plans, writing
from savedflow.serializer.write.batches import MOST_BATCHES, balance
from savedflow.steps import converting
from support import models

LAYOUTS = ["zarr", "savedmodel"]
both = pytest.mark.parametrize("layout", LAYOUTS)


def receipts_of(plan):
    variables = map(writing.write_variables, plan.batches)
    return [writing.copy_assets(plan), writing.write_metadata(plan), *variables]


@both
def test_conversion_keeps_every_file_under_its_name(store, layout):
    names = ["assets/vocab.txt", "assets/é [1]/*.txt", "assets.extra/warm up", "README.md"]
    names += ["manifest.pb", "graph.pb", "variables.zarr/zarr.json", "displaced/graph.pb"]
    names += ["assets/語\u3000彙.txt", "assets/9.41\u202fAM.txt"]
    files = {name: name.encode() for name in names} | {"empty": b"", "saved_model.pbtxt": b"x"}
    models.store_model(store / "first", files=files)
    sf.convert(store / "first", store / "second", layout=layout)
    assert models.content(store / "second") == models.expected(files=files)


@both
def test_a_stale_fingerprint_is_not_copied(tmp_path, layout):
    sf.convert(models.foreign_model(tmp_path / "m"), tmp_path / "copy", layout=layout)
    assert not list((tmp_path / "copy").rglob("fingerprint.pb"))


@both
@pytest.mark.parametrize("old", LAYOUTS)
def test_only_overwrite_replaces_a_model_and_nothing_of_it_stays(store, old, layout):
    stale = {"assets/old/stale.txt": b"1", "NOTES": b"2"}
    models.store_model(store / "m", models.arrays(1), stale, layout=old)
    with pytest.raises(errors.DestinationExistsError, match="overwrite=True"):
        models.store_model(store / "m", layout=layout)
    assert models.content(store / "m") == models.expected(models.arrays(1), stale)
    report = models.store_model(store / "m", layout=layout, overwrite=True)
    assert models.content(store / "m") == models.expected()
    assert len([path for path in store.walk() if "_log/" not in path]) == report.files + 1


@both
@pytest.mark.parametrize("name", ["thesis.tex", "assets/logo.png", "1/saved_model.pb", ".git/HEAD"])
def test_overwrite_never_replaces_another_folder(store, layout, name):
    (store / name).write(b"precious")
    with pytest.raises(errors.DestinationExistsError, match=r"not a model|numbered versions"):
        models.store_model(store, layout=layout, overwrite=True)
    assert list(store.walk()) == [name]


@both
def test_overwrite_never_replaces_a_file(tmp_path, layout):
    (tmp_path / "m").write_text("precious")
    with pytest.raises(errors.DestinationExistsError, match="is a file"):
        models.store_model(tmp_path / "m", layout=layout, overwrite=True)


@both
def test_overwrite_keeps_what_is_no_part_of_the_model(tmp_path, layout):
    model = models.foreign_model(tmp_path / "m")
    (model / "logs").mkdir()
    (model / "logs/train.log").write_text("precious")
    (model / "assets").rename(tmp_path / "shared assets")
    (model / "assets").symlink_to(tmp_path / "shared assets")
    models.store_model(model, models.arrays(2), layout=layout, overwrite=True)
    assert models.content(model).tensors == models.expected(models.arrays(2)).tensors
    assert (model / "logs/train.log").read_text() == "precious"
    assert models.tree(tmp_path / "shared assets") == {"vocab.txt": b"a\nb\n"}


@both
@pytest.mark.parametrize("typed", [".", "../link"])
def test_an_empty_folder_the_current_one_or_a_link_will_do(tmp_path, monkeypatch, layout, typed):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/.DS_Store").touch()
    (tmp_path / "link").symlink_to("m")
    monkeypatch.chdir(tmp_path / "m")
    models.store_model(typed, layout=layout)
    assert models.content(".").tensors == models.expected().tensors
    assert sorted(os.listdir(tmp_path)) == ["link", "m"]


@both
def test_a_model_converts_in_place_but_not_into_itself(tmp_path, layout):
    model = models.foreign_model(tmp_path / "m")
    before = models.content(model)
    with pytest.raises(errors.InvalidArgumentError, match="inside its source"):
        sf.convert(model, model / "copy", layout=layout)
    sf.convert(model, model, layout=layout, overwrite=True)
    assert models.content(model) == before


@pytest.mark.parametrize(
    "options",
    [{"layout": "zar"}, {"compression": "gzip"}, {"layout": "savedmodel", "compression": "zstd"}],
)
def test_bad_choices_write_nothing(tmp_path, options):
    with pytest.raises(errors.InvalidArgumentError, match=r"zarr|zstd"):
        models.store_model(tmp_path / "m", **options)
    assert models.tree(tmp_path) == {}


@both
def test_every_step_may_run_twice(store, layout):
    plan = plans.plan(models.snapshot(models.arrays()), store, layout=layout)
    receipts_of(plan)
    receipts = receipts_of(plan)
    assert commits.commit(plan, receipts).digest == commits.commit(plan, receipts).digest
    assert models.content(store) == models.expected()


@both
@pytest.mark.parametrize("left_out", range(3))
def test_nothing_is_committed_without_every_receipt(store, layout, left_out):
    plan = plans.plan(models.snapshot(models.arrays()), store / "m", layout=layout)
    receipts = receipts_of(plan)
    del receipts[left_out]
    with pytest.raises(errors.InvalidArgumentError, match="receipts do not cover"):
        commits.commit(plan, receipts)
    with pytest.raises(errors.UnfinishedModelError):
        sf.load(store / "m")


@both
def test_a_source_that_changes_fails_the_run(tmp_path, layout):
    model = models.foreign_model(tmp_path / "m")
    plan = plans.plan(converting.open_snapshot(model), tmp_path / "copy", layout=layout)
    receipts = receipts_of(plan)
    (model / "assets/vocab.txt").write_text("a newer vocabulary")
    with pytest.raises(errors.ConflictError, match=r"vocab\.txt was changed"):
        commits.commit(plan, receipts)


@both
def test_progress_counts_every_byte(tmp_path, layout):
    seen, values = [], {f"w{number}": np.zeros(10 << 20, "uint8") for number in range(4)}
    models.store_model(tmp_path / "m", values, layout=layout, progress=lambda *at: seen.append(at))
    assert seen == sorted(seen)
    assert (len(set(seen)) > 3, seen[-1]) == (True, (40 << 20, 40 << 20))


@pytest.mark.parametrize(("count", "batches"), [(1, 1), (12, 3), (256, 16), (2**18, MOST_BATCHES)])
def test_batches_are_balanced_by_bytes_and_bounded(count, batches):
    item = np.broadcast_to(np.uint8(0), 4_000_000 if count < 256 else 4 << 20)
    sizes = [len(group) for group in balance([item] * count)]
    assert (len(sizes), sum(sizes)) == (batches, count)
    assert max(sizes) - min(sizes) <= 1


@both
def test_overwrite_keeps_a_users_files_in_tensorflows_folders(tmp_path, layout):
    model = models.foreign_model(tmp_path / "m")
    (model / "debug").mkdir()
    kept = ["debug/train.log", "variables/ckpt-1.index"]
    stale = ["debug/saved_model_debug_info.pb", "variables/variables.data-00001-of-00002"]
    for name in kept + stale:
        (model / name).write_text(name)
    models.store_model(model, layout=layout, overwrite=True)
    assert [name for name in kept + stale if (model / name).exists()] == kept


@both
def test_a_folder_named_as_a_graph_does_not_make_its_parent_a_model(tmp_path, layout):
    models.foreign_model(tmp_path / "exports/saved_model.pb")
    before = models.tree(tmp_path)
    with pytest.raises(errors.DestinationExistsError, match="not a model"):
        models.store_model(tmp_path / "exports", layout=layout, overwrite=True)
    assert models.tree(tmp_path) == before


@both
def test_no_store_takes_a_copy_inside_its_source(store, layout):
    models.store_model(store, layout=layout)
    with pytest.raises(errors.InvalidArgumentError, match="inside its source"):
        sf.convert(store, store / "assets/copy")


@pytest.mark.parametrize("name", ["m.keras", "m.zip", "m.tar.gz"])
def test_no_folder_is_made_under_a_files_name(tmp_path, name):
    with pytest.raises(errors.InvalidArgumentError, match="named as a file"):
        models.store_model(tmp_path / name)
