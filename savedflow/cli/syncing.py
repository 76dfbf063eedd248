"""``savedflow sync``."""

import json
import sys
from dataclasses import replace

from savedflow.cli.history import describe_numbers
from savedflow.cli.options import COMMON, Common
from savedflow.cli.terminal import emit, plain, progress_bar, say, warn
from savedflow.jobs.publishing import sync_models
from savedflow.jobs.runner import THREADS
from savedflow.releases.mirrors import MirrorReport
from savedflow.releases.request import SyncRequest
from savedflow.releases.syncing import Sync, SyncReport


def sync(
    base: str,
    folder: str,
    /,
    *,
    label: str | None = None,
    server: str | None = None,
    server_timeout: float = SyncRequest.server_timeout,
    link: bool = False,
    watch: bool = False,
    interval: float = 10.0,
    common: Common = COMMON,
) -> None:
    """Mirror a base path to a server's disk, each version verified and renamed into place.

    Args:
        base: The base path, or a folder of them, usually in a bucket. It is only read.
        folder: The local folder that the server polls. Each of several bases gets one in it.
        label: Make this label's version the highest in the folder, even if that is a step back.
        server: The server's REST address, which is then asked whether it has loaded the version.
            The model is named as its folder is, unless the address ends in /v1/models/NAME.
        server_timeout: Seconds that the server may take to load a version; 120 by default.
        link: Share unchanged files between versions by hard links, and so any later damage too.
        watch: Keep mirroring, through outages too. With --json, each change is one line.
        interval: Seconds between polls under --watch; 10 by default.
    """
    request = SyncRequest(
        common.location(base),
        folder,
        label=label,
        server=server,
        server_timeout=server_timeout,
        link=link,
    )
    if not watch:
        with progress_bar("Mirroring") as progress:
            report = sync_models(THREADS, replace(request, progress=progress))
        emit(report, common.json, _describe_all)
        return
    told: dict[str, object] = {}
    for report in Sync(request).follow(interval):
        parts = report.bases or [report]
        states = {part.folder: _state(part) for part in parts}
        for part in parts:
            if part.added or part.removed or states[part.folder] != told.get(part.folder):
                _tell(part, common.json)
        told = states


def _state(report: MirrorReport) -> object:
    return report.live, report.problems, report.loaded, bool(report.warnings)


def _tell(report: MirrorReport, as_json: bool) -> None:
    if as_json:
        print(json.dumps(report.to_dict()))
    else:
        _describe(report)
        warn(report.warnings)
    sys.stdout.flush()


def _describe_all(report: SyncReport) -> None:
    for part in report.bases or [report]:
        _describe(part)


def _describe(report: MirrorReport) -> None:
    changes = {"Added": report.added, "Removed": report.removed}
    done = [f"{verb}: {describe_numbers(found)}." for verb, found in changes.items() if found]
    done += ["The server has loaded it."] if report.loaded else []
    live = "no version" if report.live is None else f"version {report.live}"
    say(" ".join([f"{report.folder} serves {live}.", *done]))
    for problem in report.problems:
        print(f"savedflow: {plain(problem)}", file=sys.stderr)
