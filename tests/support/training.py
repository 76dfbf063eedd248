"""A model with one weight, and the files that a trainer would leave of it."""

import io
import os
import time
from pathlib import Path

import numpy as np

import savedflow as sf


class Scaler(sf.Module):
    def __init__(self, value=1.0):
        self.w = sf.Variable(np.full(3, value, "float32"))

    @sf.function(input_signature=[sf.TensorSpec([None, 3], "float32")])
    def __call__(self, x):
        return {"y": x * self.w}


def export(place, value, **options):
    sf.save(Scaler(value), place, **{"layout": "savedmodel", "durable": False, **options})
    return place


def weights(value):
    data = io.BytesIO()
    np.savez(data, w=np.full(3, value, "float32"))
    return data.getvalue()


def write_checkpoint(place, value):
    """A later call always gives a later time, which a disk's coarse clock alone would not."""
    place = sf.Location.of(place)
    place.write(weights(value))
    if place.is_local:
        os.utime(place.url, ns=(time.time_ns(),) * 2)


def backdate(path, seconds):
    when = time.time() - seconds
    for file in [Path(path), *Path(path).rglob("*")]:
        os.utime(file, (when, when))


def served(base):
    """What the live version multiplies by."""
    answer = sf.load(base).signatures["serving_default"](x=np.ones((1, 3), "float32"))
    return answer["y"][0, 0].item()


def sources(base):
    """The name of each version's source, oldest first."""
    versions = sf.history(base, limit=1000).versions
    return [version.source.rpartition("/")[2] for version in reversed(versions)]
