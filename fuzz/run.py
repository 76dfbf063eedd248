"""Fuzz one parser with atheris: python fuzz/run.py TARGET [libFuzzer's options]

A finding is saved in fuzz/findings/, from where the test suite replays it.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["savedflow", "tarfile", "zipfile"]):
    from targets import TARGETS


def main(name: str = "", *options: str) -> None:
    if name not in TARGETS:
        sys.exit(f"Name a target: {', '.join(TARGETS)}")
    corpus = Path(tempfile.gettempdir(), "savedflow-fuzz", name)  # kept, so that runs add up
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    findings = Path(__file__).parent / "findings"
    defaults = ["-max_total_time=30", "-timeout=10", "-rss_limit_mb=1024", "-max_len=16384"]
    defaults += ["-print_final_stats=1", f"-artifact_prefix={findings}/{name}."]
    atheris.Setup([sys.argv[0], str(corpus), *defaults, *options], TARGETS[name].run)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
