"""``savedflow verify`` and ``savedflow diff``."""

import sys

from savedflow.cli.options import COMMON, Common
from savedflow.cli.terminal import emit, progress_bar, say, size, table
from savedflow.reports import difference, verification


def verify(source: str, /, *, common: Common = COMMON) -> None:
    """Read all of a model or checkpoint, and fail if any file is damaged.

    Args:
        source: A path or URL.
    """
    with progress_bar("Verifying") as progress:
        report = verification.verify(common.location(source), progress=progress)
    emit(report, common.json, _describe_verification)


def diff(a: str, b: str, /, *, exit_code: bool = False, common: Common = COMMON) -> None:
    """Compare the signatures, graphs, files and tensors of two models or checkpoints.

    Args:
        a: The older one, in any layout.
        b: The newer one.
        exit_code: End with status 3 if they differ. An error ends with 1.
    """
    with progress_bar("Comparing") as progress:
        report = difference.diff(common.location(a), common.location(b), progress=progress)
    emit(report, common.json, _describe_difference)
    if exit_code and not report.same:
        sys.exit(3)


def _describe_verification(report: verification.Verification) -> None:
    amount = f"{report.tensors} tensors in {report.files} files, {size(report.bytes)}"
    if not report.unchecked:
        say(f"{report.source} is whole: {amount}, all matching their checksums.")
        return
    say(f"No damage found in {report.source}: {amount}.")
    say("These files have no checksum, so a flipped bit in them would not show:")
    table([[name] for name in report.unchecked], indent=2)
    say("Models that savedflow writes have a manifest that covers every file.")


def _describe_difference(report: difference.Difference) -> None:
    if report.same:
        say(f"No difference in signatures, graph, files or {report.equal_tensors} tensors.")
        return
    sections = {
        "Signatures": report.signatures,
        "Graph": report.graph,
        "Files": report.files,
        "Tensors": sorted(report.tensors, key=lambda c: (c.largest is not None, -(c.largest or 0))),
    }
    for title, changes in sections.items():
        equal = f", {report.equal_tensors} equal" if title == "Tensors" else ""
        say(f"{title}: {len(changes)} different{equal}" if changes else f"{title}: the same")
        largest = ["" if c.largest is None else f"by up to {c.largest:.6g}" for c in changes]
        table([(c.change, c.name, c.detail, by) for c, by in zip(changes, largest, strict=True)], 2)
