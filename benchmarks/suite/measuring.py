"""Timing the contenders for one job in turn, each in a process of its own."""

import contextlib
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_SETTLE_SECONDS = 0.15  # the previous contender's idle threads spin for a while
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Settings:
    """``models`` outlives the job and ``scratch`` does not."""

    models: Path
    scratch: Path
    quick: bool

    def rounds(self, usual: int) -> int:
        return 1 if self.quick else usual

    def size(self, usual: int) -> int:
        return usual // 16 if self.quick else usual


@dataclass(frozen=True)
class Trial:
    """Only ``run`` is timed, as the mean of ``calls`` in a row.

    ``output`` turns its result into what all contenders must agree on. ``tidy`` follows every
    round, and ``bytes_read`` is a counter that is read before and after.
    """

    run: Callable[[], Any]
    output: Callable[[Any], Any] = lambda result: result
    tidy: Callable[[], Any] = lambda: None
    calls: int = 1
    bytes_read: Callable[[], int] = lambda: 0


class Finished(NamedTuple):
    """The result of a trial that is a whole process. ``cpu`` is that of processes still running."""

    text: str
    peak: int
    cpu: float = 0.0


class Sample(NamedTuple):
    seconds: float
    cpu: float
    peak: int
    bytes_read: int


@dataclass
class Result:
    """The rounds that count, of one contender."""

    samples: list[Sample] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(sample.seconds for sample in self.samples)

    @property
    def spread(self) -> float:
        """Half of the range, as a share of the median."""
        return float(np.ptp([sample.seconds for sample in self.samples])) / 2 / self.median

    @property
    def cpu(self) -> float:
        return statistics.median(sample.cpu for sample in self.samples)

    @property
    def peak(self) -> int:
        return max(sample.peak for sample in self.samples)

    @property
    def bytes_read(self) -> int:
        return max(sample.bytes_read for sample in self.samples)


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call ``function`` in a process that then ends, with its memory and its servers."""
    with new_process() as process:
        return process.submit(function, *arguments).result()


def execute(*command: str | Path) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return Finished(output.read(), usage.ru_maxrss * 1024)


def sync(folder: Path) -> None:
    """What ``durable=True`` does, for a peer that does not."""
    for path in [*folder.rglob("*"), folder]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def race(
    contenders: Mapping[str, Callable[[], Trial]],
    rounds: int,
    expected: Any,
    warm_up: bool = True,
    memory: int = 0,
) -> dict[str, Result]:
    """Each contender's times. The last round's outputs must all equal ``expected``.

    Checking comes last because a process keeps the memory that it took, which would count as peak.

    ``memory`` is how many new bytes a round fills. A virtual machine hands idle memory back to its
    host and is slow to get it again, so that much is touched and freed before every turn.
    """
    results = {name: Result() for name in contenders}
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(new_process()) for name in contenders}
        for ready in [processes[name].submit(_prepare, make) for name, make in contenders.items()]:
            ready.result()
        os.sync()
        for number in range(rounds + warm_up):
            last = number == rounds + warm_up - 1
            for name, process in processes.items():
                np.ones(memory, np.uint8)
                time.sleep(_SETTLE_SECONDS)
                sample, output = process.submit(_round, last).result()
                if last and not _agree(output, expected):
                    sys.exit(f"{name} gave\n{output}\nin place of\n{expected}")
                if number >= warm_up:
                    results[name].samples.append(sample)
    return results


def _agree(output: Any, expected: Any) -> bool:
    """Predictions may differ by rounding; everything else is exact."""
    if not isinstance(expected, np.ndarray):
        return bool(output == expected)
    error = _TOLERANCE * np.ptp(expected)
    return output.shape == expected.shape and np.allclose(output, expected, rtol=0, atol=error)


_trial: Trial  # of the contender that this process serves


def _prepare(make: Callable[[], Trial]) -> None:
    global _trial
    _trial = make()


def _round(check: bool) -> tuple[Sample, Any]:
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _counters()
    for _ in range(_trial.calls):
        result = _trial.run()
    seconds, cpu, bytes_read = ((_counters() - before) / _trial.calls).tolist()
    ended = result if isinstance(result, Finished) else Finished("", _peak_memory())
    output = _trial.output(result) if check else None
    _trial.tidy()
    return Sample(seconds, cpu + ended.cpu, ended.peak, int(bytes_read)), output


def _counters() -> np.ndarray:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = time.process_time() + children.ru_utime + children.ru_stime
    return np.array([time.perf_counter(), cpu, _trial.bytes_read()])


def _peak_memory() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
