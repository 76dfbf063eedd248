"""The first step of a publication: what can be decided before anything is written."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from savedflow.releases.contents import Contents
from savedflow.releases.gates.examples import read_examples
from savedflow.releases.gates.expectations import Expectation, Verdict, expectation
from savedflow.releases.gates.running import GateRunner
from savedflow.releases.labels import check_spelling
from savedflow.releases.log import Run, View, reconcile
from savedflow.releases.outcomes import PublishReport, raise_if_failed
from savedflow.releases.publication.admission import (
    admit,
    check_format,
    chosen_server,
    ordering_step,
)
from savedflow.releases.publication.origins import inheriting
from savedflow.releases.publication.retracing import traced_digest
from savedflow.releases.publication.translating import translate_version
from savedflow.releases.publication.warmup import with_warmup
from savedflow.releases.request import PublishRequest
from savedflow.releases.servers.configuring import configured
from savedflow.releases.servers.table import Server
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import ONNX, SAVED_MODEL
from savedflow.serializer.formats.savedmodel.rewiring import rewired
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.garbage import collect_if_worthwhile
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.sources.answers import with_answers
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.plans import WritePlan, plan_into
from savedflow.serializer.write.rehearsing import digests_if_stored
from savedflow.serializer.write.staging import Staging
from savedflow.serializer.write.writing import Receipt
from savedflow.steps.converting import open_snapshot
from savedflow.steps.tracing import trace_functions


@dataclass(frozen=True)
class StagingTarget:
    """A folder in the base whose name is no number. Committing to it makes nothing visible."""

    layout: Layout
    destination: Location
    staging: Staging
    id: str

    def committed(self) -> bool:
        return False

    def commit(self, manifest: bytes) -> None:
        """The version gets its number only after the gates."""

    def tidy(self) -> None:
        """It replaces nothing."""

    def abandon(self, *, resumable: bool) -> None:
        self.staging.root.remove_tree()


@dataclass(frozen=True, repr=False)
class Publication:
    """``draft`` is the report so far. If it says unchanged, ``plan`` need not be written."""

    request: PublishRequest
    run: Run
    plan: WritePlan
    examples: tuple[Example, ...]
    answers: Expectation | Verdict | None
    draft: PublishReport
    started: float
    server: Server

    def __repr__(self) -> str:
        return f"{self.draft.source} to {self.draft.base}"

    def gate_runner(self, folder: Location, receipts: Sequence[Receipt] = ()) -> GateRunner:
        """``receipts`` are those of writing ``folder``."""
        gates, source = self.request.gates, self.plan.snapshot
        counts = {key: n for receipt in receipts for key, n in receipt.not_finite.items()}
        return GateRunner(folder, source, gates, self.examples, self.answers, self.draft, counts)


def open_candidate(request: PublishRequest) -> Snapshot:
    """The model to publish, from a location, a snapshot or a live model."""
    source, changes = request.source, request.passed_to(open_snapshot)
    if not isinstance(source, Location | Snapshot):
        source = trace_functions(source)
    if isinstance(source, Snapshot) and source.graph and not any(changes.values()):
        return with_answers(source)
    return open_snapshot(source, **changes, may_guess=not request.gates.waives_answers)


def plan_version(snapshot: Snapshot, request: PublishRequest) -> Publication:
    """Finish what earlier runs have recorded, and plan the staging of a new version."""
    collect_if_worthwhile()  # the graphs that matching has decoded
    started, base, contents = time.time(), request.base, Contents(snapshot)
    if (mended := rewired(snapshot, contents.meta_graphs)) is not snapshot:
        snapshot, contents = mended, Contents(mended)
    gates, step = request.gates, ordering_step(request, snapshot)
    examples = read_examples(gates.examples, request.storage_options)
    draft = PublishReport(
        "published",
        str(base),
        snapshot.origin,
        template=str(request.template) if request.template else None,
        step=snapshot.match.step if step is None and snapshot.match else step,
        digest=contents.digest if snapshot.digest else None,
        tensors=len(snapshot.tensors),
        metrics=request.metrics,
        match=snapshot.match,
        warnings=snapshot.warnings,
        label=request.label,
    )
    answers = expectation(contents, gates)
    if isinstance(answers, Verdict):
        raise_if_failed(replace(draft, gates=(answers.result,), answers=answers.status))
    recorded = [answers.example] if isinstance(answers, Expectation) else []
    if gates.tolerance is not None and not (examples or recorded):
        raise InvalidArgumentError("`tolerance` compares outputs, so give `examples` too.")
    view = reconcile(base, request.durable)
    server = chosen_server(view, request.server)
    translates = _needs_translation(contents, view, server, request)
    if request.label:
        check_spelling(view, request.label)
    if translates:
        snapshot, examples = translate_version(
            contents, request.signature, examples, answers, gates, draft
        )
        contents = Contents(snapshot)
        answers = expectation(contents, gates)
        made = snapshot.translation
        draft = replace(draft, digest=None, tensors=len(snapshot.tensors), translation=made)
    if server.is_configured:
        snapshot = configured(snapshot, view)
        draft = replace(draft, warnings=snapshot.warnings)
    run = Run(base, request.durable, view.state, request.cause)
    target = _target(run, view, request, contents.format.layout)
    draft = admit(view, request, draft, snapshot)
    if draft.outcome != "unchanged" and not (draft.digest or request.force):
        draft = _unless_stored(draft, plan_into(snapshot, target), view, request)
    if draft.outcome != "unchanged" and contents.format is SAVED_MODEL:  # TF Serving's file
        live = None if draft.previous is None else view.versions[draft.previous]
        vetted = [] if gates.waives_answers else recorded
        snapshot = with_warmup(contents, examples, vetted, live, gates)
        draft = replace(draft, warnings=snapshot.warnings)
    draft = inheriting(draft, snapshot)
    plan = plan_into(snapshot, target, callback=request.progress)
    return Publication(request, run, plan, tuple(examples), answers, draft, started, server)


def _needs_translation(
    contents: Contents, view: View, server: Server, request: PublishRequest
) -> bool:
    """Raises if the model fits neither the base nor its server."""
    origin = contents.snapshot.origin
    translates = server.format is ONNX and contents.format is SAVED_MODEL
    check_format(view, origin, ONNX if translates else contents.format)
    if request.server and not translates and contents.format is not server.format:
        raise InvalidArgumentError(
            f"{origin} is {contents.format.title}, which {server.title} cannot load. "
            'Publish it for Triton, with server="triton" (--server triton).'
        )
    if request.signature and not translates:
        raise InvalidArgumentError(
            f"`signature` chooses what is translated for Triton, but {origin} would go to "
            f"{view.base} as it is. Leave it out, or give a SavedModel and a base for Triton."
        )
    return translates


def _target(run: Run, view: View, request: PublishRequest, layout: Layout) -> StagingTarget:
    """Files are reused from the highest version, and from the one that this is compared with."""
    numbers = dict.fromkeys([view.live, view.baseline(request.label)])
    neighbours = tuple(view.versions[number] for number in numbers if number is not None)
    folder = run.base / names.version_staging(run.id)
    staging = Staging(folder, request.durable, neighbours, request.link, gated=True)
    return StagingTarget(layout, run.base, staging, run.id)


def _unless_stored(
    draft: PublishReport, plan: WritePlan, view: View, request: PublishRequest
) -> PublishReport:
    """As unchanged, if reading a source that has no digest shows it to be a version already."""
    if not plan.target.staging.neighbours or (digests := digests_if_stored(plan)) is None:
        return draft
    contents = Contents(plan.snapshot, digests)
    traced = traced_digest(contents) if plan.snapshot.kind == "live" else ""
    report = admit(view, request, replace(draft, digest=contents.digest), plan.snapshot, traced)
    if report.outcome != "unchanged":
        return draft
    return replace(report, signatures=contents.describe_signatures())
