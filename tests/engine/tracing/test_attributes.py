import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError, TracingError

PAIR = [sf.TensorSpec([2], "float64")]


class Layer(sf.Module):
    @sf.function(input_signature=PAIR)
    def __call__(self, x):
        self.input = x  # kept for a backward pass
        self.total = np.ones(2)
        self.total = self.total + x
        return self.total * self.input


class Smoother(sf.Module):
    def __init__(self):
        self.level = np.zeros(2)

    @sf.function(input_signature=PAIR)
    def __call__(self, x):
        self.level = 0.5 * self.level + x
        return self.level


def test_saving_leaves_no_traced_value_in_an_attribute(tmp_path):
    layer = Layer()
    sf.save(layer, tmp_path / "fresh")
    assert "input" not in vars(layer)
    layer([1, 2])
    sf.save(layer, tmp_path / "used")
    assert layer.input.tolist() == [1, 2]
    assert sf.load(tmp_path / "used")([2, 3]).tolist() == [6, 12]


def test_state_in_a_plain_array_is_refused(tmp_path):
    with pytest.raises(TracingError, match=r"'level'.*sf.Variable"):
        sf.save(Smoother(), tmp_path / "model")


def test_items_of_a_variable_can_be_set(tmp_path):
    model = sf.Module()
    model.seen = sf.Variable(np.zeros(3))

    def add(x):
        model.seen[[1, 2]] += x
        model.seen[0] = -1
        return model.seen * 1

    model.add = sf.function(add, input_signature=PAIR)
    assert model.add([1, 2]).tolist() == [-1, 1, 2]
    sf.save(model, tmp_path / "model")
    loaded = sf.load(tmp_path / "model")
    loaded.add([1, 2])
    assert loaded.add([1, 2]).tolist() == [-1, 3, 6]
    with pytest.raises(InvalidArgumentError, match="masked"):
        loaded.add(np.ma.masked_less([1.0, 2], 2))


def test_keyword_arguments_are_traced_in_their_order(tmp_path):
    model = sf.Module()
    model.join = sf.function(lambda **columns: np.stack(list(columns.values())))
    given = {"z": np.array(1), "a": np.array(2)}
    assert model.join(**given).tolist() == [1, 2]
    sf.save(model, tmp_path / "model")
    assert sf.load(tmp_path / "model").join(**given).tolist() == [1, 2]
