"""Jobs that get interrupted, each with what it may leave and what its rerun must give.

Model ``n`` differs from every other in its graph, its asset and each of its variables, except
those of a negative size, which are frozen. Versions reuse their files, on a disk by links.
"""

import dataclasses
import functools

import numpy as np

import savedflow as sf
from savedflow.jobs.writing import write
from savedflow.releases.folders import has_graph
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from savedflow.serializer.sources import open_source, stored_manifest, version_folders
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.write.plans import plan
from savedflow.steps.tracing import trace_functions

OLD, NEW, CHANGED = 2, 3, 4
FROZEN = (-1_100_000,)  # large enough for a shard of its own
LAYOUTS = ("zarr", "savedmodel")
ONNX = "onnx"  # in place of sizes, it asks for the ONNX model of that number


class Numbered(sf.Module):
    def __init__(self, number, sizes=()):
        self.number = number
        self.bias = sf.Variable(np.float32(number))
        self.layers = [
            sf.Variable(np.arange(abs(n), dtype="float32") + number * (n > 0)) for n in sizes
        ]

    @sf.function(input_signature=[sf.TensorSpec([None], "float32")])
    def __call__(self, x):
        return {"y": x * float(self.number) + self.bias}


@functools.lru_cache(maxsize=12)
def model(number, sizes=()):
    files = {"assets/number.txt": MemoryFile("number.txt", f"model {number}".encode())}
    made = _onnx_model(number) if sizes == ONNX else trace_functions(Numbered(number, sizes))
    return dataclasses.replace(made, files=files)


def _onnx_model(number):
    from support.onnx_models import dense  # isort: skip
    from savedflow.serializer.formats.onnx.models import snapshot_of

    proto = dense(number)
    proto.doc_string = f"model {number}"
    return snapshot_of(proto, "a test")


def save(root, number, layout="zarr", sizes=(), **options):
    sizes = ONNX if layout == ONNX else sizes
    return write(plan(model(number, sizes), root, layout=layout, **{"durable": False, **options}))


def publish(base, number, sizes=(), **options):
    options = {"durable": False, "link": sizes == FROZEN, **options}
    return sf.publish(model(number, sizes), base, **options)


def identify(root, sizes=()):
    """The number of the model at ``root``, all of which must be that model's."""
    found = open_source(root)
    assert found.manifest is not None
    number = int(found.files["assets/number.txt"].read().split()[1])
    wanted = model(number, ONNX if found.graph_name == names.ONNX_GRAPH else sizes)
    assert found.graph.read() == wanted.graph.read()
    assert found.files.keys() == wanted.files.keys()
    assert found.tensors.keys() == wanted.tensors.keys()
    for key, tensor in wanted.tensors.items():
        assert np.array_equal(found.tensors[key].read(0, tensor.rows), tensor.read(0, tensor.rows))
    return number


def served(base, sizes=()):
    """The model in each version that a server would try to load. Only a mount tears a graph."""
    found = {}
    for name in version_folders(base.list()):
        if any((base / name / graph).stat() for graph in names.GRAPH_NAMES):
            try:
                found[int(name)] = identify(base / name, sizes)
            except errors.UnfinishedModelError:
                assert base.is_local
    return found


def strays(root):
    """The files in and beside ``root`` that belong to no log, model or version."""
    present = {path for path in root.parent.walk() if "/_log/" not in path}
    for folder in [root / name for name in version_folders(root.list())] or [root]:
        snapshot = open_source(folder)
        assert len(snapshot.sources) == len(stored_manifest(snapshot).files) + 1
        present -= {f.location.url.removeprefix(f"{root.parent.url}/") for f in snapshot.sources}
    return present


@dataclasses.dataclass(frozen=True)
class Save:
    old: str | None
    new: str
    sizes: tuple = ()

    def __str__(self):
        return f"{self.new} over {self.old or 'nothing'}"

    def prepare(self, root):
        if self.old:
            save(root, OLD, self.old, self.sizes)

    def run(self, root, number=NEW):
        save(root, number, self.new, self.sizes, overwrite=bool(self.old))

    def state(self, root):
        try:
            state = {OLD: "old", NEW: "new"}[identify(root, self.sizes)]
        except errors.UnfinishedModelError:
            if self.old:  # only a plain folder may be away, once its replacement is whole
                assert self.new != "zarr"
                sf.clean(root, idle_hours=0)
                assert NEW in self._staged(root)
            return "unfinished"
        except errors.NotAModelError:
            assert not self.old
            assert not root.walk()
            return "nothing"
        except errors.NotFoundError:
            assert not self.old
            return "nothing"
        sf.verify(root)
        return state

    def _staged(self, root):
        folders = [place / name for place in (root, root.parent) for name in place.list()]
        return [identify(f, self.sizes) for f in folders if names.STAGING.fullmatch(f.name)]

    def finish(self, root, state, changed):
        number = CHANGED if changed else NEW
        save(root, number, self.new, self.sizes, overwrite=bool(self.old) or state == "new")
        assert identify(root, self.sizes) == number
        assert sf.verify(root).unchecked == []
        assert not strays(root)


@dataclasses.dataclass(frozen=True)
class Publish:
    """Onto ``before`` versions. With ``keep``, retention then removes the older ones."""

    before: int
    keep: int | None = None
    sizes: tuple = ()

    def __str__(self):
        return "retention" if self.keep else "publish" if self.before else "first publish"

    @property
    def _earlier(self):
        return dict(enumerate(range(OLD - self.before + 1, OLD + 1), 1))

    def prepare(self, root):
        for number in self._earlier.values():
            publish(root, number, self.sizes)

    def run(self, root):
        publish(root, NEW, self.sizes, keep=self.keep)

    def state(self, root):
        found, version = served(root, self.sizes), self.before + 1
        assert found.items() <= {**self._earlier, version: NEW}.items()
        if version not in found or not self.keep:
            assert found.items() >= self._earlier.items()
        if found:
            assert identify(root, self.sizes) == found[max(found)]
        return "new" if version in found else "old" if found else "nothing"

    def finish(self, root, state, changed):
        number = CHANGED if changed else NEW
        report = publish(root, number, self.sizes, keep=self.keep)
        sf.clean(root, idle_hours=0)
        found = served(root, self.sizes)
        assert (max(found), found[max(found)]) == (report.version, number)
        assert len(set(found.values())) == len(found) == (self.keep or report.version)
        assert not strays(root)


@dataclasses.dataclass(frozen=True)
class Rollback:
    sizes: tuple = ()

    def __str__(self):
        return "rollback"

    def prepare(self, root):
        for number in (NEW, CHANGED, OLD):
            publish(root, number, self.sizes)

    def run(self, root):
        sf.rollback(root, to=1, durable=False)

    def state(self, root):
        """The version between is never live on the way."""
        found = served(root, self.sizes)
        assert found[1] == NEW
        assert identify(root, self.sizes) == found[max(found)]
        return {OLD: "old", NEW: "new"}[found[max(found)]]

    def finish(self, root, state, changed):
        self.run(root)
        assert served(root, self.sizes) == {1: NEW}
        assert not strays(root)


def labelled(root, label="prod", sizes=()):
    """The model that a label is on, which must be whole."""
    return identify(root / str(sf.history(root).labels[label]), sizes)


@dataclasses.dataclass(frozen=True)
class Move:
    """The label ``prod`` goes from the old model to the new one, in the way that ``by`` names."""

    by: str
    sizes: tuple = ()

    def __str__(self):
        return f"{self.by} with a label"

    def prepare(self, root):
        first = {"publish": (0, 1), "promote": (), "rollback": (NEW,)}[self.by]
        for number in (*first, OLD):
            publish(root, number, self.sizes, label="prod")
        if self.by == "promote":
            publish(root, NEW, self.sizes)

    def run(self, root):
        if self.by == "publish":
            publish(root, NEW, self.sizes, label="prod", keep=1)
        elif self.by == "promote":
            sf.promote(root, 2, "prod", durable=False)
        else:
            sf.rollback(root, label="prod", to=1, durable=False)

    def state(self, root):
        assert OLD in served(root, self.sizes).values()
        return {OLD: "old", NEW: "new"}[labelled(root, sizes=self.sizes)]

    def finish(self, root, state, changed):
        self.run(root)
        sf.clean(root, idle_hours=0)
        assert labelled(root, sizes=self.sizes) == NEW
        assert sorted(served(root, self.sizes).values()) == [OLD, NEW]
        assert not strays(root)


@dataclasses.dataclass(frozen=True)
class SyncBack:
    """A server's folder follows a label back, past another version, to one that it has not got."""

    sizes: tuple = ()

    def __str__(self):
        return "sync backwards"

    def prepare(self, root):
        for number in (NEW, CHANGED, OLD):
            publish(root.parent / "base", number, self.sizes, label="prod")
            if number != NEW:
                self.run(root)
        sf.rollback(root.parent / "base", label="prod", to=1, durable=False)

    def run(self, root):
        sf.sync(root.parent / "base", root, label="prod", link=self.sizes == FROZEN)

    def state(self, root):
        highest = [n for n in version_folders(root.list()) if has_graph(root / n)][-1]
        return {OLD: "old", NEW: "new"}[identify(root / highest, self.sizes)]

    def finish(self, root, state, changed):
        self.run(root)
        assert served(root, self.sizes) == {1: NEW}


REUSE = Publish(1, keep=1, sizes=FROZEN)
MOVES = [Move("publish"), Move("promote"), Move("rollback")]
SAVES = [Save(old, new) for old in (None, *LAYOUTS) for new in LAYOUTS]
JOBS = [*SAVES, Publish(0), Publish(1), Publish(2, keep=1), Rollback()]
