"""From a pipeline file to the locations and options that its flows take."""

import os
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from savedflow.deployments.config import Pipeline, PipelineFile
from savedflow.deployments.problems import Keys, explain, place_of
from savedflow.deployments.secrets import expand
from savedflow.releases.options import Gates
from savedflow.releases.request import Releasing
from savedflow.releases.rollouts.stages import Rollout, Stage
from savedflow.releases.watching.watcher import check_destination
from savedflow.serializer.arguments import did_you_mean
from savedflow.serializer.errors import InvalidArgumentError, NotFoundError, SavedflowError
from savedflow.serializer.storage.location import Location
from savedflow.steps.request import options_for

_T = TypeVar("_T")


@dataclass(frozen=True, repr=False)
class Resolved:
    """A pipeline's settings, with secrets filled in and paths made absolute."""

    settings: Pipeline
    source: Location | str
    destination: Location
    template: Location | None
    archive: Location | None
    gates: Gates | None
    places: list[tuple[str, Location]]  # all of them, by their keys
    rollout: Rollout | None
    adapter: Location | None

    @property
    def watched(self) -> Location | str:
        return self.adapter or self.source

    def options(self, request: Callable[..., Any]) -> dict[str, Any]:
        """Each key of the file that the request has a field for. ``interval`` is the schedule's."""
        written = self.settings.model_dump(
            exclude_unset=True, exclude={"interval", "storage_options"}
        )
        if self.adapter:
            written["matching"]["adapter"] = self.adapter
        if self.rollout:
            written |= {"label": self.settings.last_label, "move_label": False}
        return options_for(request, written | vars(self))


class Pipelines:
    """A validated file. It holds no secret until one of its pipelines is resolved."""

    def __init__(self, file: str | os.PathLike[str]) -> None:
        place = Location(file)
        if not place.is_local:
            raise InvalidArgumentError(f"{place} is a URL, but a pipeline file must be on a disk.")
        self.path = Path(place.url)
        try:
            self._text = place.read().decode("utf-8-sig").replace("\r\n", "\n")
            self.settings = PipelineFile.model_validate(tomllib.loads(self._text)).pipelines
        except UnicodeError:
            raise InvalidArgumentError(f"{place} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InvalidArgumentError(f"{place} is not valid TOML: {error}.") from None
        except ValidationError as error:
            raise self.refusal(explain(error, PipelineFile)) from None

    def resolve(self, name: str, *, blocks: bool = True) -> Resolved:
        """Without ``blocks``, references to Prefect's blocks stay as they are written."""
        if name not in self.settings:
            raise InvalidArgumentError(
                f"{self.path} has no pipeline {name!r}.{did_you_mean(name, self.settings)} "
                f"It has: {', '.join(self.settings)}."
            )
        settings, places = self.settings[name], list[tuple[str, Location]]()

        def at(key: str, make: Callable[[Any], _T]) -> Any:
            value: Any = settings
            for part in key.split("."):
                value = value and (value[int(part)] if part.isdecimal() else getattr(value, part))
            try:
                return None if value is None else make(expand(value, blocks=blocks))
            except SavedflowError as error:
                raise self.refusal([(("pipelines", name, *key.split(".")), str(error))]) from None

        def place(key: str, options: dict[str, Any]) -> Any:
            if found := at(key, lambda text: self._location(text, options)):
                places.append((key, found))
            return found

        options = at("storage_options", dict)
        own = at("source_options", dict)
        stored = "checkpoints" if settings.checkpoints else "model"
        source = at("factory", self._function) or place(stored, options if own is None else own)
        adapter = place("matching.adapter", options if own is None else own)
        gates = None
        if settings.gates:
            gates = replace(
                settings.gates.gates(),
                examples=at("gates.examples", lambda files: self._examples(files, options)),
                checks=at("gates.checks", self._functions),
            )
            files = gates.examples or []
            for own_files in files.values() if isinstance(files, dict) else [files]:
                places += [("gates.examples", file) for file in own_files]
        destination, template, archive = (
            place(key, options) for key in ("destination", "template", "archive")
        )
        if settings.checkpoints:
            at("destination", lambda _: check_destination(adapter or source, destination))
        at("label", lambda _: Releasing(label=settings.label))
        at("archive", lambda _: Releasing(archive=archive).check_archive(destination))
        stages = [
            Stage(it.label, it.wait, at(f"stages.{n}.checks", self._functions), it.approval)
            for n, it in enumerate(settings.stages)
        ]
        rollout = None
        if stages:
            rollout = Rollout(destination, name, stages, gates or Gates(), settings.durable)
        return Resolved(
            settings, source, destination, template, archive, gates, places, rollout, adapter
        )

    def _location(self, text: str, options: dict[str, Any]) -> Location:
        if not isinstance(text, str) or "://" in text:
            return Location(text, options)
        return Location(self.path.parent / os.path.expanduser(text))

    def _existing(self, text: str, options: dict[str, Any]) -> Location:
        place = self._location(text, options)
        if place.is_local and "${" not in text and not place.stat():
            raise NotFoundError(f"{place} does not exist. Paths are relative to the pipeline file.")
        return place

    def _function(self, name: str) -> str:
        place, _, function = name.rpartition(":")
        return f"{self._existing(place, {})}:{function}" if place.endswith(".py") else name

    def _functions(self, names: list[str]) -> list[str]:
        return [*map(self._function, names)]

    def _examples(self, files: list[str] | dict[str, list[str]], options: dict[str, Any]) -> Any:
        if isinstance(files, dict):
            return {signature: self._examples(own, options) for signature, own in files.items()}
        return [self._existing(file, options) for file in files]

    def setting_named_in(self, message: str, name: str, pipeline: Resolved) -> str | None:
        """Where the file has the longest of the pipeline's places and functions that it names."""
        checks = pipeline.gates.checks if pipeline.gates else ()
        values = [*pipeline.places, *(("gates.checks", check) for check in checks)]
        values += [("factory", pipeline.source)] if pipeline.settings.factory else []
        named = {key: len(str(value)) for key, value in values if str(value) in message}
        if not named:
            return None
        keys = ("pipelines", name, *max(named, key=named.__getitem__).split("."))
        return f"That is set in {self.path}, {place_of(self._text, keys)}."

    def placed(self, problems: Iterable[tuple[Keys, str]]) -> tuple[str, ...]:
        placed: dict[str, str] = {}
        for keys, problem in problems:  # of a union's several complaints, the first
            placed.setdefault(place_of(self._text, keys), problem)
        return tuple(f"{self.path}, {place}: {problem}" for place, problem in placed.items())

    def refusal(self, problems: Iterable[tuple[Keys, str]]) -> InvalidArgumentError:
        return InvalidArgumentError("\n".join(self.placed(problems)))
