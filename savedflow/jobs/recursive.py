"""Converting every model under a folder."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from savedflow.jobs.runner import THREADS, Runner
from savedflow.jobs.writing import ConvertRequest, convert_model, converted
from savedflow.reports.difference import diff_snapshots
from savedflow.serializer.errors import NotAModelError, SavedflowError, TransientStorageError
from savedflow.serializer.formats import names
from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import AnswersStatus
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.location import Location


@dataclass(frozen=True)
class Outcome:
    """``model`` is the path below both folders. Only one that was converted has ``answers``."""

    model: str
    result: Literal["converted", "already converted", "failed"]
    error: str = ""
    answers: AnswersStatus | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class TreeReport(Report):
    models: list[Outcome]


def convert_tree(runner: Runner, source: Location, request: ConvertRequest) -> TreeReport:
    """Convert each model under ``source`` that the destination lacks, going on past failures."""
    destination = request.destination
    source = source.unpacked()
    nested = source != destination and source.contains(destination)
    paths = [p for p in _model_paths(source) if not (nested and destination.contains(source / p))]
    if not paths:
        raise NotAModelError(
            f"There is no SavedModel, ONNX model or archive under {source}. Check the path."
        )
    outcomes = []
    for path in paths:
        model, target = (root / path if path else root for root in (source, destination))
        try:
            one = replace(request, source=model, destination=target)
            outcomes.append(_convert(runner, path or ".", one))
        except SavedflowError as error:
            outcomes.append(Outcome(path or ".", "failed", str(error)))
    return TreeReport(outcomes)


def _convert(runner: Runner, path: str, request: ConvertRequest) -> Outcome:
    if _is_done(request):
        return Outcome(path, "already converted")
    report = runner.start(convert_model, request)
    return Outcome(path, "converted", answers=report.answers, warnings=report.warnings)


def _model_paths(root: Location) -> list[str]:
    """A model that has lost its graph counts too, so that its failure is reported.

    Another tool's ``model.onnx`` is often a copy of a model nearby, so it counts only without one.
    """
    paths = root.walk()
    marks = (*names.SAVED_MODEL_GRAPHS, names.BUNDLE_INDEX, names.SAVED_MODEL_MANIFEST)
    return _marked(paths, marks) or _marked(paths, [names.ONNX_GRAPH])


def _marked(paths: Iterable[str], marks: Container[str]) -> list[str]:
    found = set()
    for path in paths:
        parts = path.split("/")
        for depth, part in enumerate(parts):
            rest = "/".join(parts[depth:])
            if names.GENERATION.fullmatch(part) or rest in marks:
                found.add(tuple(parts[:depth]))
            if part.startswith(".") or names.is_working(part):
                break
    outermost = [p for p in found if not any(p[:depth] in found for depth in range(len(p)))]
    return ["/".join(parts) for parts in sorted(outermost, key=_in_version_order)]


def _in_version_order(parts: tuple[str, ...]) -> list[tuple[int, str]]:
    return [(names.version_number(part) or 0, part) for part in parts]


def _is_done(request: ConvertRequest) -> bool:
    try:
        found = open_source(request.destination)
        if found.kind != request.layout:
            return False
        return diff_snapshots(converted(THREADS, request), found).same
    except TransientStorageError:
        raise
    except SavedflowError:  # the job will mend it, or say what is wrong
        return False
