"""A watcher that publishes nothing, so that only its own costs show."""

import gc
import os
import threading
import tracemalloc

from savedflow.releases.watching import jobs, watcher
from savedflow.releases.watching.options import Watching
from savedflow.releases.watching.outcomes import Handled
from support.training import write_checkpoint


class Accepting(jobs.Job):
    def run(self, checkpoint, source, expected):
        return Handled(checkpoint.name, "published", checkpoint.step)


accept = Accepting()


def use_over_500_checkpoints(source, base):
    """Bytes held and files open after 100 and 500. It changes the process that it runs in."""
    watcher._REPORTED = 10
    stop, used = threading.Event(), {}

    def train(result):
        (source / result.checkpoint).remove()
        write_checkpoint(source / f"ckpt-{result.step + 1}.npz", 1)
        if result.step in (100, 500):
            gc.collect()
            ours = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.Filter(False, "*pathlib*")]
            )
            used[result.step] = sum(t.size for t in ours.traces), len(os.listdir("/dev/fd"))
        if result.step == 500:
            stop.set()

    write_checkpoint(source / "ckpt-1.npz", 1)
    options = Watching(settle=0, interval=0)
    tracemalloc.start()
    watcher.watch(source, base, accept, options, once=False, on_result=train, stop=stop)
    return used
