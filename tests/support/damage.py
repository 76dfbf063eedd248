"""Every way of damaging each file of a model, one at a time."""

from collections import Counter

import pytest

import savedflow as sf
from savedflow.serializer.formats import names
from support import jobs

SIZES = (70_000, 70_000)


def damages(files, others, flips=3):
    """Each kind of damage, with the paths that it changes and their bytes, or ``None``.

    ``others`` holds the same files of another model, in the same order.
    """
    paths = list(files)
    for index, (path, data) in enumerate(files.items()):
        for at in sorted({(len(data) - 1) * n // max(1, flips - 1) for n in range(flips)}):
            yield "flipped", {path: data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]}
        for size in (0, len(data) - 1):
            yield "truncated", {path: data[:size]}
        yield "missing", {path: None}
        if others[index] != data:
            yield "swapped", {path: others[index]}
        rivals = [other for other in paths[index + 1 :] if files[other] != data]
        for other in [other for other in rivals if len(files[other]) == len(data)] or rivals[:1]:
            yield "swapped", {path: files[other], other: data}


def put(root, files):
    for path, data in files.items():
        (root / path).remove() if data is None else (root / path).write(data)


def read_all(root):
    return {path: (root / path).read() for path in sorted(root.walk())}


def damage_every_file(store, layout, flips=3):
    """Count the damage that ``verify`` reports. ``load`` may pass only what it never reads."""
    root, other, caught = store / layout, store / f"other {layout}", Counter()
    jobs.save(root, jobs.OLD, layout, SIZES)
    jobs.save(other, jobs.NEW, layout, SIZES)
    files = read_all(root)
    for kind, changes in damages(files, list(read_all(other).values()), flips):
        put(root, changes)
        if changes == {names.SAVED_MODEL_MANIFEST: None}:  # now it is like TensorFlow's own
            assert str(root / names.graph_among(files)) in sf.verify(root).unchecked
            caught["missing manifest, reported as unchecked"] += 1
        else:
            _expect_refusal(sf.verify, root, changes)
            if not all(path.endswith("/zarr.json") and path.count("/") > 2 for path in changes):
                _expect_refusal(sf.load, root, changes)
            caught[kind] += 1
        put(root, {path: files[path] for path in changes})
    assert jobs.identify(root, SIZES) == jobs.OLD
    return caught


def _expect_refusal(call, root, changes):
    with pytest.raises(sf.SavedflowError) as refusal:
        call(root)
    message = str(refusal.value)
    named = any(path in message for path in changes)
    # Given another model's manifest, nothing says whether it or the rest is the stranger.
    disagreeing = names.SAVED_MODEL_MANIFEST in changes and "the manifest's hash" in message
    assert named or disagreeing, (list(changes), message)
