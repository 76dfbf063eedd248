"""Measure savedflow beside its peers. Needs Linux, and MinIO on PATH for the bucket's rows.

A run of every row rewrites docs/internals/benchmarks.md and draws docs/benchmarks.svg.
"""

import argparse
import compileall
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_SOURCES = ("savedflow", "serializer", "protos", "tasks", "flows", "deployments")
_UNSET = (
    "OPENBLAS_CORETYPE",  # with the next, pins NumPy to an older processor's kernels
    "OPENBLAS_L2_SIZE",
    "PREFECT_API_KEY",
    "PREFECT_API_URL",
    "PYTHONDONTWRITEBYTECODE",
)
_SET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def main() -> None:
    for name in _UNSET:  # before NumPy is imported
        os.environ.pop(name, None)
    os.environ.update(_SET)
    sys.path.append(str(ROOT / "tests"))
    from suite import chart, report
    from suite.measuring import Settings, apart
    from suite.rows import ROWS

    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {' '.join(names)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="one round, a sixteenth of the data")
    parser.add_argument("--folder", type=Path, help="work here, and keep the models for next time")
    chosen = parser.parse_args()
    if unknown := [name for name in chosen.rows if name not in names]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {' '.join(names)}")
    rows = [row for row in ROWS if row.name in (chosen.rows or names)]
    if (remote := [row.name for row in rows if row.needs_minio]) and not shutil.which("minio"):
        parser.error(f"put minio on PATH, or leave out these rows: {' '.join(remote)}")

    start, results = time.perf_counter(), {}
    for folder in _SOURCES:
        compileall.compile_dir(ROOT / folder, quiet=1)
    with tempfile.TemporaryDirectory(prefix="savedflow-bench-") as temporary:
        models = (chosen.folder or Path(temporary)).resolve()
        models.mkdir(parents=True, exist_ok=True)
        for row in rows:
            if row.job not in results:
                print(f"{time.perf_counter() - start:4.0f} s  {row.name}", file=sys.stderr)
                with tempfile.TemporaryDirectory(dir=models) as scratch:
                    results[row.job] = apart(row.job, Settings(models, Path(scratch), chosen.quick))
    measured = {row: results[row.job] for row in rows}
    text = report.markdown(measured, time.perf_counter() - start)
    print(text)
    if chosen.quick:
        print("With --quick the data is smaller than the titles say, and the targets do not apply.")
    elif len(rows) == len(ROWS):
        report.rewrite(ROOT / "docs/internals/benchmarks.md", text)
        chart.draw(measured, ROOT / "docs/benchmarks.svg")


if __name__ == "__main__":
    main()
