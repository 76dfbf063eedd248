"""Printing. Names come from models and users, so they are never markup or control codes."""

import contextlib
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn, TypeVar

from savedflow.serializer.report import Report

_R = TypeVar("_R", bound=Report)
WIDTH = 100


def plain(value: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def plain_lines(value: object) -> str:
    return "\n".join(map(plain, str(value).split("\n")))


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain_lines(super().format(record))


def say(line: object = "") -> None:
    print(plain(line))


def say_wrapped(line: str, indent: int = 0) -> None:
    """Within ``WIDTH`` columns. Only a word that is longer than a line is broken."""
    from rich.console import Console
    from rich.text import Text

    for number, part in enumerate(Text(plain(line)).wrap(Console(), WIDTH - indent - 2)):
        print(" " * (indent + 2 * bool(number)) + part.plain.rstrip())


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def table(rows: Iterable[Sequence[object]], indent: int = 0) -> None:
    for line in aligned(rows):
        print(" " * indent + line)


def aligned(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Columns that are never cut or wrapped, so that they can be searched and piped."""
    from rich.cells import cell_len

    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        yield "  ".join(padded).rstrip()


def size(count: float) -> str:
    from rich.filesize import decimal

    return decimal(int(count))


def emit(report: _R, as_json: bool, describe: Callable[[_R], object]) -> None:
    if as_json:
        print(report.to_json())
    else:
        describe(report)


def fail(error: Exception, as_json: bool) -> NoReturn:
    print(f"savedflow: {plain_lines(error)}", file=sys.stderr)
    if as_json:
        report = getattr(error, "report", None)
        details = {"report": report.to_dict()} if isinstance(report, Report) else {}
        print(json.dumps({"error": str(error), "type": type(error).__name__, **details}, indent=2))
    sys.exit(1)


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback that draws bytes done on a terminal. Meanwhile stdout is kept for the result."""
    with contextlib.redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            yield None
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
        )
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(plain(title), total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
