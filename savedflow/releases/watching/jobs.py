"""What a watcher does with a checkpoint."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from savedflow.releases.folders import has_graph
from savedflow.releases.log import look
from savedflow.releases.options import Gates
from savedflow.releases.publication.admission import written_of
from savedflow.releases.watching.finding import Checkpoint
from savedflow.releases.watching.journal import Journal
from savedflow.releases.watching.outcomes import Handled
from savedflow.releases.watching.selection import Selection
from savedflow.serializer.errors import MismatchError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.checkpoints.readers import stem
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.storage.location import Location
from savedflow.steps.factories import find_function, users_code

_TICK = 0.001  # seconds


class Job:
    """``source`` is the opened checkpoint, or its location if it could not be opened."""

    checks_answers = False

    def prepare(self, journal: Journal) -> None:
        """Drop the entries that this job would not have made."""

    def run(
        self, checkpoint: Checkpoint, source: Snapshot | Location, *, expected: bool = False
    ) -> Handled:
        """Answers that are ``expected`` are required, so that their gate refuses a lack."""
        raise NotImplementedError

    def expects_answers(self) -> bool:
        """Whatever the watched folder holds."""
        return False

    def recheck(
        self, checkpoint: Checkpoint, source: Snapshot | Location, earlier: Handled
    ) -> Handled:
        """For answers that came after the ``earlier`` result."""
        return self.run(checkpoint, source)


def _requiring(gates: Gates, expected: bool) -> Gates:
    return replace(gates, answers="required") if expected else gates


@dataclass
class Publishing(Job):
    publish: Callable[..., Any]
    base: Location
    gates: Gates

    def __post_init__(self) -> None:
        self.checks_answers = not self.gates.waives_answers
        self._require_checks = functools.cache(self._import_checks)

    def run(
        self, checkpoint: Checkpoint, source: Snapshot | Location, *, expected: bool = False
    ) -> Handled:
        return self._publish(
            checkpoint, source, _requiring(self.gates, expected), *self._place(checkpoint)
        )

    def expects_answers(self) -> bool:
        if self.gates.answers == "required":
            return True
        view = look(self.base)
        return view.live is not None and bool((view.versions[view.live] / names.ANSWERS).stat())

    def recheck(
        self, checkpoint: Checkpoint, source: Snapshot | Location, earlier: Handled
    ) -> Handled:
        """It takes its version's own place in the order, so that it cannot go live again."""
        view = look(self.base)
        kept = view.state.find(earlier.version or 0)
        if not (kept and view.holds(kept)):
            reason = f"Its answers came after version {earlier.version} was removed."
            return Handled(checkpoint.name, "skipped", checkpoint.step, reason=reason)
        result = self._publish(checkpoint, source, self.gates, kept.step, kept.written)
        if result.outcome == "unchanged" and result.is_checked:
            return replace(result, reason=f"Its answers have come for version {result.version}.")
        return result

    def _place(self, checkpoint: Checkpoint) -> tuple[int | None, float | None]:
        """The step and the time by which the base orders it."""
        if not (checkpoint.backdated and checkpoint.written):
            return checkpoint.step, checkpoint.written
        later = (written_of(kept) + _TICK for kept in look(self.base).state.kept)
        return checkpoint.step, max([checkpoint.written, *later])

    def _publish(
        self,
        checkpoint: Checkpoint,
        source: Snapshot | Location,
        gates: Gates,
        step: int | None,
        written: float | None,
    ) -> Handled:
        self._require_checks()
        report = self.publish(source, self.base, gates=gates, step=step, written=written)
        return Handled(
            checkpoint.name,
            report.outcome,
            report.step if checkpoint.step is None else checkpoint.step,
            report.version,
            report.reason,
            report.answers if report.version else None,
            tuple(report.warnings),
        )

    def _import_checks(self) -> None:
        """A check that cannot be imported would otherwise have good checkpoints refused."""
        for check in self.gates.checks:
            if isinstance(check, str):
                with users_code(f"The check {check}"):
                    find_function(check)


@dataclass
class Converting(Job):
    convert: Callable[..., Any]
    folder: Location
    gates: Gates
    layout: Layout
    templated: bool
    selection: Selection

    def __post_init__(self) -> None:
        self.checks_answers = (
            self.templated or self.expects_answers()
        ) and not self.gates.waives_answers

    def prepare(self, journal: Journal) -> None:
        if journal.layouts == {self.layout} or not (journal.entries or journal.layouts):
            return
        results = {key: journal.result(entry) for key, entry in journal.entries.items()}
        journal.forget(
            key
            for key, result in results.items()
            if result and result.outcome == "converted" and self._is_in_other_layout(result)
        )
        journal.set_layout(self.layout)

    def run(
        self, checkpoint: Checkpoint, source: Snapshot | Location, *, expected: bool = False
    ) -> Handled:
        place = self._place(checkpoint.name)
        gates = _requiring(self.gates, expected)
        report = self.convert(source, place, gates=gates, layout=self.layout, overwrite=True)
        return Handled(
            checkpoint.name,
            "converted",
            checkpoint.step,
            reason=f"Wrote {place}.",
            answers=report.answers if self.templated or report.answers != "unchecked" else None,
            warnings=tuple(report.warnings),
        )

    def expects_answers(self) -> bool:
        return self.gates.answers == "required"

    def recheck(
        self, checkpoint: Checkpoint, source: Snapshot | Location, earlier: Handled
    ) -> Handled:
        try:
            return self.run(checkpoint, source)
        except MismatchError as error:
            raise MismatchError(
                f"{error}\n{self._place(checkpoint.name)} was written from it before the answers "
                "came, and is still there. Do not use it."
            ) from error

    def _place(self, name: str) -> Location:
        return self.folder / stem(name, self.selection.pytorch)

    def _is_in_other_layout(self, result: Handled) -> bool:
        """A model that has since been taken away is in none."""
        place = self._place(result.checkpoint)
        return bool(place.list()) and has_graph(place) != (self.layout != "zarr")
