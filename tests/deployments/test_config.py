import datetime
import shutil
import socket

import pytest

from savedflow.deployments import deployments_of
from savedflow.deployments.config import GatesTable, KeepTable, MatchingTable, Pipeline, StageTable
from savedflow.deployments.reading import Pipelines
from savedflow.jobs.watching import WatchRequest
from savedflow.serializer.errors import InvalidArgumentError
from support.command import savedflow
from support.pages import ROOT

START = '[pipelines.scorer]\ncheckpoints = "runs"\ndestination = "serving"\n'
STAGE = "[[pipelines.scorer.stages]]\nlabel = "
SECRET = "hunter2-secret"


@pytest.fixture
def write(tmp_path):
    def write(text):
        file = tmp_path / "my modèles" / "pipelines.toml"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    return write


def refusal(file):
    return savedflow("serve", file, "--check", status=1).err


def test_the_example_is_valid():
    found = savedflow("serve", ROOT / "examples/pipelines.toml", "--check", "--json").json
    assert {p["name"]: p["runs"] for p in found["pipelines"]} == {
        "nightly": "at 30 2 * * * (Europe/Berlin)",
        "scorer": "on events and every 15 minutes",
        "archive": "every 1 hour",
    }


def test_the_reference_names_every_key():
    page = (ROOT / "docs/reference/pipeline-file.md").read_text(encoding="utf-8")
    tables = (Pipeline, GatesTable, KeepTable, MatchingTable, StageTable)
    assert [key for t in tables for key in t.model_fields if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("more", "place", "words"),
    [
        ('\n# kep\ntemplat = "t"', "line 6, pipelines.scorer.templat", "Did you mean 'template'?"),
        (
            '[pipelines.scorer.gates]\nwave = [\n"a",\n]',
            "line 5, pipelines.scorer.gates.wave",
            "'waive'",
        ),
        ("keep = { lats = 2 }", "line 4, pipelines.scorer.keep.lats", "'last'"),
        ('[pipeline.other]\nmodel = "m"', "line 4, pipeline", "'pipelines'"),
        ('[pipelines.b]\nmodel = "m"\ndestinaton = "d"', "line 6", "'destination'"),
        ('[pipelines.b]\nmodel = "m"', "line 4, pipelines.b", "It needs `destination`."),
        ('cron = "0 25 * * *"', "line 4, pipelines.scorer.cron", "Its hour cannot be '25'"),
        ('cron = "0 2 * * fry"', "line 4", "Did you mean 'fri'?"),
        ('cron = "0 2 * *"', "line 4", "five fields"),
        ('cron = "0 2 31 2 *"', "line 4", "No date fits it"),
        ('cron = "0 2 30 Feb *"', "line 4", "No date fits it"),
        ('cron = "0 0 2 * * *"', "line 4", "five fields"),
        ('schedule = "0 2 * * *"', "line 4", "'cron' or 'interval'"),
        ('examples = "a.json"', "line 4", "belongs under [pipelines.NAME.gates]."),
        ('[pipelines.scorer.gates]\ncron = "0 2 * * *"', "line 5", "under [pipelines.NAME]."),
        ('archive = "serving/all"', "line 4, pipelines.scorer.archive", "overlap"),
        ('[pipelines.b]\ncheckpoints = "a/b"\ndestination = "a"', "line 6", "their destination"),
        ('keep = { best = 1, metric = "loss" }', "line 1", "`gates.checks`"),
        ('timezone = "europe/berlln"', "line 4", "Did you mean 'Europe/Berlin'?"),
        ('interval = "often"', "line 4", '"10m"'),
        ("interval = 0", "line 4", "above 0"),
        ('interval = "999999999d"', "line 4", "a year"),
        ('policy = "lastest"', "line 4", "Did you mean 'latest'?"),
        ('pattern = "{epoch}"', "line 4", "{step}"),
        ("keep = 0", "line 4, pipelines.scorer.keep", "from 1"),
        ("keep = true", "line 4, pipelines.scorer.keep", "integer"),
        ('gates = { waive = ["finit"] }', "line 4, pipelines.scorer.gates", "'finite'"),
        ('gates.examples = "absent.json"', "line 4, pipelines.scorer.gates.examples", "not exist"),
        ('gates.checks = ["absent.py:f"]', "line 4, pipelines.scorer.gates.checks", "not exist"),
        ('model = "m"', "line 1, pipelines.scorer", "exactly one source"),
        ('cron = "* * * * *"\ninterval = 5', "line 1", "`interval` does not go with `cron`"),
        ('convert = "zarr"\nkeep = 2', "line 1", "`keep` does not go with `convert`"),
        ('convert = "zarr"\ngates.checks = "m:f"', "line 1", "no examples or checks"),
        ('gates.answers = "requird"', "line 4", "Did you mean 'required'?"),
        ('answers = "required"', "line 4", "belongs under [pipelines.NAME.gates]."),
        ('answers_timeout = "soon"', "line 4", '"10m"'),
        ('archive = "${SAVEDFLOW_UNSET}/a"', "line 4", "SAVEDFLOW_UNSET is not set"),
        ('[pipelines."a/b"]\nmodel = "m"\ndestination = "d"', "line 4", "name may hold"),
        ("approved = true", "line 4", "no such key here. The keys here are: answers_timeout, "),
        ("approval = true", "line 4", "belongs under [[pipelines.NAME.stages]]."),
        (f"{STAGE}'a'\n{STAGE}7", "line 7, pipelines.scorer.stages.2.label", "cannot be a label"),
        (f"{STAGE}'a b'", "line 5, pipelines.scorer.stages.1.label", "a plain word"),
        (f"{STAGE}'a'\n{STAGE}'A'", "line 4, pipelines.scorer.stages", "Two stages have"),
        (f"{STAGE}'a'\nwiat = 5", "line 6, pipelines.scorer.stages.1.wiat", "'wait'?"),
        (f"{STAGE}'a'\nwait = 'soon'", "line 6", '"10m"'),
        (f"{STAGE}'a'\nchecks = 'absent.py:f'", "line 6", "not exist"),
        (f"{STAGE}'a'\n{STAGE}'b'\nchecks = 'json:laods'", "line 8", "'loads'?"),
        (f"convert = 'zarr'\n{STAGE}'a'", "line 1", "`stages` does not go with `convert`"),
        (f"label = 'a'\n{STAGE}'a'", "line 1", "`label` does not go with `stages`"),
        ("stages = ['canary', 'prod']", "line 4", "under [[pipelines.NAME.stages]]"),
        ("[pipelines.scorer.stages]\nlabel = 'a'", "line 4", "under [[pipelines.NAME.stages]]"),
        ("retention = 3", "line 4", "no such key here. The keys here are: "),
        ("keep = { zzz = 2 }", "line 4", "here. The keys here are: best, last, metric, mode."),
        ('gates.waive = "approval"', "line 4", "to waive. The gates are: finite, "),
        ('template = "absent"', "line 4, pipelines.scorer.template", "absent does not exist"),
        ('template = "memory://absent"', "line 4, pipelines.scorer.template", "does not exist"),
        ('template = "."', "line 4, pipelines.scorer.template", "not a model"),
        ('template = "s4://b/t"', "line 4, pipelines.scorer.template", "s4:// is not a storage"),
        ('archive = "gsc://b"', "line 4, pipelines.scorer.archive", "Did you mean 'gs'?"),
        ('gates.examples = "zip://a::nope://b.zip"', "line 4", "nope:// is not a storage"),
        ('[pipelines.b]\nmodel = "nope://m"\ndestination = "d"', "line 5", "nope:// is not"),
        ('[pipelines.b]\nmodel = "m"\ndestination = "nope://d"', "line 6", "nope:// is not"),
        ("keep = ", "line 4", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_a_remedy(write, more, place, words):
    (line,) = refusal(write(f"{START}{more}\n")).splitlines()
    assert "pipelines.toml" in line
    assert place in line
    assert words in line


@pytest.mark.parametrize("content", [b"", b"[pipelines]\n", START.encode("utf-16")])
def test_a_file_with_no_readable_pipeline_is_refused(write, content):
    assert "pipelines.toml" in refusal(write(content))


@pytest.mark.parametrize("key", ['model = "m"\ngates.checks', "\nfactory"])
@pytest.mark.parametrize(
    ("function", "status", "words"),
    [
        ("team/code.py:build", 0, ""),
        ("team.code:build", 0, ""),
        ("team.code:Model.make", 0, ""),
        ("team.code:imported", 0, ""),
        ("json.decoder:JSONDecoder", 0, ""),
        ("team.starred:build", 0, "Not checked"),
        ("os.path:join", 0, "Not checked"),
        ("team.hooked.made:build", 0, "Not checked"),
        ("team/code.py:biuld", 1, "Did you mean 'build'?"),
        ("team.code:inner", 1, "It defines: imported, build, Model."),
        ("team.absent:build", 1, "no module 'team.absent'"),
        (".code:build", 1, "no module"),
        ("absent_package.code:build", 1, "no module"),
        ("team.broken:build", 1, "not valid Python"),
    ],
)
def test_a_function_is_looked_for_without_running_its_file(write, key, function, status, words):
    file = write(f'[pipelines.a]\ndestination = "d"\n{key} = "{function}"\n')
    (team := file.parent / "team").mkdir()
    sources = {
        "__init__": "raise SystemExit(9)",
        "code": "from absent import imported\ndef build():\n  inner = 1\nclass Model: ...",
        "starred": "from absent import *",
        "hooked": "import sys\nsys.modules[__name__ + '.made'] = sys",
        "broken": "def build(:",
    }
    for name, source in sources.items():
        (team / f"{name}.py").write_text(source)
    done = savedflow("serve", file, "--check", status=status)
    assert words in done.out + done.err
    assert ("line 4, pipelines.a." in done.out + done.err) == bool(words)


@pytest.mark.parametrize("template", ["${block:place}", "http://127.0.0.1:PORT/template"])
def test_a_template_that_cannot_be_reached_is_said_to_be_unchecked(write, template):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        file = write(f'{START}template = "{template}"'.replace("PORT", str(deaf.getsockname()[1])))
        (warning,) = savedflow("serve", file, "--check", "--json").json["warnings"]
    assert "line 4, pipelines.scorer.template: Not checked" in warning


def test_serving_may_start_before_training_has_written_the_template(write):
    assert len(deployments_of(write(f'{START}template = "later"\n'))) == 1


def test_paths_are_relative_to_the_file_however_it_was_saved(write, monkeypatch, tmp_path):
    text = START.replace("runs", "my rüns") + 'template = "../t"\narchive = "~/a"\n'
    file = write(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    monkeypatch.chdir("/")
    monkeypatch.setenv("HOME", str(tmp_path))
    found = Pipelines(file).resolve("scorer")
    assert [*map(str, (found.source, found.destination, found.template, found.archive))] == [
        *(str(file.parent / "my rüns"), str(file.parent / "serving")),
        *(str(tmp_path / "t"), str(tmp_path / "a")),
    ]


def test_a_folder_of_adapters_is_what_is_watched(write):
    file = write(f'{START}template = "t"\nmatching = {{ adapter = "adapters" }}\n')
    found = Pipelines(file).resolve("scorer")
    request = WatchRequest(found.source, found.destination, **found.options(WatchRequest))
    assert str(request.matching.adapter) == str(found.watched) == str(file.parent / "adapters")


def test_secrets_are_filled_in_and_never_shown(write, monkeypatch):
    monkeypatch.setenv("MODEL_SECRET", SECRET)
    file = write(
        '[pipelines.a]\nmodel = "ftp://me:${MODEL_SECRET}@127.0.0.1/m"\ndestination = "s3://b/m"\n'
        'storage_options = { client_kwargs = { token = "${MODEL_SECRET}" }, anon = false }\n'
        "source_options = {}\n"
    )
    pipelines = Pipelines(file)
    found = pipelines.resolve("a")
    assert (found.source.url, found.source.storage_options) == (
        f"ftp://me:{SECRET}@127.0.0.1/m",
        {},
    )
    assert found.destination.storage_options == {"client_kwargs": {"token": SECRET}, "anon": False}
    (deployment,) = deployments_of(file)
    shown = [savedflow("serve", file, "--check").out, repr(deployment), repr(found)]
    assert SECRET not in "".join(shown)
    monkeypatch.setenv("MODEL_SECRET", f"{SECRET}?a=b")
    assert SECRET not in refusal(file)


@pytest.mark.parametrize(
    "line",
    [
        f'storage_options = "{SECRET}"',
        f'storage_optons = {{ secret = "{SECRET}" }}',
        f'archive = ["s3://me:{SECRET}@b"]',
        f'storage_options = {{ secret = "{SECRET} }}',
    ],
)
def test_an_error_quotes_no_secret(write, line):
    assert SECRET not in refusal(write(START + line))


def test_each_pipeline_becomes_a_deployment_that_runs_alone(tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    nightly, scorer, archive, _ = made = deployments_of(folder / "pipelines.toml", work_pool="pool")
    assert [d.name for d in made] == ["nightly", "scorer", "archive", "scorer-rollout"]
    assert {(d.concurrency_limit, d.work_pool_name) for d in made} == {(1, "pool")}
    assert nightly.parameters == {"file": str(folder / "pipelines.toml"), "name": "nightly"}
    schedule = nightly.schedules[0].schedule
    assert (schedule.cron, schedule.timezone) == ("30 2 * * *", "Europe/Berlin")
    assert [len(d.triggers) for d in (nightly, scorer, archive)] == [0, 1, 0]


def test_checkpoints_are_swept_for_even_with_no_schedule(write):
    (deployment,) = deployments_of(write(START))
    assert deployment.schedules[0].schedule.interval == datetime.timedelta(minutes=10)


def test_an_unknown_pipeline_is_named_with_the_nearest(write):
    with pytest.raises(InvalidArgumentError, match="Did you mean 'scorer'"):
        Pipelines(write(START)).resolve("score")


def test_serving_without_a_server_says_how_to_start_one(write):
    assert "prefect server start" in savedflow("serve", write(START), status=1).err
