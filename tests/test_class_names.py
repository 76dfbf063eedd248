"""A class's name means one thing in the whole product."""

import re

from savedflow.serializer.collecting import grouped
from support.pages import ROOT

SOURCE = ("serializer", "savedflow", "tasks", "flows", "deployments")


def test_no_two_classes_share_a_name():
    files = {path.resolve() for folder in SOURCE for path in (ROOT / folder).rglob("*.py")}
    places = grouped(
        (name, str(path.relative_to(ROOT)))
        for path in sorted(files)
        for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
    )
    assert "Snapshot" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
