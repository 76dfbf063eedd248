"""The first release's own code, taken from git, beside today's on one base."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import savedflow as sf
from support import jobs, tuning
from support.models import tree
from support.versions import Scorer, publish, score

RELEASE = "8713bb6"
PRELUDE = """
import os, savedflow as sf
assert not hasattr(sf, "promote")
"""
REFUSES = """
calls = [sf.load, sf.history, sf.rollback, sf.clean, lambda base: sf.sync(base, "mirror")]
for call in [*calls, lambda base: sf.publish("model", base, keep=1, force=True)]:
    try:
        call("base")
    except sf.SavedflowError as error:
        print(error)
"""


@pytest.fixture
def first_release(tmp_path):
    command = ["git", "archive", RELEASE, "savedflow", "serializer", "protos"]
    try:
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path / "release", filter="tar")

    def run(code):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "release")}
        command = [sys.executable, "-c", PRELUDE + code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run


def test_it_refuses_an_onnx_base_and_archive(first_release, tmp_path):
    jobs.save(tmp_path / "archive", 1, sizes=jobs.ONNX)
    jobs.publish(tmp_path / "base", 1, jobs.ONNX)
    sf.save(Scorer(3), tmp_path / "model")
    before = tree(tmp_path / "base")
    errors = first_release(REFUSES + REFUSES.replace('call("base")', 'sf.load("archive")'))
    assert ["has format version 2" in error for error in errors.splitlines()] == [True] * 12
    assert tree(tmp_path / "base") == before


def test_it_shares_a_base_until_that_has_a_label_and_then_changes_nothing(first_release, tmp_path):
    base = tmp_path / "base"
    with pytest.raises(sf.RefusedError):
        publish(np.nan, base)
    for number in (1, 2):
        publish(number, base, actor="ann", reason="Nightly")
    sf.save(Scorer(3), tmp_path / "model")
    code = """print(sf.publish("model", "base", keep=2).retired, sf.sync("base", "mirror").added)"""
    assert first_release(code) == "(1,) (2, 3)\n"

    sf.promote(base, 2, "prod", actor="bob")
    assert [(e.action, e.version, e.actor) for e in sf.history(base).events[:-1]] == [
        ("promote", 2, "bob"),
        ("retire", 1, ""),
        ("publish", 3, ""),
        ("publish", 2, "ann"),
        ("publish", 1, "ann"),
    ]
    before = tree(base)
    errors = first_release(REFUSES).splitlines()
    assert ["has format version 2" in error for error in errors] == [True] * 6
    assert tree(base) == before
    assert sf.sync(base, tmp_path / "mirror", label="prod").removed == (3,)
    assert score(tmp_path / "mirror") == 2


def test_it_shares_a_base_and_a_mirror_whose_files_are_reused(first_release, tmp_path):
    base, mirror = tmp_path / "base", tmp_path / "mirror"
    sf.save(tuning.Tuned(1), tmp_path / "model")
    first_release("""sf.publish("model", "base"), sf.sync("base", "mirror")""")
    for head in (2, 3):
        tuning.tune(head, base, link=True)
        sf.sync(base, mirror, link=True)
    revisions = base / "_log/revisions/3"  # as a bucket has them
    revisions.parent.mkdir()
    revisions.write_bytes((base / "3/assets.extra/savedflow_manifest.pb").read_bytes())
    code = """
print(sf.verify("base/3").unchecked, sf.sync("base", "new").added)
print(sf.publish("model", "base", keep=2, force=True).retired, sf.sync("base", "mirror").removed)
"""
    assert first_release(code) == "[] (1, 2, 3)\n(1, 2) (1, 2)\n"
    for folder in (base, mirror, tmp_path / "new"):
        tuning.check(folder / "3", 3)
