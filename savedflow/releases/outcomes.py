"""What publishing, rolling back and mirroring report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.formats.records.bases import GateResult
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import AnswersStatus, Translated

ANSWERS_IN_WORDS: dict[AnswersStatus, str] = {
    "passed": "It gives the answers that the trainer recorded.",
    "inconclusive": "It gives the recorded answers, but they prove nothing.",
    "failed": "It does not give the answers that the trainer recorded.",
    "waived": "Its answers are unchecked, as that gate was waived.",
    "unchecked": "Its answers are unchecked, as none were recorded (see record_answers).",
}
_REMEDIES = {  # by gate; none where its findings give their own
    "finite": "Training has diverged: resume it from an earlier checkpoint, perhaps with a lower "
    "learning rate or clipped gradients.",
    "assets": "",
    "tables": "",
    "restored": "Export the model again, with all its variables.",
    "compatibility": "Clients would break: export it with the signatures that they use, or "
    "publish it to a new base.",
    "answers": "Check that the trainer records its answers, and that the template is from its "
    "current code.",
    "examples": "Fix the model, or the examples if they no longer fit it.",
    "tolerance": "Find out why its outputs moved, and raise `tolerance` if they may move so far.",
    "withdrawn": "Fix what it was rolled back for, and publish the new model.",
    "order": "",
}


@dataclass(frozen=True)
class Changes:
    """How a version differs from the one that was live. Seed state is left out."""

    graph: bool
    assets: tuple[str, ...]
    tensors_changed: int
    tensors_added: int
    tensors_removed: int
    tensors_equal: int
    signatures_added: tuple[str, ...]
    signatures_removed: tuple[str, ...]

    @property
    def none(self) -> bool:
        tensors = self.tensors_changed + self.tensors_added + self.tensors_removed
        return not (tensors or self.assets or self.graph)

    def __str__(self) -> str:
        shared = self.tensors_changed + self.tensors_equal
        parts = {
            f"{self.tensors_changed} of {shared} tensors changed": True,
            f"{self.tensors_added} added": self.tensors_added,
            f"{self.tensors_removed} removed": self.tensors_removed,
            "the graph changed": self.graph,
            f"changed assets: {', '.join(self.assets)}": self.assets,
            f"new signatures: {', '.join(self.signatures_added)}": self.signatures_added,
            f"removed signatures: {', '.join(self.signatures_removed)}": self.signatures_removed,
        }
        return "; ".join(text for text, applies in parts.items() if applies)


@dataclass(frozen=True)
class PublishReport(Report):
    """
    Attributes:
        version: The new version or, if nothing changed, the one that holds the same.
        previous: The version that was live before or, with a ``label``, that had it.
        reason: The outcome in words.
        digest: Of the content, without seed state.
        signatures: By key, the spec of each of the ``inputs`` and ``outputs``.
        answers: What came of comparing the version with the trainer's answers.
        warnings: All that was not checked, or looks wrong and refused nothing.
        label: The label that was asked for.
        labelled: Whether ``version`` has that label now.
        origin: If the source is a version in a base, what that was first made from.
        translation: How a SavedModel was checked when it was translated for Triton.
    """

    outcome: Literal["published", "unchanged", "refused"]
    base: str
    source: str
    template: str | None = None
    step: int | None = None
    version: int | None = None
    previous: int | None = None
    reason: str = ""
    digest: str | None = None
    tensors: int = 0
    bytes: int = 0
    seconds: float = 0.0
    signatures: Mapping[str, Mapping[str, Mapping[str, str]]] = field(default_factory=dict)
    gates: tuple[GateResult, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    changes: Changes | None = None
    retired: tuple[int, ...] = ()
    archive: str | None = None
    match: MatchReport | None = None
    answers: AnswersStatus = "unchecked"
    warnings: tuple[str, ...] = ()
    label: str | None = None
    labelled: bool = False
    origin: str | None = None
    translation: Translated | None = None


class RefusedError(SavedflowError):
    """A version failed a gate, and got no number. ``report`` has every gate's result."""

    def __init__(self, report: PublishReport) -> None:
        super().__init__(report.reason)
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,)


def describe_failure(gate: GateResult) -> str:
    remedy = _REMEDIES.get(gate.name, "This is your own check: fix the model, or the check.")
    return f"  {gate.name}: {gate.detail} {remedy}".rstrip()


def describe_served(live: int | None, labels: Mapping[str, int]) -> str:
    """Servers follow a base's labels or, if it has none, its highest version."""
    labelled = ", ".join(f"version {number} as {label}" for label, number in labels.items())
    return labelled or ("no version" if live is None else f"version {live}")


def raise_if_failed(report: PublishReport, labels: Mapping[str, int] | None = None) -> None:
    """If the report has a ``version``, that one holds the source. ``labels`` are the base's."""
    if not (failed := [gate for gate in report.gates if gate.status == "failed"]):
        return
    first = f"{report.source} was refused, and got no version in {report.base}."
    waivers = " ".join(f"--waive {gate.name}" for gate in failed)
    last = f"Only if this is meant, waive by name: {waivers}, or `gates.waive` in a pipeline file."
    if report.version is not None:
        own = [name for name, number in (labels or {}).items() if number == report.version]
        is_live = bool(own) if labels else report.version == report.previous
        state = "is being served" if is_live else "is kept, but not live"
        first = (
            f"{report.source} is already version {report.version} of {report.base}, which {state}, "
            "and it now fails a gate."
        )
        advice = "Withdraw it with `savedflow rollback`" if is_live else "Do not roll back to it"
        if own:
            advice = "Run " + " and ".join(f"`savedflow rollback --label {name}`" for name in own)
        last = f"{advice}, or waive the gate (--waive {failed[0].name})."
    lines = [first, *map(describe_failure, failed), last]
    raise RefusedError(replace(report, outcome="refused", reason="\n".join(lines)))


def gate_result(
    name: str, findings: Sequence[str], waive: Sequence[str], *, warns: bool = False
) -> GateResult:
    """A gate passes if it found nothing. The detail is kept short, since the log stores it."""
    more = [f"And {len(findings) - 5} more."] if len(findings) > 5 else []
    detail = " ".join([*(finding[:1000] for finding in findings[:5]), *more])
    if name in waive:
        return GateResult(name, "waived", storable(detail))
    return GateResult(
        name, ("warned" if warns else "failed") if findings else "passed", storable(detail)
    )


def storable(text: str) -> str:
    """A file name may hold bytes that are not UTF-8, which a record cannot."""
    return text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class RollbackReport(Report):
    """With a ``label``, ``live`` is the version that has it now, and ``previous`` had it before."""

    base: str
    live: int
    withdrawn: tuple[int, ...]
    label: str | None = None
    previous: int | None = None

    def __str__(self) -> str:
        if self.label:
            left = "It already was." if self.previous is None else f"It has left {self.previous}."
            return f"The label {self.label} of {self.base} is on version {self.live}. {left}"
        numbers = ", ".join(map(str, self.withdrawn))
        gone = f"Withdrawn: {numbers}." if numbers else "It already was."
        return f"Version {self.live} of {self.base} is live. {gone}"


@dataclass(frozen=True)
class PromotionReport(Report):
    """
    Attributes:
        outcome: ``"unchanged"`` if the version had the label already, and ``"skipped"`` if the
            label only moves forwards, and has been on this version or a later one.
        previous: The version that had the label before.
        reason: The outcome in words.
        metrics: The version's own, and those that checks have returned now.
    """

    outcome: Literal["promoted", "unchanged", "skipped"]
    base: str
    label: str
    version: int
    previous: int | None = None
    reason: str = ""
    gates: tuple[GateResult, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
