from hypothesis import given

from support.programs import indexings, programs
from support.tracing import check
from support.tracing_tf import run_theirs


@given(programs())
def test_tensorflow_agrees_with_numpy_on_random_programs(program):
    check([program[0]], run_theirs)


@given(indexings())
def test_tensorflow_indexes_and_assigns_as_numpy_does(indexing):
    check([indexing], run_theirs)
