"""On plain arrays. The rows in support/lowerings.py hold the traced forms to these answers."""

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError


def test_cond_runs_one_branch_with_the_operands():
    assert sf.cond(np.int8(2), lambda a, b: a - b, pytest.fail, 5, 3) == 2
    assert sf.cond(False, pytest.fail, lambda: "no") == "no"
    assert sf.cond(True, abs, pytest.fail, operand=-1) == 1
    with pytest.raises(InvalidArgumentError, match="single truth value"):
        sf.cond(np.array([True]), pytest.fail, pytest.fail)


def test_while_loop_repeats_while_its_condition_holds():
    assert sf.while_loop(lambda s: s[0] < 5, lambda s: (s[0] + 1, s[1] * 2), (0, 1)) == (5, 32)


@pytest.mark.parametrize(("reverse", "ys"), [(False, [0, 1, 3]), (True, [5, 3, 0])])
def test_scan_keeps_each_y_at_the_place_of_its_x(reverse, ys):
    carry, got = sf.scan(lambda c, x: (c + x, c), 0, np.array([1, 2, 3]), reverse=reverse)
    assert (carry, got.tolist()) == (6, ys)


def test_scan_of_nothing_still_knows_the_shape_of_y():
    carry, ys = sf.scan(lambda c, x: (c, x[:2] > 0), 7, np.zeros((0, 3)))
    assert (carry, ys.shape, ys.dtype) == (7, (0, 2), bool)


def test_a_body_that_works_in_place_changes_neither_init_nor_earlier_ys():
    def step(carry, _):
        carry += 1
        return carry, carry

    init = np.zeros(1)
    assert (sf.scan(step, init, length=2)[1].tolist(), init.tolist()) == ([[1], [2]], [0])
