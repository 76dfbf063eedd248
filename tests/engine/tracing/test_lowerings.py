import re
from operator import attrgetter, getitem, setitem
from pathlib import Path

import numpy as np
import pytest

from savedflow.engine.tracing import tracer
from support.lowerings import ROWS
from support.tracing import check, traced


@pytest.mark.parametrize("name", ROWS)
def test_our_runtime_agrees_with_numpy(name):
    assert ROWS[name]
    check(ROWS[name])


def test_every_lowering_has_a_row(monkeypatch):
    """A rule counts only if a row calls it, and not if another rule does."""
    used, depth, dispatch = set(), 0, tracer.dispatch

    def spy(function, args, kwargs):
        nonlocal depth
        if not depth:
            used.update([function, function.__name__])
        depth += 1
        result = dispatch(function, args, kwargs)
        depth -= 1
        return result

    monkeypatch.setattr(tracer, "dispatch", spy)
    for name, cases in ROWS.items():
        for case in cases[:1] if name.startswith("ufunc") else cases:
            traced(lambda *xs, f=case.function: f(*xs), *case.specs(unknown=False))
    assert [rule for rule in tracer.rules() if rule not in used] == []


def test_the_manual_lists_exactly_what_is_covered():
    page = (Path(__file__).parents[3] / "docs/reference/tracing.md").read_text()
    section = page.partition("| Family | `np.` |")[2].partition("## Limits")[0]
    listed = {
        name.removeprefix("special.") if name.startswith("special.") else attrgetter(name)(np)
        for name in re.findall(r"`([\w.]+)`", section)
    }
    assert listed | {getitem, setitem} == set(tracer.rules())
