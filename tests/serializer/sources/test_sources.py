import shutil

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.formats.records import logs, manifest, sealing
from support import models
from support.sources import write_bundle

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
SHARD = "variables/variables.data-00000-of-00001"
PARTS = ["saved_model.pb", "variables/variables.index", SHARD]


def step_of(source):
    return int(sf.read_variables(source)["step"][()])


@pytest.fixture
def run(tmp_path):
    """A training folder with two checkpoints."""
    folder = tmp_path / "обучение 模型 [1]"
    folder.mkdir()
    for step in (9, 10):
        write_bundle(folder / f"ckpt-{step}", {"step": np.array(step)})
    return folder


@pytest.mark.parametrize("end", ["", "/", ".index", ".data-00000-of-00001", ".meta"])
def test_a_checkpoint_by_its_prefix_or_any_of_its_files(run, end):
    (run / "ckpt-9.meta").touch()
    assert step_of(f"{run}/ckpt-9{end}") == 9


@pytest.mark.parametrize(
    "text",
    [
        'model_checkpoint_path: "ckpt-9"\nall_model_checkpoint_paths: "ckpt-10"\n',
        '\ufeffmodel_checkpoint_path: "ckpt-9"\r\n',
        'model_checkpoint_path: "/gone/\\346\\250\\241/ckpt-9"\n',
        'model_checkpoint_path: "C:\\\\runs\\\\ckpt-9"\n',
        'model_checkpoint_path: "gs://bucket/run/ckpt-9"\n',
    ],
)
def test_a_folder_by_its_checkpoint_file(run, text):
    (run / "checkpoint").write_bytes(text.encode())
    assert step_of(run) == step_of(run / "checkpoint") == 9


def test_a_checkpoint_file_never_leads_out_of_its_folder(run, tmp_path):
    write_bundle(tmp_path / "outside", {"step": np.array(1)})
    (run / "checkpoint").write_text('model_checkpoint_path: "../outside"')
    with pytest.raises(errors.CorruptModelError, match=r"outside\.index is missing"):
        step_of(run)


def test_a_folder_of_checkpoints_is_not_guessed_at(run):
    with pytest.raises(errors.NotAModelError, match=r"several.*'ckpt-10\.index', 'ckpt-9\.index'"):
        step_of(run)
    (run / "ckpt-9.index").unlink()
    assert step_of(run) == 10


@pytest.mark.parametrize("typed", ["~/my modèle", "~/my modèle/", "./my modèle/saved_model.pb"])
def test_a_model_as_people_type_it(tmp_path, monkeypatch, typed):
    models.foreign_model(tmp_path / "my modèle", models.arrays(4))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    sf.convert(typed, "~/архив [2]/")
    assert step_of(f"file://{tmp_path}/архив [2]") == 4


def test_a_base_path_means_its_newest_version(tmp_path):
    for name, step in [("9", 9), ("0010", 10), (".tmp-11", 11), ("12.tmp", 12)]:
        models.foreign_model(tmp_path / name, models.arrays(step))
    assert step_of(tmp_path) == 10
    (tmp_path / "11").mkdir()
    with pytest.raises(errors.UnfinishedModelError, match="11, the newest version"):
        step_of(tmp_path)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_a_model_in_a_zip_or_tar_file(tmp_path, kind, layout):
    models.store_model(tmp_path / "export/model", layout=layout)
    packed = shutil.make_archive(tmp_path / "packed", kind, tmp_path, "export")
    assert models.content(packed) == models.expected()


def refused(tmp_path, source, kind, message):
    """Converting fails in both layouts, over a model and to a new place, and changes nothing."""
    out = tmp_path / "out"
    for layout in ("zarr", "savedmodel"):
        models.store_model(out / layout, layout=layout)
    before = models.tree(out)
    for layout in ("zarr", "savedmodel"):
        for name in (layout, "new"):
            with pytest.raises(kind, match=message):
                sf.convert(source, out / name, layout=layout, overwrite=True, durable=False)
    assert models.tree(out) == before


@pytest.mark.parametrize("name", PARTS)
def test_a_truncated_file_is_named(tmp_path, name):
    file = models.foreign_model(tmp_path / "m") / name
    file.write_bytes(file.read_bytes()[:-3])
    refused(tmp_path, tmp_path / "m", errors.CorruptModelError, f"{name} is damaged")


@pytest.mark.parametrize("name", PARTS[1:])
def test_a_flipped_file_is_named(tmp_path, name):
    models.flip(models.foreign_model(tmp_path / "m") / name, 20)
    refused(tmp_path, tmp_path / "m", errors.CorruptModelError, f"{name} is damaged")


@pytest.mark.parametrize("name", [*PARTS, "assets/vocab.txt"])
def test_a_missing_file_is_named(tmp_path, name):
    (models.foreign_model(tmp_path / "m") / name).unlink()
    refused(tmp_path, tmp_path / "m", sf.SavedflowError, f"{name} is missing")


def test_a_graph_without_its_variables_is_refused(tmp_path):
    shutil.rmtree(models.foreign_model(tmp_path / "m") / "variables")
    refused(tmp_path, tmp_path / "m", errors.CorruptModelError, r"variables\.index is missing")


@pytest.mark.parametrize("name", [*PARTS, "assets/vocab.txt"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    (models.foreign_model(tmp_path / "m") / name).write_bytes(LFS)
    refused(tmp_path, tmp_path / "m", errors.CorruptModelError, f"{name} is a Git LFS pointer")


@pytest.mark.parametrize("asset", ["../../secret", "/etc/hostname", "a/../../b"])
def test_an_asset_name_that_leaves_the_model_is_refused(tmp_path, asset):
    graph = models.foreign_model(tmp_path / "m") / "saved_model.pb"
    graph.write_bytes(models.graph_bytes([asset]))
    refused(tmp_path, tmp_path / "m", errors.CorruptModelError, r"saved_model\.pb.*outside the")


@pytest.mark.parametrize(
    ("layout", "module", "version"),
    [("zarr", logs, 2), ("zarr", manifest, 3), ("savedmodel", manifest, 3)],
)
def test_a_newer_format_version_is_refused(tmp_path, monkeypatch, layout, module, version):
    with monkeypatch.context() as patch:
        patch.setattr(module, "seal", lambda message, _: sealing.seal(message, version))
        patch.setattr(logs, "ARCHIVE_RECORD_VERSION", version)  # the writer reads its own record
        models.store_model(tmp_path / "m", layout=layout)
    refused(
        tmp_path,
        tmp_path / "m",
        errors.UnsupportedError,
        rf"\.pb has format version {version}.*Upgrade",
    )


def test_a_checkpoint_is_no_model(tmp_path, run):
    refused(tmp_path, run / "ckpt-9", errors.NotAModelError, "ckpt-9 is a checkpoint.*--template")
    with pytest.raises(errors.NotAModelError, match="no graph"):
        sf.load(run / "ckpt-9")


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "does not exist"), ("empty", "it is empty"), ("notes.txt", "no kind of file")],
)
def test_other_places_are_explained(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("hello")
    refused(tmp_path, tmp_path / name, sf.SavedflowError, f"{name}.*{message}")


@pytest.mark.parametrize("name", ["assets", "assets/vocab.txt", SHARD])
def test_a_link_out_of_the_model_needs_permission(tmp_path, name):
    model = models.foreign_model(tmp_path / "m")
    (model / name).rename(tmp_path / "elsewhere")
    (model / name).symlink_to(tmp_path / "elsewhere")
    refused(
        tmp_path, model, errors.CorruptModelError, f"{name}.* is a symbolic link.*outside_links"
    )
    assert sf.convert(sf.Location(model, outside_links=True), tmp_path / "copy").tensors == 4


def test_a_hugging_face_cache_and_a_link_to_it_work_as_they_are(tmp_path):
    model = models.foreign_model(tmp_path / "models--a--b/snapshots/abc123/saved_model/1")
    (blobs := tmp_path / "models--a--b/blobs").mkdir()
    for number, file in enumerate([path for path in model.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(blobs / str(number)))
    (tmp_path / "latest").symlink_to(model)
    assert sf.convert(tmp_path / "latest", tmp_path / "copy").tensors == 4
