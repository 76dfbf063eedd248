from datetime import timedelta

import pytest

from savedflow.deployments import deployments_of
from savedflow.deployments.reading import Pipelines
from savedflow.serializer.errors import InvalidArgumentError

PIPELINES = """
[pipelines.a]
checkpoints = "runs/a"
destination = "serving/a"
[pipelines.b]
checkpoints = "runs/b"
destination = "serving/b"
keep = 9
interval = "1h"
gates.answers = "required"
[pipelines.built]
factory = "model:build"
destination = "serving/built"
"""


def written(folder, *defaults):
    file = folder / "pipelines.toml"
    file.write_text("\n".join(["[defaults]", *defaults, PIPELINES]))
    return file


def test_a_pipeline_takes_the_defaults_that_fit_it_and_that_it_does_not_set(tmp_path):
    defaults = ("keep = 3", "settle = 7", 'cron = "0 3 * * *"', 'gates.waive = "finite"')
    a, b, built = Pipelines(written(tmp_path, *defaults)).settings.values()
    assert [p.keep.last for p in (a, b, built)] == [3, 9, 3]
    assert [p.cron for p in (a, b, built)] == ["0 3 * * *", None, "0 3 * * *"]
    assert (a.settle, "settle" in built.model_fields_set) == (7, False)
    assert (b.gates.waive, b.gates.answers, a.gates.answers) == (["finite"], "required", None)


@pytest.mark.parametrize(
    ("line", "place", "words"),
    [
        ("kep = 3", "defaults.kep", "Did you mean 'keep'?"),
        ('gates.wave = "finite"', "defaults.gates.wave", "Did you mean 'waive'?"),
        ('interval = "soon"', "defaults.interval", "Give seconds"),
        ('destination = "serving"', "defaults.destination", "Each pipeline has its own"),
        ('archive = "${NOT_SET_ANYWHERE}"', "defaults.archive", "is not set"),
    ],
)
def test_a_wrong_default_is_reported_once_at_its_own_line(tmp_path, line, place, words):
    with pytest.raises(InvalidArgumentError) as caught:
        Pipelines(written(tmp_path, line)).resolve("a")
    (problem,) = str(caught.value).splitlines()
    assert f"line 2, {place}: " in problem
    assert words in problem


def test_sweeps_are_spread_over_their_interval(tmp_path):
    made = deployments_of(written(tmp_path, 'interval = "1h"'))
    anchors = [d.schedules[0].schedule.anchor_date for d in made if d.name in ("a", "b", "built")]
    assert [anchor - anchors[0] for anchor in anchors] == [
        timedelta(minutes=m) for m in (0, 20, 40)
    ]
