from hypothesis import given, settings

from support.programs import indexings, programs
from support.tracing import check


@settings(max_examples=60)
@given(programs())
def test_our_runtime_agrees_with_numpy_on_random_programs(program):
    check([program[0]])


@settings(max_examples=80)
@given(indexings())
def test_our_runtime_indexes_and_assigns_as_numpy_does(indexing):
    check([indexing])
