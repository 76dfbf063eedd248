import pytest


@pytest.fixture
def twins(request):
    """TensorFlow and the executor on one new graph. Only tests that ask for it need TensorFlow."""
    from support.sessions import open_twins

    with open_twins() as made:
        yield made
    assert not getattr(request.function, "ops", set()) - made.ops, "claimed ops did not run"
