"""An option is a field of a request. Its call, flow, command and pipeline file must all have it."""

import dataclasses
import inspect

import pytest

import savedflow as sf
from savedflow import flows
from savedflow.cli import build_app
from savedflow.deployments import config
from savedflow.jobs.reading import LoadRequest
from savedflow.jobs.watching import WatchRequest
from savedflow.jobs.writing import ConvertRequest, ExportRequest, SaveRequest
from savedflow.releases.request import (
    PinRequest,
    PromoteRequest,
    PublishRequest,
    RollbackRequest,
    SyncRequest,
)

TABLES = {"gates": sf.Gates, "keep": sf.Retention, "matching": sf.Matching}
ONLY_IN_PYTHON = {"progress", "custom_objects", "on_result", "on_warning", "stop", "move_label"}

# Flags that are not their option's name with dashes.
SPELLINGS = {
    "durable": "no-sync",
    "include_optimizer": "drop-optimizer",
    "save_traces": "no-traces",
    "metrics": "metric",
    "gates.checks": "check",
    "keep.last": "keep",
    "keep.best": "keep-best",
    "keep.metric": "best-by",
    "keep.mode": "best-mode",
    "matching.mapping": "map",
    "matching.keep": "keep-variable",
}
ONLY_IN_COMMANDS = {"json", "verbose", "direct", "dask", "dry-run", "recursive"}
ONLY_IN_COMMANDS |= {"outside-links", "source-options"}


def options(request):
    """Its keywords, with those of a table as ``table.key``."""
    found = set()
    for field in dataclasses.fields(request):
        if field.name in TABLES:
            found |= {f"{field.name}.{key.name}" for key in dataclasses.fields(TABLES[field.name])}
        elif field.kw_only:
            found.add(field.name)
    return found - ONLY_IN_PYTHON


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in found if each.name != "dask"]


@pytest.mark.parametrize(
    ("request_", "ways"),
    [
        (SaveRequest, [sf.save, sf.save_async, flows.save_model.fn]),
        (ExportRequest, [flows.export_model.fn]),
        (ConvertRequest, [sf.convert, flows.convert_model.fn]),
        (LoadRequest, [sf.load, flows.load_model.fn]),
        (PublishRequest, [sf.publish, flows.publish_model.fn]),
        (RollbackRequest, [sf.rollback, flows.rollback_model.fn]),
        (PromoteRequest, [sf.promote, flows.promote_model.fn]),
        (PinRequest, [sf.pin, flows.pin_model.fn]),
        (SyncRequest, [sf.sync]),
        (WatchRequest, [flows.watch_checkpoints.fn]),
    ],
)
def test_a_call_and_its_flow_take_and_explain_each_field(request_, ways):
    for way in ways:
        assert parameters(way) == parameters(request_)
        assert [name for name, *_ in parameters(way) if f"    {name}: " not in way.__doc__] == []


@pytest.mark.parametrize(
    ("command", "request_", "lacking"),
    [
        ("export", ExportRequest, set()),
        ("convert", ConvertRequest, {"gates.tolerance", "gates.checks"}),
        ("publish", PublishRequest, {"written"}),
        ("rollback", RollbackRequest, {"durable"}),
        ("promote", PromoteRequest, {"durable"}),
        ("pin", PinRequest, {"durable", "pinned"}),
        ("watch", WatchRequest, set()),
    ],
)
def test_a_command_has_a_flag_for_each_field(command, request_, lacking):
    app = build_app()
    arguments = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
    flags = {name[2:] for each in arguments if each.show for name in each.names if name[:2] == "--"}
    assert flags - ONLY_IN_COMMANDS == {
        SPELLINGS.get(name, name.rpartition(".")[2].replace("_", "-"))
        for name in options(request_) - lacking
    }


def test_the_pipeline_file_has_a_key_for_each_field():
    tables = {
        "gates": config.GatesTable,
        "keep": config.KeepTable,
        "matching": config.MatchingTable,
    }
    keys = {f"{name}.{key}" for name, table in tables.items() for key in table.model_fields}
    keys |= config.Pipeline.model_fields.keys() - tables.keys()
    places = {"factory", "model", "checkpoints", "destination", "source_options", "dask"}
    deployment = {"stages", "description", "tags", "cron", "interval", "timezone", "events"}
    deployment |= {"notify", "stale_after"}
    of_one_run = {"once", "interval", "retry", "step", "written", "force", "metrics"}
    of_one_run |= {"reason", "actor"}
    assert (
        keys - places - deployment == (options(WatchRequest) | options(PublishRequest)) - of_one_run
    )
