"""The package as users install it, outside the checkout and beside a ``flows`` of their own."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import savedflow as sf
from support.pages import ROOT

FOLDERS = ("deployments", "flows", "protos", "serializer", "tasks")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The work tree as a repository of its own, with the links as plain files, as on Windows."""
    folder = tmp_path_factory.mktemp("clone")
    skipped = shutil.ignore_patterns("__pycache__", *FOLDERS)
    shutil.copytree(ROOT / "savedflow", folder / "savedflow", ignore=skipped)
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "savedflow" / name).write_text(f"../{name}")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "test"]):
        call("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, clone)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_under_one_name(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = {
        str(path.relative_to(ROOT)).removeprefix("savedflow/")
        for folder in ("savedflow", *FOLDERS)
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert names == {f"savedflow/{name}" for name in sources}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_convert_works_beside_a_users_own_flows(origin, wheel, clone, tmp_path, prefect_server):
    site, project = tmp_path / "site", tmp_path / "project"
    wanted = wheel if origin == "wheel" else f"git+file://{clone}"
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    call(sys.executable, "-m", "pip", "install", *offline, "--target", site, wanted)
    for name in ("flows", "tasks"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("MINE = True")
    inside = {"cwd": project, "env": os.environ | {"PYTHONPATH": f"{project}{os.pathsep}{site}"}}
    call(site / "bin/savedflow", "convert", ROOT / "examples/sentiment", "copy", **inside)
    assert sf.diff(ROOT / "examples/sentiment", project / "copy").same
    where = "import flows, savedflow.flows as ours; print(flows.MINE, ours.__file__)"
    assert call(sys.executable, "-c", where, **inside).startswith(f"True {site}/savedflow/flows/")
