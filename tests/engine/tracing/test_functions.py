import gc
from collections import namedtuple

import numpy as np
import pytest

import savedflow as sf
from savedflow.engine.tracing.functions import trace_all
from savedflow.engine.tracing.session import Session, unique_name
from savedflow.serializer.errors import InvalidArgumentError, TracingError

Pair = namedtuple("Pair", "low high")
X = np.float32([[1, -2], [3, 4]])


class Model(sf.Module):
    @sf.function
    def scale(self, x, training=False, *, mode="double"):
        """Scales."""
        return x * (2 if mode == "double" else 3) * (0.5 if training else 1)


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        sf.save(model, tmp_path / "model", layout="savedmodel")
        return sf.load(tmp_path / "model")

    return reload


def test_there_is_a_trace_for_each_kind_of_call(reloaded):
    model = Model()
    calls = [((X,), {}), ((X, True), {}), ((X[0].astype(int),), {"mode": "triple"})]
    answers = [model.scale(*args, **kwargs) for args, kwargs in calls]
    model.scale(training=False, x=X + 1)
    assert len(model.scale.calls) == 3
    loaded = reloaded(model)
    for (args, kwargs), want in zip(calls, answers, strict=True):
        np.testing.assert_array_equal(loaded.scale(*args, **kwargs), want, strict=True)


def test_each_instance_has_its_own_calls():
    first, second = Model(), Model()
    first.scale(X)
    assert (first.scale == first.scale, first.scale == second.scale) == (True, False)
    assert (len(first.scale.calls), second.scale.calls, first.scale.__doc__) == (1, [], "Scales.")
    del first
    gc.collect()
    assert [Model().scale.calls for _ in range(20)] == [[]] * 20


def test_a_failed_call_is_not_recorded():
    model = Model()
    with pytest.raises(TypeError):
        model.scale(None)
    assert model.scale.calls == []


def test_saving_a_function_without_traces_says_what_to_do(reloaded):
    with pytest.raises(TracingError, match=r"scale.*input_signature.*call it"):
        reloaded(Model())


def test_a_function_gets_traces_from_its_callers_without_being_changed(reloaded):
    class Outer(Model):
        @sf.function(input_signature=[sf.TensorSpec([None, 2])])
        def zoom(self, x):
            return self.scale(x) + 1

    model = Outer()
    loaded = reloaded(model)
    assert (loaded.zoom(X[:1]).tolist(), loaded.scale(X[:1]).tolist()) == ([[3, -3]], [[2, -4]])
    assert model.scale.calls == []


def test_arguments_and_results_nest(reloaded):
    spec = sf.TensorSpec([None])
    model = sf.Module()
    model.f = sf.function(
        lambda batch: {"range": Pair(batch["a"].min(), batch["b"][1].max()), "rest": [None, 1.5]},
        input_signature=[{"b": [spec, spec], "a": spec}],
    )
    batch = {"a": [2, 1], "b": [X[0], X[1]]}
    for f in (model.f, reloaded(model).f):
        assert (f(batch)["range"].high, f(batch)) == (4, {"range": (1, 4), "rest": [None, 1.5]})
    with pytest.raises(InvalidArgumentError, match="structure"):
        model.f({"a": [1]})


def test_an_input_signature_converts_and_checks_plain_calls():
    f = sf.function(lambda x: x, input_signature=[sf.TensorSpec([None, 2])])
    assert f([[1, 2]]).dtype == "float32"
    with pytest.raises(InvalidArgumentError, match=r"'x'.*float32 \[None, 2\]"):
        f([1, 2])


def test_text_arrives_as_bytes_whether_traced_or_not():
    assert sf.function(lambda x: x == "é".encode())(np.array(["é", "e"])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [(lambda x: 1, object(), "called with a object"), (lambda x: print, X, "returned a builtin")],
)
def test_what_cannot_be_saved_runs_but_is_refused_when_traced(function, argument, message):
    f = sf.function(function)
    assert f(argument) == function(argument)
    with pytest.raises(TracingError, match=message):
        trace_all(Session(), [f])


@pytest.mark.parametrize("signature", [sf.TensorSpec([]), [[None, 3]], "float32"])
def test_a_bad_input_signature_is_refused_at_once(signature):
    with pytest.raises(InvalidArgumentError, match="list of TensorSpecs"):
        sf.function(input_signature=signature)


def test_naming_a_node_does_not_try_every_earlier_name():
    class Taken(set):
        asked = 0

        def __contains__(self, name):
            self.asked += 1
            return super().__contains__(name)

    taken = Taken()
    for number in range(1000):
        name = unique_name("x", taken)
        assert name == (f"x_{number}" if number else "x")
        taken.add(name)
    assert taken.asked < 25 * 1000
