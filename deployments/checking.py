"""Whether what a pipeline names is there. None of the user's code runs, as its needs may be absent.

Each look raises if the thing is not there, and gives a reason if it cannot tell.
"""

import importlib.machinery
import importlib.util
import re
import symtable
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from savedflow.deployments.problems import Keys
from savedflow.deployments.reading import Pipelines
from savedflow.serializer import errors
from savedflow.serializer.arguments import did_you_mean
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.remote import check_protocols
from savedflow.transforms.matching.sides import open_template


def check_references(pipelines: Pipelines) -> tuple[str, ...]:
    """Raises with every problem. Otherwise gives a warning for each thing that went unchecked."""
    problems: list[tuple[Keys, str]] = []
    unchecked: list[tuple[Keys, str]] = []
    for name in pipelines.settings:
        for key, look in _looks(pipelines, name):
            keys = ("pipelines", name, *key.split("."))
            try:
                if reason := look():
                    unchecked.append((keys, f"Not checked. {reason}"))
            except errors.SavedflowError as error:
                problems.append((keys, str(error)))
    if problems:
        raise pipelines.refusal(problems)
    return pipelines.placed(unchecked)


def _looks(pipelines: Pipelines, name: str) -> Iterator[tuple[str, Callable[[], str | None]]]:
    pipeline, folder = pipelines.resolve(name, blocks=False), pipelines.path.parent
    for key, place in pipeline.places:
        yield key, partial(check_protocols, place.url)
    if pipeline.template:
        yield "template", partial(_template, pipeline.template)
    if isinstance(pipeline.source, str):
        yield "factory", partial(_function, pipeline.source, folder)
    for check in pipeline.gates.checks if pipeline.gates else ():
        yield "gates.checks", partial(_function, str(check), folder)
    for number, stage in enumerate(pipeline.rollout.stages if pipeline.rollout else ()):
        for check in stage.checks:
            yield f"stages.{number}.checks", partial(_function, str(check), folder)


def _template(place: Location) -> str | None:
    if "${block:" in f"{place.url}{place.storage_options}":
        return "It needs a block, which only the server has."
    try:
        open_template(place)
    except errors.NotFoundError:
        raise
    except (errors.StorageError, errors.MissingExtraError) as error:
        return str(error)  # the workers may have the access that this machine lacks
    return None


def _function(named: str, folder: Path) -> str | None:
    place, _, function = named.rpartition(":")
    if "${block:" in named:
        return "It needs a block, which only the server has."
    file = place if place.endswith(".py") else _module_file(place, folder)
    if not file.endswith(".py"):
        return f"{place} has no source to read."
    source = Location(file, outside_links=True).read()
    try:
        symbols = symtable.symtable(source, file, "exec").get_symbols()  # type: ignore[arg-type]
    except (SyntaxError, ValueError) as error:
        raise errors.InvalidArgumentError(f"{file} is not valid Python: {error}.") from None
    defined = [each.get_name() for each in symbols if each.is_local() or each.is_declared_global()]
    if (first := function.partition(".")[0]) in defined:
        return None
    if re.search(rb"import +\*|\b__getattr__ *=|\ndef __getattr__|\bglobals\(\)", source):
        return f"Only running {place} would show whether it has {first!r}."
    raise errors.NotFoundError(
        f"{place} has no {first!r}.{did_you_mean(first, defined)} "
        f"It defines: {', '.join(defined) or 'nothing'}."
    )


def _may_add_modules(file: str) -> bool:
    """As ``os`` adds ``os.path``, and ``tensorflow`` adds ``tensorflow.keras``."""
    hooks = rb"sys\.modules|meta_path|__path__"
    return not file.endswith(".py") or bool(re.search(hooks, Path(file).read_bytes()))


def _module_file(name: str, folder: Path) -> str:
    """``find_spec`` would import the packages around a module, so they are searched one by one."""
    find, (top, *inner) = importlib.machinery.PathFinder.find_spec, name.split(".")
    spec = find(top, [str(folder)])
    if top and not (spec and spec.origin):  # a bare folder hides no installed package
        spec = importlib.util.find_spec(top) or spec
    for part in inner:
        outer, spec = spec, spec and find(part, [*(spec.submodule_search_locations or ())])
        if outer and outer.origin and not spec and _may_add_modules(outer.origin):
            return ""
    if spec is None:
        raise errors.NotFoundError(
            f"There is no module {name!r}, beside the pipeline file or installed. "
            "For a file, write its path with .py."
        )
    return spec.origin or ""
