import os

import pytest

import savedflow as sf
from savedflow.releases.watching.finding import Finder
from savedflow.releases.watching.naming import guess_step
from savedflow.releases.watching.options import Watching
from savedflow.serializer.errors import InvalidArgumentError
from support.training import export


def found(folder, *paths, outside=(), **options):
    """Each checkpoint's name and step, after writing these files one second apart."""
    for second, path in enumerate(paths):
        sf.Location(folder / path).write(b"x")
        os.utime(folder / path, (1000 + second,) * 2)
    finder = Finder(sf.Location(folder), Watching(**options), [*map(sf.Location, outside)])
    return [(checkpoint.name, checkpoint.step) for checkpoint in finder.find()]


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("ckpt-10", 10),
        ("model.ckpt-1000", 1000),
        ("cp-0005.ckpt", 5),
        ("run-3/epoch_07.weights.h5", 7),
        ("epoch=2-step=500.npz", 500),
        ("weights.02-0.35.hdf5", 2),
        ("resnet50-0003.keras", 3),
        ("checkpoint-500/model.safetensors", 500),
        ("12/model.safetensors.index.json", 12),
        ("export/1700000000", 1700000000),
        ("resnet50.h5", None),
        ("run-3/best.weights.h5", None),
        ("export-20260101-120000", None),
        (f"ckpt-{'9' * 30}", None),
    ],
)
def test_the_step_in_a_name(name, step):
    assert guess_step(name) == step


def test_steps_are_ordered_as_numbers(tmp_path):
    names = found(tmp_path, "a/ckpt-10.index", "b/ckpt-9.index", "ckpt-100.npz")
    assert names == [("b/ckpt-9", 9), ("a/ckpt-10", 10), ("ckpt-100.npz", 100)]


def test_time_decides_when_asked_and_for_those_with_no_step(tmp_path):
    by_time = [("ckpt-10.npz", None), ("ckpt-9.npz", None)]
    assert found(tmp_path, "ckpt-10.npz", "ckpt-9.npz", order="time") == by_time
    mixed = found(tmp_path, "data.npz", "ckpt-10.npz", "ckpt-9.npz", "best.npz")
    assert mixed == [("data.npz", None), ("ckpt-9.npz", 9), ("ckpt-10.npz", 10), ("best.npz", None)]


def test_a_pattern_may_leave_out_the_suffix(tmp_path):
    paths = ["ckpt-1.index", "ckpt-2.weights.h5", "ckpt-3.npz", "ckpt-4-ema.npz"]
    assert [step for _, step in found(tmp_path, *paths, pattern="ckpt-{step}")] == [1, 2, 3]


def test_parts_and_temporary_files_are_no_checkpoints(tmp_path):
    paths = [
        *("checkpoint", "events.out.tfevents.1", "ckpt-1.index", "ckpt-1.data-00000-of-00001"),
        *("ckpt-2.data-00000-of-00001", "ckpt-2.index.tempstate123", "ckpt-2.meta"),
        *("ckpt-3_temp/part-00000-of-00001.index", "ckpt-3.part-00000-of-00001.index"),
        *(".ckpt-4.npz.XyZ.npz", "._ckpt-4.npz", "ckpt-4.tmp.npz", "temp-5/saved_model.pb"),
        *("ckpt-6.weights.json", "ckpt-6_00000.weights.h5", "ckpt_00007.weights.h5"),
        *("8/model.safetensors.index.json", "8/model-00001-of-00002.safetensors"),
        *("9/model-00001-of-00002.safetensors", "10/saved_model.pb", "10/assets/table.npz"),
        "10/variables/variables.index",
    ]
    assert [step for _, step in found(tmp_path, *paths)] == [1, 6, 7, 8, 10]


@pytest.mark.parametrize(
    "pattern", ["net{step}v*.h5", "net{step:03d}v*", "a/net{step}v*", "**/net{step}v*.h5"]
)
def test_a_pattern_chooses_and_gives_the_step(tmp_path, pattern):
    names = found(tmp_path, "a/net010v1.h5", "a/net009v2.h5", "a/subnet1v1.h5", pattern=pattern)
    assert names == [("a/net009v2.h5", 9), ("a/net010v1.h5", 10)]


@pytest.mark.parametrize("pattern", ["{epoch}", "{step}-{step}", "", "ckpt-{step"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InvalidArgumentError, match="pattern"):
        Watching(pattern=pattern)


def test_the_base_and_the_template_may_lie_among_the_checkpoints(tmp_path):
    paths = ["ckpt-1.npz", "served/1/saved_model.pb", "template/saved_model.pb", "served2/2.npz"]
    names = found(tmp_path, *paths, outside=[tmp_path / "served", tmp_path / "template"])
    assert names == [("ckpt-1.npz", 1), ("served2/2.npz", 2)]


def test_links_neither_repeat_a_run_nor_hide_one(tmp_path):
    found(tmp_path, "runs/a/ckpt-1.npz", "elsewhere/ckpt-2.npz")
    for name, target in {"latest": "runs/a", "up": ".", "b": "elsewhere"}.items():
        (tmp_path / "runs" / name).symlink_to(tmp_path / target)
    assert found(tmp_path / "runs") == [("a/ckpt-1.npz", 1), ("b/ckpt-2.npz", 2)]


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
@pytest.mark.parametrize("watched", ["runs", "runs/export-1"])
def test_an_export_is_one_checkpoint_that_saving_again_changes(tmp_path, layout, watched):
    place = export(tmp_path / "runs/export-1", 1, layout=layout)
    finder = Finder(sf.Location(tmp_path / watched), Watching(), [])
    (first,), (again,) = finder.find(), finder.find()
    export(place, 2, layout=layout, overwrite=True)
    (second,) = finder.find()
    assert (first.name, first.location) == ("export-1", sf.Location(place))
    assert first.key == again.key != second.key


def test_answers_are_no_checkpoints_and_no_part_of_one(tmp_path):
    paths = ["ckpt-1.npz", "ckpt-2.index", "3/saved_model.pb", "step-4/model.safetensors"]
    finder = Finder(sf.Location(tmp_path), Watching(), [])
    found(tmp_path, *paths, ".ckpt-1.npz.answers.5f3a", "3/assets.extra/savedflow.answers")
    before = finder.find()
    assert not finder.saw_answers
    answers = ["ckpt-1.npz.answers", "ckpt-2.answers", "3.answers", "step-4.answers"]
    found(tmp_path, *answers, "ckpt-5.npz.answers.npz")
    after = finder.find()
    assert [c.key for c in after] == [c.key for c in before]
    assert [c.answers_file.name for c in after if c.answers] == answers


@pytest.mark.parametrize("name", ["ckpt-1.npz", "export"])
def test_a_lone_file_or_export_has_its_answers_beside_it(tmp_path, name):
    found(tmp_path, "ckpt-1.npz", "export/saved_model.pb", f"{name}.answers")
    (checkpoint,) = Finder(sf.Location(tmp_path / name), Watching(), []).find()
    assert checkpoint.answers
