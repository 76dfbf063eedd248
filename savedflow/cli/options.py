"""The options that commands share, and the choice of a runner."""

import gc
import json
import logging
import os
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.garbage import collecting_afterwards
from savedflow.serializer.options import Matching
from savedflow.serializer.storage.location import Location

if TYPE_CHECKING:
    from savedflow.jobs.runner import Runner


@Parameter(name="*", group="Common options")
@dataclass(frozen=True, kw_only=True)
class Common:
    """
    Args:
        json: Print the result as JSON.
        storage_options: fsspec options for remote locations, as a JSON object. Other users of
            the machine can see a command line, so give secrets in environment variables.
        outside_links: Follow symbolic links that lead out of a model.
    """

    json: bool = False
    storage_options: str | None = None
    outside_links: bool = False

    def location(self, text: str) -> Location:
        return self._location(text, self.storage_options, "--storage-options")

    def _location(self, text: str, options: str | None, flag: str) -> Location:
        try:
            parsed = dict(**json.loads(options or "{}"))
        except (ValueError, TypeError):
            raise InvalidArgumentError(
                f"""{flag} must be a JSON object, such as '{{"endpoint_url": "https://..."}}'."""
            ) from None
        return Location(text, parsed, outside_links=self.outside_links)


@Parameter(name="*", group="Common options")
@dataclass(frozen=True, kw_only=True)
class Writing(Common):
    """
    Args:
        direct: Run without Prefect, which starts seconds sooner and records no run.
        verbose: Print Prefect's log of the run.
    """

    direct: bool = False
    verbose: bool = False

    def runner(self) -> "Runner":
        return self._runner(None)

    def _runner(self, dask: str | None) -> "Runner":
        if self.direct:
            from savedflow.jobs.runner import THREADS

            return THREADS
        prepare_prefect(self.verbose)
        with collecting_afterwards():
            from savedflow.flows.runner import Tasks

            gc.freeze()  # Prefect's modules stay, so the collector need never walk them

        return Tasks(dask)


@Parameter(name="*", group="Common options")
@dataclass(frozen=True, kw_only=True)
class Clustered(Writing):
    """
    Args:
        source_options: As --storage-options, for a source on a storage of its own.
        dask: The address of a Dask scheduler, whose workers then copy the variables.
    """

    source_options: str | None = None
    dask: str | None = None

    def source(self, text: str) -> Location:
        if self.source_options is None:
            return self.location(text)
        return self._location(text, self.source_options, "--source-options")

    def runner(self) -> "Runner":
        if self.direct and self.dask is not None:
            raise InvalidArgumentError("--dask runs Prefect tasks, so leave out --direct.")
        return self._runner(self.dask)


@Parameter(name="*", group="Checkpoints and repairs")
@dataclass(frozen=True, kw_only=True)
class Templating:
    """
    Args:
        template: An earlier export, whose graph gets the checkpoint's values.
        root: The path to the model inside the checkpoint, where there are several.
        map: VARIABLE=NAME takes the template's variable from this name in the checkpoint.
            May be repeated.
        moving_averages: Take each variable's moving average instead of its own value.
        keep_variable: Keep the template's value of the variables that match this pattern.
            May be repeated.
        ignore: Let the checkpoint's values that match this pattern go unused. May be repeated.
        vocabularies: With checkpoint, serve the checkpoint's vocabularies, and let embeddings
            change their number of rows. It needs answers.
        adapter: Merge this LoRA adapter into the checkpoint. With watch, merge each adapter that
            appears in this folder.
        drop_optimizer: Remove the optimizer's state from the model.
        clear_devices: Remove the graph's device pins.
    """

    template: str | None = None
    root: str | None = None
    map: tuple[str, ...] = ()
    moving_averages: bool = False
    keep_variable: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    vocabularies: Literal["template", "checkpoint"] = "template"
    adapter: str | None = None
    drop_optimizer: bool = False
    clear_devices: bool = False

    def arguments(self, common: Common) -> dict[str, Any]:
        """These options as ``convert`` and ``publish`` take them."""
        if bad := [pair for pair in self.map if "=" not in pair]:
            raise InvalidArgumentError(f"--map takes VARIABLE=NAME, not {bad[0]!r}.")
        matching = Matching(
            root=self.root,
            mapping=dict(pair.split("=", 1) for pair in self.map),
            moving_averages=self.moving_averages,
            keep=self.keep_variable,
            ignore=self.ignore,
            vocabularies=self.vocabularies,
            adapter=None if self.adapter is None else common.location(self.adapter),
        )
        return {
            "template": None if self.template is None else common.location(self.template),
            "matching": None if matching == Matching() else matching,
            "drop_optimizer": self.drop_optimizer,
            "clear_devices": self.clear_devices,
        }


@Parameter(name="*", group="Gates")
@dataclass(frozen=True, kw_only=True)
class Answering:
    """
    Args:
        answers: With required, refuse a source that has no recorded answers.
        answers_tolerance: How far an output may lie from the recorded one, as a share of its
            spread. The default depends on the model's precision.
        runtime: Where the model runs; numpy, the default, needs no TensorFlow.
        waive: The name of a gate that may fail, such as answers. May be repeated.
    """

    answers: Literal["required"] | None = None
    answers_tolerance: float | None = None
    runtime: Literal["numpy", "tensorflow"] = "numpy"
    waive: tuple[str, ...] = ()

    def chosen(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Answering)}


@Parameter(name="*", group="History")
@dataclass(frozen=True, kw_only=True)
class Explaining:
    """
    Args:
        reason: Why, for the base's history.
        actor: Who, for the base's history. By default your user name and host.
    """

    reason: str | None = None
    actor: str | None = None


COMMON, WRITING, CLUSTERED, TEMPLATING = Common(), Writing(), Clustered(), Templating()
ANSWERING, EXPLAINING = Answering(), Explaining()


def prepare_prefect(verbose: bool) -> None:
    """Settings that Prefect reads on import. Its server still gets the whole log."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    if not verbose:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        if logging.lastResort:  # our own warnings still show, as they do without Prefect
            logging.getLogger("savedflow").addHandler(logging.lastResort)


def split_tags(tags: str | None) -> list[str] | None:
    return None if tags is None else [tag.strip() for tag in tags.split(",") if tag.strip()]
