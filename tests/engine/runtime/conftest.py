import pytest


@pytest.fixture
def twins(request):
    """TensorFlow and the executor on one new graph. Only tests that ask for it need TensorFlow."""
    from support.sessions import open_twins

    with open_twins() as made:
        yield made
    assert not getattr(request.function, "ops", set()) - made.ops, "claimed ops did not run"


@pytest.fixture
def dataflow():
    """TensorFlow builds TF1's control flow and tensor arrays."""
    from support.sessions import v1

    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()
