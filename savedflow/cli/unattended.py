"""``savedflow watch`` and ``savedflow serve``."""

import json
import sys
from dataclasses import dataclass, replace
from typing import Any

from savedflow.cli.options import (
    CLUSTERED,
    EXPLAINING,
    TEMPLATING,
    Clustered,
    Explaining,
    Templating,
    prepare_prefect,
)
from savedflow.cli.publishing import GATING, KEEPING, Gating, Keeping
from savedflow.cli.terminal import emit, plain, progress_bar, say, table, warn
from savedflow.jobs.runner import Runner, Threads
from savedflow.jobs.watching import WatchRequest, watch_checkpoints
from savedflow.releases.outcomes import ANSWERS_IN_WORDS
from savedflow.releases.servers.table import ServerName
from savedflow.releases.watching.options import Order, Policy, Watching
from savedflow.releases.watching.outcomes import Handled
from savedflow.serializer.arguments import check_count
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.snapshot import Layout


@dataclass
class _WithBars(Threads):
    """The watch itself is no run. Each checkpoint is one of ``runner``, with a progress bar."""

    runner: Runner
    title: str

    def start(self, job: Any, request: Any) -> Any:
        with progress_bar(self.title) as progress:
            return self.runner.start(job, replace(request, progress=progress))


def watch(
    checkpoints: str,
    base: str,
    /,
    *,
    server: ServerName | None = None,
    signature: str | None = None,
    label: str | None = None,
    once: bool = False,
    policy: Policy = Watching.policy,
    pattern: str | None = None,
    order: Order = Watching.order,
    settle: float = Watching.settle,
    interval: float = Watching.interval,
    answers_timeout: float = Watching.answers_timeout,
    retry: bool = False,
    convert: Layout | None = None,
    link: bool = False,
    no_sync: bool = False,
    gating: Gating = GATING,
    keeping: Keeping = KEEPING,
    explaining: Explaining = EXPLAINING,
    templating: Templating = TEMPLATING,
    common: Clustered = CLUSTERED,
) -> None:
    """Publish each new checkpoint or export that appears in a location.

    Args:
        checkpoints: A path or URL. Its subfolders are watched too.
        base: The serving base path, or with --convert the folder for the converted models.
        server: With triton, the base is one model of a repository, and a SavedModel is translated
            to ONNX. A base keeps the server of its first publish.
        signature: The one to translate for Triton, if not the only one or serving_default.
        label: Compare with this label's version instead of the highest, and then move the label.
        once: Take what is there now, and end: with status 1 if a checkpoint was refused.
        policy: Of several new checkpoints, take only the latest (the default), or all in order.
        pattern: Take only these, as in 'ckpt-{step}'. * stands for any part of a name.
        order: By step or by time. The default, auto, is by step for those that have one.
        settle: Seconds for which a file must be left alone to count as finished; 2 by default.
        interval: Seconds between polls; 5 by default.
        answers_timeout: Seconds to wait for a checkpoint's answers before refusing it, where
            they are expected; 300 by default.
        retry: Try again the checkpoints that were refused earlier.
        convert: Publish nothing, but write each checkpoint as a model in this layout.
        link: Share unchanged files between versions by hard links, and so any later damage too.
        no_sync: Do not wait for the disk. A power cut may then lose a version.
    """

    def tell(result: Handled) -> None:
        if not common.json:
            first, *rest = result.reason.split("\n")
            for line in [f"{result.checkpoint}: {result.outcome}. {first}", *rest]:
                say(line)
            if result.answers and (result.outcome != "unchanged" or result.is_checked):
                say(f"  {ANSWERS_IN_WORDS[result.answers]}")
            for warning in result.warnings:
                say(f"  Warning: {warning}")
        elif not once:
            print(json.dumps(result.to_dict()))
        sys.stdout.flush()

    def complain(warning: str) -> None:
        print(plain(f"savedflow: {warning}"), file=sys.stderr)

    request = WatchRequest(
        source := common.source(checkpoints),
        common.location(base),
        server=server,
        signature=signature,
        label=label,
        once=once,
        policy=policy,
        pattern=pattern,
        order=order,
        settle=settle,
        interval=interval,
        answers_timeout=answers_timeout,
        retry=retry,
        convert=convert,
        link=link,
        durable=not no_sync,
        on_result=tell,
        on_warning=complain,
        **gating.arguments(common),
        **keeping.arguments(common),
        **vars(explaining),
        **templating.arguments(common),
    )
    if once and not source.stat() and not source.list():
        raise NotFoundError(f"{source} does not exist. Check the path.")
    if not once:
        print(plain(f"Watching {source}. Ctrl-C ends it."), file=sys.stderr)
    bars = _WithBars(common.runner(), "Converting" if convert else "Publishing")
    report = watch_checkpoints(bars, request)
    emit(report, common.json, say)
    if report.refused:
        complain(
            "a refused checkpoint is tried again if it or its answers change, or with --retry."
        )
        sys.exit(1)


def serve(pipelines: str, /, *, limit: int = 4, check: bool = False, json: bool = False) -> None:
    """Run the pipelines of a file on their schedules and events, until interrupted.

    It needs a Prefect server, whose address is in PREFECT_API_URL or your Prefect profile. It
    lists the pipelines once it is ready for their events.

    Args:
        pipelines: A TOML file.
        limit: How many pipelines may run at once; 4 by default. The others wait their turn.
        check: Only validate the file, which needs no server. This opens each template, on remote
            storage too, and reads the source of each factory and check. It writes nothing, runs
            none of your code, and warns of what it could not check.
        json: Print the list of pipelines as JSON.
    """
    check_count(limit, "--limit", 1)
    prepare_prefect(verbose=not check)
    from savedflow.deployments import serving

    summary = serving.summarize(pipelines, check=check)
    rows = [(p.name, p.source, p.destination, p.runs) for p in summary.pipelines]

    def announce() -> None:
        emit(summary, json, lambda _: table([("PIPELINE", "SOURCE", "DESTINATION", "RUNS"), *rows]))
        warn(() if json else summary.warnings)
        sys.stdout.flush()
        if not check:
            print(f"Ready. Up to {limit} pipelines run at once. Ctrl-C ends it.", file=sys.stderr)

    if check:
        announce()
    else:
        serving.serve(pipelines, limit, announce)
