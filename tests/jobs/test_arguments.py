"""Every public call refuses an argument of the wrong type by name, and changes nothing."""

import inspect
from decimal import Decimal

import numpy as np
import pytest

import savedflow as sf
from savedflow.jobs.watching import WatchRequest
from savedflow.releases.request import PublishRequest
from savedflow.serializer.errors import InvalidArgumentError
from support import models

CALLS = [sf.save, sf.convert, sf.load, sf.read_variables, sf.inspect, sf.verify, sf.diff]
CALLS += [sf.publish, sf.rollback, sf.pin]
TEXTS = {"tags", "label", "reason", "actor"}
OPTIONS = [
    pytest.param(call, name, id=f"{call.__name__}-{name}")
    for call in CALLS
    for name, parameter in inspect.signature(call).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
    and name not in ("signatures", "template", "archive")
]


@pytest.mark.parametrize(("call", "name"), OPTIONS)
def test_an_option_of_the_wrong_type_is_refused(tmp_path, call, name):
    model = models.foreign_model(tmp_path / "m")
    places = {sf.save: (sf.Module(), tmp_path / "new"), sf.convert: (model, tmp_path / "new")}
    places[sf.diff] = (model, model)
    places[sf.publish], places[sf.pin] = (model, tmp_path / "new"), (model, 1)
    before = models.tree(tmp_path)
    with pytest.raises(InvalidArgumentError, match=name):
        call(*places.get(call, [model]), **{name: [1] if name in TEXTS else "false"})
    assert models.tree(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metrics": [1]}, "`metrics` must be a dict"),
        ({"metrics": {"loss": "low"}}, "'loss'"),
        ({"written": "now"}, "`written` must be a number"),
        ({"written": float("inf")}, "`written`"),
        ({"step": -1}, "`step`"),
        ({"keep": True}, "`keep`"),
        ({"keep": {"latest": 3}}, "Did you mean 'last'. Its keys are: last, best, metric"),
        ({"gates": {"answers": "yes"}}, "`answers` must be 'required', not 'yes'"),
        ({"gates": {"checks": [3]}}, "`checks` must be a string or a function"),
        ({"matching": {"moving_averages": "false"}}, "`moving_averages` must be True or False"),
        ({"matching": {"mapping": {"w": 1}}}, "value of mapping"),
    ],
)
def test_a_request_is_validated_before_storage_is_touched(monkeypatch, options, words):
    monkeypatch.delattr(sf.Location, "_run")
    with pytest.raises(InvalidArgumentError, match=words):
        sf.publish("memory://model", "memory://base", **options)


def test_dicts_stand_for_gates_retention_and_matching():
    sent = {"gates": {"waive": "finite"}, "keep": {"last": 2}, "matching": {"ignore": ["a*"]}}
    request = PublishRequest("model", "base", **sent)
    meant = sf.Gates(waive=["finite"]), sf.Retention(2), sf.Matching(ignore="a*")
    assert (request.gates, request.keep, request.matching) == meant
    assert PublishRequest("model", "base", keep={}).keep is None


@pytest.mark.parametrize("empty", [[], (), "", False])
def test_empty_gates_and_metrics_are_none(empty):
    request = PublishRequest("model", "base", gates=empty, metrics=empty)
    assert (request.gates, request.metrics) == (sf.Gates(), {})


def test_an_array_without_dimensions_is_no_list():
    with pytest.raises(sf.SavedflowError, match="`waive` must be a string"):
        sf.Gates(waive=np.array(2))


def test_a_watch_is_stopped_only_by_an_event():
    assert WatchRequest("runs", "base", convert=False, stop=False).convert is None
    with pytest.raises(sf.SavedflowError, match="`stop` must be a threading"):
        WatchRequest("runs", "base", stop=True)


def test_a_decimal_is_a_number():
    written = PublishRequest("model", "base", written=Decimal("1.5")).written
    assert (type(written), written) == (float, 1.5)
