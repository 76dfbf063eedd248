"""What a pipeline file may say. ``docs/reference/pipeline-file.md`` describes each key."""

import re
import zoneinfo
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from prefect.schedules import Schedule
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from savedflow.releases.durations import parse_duration
from savedflow.releases.labels import check_label
from savedflow.releases.options import Gates, Retention
from savedflow.releases.servers.table import ServerName
from savedflow.releases.watching.naming import compile_pattern
from savedflow.releases.watching.options import Order, Policy, Watching
from savedflow.serializer.arguments import did_you_mean
from savedflow.serializer.snapshot import Layout

SWEEP = timedelta(minutes=10)
_SOURCES = ("factory", "model", "checkpoints")
_NEVER_DEFAULT = (*_SOURCES, "destination")
_ONLY_CHECKPOINTS = ("policy", "pattern", "order", "settle", "answers_timeout", "events", "convert")
_ONLY_STORED = ("template", "matching", "clear_devices", "source_options")
_ONLY_VERSIONS = ("server", "signature", "keep", "archive", "label", "stages", "link")
_CRON_FIELDS = ("minute", "hour", "day of the month", "month", "day of the week")
_CRON_WORDS = {
    "month": "jan feb mar apr may jun jul aug sep oct nov dec",
    "day of the week": "mon tue wed thu fri sat sun",
}


def _seconds(value: object) -> float:
    return 0.0 if value == 0 and value is not False else parse_duration(value).total_seconds()


def _silence(value: object) -> timedelta:
    if (length := parse_duration(value)) < timedelta(seconds=10):
        raise ValueError("Give at least 10 seconds, the shortest silence that Prefect notices.")
    return length


def _is_cron(line: str) -> bool:
    """Prefect also takes 31 February, and a sixth field, as seconds, which others put first."""
    try:
        Schedule(cron=line)
        if day := re.fullmatch(r"\S+\s+\S+\s+([0-9]+)\s+(\w+)\s+\*", line.strip()):
            months = _CRON_WORDS["month"].split()
            month = months.index(day[2].lower()) + 1 if day[2].isalpha() else int(day[2])
            date(2000, month, int(day[1]))
    except ValueError:
        return False
    return len(line.split()) <= len(_CRON_FIELDS)


def _cron(line: str) -> str:
    if _is_cron(line):
        return line
    fields = line.split()
    problem = "It needs five fields: minute, hour, day of the month, month and day of the week."
    if len(fields) == 5:
        problem = "No date fits it."
        for place, (field, name) in enumerate(zip(fields, _CRON_FIELDS, strict=True)):
            if not _is_cron(" ".join(field if n == place else "*" for n in range(5))):
                words = _CRON_WORDS.get(name, "").split()
                unknown = [w for w in re.findall("[a-z]+", field.lower()) if w not in words]
                hint = did_you_mean(unknown[0], words) if words and unknown else ""
                problem = f"Its {name} cannot be {field!r}.{hint}"
                break
    raise ValueError(f'{line!r} is no cron line. {problem} "30 2 * * *" is daily at 02:30.')


def _timezone(name: str) -> str:
    if name not in (known := zoneinfo.available_timezones()):
        raise ValueError(
            f"There is no time zone {name!r}.{did_you_mean(name, known)} Write it as Area/City."
        )
    return name


def _pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _function(name: str) -> str:
    place, _, function = name.rpartition(":")
    if not (place and function):
        raise ValueError("Name a function, as in package.module:function or file.py:function.")
    return name


def _pipeline_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]*", name) or name.endswith(".py"):
        raise ValueError("A pipeline's name may hold letters, digits, spaces, '.', '_' and '-'.")
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _retention(value: object) -> object:
    return value if isinstance(value, dict) else {"last": value}


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
Function = Annotated[str, AfterValidator(_function)]


class Table(BaseModel):
    """Values stay out of its errors and its text, as they may be secret."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, hide_input_in_errors=True)

    def __repr_args__(self) -> Any:
        return ()


class KeepTable(Table):
    last: int = 1
    best: int = 0
    metric: str | None = None
    mode: Literal["max", "min"] = "max"

    @model_validator(mode="after")
    def _check(self) -> Self:
        Retention(**self.model_dump())
        return self


class GatesTable(Table):
    examples: Texts | dict[str, Texts] | None = None
    tolerance: float | None = None
    runtime: Literal["numpy", "tensorflow"] = "numpy"
    checks: Annotated[list[Function], BeforeValidator(_listed)] = []
    waive: Texts = []
    answers: Literal["required"] | None = None
    answers_tolerance: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.gates()
        return self

    def gates(self) -> Gates:
        return Gates(**self.model_dump(exclude_none=True))


class MatchingTable(Table):
    root: str | None = None
    mapping: dict[str, str] = {}
    moving_averages: bool = False
    keep: Texts = []
    ignore: Texts = []
    vocabularies: Literal["template", "checkpoint"] = "template"
    adapter: Text | None = None


def _label(value: object) -> object:
    check_label(str(value))
    return value


class StageTable(Table):
    label: Annotated[str, BeforeValidator(_label)]
    wait: Annotated[float, BeforeValidator(_seconds)] = 0.0
    checks: Annotated[list[Function], BeforeValidator(_listed)] = []
    approval: bool = False


def _tables(value: object) -> object:
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        raise ValueError("Give each stage a table of its own, under [[pipelines.NAME.stages]].")
    return value


def _distinct(stages: list[StageTable]) -> list[StageTable]:
    labels = [stage.label.lower() for stage in stages]
    for stage in stages:
        if labels.count(stage.label.lower()) > 1:
            raise ValueError(f"Two stages have the label {stage.label!r}. Give each its own.")
    return stages


def _misfits(pipeline: dict[str, Any]) -> list[tuple[tuple[str, ...], str]]:
    """The keys that a pipeline with these settings cannot have, and why."""
    has = pipeline.get
    rules = [
        (_ONLY_CHECKPOINTS, not has("checkpoints"), "needs `checkpoints` as the source"),
        (_ONLY_STORED, has("factory"), "does not apply to a `factory`"),
        (_ONLY_VERSIONS, has("convert"), "does not go with `convert`, which makes no versions"),
        (("label",), has("stages"), "does not go with `stages`, which move their own labels"),
        (("interval",), has("cron"), "does not go with `cron`"),
        (("timezone",), not (has("cron") or has("interval")), "needs `cron` or `interval`"),
        (("matching",), not has("template"), "needs a `template`"),
    ]
    return [(keys, problem) for keys, applies, problem in rules if applies]


def _with_defaults(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. A default that does not fit the pipeline is left out."""
    merged = {key: value for key, value in defaults.items() if key not in _NEVER_DEFAULT}
    if "interval" in own:
        merged.pop("cron", None)
    if "label" in own:
        merged.pop("stages", None)
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    unfit = {key for keys, _ in _misfits(merged) for key in keys} - own.keys()
    return {key: value for key, value in merged.items() if key not in unfit}


def _default_key(key: str) -> str:
    if key in _NEVER_DEFAULT:
        raise ValueError("Each pipeline has its own. Give it under [pipelines.NAME].")
    return key


class Pipeline(Table):
    description: str | None = None
    tags: Texts = []

    factory: Function | None = None
    model: Text | None = None
    checkpoints: Text | None = None
    template: Text | None = None
    matching: MatchingTable | None = None
    drop_optimizer: bool = False
    clear_devices: bool = False

    policy: Policy = Watching.policy
    pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    order: Order = Watching.order
    settle: float = Field(Watching.settle, ge=0, allow_inf_nan=False)
    answers_timeout: Annotated[float, BeforeValidator(_seconds)] = Watching.answers_timeout

    destination: Text
    server: ServerName | None = None
    signature: Text | None = None
    convert: Layout | None = None
    keep: Annotated[KeepTable, BeforeValidator(_retention)] | None = None
    gates: GatesTable | None = None
    archive: Text | None = None
    label: Text | None = None
    stages: Annotated[list[StageTable], BeforeValidator(_tables), AfterValidator(_distinct)] = []
    link: bool = False
    durable: bool = True
    dask: Text | None = None
    storage_options: dict[str, Any] = {}
    source_options: dict[str, Any] | None = None

    cron: Annotated[str, AfterValidator(_cron)] | None = None
    interval: Annotated[timedelta, BeforeValidator(parse_duration)] | None = None
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    events: bool = True

    notify: Texts = []
    stale_after: Annotated[timedelta, BeforeValidator(_silence)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_fields_set
        if len(given.intersection(_SOURCES)) != 1:
            raise ValueError("Give exactly one source: `factory`, `model` or `checkpoints`.")
        for keys, problem in _misfits({key: getattr(self, key) for key in given}):
            if found := sorted(given.intersection(keys)):
                raise ValueError(f"`{found[0]}` {problem}.")
        if self.convert and self.gates and self.gates.gates().needs_a_version:
            raise ValueError(
                "`convert` makes no versions, so its `gates` take no examples or checks."
            )
        if self.keep and self.keep.best and not (self.gates and self.gates.checks):
            raise ValueError("`keep.best` needs one of `gates.checks` to return its metric.")
        return self

    @property
    def every(self) -> timedelta | None:
        """Checkpoints are swept for even when the file names no schedule, as events get lost."""
        return self.interval or (SWEEP if self.checkpoints and not self.cron else None)

    @property
    def last_label(self) -> str | None:
        """The one that a new version is compared with, and that is rolled back by default."""
        return self.stages[-1].label if self.stages else self.label

    @property
    def takes_events(self) -> bool:
        return self.events and self.checkpoints is not None


class PipelineFile(Table):
    pipelines: dict[Annotated[str, AfterValidator(_pipeline_name)], Pipeline] = Field(min_length=1)
    defaults: dict[Annotated[str, AfterValidator(_default_key)], Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, file: dict[str, Any]) -> dict[str, Any]:
        pipelines, defaults = file.get("pipelines"), file.get("defaults")
        if not (isinstance(pipelines, dict) and isinstance(defaults, dict)):
            return file
        merged = {
            name: _with_defaults(own, defaults) if isinstance(own, dict) else own
            for name, own in pipelines.items()
        }
        return file | {"pipelines": merged}
