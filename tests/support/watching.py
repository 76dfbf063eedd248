"""A watcher on a trainer's folder, and a clock that makes its waits take no time."""

import io
import threading
import time

import numpy as np

import savedflow as sf
from savedflow.jobs.runner import THREADS
from savedflow.jobs.watching import WatchRequest, job_of, watch_checkpoints
from savedflow.releases.watching import awaiting, backlog, journal, watcher
from savedflow.releases.watching.selection import Selection
from support.training import export, write_checkpoint


class Run:
    """A trainer's folder, a template and a base path."""

    def __init__(self, folder, root=None):
        root = root or sf.Location(folder)
        self.folder, self.source, self.base = folder / "run", root / "run", root / "base"
        self.template = sf.Location(export(folder / "template", 0))

    def write(self, *steps):
        for step in steps:
            write_checkpoint(self.source / f"ckpt-{step}.npz", step)

    def answer(self, step, value=None):
        write_answers(self.source / f"ckpt-{step}.npz", value or step)

    def watch(
        self,
        before=None,
        *,
        once=True,
        stop=None,
        on_result=None,
        convert=None,
        gates=None,
        **options,
    ):
        """``before(checkpoint)`` runs between the opening of each checkpoint and its job."""
        chosen = WatchRequest(
            self.source,
            self.base,
            convert=convert,
            gates=gates,
            template=self.template,
            durable=False,
            **{"settle": 0, "interval": 0.02, **options},
        )
        job = job_of(THREADS, chosen, Selection())
        if before:
            run = job.run
            job.run = lambda found, source, **how: (before(found), run(found, source, **how))[1]
        return watcher.watch(
            self.source, self.base, job, chosen, once=once, stop=stop, on_result=on_result
        )


def watch(source, destination, **options):
    return watch_checkpoints(THREADS, WatchRequest(source, destination, settle=0, **options))


class Clock:
    """The watcher's time, which passes only when it pauses or a test says so."""

    def __init__(self, monkeypatch):
        self.passed, self.pauses = 0, []
        for module in (awaiting, backlog, journal):
            monkeypatch.setattr(module, "time", self)

    def monotonic(self):
        return self.passed

    def time(self):
        return time.time() + self.passed

    def script(self, *actions):
        """A ``stop`` that does one of ``actions`` in each pause, and is set by one pause more."""
        stop, left = threading.Event(), list(actions)

        def wait(seconds):
            self.pauses.append(seconds)
            self.passed += seconds
            if not left:
                stop.set()
            elif action := left.pop(0):
                action()

        stop.wait = wait
        return stop


def outcomes(report):
    return {result.checkpoint.removesuffix(".npz"): result.outcome for result in report.handled}


def answers(value):
    """As a trainer without savedflow writes them, for a ``Scaler`` of that value."""
    x, data = np.float32([[1, 2, 3], [-4, 5, 0]]), io.BytesIO()
    np.savez(data, **{"inputs/x": x, "outputs/y": x * value})
    return data.getvalue()


def write_answers(checkpoint, value):
    checkpoint = sf.Location.of(checkpoint)
    (checkpoint.parent / f"{checkpoint.name}.answers").write(answers(value))
