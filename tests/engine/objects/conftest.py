import itertools

import pytest

import savedflow as sf


@pytest.fixture
def saved(tmp_path):
    """Saves a model into a new folder, in the layout that TensorFlow reads, and gives its path."""
    numbers = itertools.count()

    def save(model, **options):
        path = str(tmp_path / f"saved-{next(numbers)}")
        sf.save(model, path, **{"layout": "savedmodel", "durable": False, **options})
        return path

    return save


@pytest.fixture
def reloaded(saved):
    return lambda model, **options: sf.load(saved(model, **options))
