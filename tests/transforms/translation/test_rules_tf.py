"""Each rule, in onnxruntime, against TensorFlow on the rows of its kernel's test.

Run with ``-rP`` to see which rows are refused, and why.
"""

import functools
import runpy
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from savedflow.transforms.translation.registry import rules
from support.oracle import assert_same, run_theirs
from support.translation import RefusedError, run_translated

HERE = Path(__file__).parent

# By op, which rows may differ from TensorFlow, as the rule's ``differs`` tells the manual.
DIFFERENCES = {}

# Rules that need a whole graph, which the other tests of this folder give them.
IN_GRAPHS = set()


@functools.cache
def _rows():
    found = defaultdict(list)
    for path in sorted((HERE.parents[1] / "engine/runtime/kernels").glob("test_*_tf.py")):
        for row in runpy.run_path(str(path)).get("ROWS", ()):
            if not row.fails:
                found[row.op].append(row)
    return found


def _check(row, refusals):
    """Whether the row translates. Both sizes and parameters are known only if they must be."""
    theirs, translated = None, False
    for sizes_known, parameters_known in ((False, True), (True, False), (True, True)):
        if sizes_known and parameters_known and translated:
            break
        try:
            ours = run_translated(row, sizes_known=sizes_known, parameters_known=parameters_known)
        except RefusedError as error:
            cause = str(error)
            continue
        theirs, translated = theirs or run_theirs(row), True
        if row.compare:
            row.compare(ours, theirs)
        else:
            for got, want in zip(ours, theirs, strict=True):
                assert_same(got, want, row.tolerance)
    if not translated:
        refusals[cause] += 1
    return translated


@pytest.mark.parametrize("op", sorted(rules().keys() - IN_GRAPHS))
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
