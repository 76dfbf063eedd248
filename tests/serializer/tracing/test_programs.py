from hypothesis import given, settings

from support.programs import programs
from support.tracing import check


@settings(max_examples=100)
@given(programs())
def test_our_runtime_agrees_with_numpy_on_random_programs(program):
    check([program[0]])
