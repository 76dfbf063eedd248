"""``savedflow sync``."""

import json
import sys

from savedflow.cli.history import describe_numbers
from savedflow.cli.options import COMMON, Common
from savedflow.cli.terminal import emit, plain, progress_bar, say, warn
from savedflow.jobs import publishing
from savedflow.releases.mirrors import SyncReport, follow
from savedflow.serializer.storage.location import Location


def sync(
    base: str,
    folder: str,
    /,
    *,
    label: str | None = None,
    watch: bool = False,
    interval: float = 10.0,
    common: Common = COMMON,
) -> None:
    """Mirror a base path to a server's disk, each version verified and renamed into place.

    Args:
        base: The base path, usually in a bucket. It is only read.
        folder: The local folder that the server polls.
        label: Make this label's version the highest in the folder, even if that is a step back.
        watch: Keep mirroring, through outages too. With --json, each change is one line.
        interval: Seconds between polls under --watch; 10 by default.
    """
    if not watch:
        with progress_bar("Mirroring") as progress:
            report = publishing.sync(common.location(base), folder, label=label, progress=progress)
        emit(report, common.json, _describe_sync)
        return
    last = None
    for report in follow(common.location(base), Location(folder), interval, label):
        now = report.live, report.problems, bool(report.warnings)
        if report.added or report.removed or now != last:
            if common.json:
                print(json.dumps(report.to_dict()))
            else:
                _describe_sync(report)
                warn(report.warnings)
            sys.stdout.flush()
        last = now


def _describe_sync(report: SyncReport) -> None:
    changes = {"Added": report.added, "Removed": report.removed}
    done = "".join(
        f" {verb}: {describe_numbers(found)}." for verb, found in changes.items() if found
    )
    live = "no version" if report.live is None else f"version {report.live}"
    say(f"{report.folder} serves {live}.{done}")
    for problem in report.problems:
        print(f"savedflow: {plain(problem)}", file=sys.stderr)
