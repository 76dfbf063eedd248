"""The first step of a publication: what can be decided before anything is written."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from savedflow.serializer.formats import names, requests
from savedflow.serializer.formats.rewiring import rewired
from savedflow.serializer.options import Matching
from savedflow.serializer.publishing.admission import admit, step_in_name
from savedflow.serializer.publishing.contents import Contents
from savedflow.serializer.publishing.gates.custom import Version, as_metrics
from savedflow.serializer.publishing.gates.examples import call, read_examples, warmup_file
from savedflow.serializer.publishing.ledger import Run, settle
from savedflow.serializer.publishing.options import Gates, Request, Retention
from savedflow.serializer.publishing.outcomes import PublishReport
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.steps.converting import open_snapshot
from savedflow.serializer.steps.planning import Plan, plan_into
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.steps.sources import trace_functions
from savedflow.serializer.steps.staging import Staging
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions


@dataclass(frozen=True)
class StagingTarget:
    """A folder in the base whose name is no number. Committing to it makes nothing visible."""

    layout: ClassVar[Layout] = "savedmodel"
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

    request: Request
    run: Run
    plan: Plan
    examples: tuple[requests.Request, ...]
    draft: PublishReport
    started: float

    def __repr__(self) -> str:
        return f"{self.draft.source} to {self.draft.base}"


def make_request(
    base: LocationLike,
    *,
    template: LocationLike | None,
    keep: int | Retention | None,
    gates: Gates | None,
    metrics: Mapping[str, Any] | None,
    step: int | None,
    written: float | None,
    force: bool,
    archive: LocationLike | None,
    durable: bool,
    storage_options: StorageOptions | None,
) -> Request:
    """Checks the arguments of ``publish``, before its source is opened."""
    return Request(
        base=Location.of(base, storage_options),
        template=None if template is None else Location.of(template, storage_options),
        retention=keep if keep is None or isinstance(keep, Retention) else Retention(keep),
        gates=gates or Gates(),
        metrics=as_metrics(metrics or {}),
        step=step,
        written=written,
        force=force,
        archive=None if archive is None else Location.of(archive, storage_options),
        durable=durable,
        storage_options=storage_options,
    )


def open_candidate(
    source: Any,
    request: Request,
    *,
    matching: Matching | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
) -> Snapshot:
    """The model to publish, from a location, a snapshot or a live model."""
    if isinstance(source, str | os.PathLike | Location):
        source = Location.of(source, request.storage_options)
    elif not isinstance(source, Snapshot):
        source = trace_functions(source)
    as_it_is = not (request.template or matching or drop_optimizer or clear_devices)
    if as_it_is and isinstance(source, Snapshot) and source.graph:
        return source
    return open_snapshot(
        source,
        template=request.template,
        matching=matching,
        drop_optimizer=drop_optimizer,
        clear_devices=clear_devices,
        custom_objects=custom_objects,
    )


def plan_version(
    snapshot: Snapshot, request: Request, progress: ProgressCallback | None = None
) -> Publication:
    """Finish what earlier runs have recorded, and plan the staging of a new version."""
    started, base, contents = time.time(), request.base, Contents(snapshot)
    if (mended := rewired(snapshot, contents.meta_graphs)) is not snapshot:
        snapshot, contents = mended, Contents(mended)
    examples = read_examples(request.gates.examples, request.storage_options)
    steps = [request.step, step_in_name(snapshot), snapshot.match.step if snapshot.match else None]
    draft = PublishReport(
        "published",
        str(base),
        snapshot.origin,
        template=str(request.template) if request.template else None,
        step=next((int(step) for step in steps if step is not None), None),
        digest=contents.digest if snapshot.digest else None,
        tensors=len(snapshot.tensors),
        metrics=request.metrics,
        match=snapshot.match,
    )
    view = settle(base, request.durable)
    draft = admit(view, request, draft)
    # An example that was not shown to run must not be able to fail the server's load.
    vetted = examples and "examples" not in request.gates.waive
    runtime = request.gates.runtime
    trial = Version(base, contents, runtime, {})  # loaded only if there is a batch to cut

    def caller(key: str, inputs: Mapping[str, Any]) -> Any:
        return call(trial.model, runtime, key, inputs)

    if vetted and (warmup := warmup_file(examples, contents.signatures, caller)):
        files = {**snapshot.files, names.WARMUP: MemoryFile(names.WARMUP, warmup)}
        snapshot = replace(snapshot, files=files)
    run = Run(base, request.durable, view.state)
    staging = Staging(base / names.version_staging(run.id), request.durable)
    plan = plan_into(snapshot, StagingTarget(base, staging, run.id), callback=progress)
    return Publication(request, run, plan, tuple(examples), draft, started)
