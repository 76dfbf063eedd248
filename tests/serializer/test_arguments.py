"""Every public call refuses an argument of the wrong type by name, and changes nothing."""

import inspect

import pytest

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError
from support import models

CALLS = [sf.save, sf.convert, sf.load, sf.read_variables, sf.inspect, sf.verify, sf.diff]
OPTIONS = [
    pytest.param(call, name, id=f"{call.__name__}-{name}")
    for call in CALLS
    for name, parameter in inspect.signature(call).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY and name not in ("signatures", "template")
]


@pytest.mark.parametrize(("call", "name"), OPTIONS)
def test_an_option_of_the_wrong_type_is_refused(tmp_path, call, name):
    model = models.foreign_model(tmp_path / "m")
    places = {sf.save: (sf.Module(), tmp_path / "new"), sf.convert: (model, tmp_path / "new")}
    places[sf.diff] = (model, model)
    before = models.tree(tmp_path)
    with pytest.raises(InvalidArgumentError, match=name):
        call(*places.get(call, [model]), **{name: [1] if name == "tags" else "false"})
    assert models.tree(tmp_path) == before
