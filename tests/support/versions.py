"""Small models to publish, and a base path as TF Serving sees it."""

import threading
import time

import numpy as np

import savedflow as sf
from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.storage.location import Location

EXAMPLES = {"serving_default": {"x": [[1.0, 0.0, 0.0]]}}


class Scorer(sf.Module):
    """Answers ``value`` to ``EXAMPLES``. ``frozen`` is never read by its signature."""

    def __init__(self, value, frozen=0.0, size=2):
        self.w = sf.Variable(np.full((3, 1), value, "float32"))
        self.frozen = sf.Variable(np.full(size, frozen, "float32"))

    @sf.function(input_signature=[sf.TensorSpec([None, 3], "float32")])
    def __call__(self, x):
        return {"score": x @ self.w}


def publish(value, base, **options):
    return sf.publish(Scorer(value), base, durable=False, **options)


def score(model):
    model = model if hasattr(model, "signatures") else sf.load(model)
    return model.signatures["serving_default"](**EXAMPLES["serving_default"])["score"].item()


def children(base):
    """All that a base holds, apart from its log and its refusals."""
    return sorted(Location.of(base).list().keys() - {"_log", "_refused"})


def poll_while(base, job, monkeypatch):
    """What a polling server would have loaded while ``job`` ran slowly, and its faults.

    A listing is no snapshot, so a version counts as broken only if its graph is still there after
    one of its other files was found wanting.
    """
    seen, faults, done, polls = set(), [], threading.Event(), [0]
    worker_run = Location._run

    def after_a_poll(self, verb, operation):
        result = worker_run(self, verb, operation)
        if verb.startswith(("copy", "rename", "remove", "create")) and not done.is_set():
            wanted = polls[0] + 2
            while polls[0] < wanted and reader.is_alive():
                time.sleep(0.001)
        return result

    def poll():
        while not done.is_set():
            numbers = sorted(int(name) for name in base.list() if name.isdigit())
            loadable = [n for n in numbers if (base / f"{n}/saved_model.pb").stat()]
            for number in loadable:
                try:
                    assert sf.verify(base / str(number)).has_manifest
                    seen.add(number)
                except (SavedflowError, AssertionError) as error:
                    if (base / f"{number}/saved_model.pb").stat():
                        faults.append(error)
            if not loadable:
                faults.append("no version")
            polls[0] += 1

    reader = threading.Thread(target=poll)
    with monkeypatch.context() as patch:
        patch.setattr(Location, "_run", after_a_poll)
        reader.start()
        try:
            job()
        finally:
            done.set()
            reader.join()
    return seen, faults


def check_polling_reader(base, monkeypatch):
    def job():
        publish(2, base, gates=sf.Gates(EXAMPLES))
        sf.rollback(base)
        publish(3, base, keep=1)

    publish(1, base)
    assert poll_while(base, job, monkeypatch) == ({1, 2, 3}, [])
    assert children(base) == ["3"]
