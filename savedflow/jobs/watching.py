"""Publishing or converting each new checkpoint in a location."""

import functools
import logging
import threading
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from savedflow.jobs.publishing import publish_model
from savedflow.jobs.runner import Runner
from savedflow.jobs.writing import ConvertRequest, convert_model
from savedflow.releases.request import PublishRequest, Releasing
from savedflow.releases.watching import jobs, watcher
from savedflow.releases.watching.options import Watching
from savedflow.releases.watching.outcomes import Handled, WatchReport
from savedflow.releases.watching.selection import Selection
from savedflow.serializer.arguments import wrong_type
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.storage.location import Location
from savedflow.steps.request import Place


@dataclass(frozen=True, repr=False)
class WatchRequest(Watching, Releasing):
    """
    Args:
        checkpoints: A path or URL. Its subfolders are watched too. With ``matching.adapter``,
            that location is watched, and this is the checkpoint that each adapter is merged into.
        destination: The serving base path, or with ``convert`` the folder for the models.
        once: Take what is there now, and end. Otherwise poll until ``stop`` is set.
        convert: Publish nothing, but write each checkpoint as a model in this layout.
        on_result: Called with what became of each checkpoint.
        on_warning: Called with whatever holds the watch up.
        stop: Set it to end the watch.
    """

    checkpoints: Place
    destination: Place
    _: KW_ONLY
    once: bool = True
    convert: Layout | None = None
    on_result: Callable[[Handled], object] | None = None
    on_warning: Callable[[str], object] | None = None
    stop: threading.Event | Any = None

    def __post_init__(self) -> None:
        self._unset_if_empty("convert", "stop")
        super().__post_init__()
        if self.stop is not None and not hasattr(self.stop, "is_set"):
            raise wrong_type("stop", self.stop, "a threading.Event")
        watcher.check_destination(_adapters(self) or self.checkpoints, self.destination)
        self.check_archive(self.destination)
        options = ("server", "signature", "keep", "metrics", "archive", "label", "link")
        for_versions = {name: getattr(self, name) for name in options}
        for_versions["examples or checks"] = self.gates.needs_a_version
        if self.convert and (given := [name for name, value in for_versions.items() if value]):
            raise InvalidArgumentError(
                f"A watch that only converts makes no versions, so it takes no {' or '.join(given)}"
                ". Leave out one or the other."
            )


def _adapters(request: WatchRequest) -> Location | None:
    adapter = request.matching.adapter if request.matching else None
    return None if adapter is None else Location.of(adapter)


def watch_checkpoints(runner: Runner, request: WatchRequest) -> WatchReport:
    """Publish each new checkpoint or export, in a run of its own.

    A refused checkpoint fails its own run, and is in the report.
    """

    def tell(result: Handled) -> None:
        level = logging.ERROR if result.outcome == "refused" else logging.INFO
        runner.log(level, f"{result.checkpoint}: {result.outcome}. {result.reason}")
        for warning in result.warnings:
            runner.log(logging.WARNING, f"{result.checkpoint}: {warning}")
        if request.on_result:
            request.on_result(result)

    selection = Selection(request.template, adapters=bool(_adapters(request)))
    return watcher.watch(
        _adapters(request) or request.checkpoints,
        request.destination,
        job_of(runner, request, selection),
        request,
        once=request.once,
        outside=(request.template, request.archive),
        selection=selection,
        on_result=tell,
        warn=request.on_warning or (lambda warning: runner.log(logging.WARNING, warning)),
        stop=request.stop,
    )


def job_of(runner: Runner, request: WatchRequest, selection: Selection) -> jobs.Job:
    def start(job: Any, kind: Any, source: Snapshot | Location, place: Location, **own: Any) -> Any:
        if request.matching and _adapters(request):
            adapter = source.place if isinstance(source, Snapshot) else source
            source, own["matching"] = (
                request.checkpoints,
                replace(request.matching, adapter=adapter),
            )
        return runner.start(job, kind(source, place, **request.passed_to(kind) | own))

    publish = functools.partial(start, publish_model, PublishRequest)
    convert = functools.partial(start, convert_model, ConvertRequest)
    destination, gates = request.destination, request.gates
    if request.matching and request.matching.vocabularies == "checkpoint":
        gates = replace(gates, answers="required")  # so that the watcher waits for them
    if request.convert:
        return jobs.Converting(
            convert, destination, gates, request.convert, bool(request.template), selection
        )
    return jobs.Publishing(publish, destination, gates)
