"""Everything that users may rely on. A line of the list may be added, but never changed or removed.

After adding to the surface, run this file as a script to rewrite the list.
"""

import dataclasses
import importlib
import inspect
import re
import typing
from pathlib import Path

import prefect
from prefect.flows import load_flow_from_entrypoint

import savedflow as sf
from savedflow import flows
from savedflow.cli import build_app
from savedflow.serializer.report import Report

ROOT = Path(__file__).parents[1]
LIST = Path(__file__).with_name("public_surface.txt")
MODULES = ["", ".strings", ".flows", ".tasks", ".deployments"]
NEEDS_KERAS = {"UploadCheckpoint"}
HANDED_OUT = (sf.Candidate, sf.Version, sf.GateResult, sf.VersionReport, sf.Event)  # and Reports


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}"
        plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = f" = {parameter.default!r}" if plain else ""
        yield f"{name}({parameter.name}{default}){position}"


def fields(name, kind):
    """A report's fields, and those of the dataclasses in it."""
    for field, hint in typing.get_type_hints(kind).items():
        yield f"{name}.{field}"
        for inner in (hint, *typing.get_args(hint)):
            if dataclasses.is_dataclass(inner):
                yield from fields(f"{name}.{field}", inner)


def attributes(name, kind):
    """Callers read these objects and never make them, so their constructors are private."""
    found = [*typing.get_type_hints(kind), *vars(kind)]
    yield from (f"{name}.{attribute}" for attribute in found if not attribute.startswith("_"))


def names():
    for suffix in MODULES:
        module = importlib.import_module(f"savedflow{suffix}")
        for attribute in module.__all__:
            yield (name := f"{module.__name__}.{attribute}")
            value = None if attribute in NEEDS_KERAS else getattr(module, attribute)
            value = value.fn if isinstance(value, prefect.Flow | prefect.Task) else value
            if inspect.isclass(value) and (issubclass(value, Report) or value in HANDED_OUT):
                yield from attributes(name, value)
            elif inspect.isfunction(value) or (
                inspect.isclass(value) and Exception not in value.mro()
            ):
                yield from parameters(name, value)
            result = getattr(value, "__annotations__", {}).get("return")
            if module is sf and inspect.isclass(result) and issubclass(result, Report):
                yield from fields(f"{name} ->", result)


def flags():
    app = build_app()
    for command in (name for name in app if not name.startswith("-")):
        yield f"savedflow {command}"
        for argument in app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        ):
            if argument.show:
                yield from (f"savedflow {command} {name}" for name in argument.names)


def entry_points():
    """Users' Prefect servers store these paths."""
    stored = (ROOT / "deployments/prefect.yaml").read_text()
    for path in re.findall(r"entrypoint: (\S+)", stored):
        flow = load_flow_from_entrypoint(path)
        yield f"entry point {path} runs {flow.name}"
        yield f"entry point {flow.fn.__module__}.{flow.fn.__name__} runs {flow.name}"


def surface():
    return [*names(), *flags(), *entry_points()]


def test_the_public_surface_is_the_listed_one():
    assert set(surface()) == set(LIST.read_text().splitlines())


def test_each_report_that_a_call_or_a_flow_returns_is_exported():
    calls = [getattr(sf, name) for name in sf.__all__]
    calls += [getattr(flows, name).fn for name in flows.__all__]
    results = [getattr(call, "__annotations__", {}).get("return") for call in calls]
    reports = {kind for kind in results if inspect.isclass(kind) and issubclass(kind, Report)}
    assert sf.WatchReport in reports
    assert [kind for kind in reports if getattr(sf, kind.__name__, None) is not kind] == []


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
