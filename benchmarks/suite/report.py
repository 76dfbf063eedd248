"""The results as Markdown, with the machine that they come from."""

import os
import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import psutil
import threadpoolctl

from suite.measuring import Result
from suite.rows import Row

Measured = Mapping[Row, Mapping[str, Result]]

_PACKAGES = "numpy tensorflow keras prefect zarr tensorstore safetensors s3fs torch onnxruntime"
_MARKED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.1f} ms"


def mebibytes(count: int) -> str:
    return f"{count / 2**20:,.{int(count < 10 << 20)}f} MiB"


def comparison(row: Row, ratio: float) -> str:
    if row.counts_bytes:
        return f"{ratio * 100:.2g}% of the bytes"
    return f"{1 / ratio:.3g}× faster" if ratio < 1 else f"{ratio:.3g}× the time"


def _time(result: Result) -> str:
    read = f", {mebibytes(result.bytes_read)} moved" if result.bytes_read else ""
    return f"{duration(result.median)} ±{result.spread:.0%}{read}"


def _target(row: Row, results: Mapping[str, Result]) -> str:
    wanted = [f"under {mebibytes(row.memory)}"] if row.memory else []
    wanted += ["in less memory"] * row.lighter
    if row.limit is not None:
        wanted.insert(0, "faster" if row.limit == 1 else comparison(row, row.limit))
    if not wanted:
        return "none"
    return f"{', '.join(wanted)}: {'met' if row.holds(results) else '**missed**'}"


def _table(*lines: list[str]) -> str:
    header, *body = lines
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *body])


def _costs(*results: Result) -> list[str]:
    return [
        " / ".join(duration(result.cpu) for result in results),
        " / ".join(mebibytes(result.peak) for result in results),
    ]


def markdown(measured: Measured, seconds: float) -> str:
    main = [["Job", "savedflow", "Peer", "Result", "Target", "CPU time", "Peak memory"]]
    beside = [["Job", "Also measured", "Time", "CPU time", "Peak memory"]]
    for row, results in measured.items():
        ours, peer = results[row.ours], results[row.peer]
        times = [_time(ours), f"{row.peer} {_time(peer)}"]
        verdict = [comparison(row, row.ratio(results)), _target(row, results)]
        if ours is peer:
            main.append([row.title, times[0], "", "", verdict[1], *_costs(ours)])
        else:
            main.append([row.title, *times, *verdict, *_costs(ours, peer)])
        for name in row.others:
            beside.append([row.title, name, _time(results[name]), *_costs(results[name])])
    tables = [_table(*lines) for lines in (main, beside) if len(lines) > 1]
    return "\n".join([*tables, _machine(seconds)])


def _machine(seconds: float) -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas = next(pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES.split())
    return (
        f"Measured in {seconds / 60:.1f} minutes on {len(os.sched_getaffinity(0))} cores of "
        f"{names[0] if names else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, Linux, "
        f"Python {platform.python_version()}.\n"
        f"NumPy used {blas['internal_api']} {blas['version']} with its "
        f"{blas.get('architecture', 'default')} kernels.\n"
        f"Versions: {packages}.\n"
    )


def rewrite(page: Path, text: str) -> None:
    page.write_text(_MARKED.sub(lambda _: text, page.read_text("utf-8")), "utf-8")
