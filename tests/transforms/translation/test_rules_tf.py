"""Each rule, in onnxruntime, against TensorFlow on the rows of its kernel's test.

Run with ``-rP`` to see which rows are refused, and why.
"""

import functools
import runpy
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from savedflow.transforms.translation.registry import rules
from support.oracle import assert_same, relatively_close, run_theirs
from support.translation import IN_GRAPHS, RefusedError, run_translated

HERE = Path(__file__).parent

# By op, which rows may differ from TensorFlow, as the rule's ``differs`` tells the manual.
DIFFERENCES = {
    "GatherV2": lambda row: not np.size(row.arguments["params"]),
    "Unique": lambda row: np.any(row.arguments["x"] != row.arguments["x"]),
    **dict.fromkeys(("Equal", "NotEqual"), lambda row: "incompatible_shape_error" in row.arguments),
    "Erfc": lambda row: row.compare is relatively_close,
    "MaxPool": lambda row: row.arguments["ksize"][1] > row.arguments["input"].shape[1],
}


@functools.cache
def _rows():
    found = defaultdict(list)
    for path in sorted((HERE.parents[1] / "engine/runtime/kernels").glob("test_*_tf.py")):
        for row in runpy.run_path(str(path)).get("ROWS", ()):
            if not row.fails:
                found[row.op].append(row)
    return found


def _as_text(value):
    """onnxruntime's Python API takes only strings that are UTF-8."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.array(list(map(_as_text, value.flat)), object).reshape(value.shape)
    if isinstance(value, list):
        return list(map(_as_text, value))
    return value.decode(errors="replace").encode() if isinstance(value, bytes) else value


def _check(row, refusals):
    """Whether the row translates: with as few sizes known as can be, and with fed parameters."""
    row = replace(row, arguments={name: _as_text(v) for name, v in row.arguments.items()})
    results = []
    for attempts in ([("all", False)], [("none", True), ("some", True), ("all", True)]):
        for attempt in attempts:
            try:
                results.append(run_translated(row, *attempt))
                break
            except RefusedError as error:
                cause = str(error)
                assert "inconsistent type" not in cause, "the rule mixes types"
    if not results:
        refusals[cause] += 1
        return False
    theirs = run_theirs(row)
    for ours in results:
        if row.compare:
            row.compare(ours, theirs)
        else:
            for got, want in zip(ours, theirs, strict=True):
                assert_same(got, want, row.tolerance)
    return True


@pytest.mark.parametrize("op", sorted(rules().keys() - IN_GRAPHS - {"BoostedTreesBucketize"}))
def test_a_rule_matches_tensorflow_or_refuses(op):
    matched, refusals, errors = 0, Counter(), []
    for row in _rows()[op]:
        try:
            matched += _check(row, refusals)
        except Exception as error:
            if not (op in DIFFERENCES and DIFFERENCES[op](row)):
                error.add_note(f"in {row}")
                errors.append(error)
    print(f"{op}: {matched} of {len(_rows()[op])} match; refused: {dict(refusals)}")
    if errors:
        raise ExceptionGroup(f"{len(errors)} rows differ", errors)
    assert matched, "no row of the kernel's test translates"


def test_the_manual_tells_of_every_difference():
    assert [op for op in DIFFERENCES if not rules()[op].differs] == []
