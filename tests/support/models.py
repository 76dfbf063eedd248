"""Small stored models with chosen tensors and files, made without TensorFlow."""

import dataclasses
from pathlib import Path

import numpy as np

import savedflow as sf
from savedflow.jobs.writing import write
from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer.dtypes import DType
from savedflow.serializer.snapshot import ArrayTensor, Snapshot, Tensor
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.write.plans import plan
from support.sources import sha256, write_bundle


def graph_bytes(assets=(), label=""):
    """A graph that has variables and these assets, and computes nothing."""
    message = SavedModel(saved_model_schema_version=1)
    meta = message.meta_graphs.add(meta_info_def={"tags": ["serve"], "meta_graph_version": label})
    meta.graph_def.node.add(name="v", op="VarHandleOp").attr["dtype"].type = DType.float32.value
    meta.saver_def.restore_op_name = "v"
    for name in assets:
        meta.asset_file_def.add(filename=name, tensor_info={"name": "v:0"})
    return message.SerializeToString()


def arrays(seed=0, large=100_000):
    """A variable with an array of its own, and several that are packed."""
    rng = np.random.default_rng(seed)
    return {
        "large": rng.standard_normal((large // 10, 10), "float32"),
        "small": rng.standard_normal((3, 4), "float32"),
        "step": np.array(seed),
        "words": np.array([b"a", b"", f"seed {seed}".encode()], object),
    }


def snapshot(values, files=None, label=""):
    files = {"assets/vocab.txt": f"a\nb\n{label}".encode()} if files is None else files
    assets = [name.removeprefix("assets/") for name in files if name.startswith("assets/")]
    return Snapshot(
        "a test",
        "live",
        {key: v if isinstance(v, Tensor) else ArrayTensor(v) for key, v in values.items()},
        MemoryFile("the graph", graph_bytes(assets, label)),
        files={name: MemoryFile(name, data) for name, data in files.items()},
    )


def store_model(destination, values=None, files=None, label="", **options):
    """Write through the product's own steps. ``options`` are those of ``plan``."""
    source = snapshot(arrays() if values is None else values, files, label)
    return write(plan(source, destination, **{"durable": False, **options}))


def foreign_model(folder, values=None):
    """A SavedModel with no manifest, as TensorFlow leaves one."""
    folder = Path(folder)
    (folder / "variables").mkdir(parents=True)
    (folder / "assets").mkdir()
    (folder / "assets/vocab.txt").write_bytes(b"a\nb\n")
    (folder / "saved_model.pb").write_bytes(graph_bytes(["vocab.txt"]))
    (folder / "fingerprint.pb").write_bytes(b"stale")
    write_bundle(folder / "variables/variables", arrays() if values is None else values)
    return folder


@dataclasses.dataclass(frozen=True)
class Content:
    graph: bytes
    files: dict
    tensors: dict


def _hashed(values):
    return {key: (v.dtype, v.shape, sha256(np.asarray(v))) for key, v in values.items()}


def content(source):
    """All of a stored model, read and verified, in a form that compares."""
    opened = open_source(sf.Location.of(source))
    files = {name: file.read() for name, file in opened.files.items()}
    return Content(opened.graph.read(), files, _hashed(sf.read_variables(source)))


def expected(values=None, files=None, label=""):
    """The content that ``store_model`` should give for the same arguments."""
    values = arrays() if values is None else values
    source = snapshot(values, files, label)
    files = {name: file.read() for name, file in source.files.items()}
    return Content(source.graph.read(), files, _hashed(values))


def tree(folder):
    """Everything below a local folder, to show that nothing changed. A refusal may be noted."""
    found = sorted(p for p in Path(folder).rglob("*") if "_refused" not in p.parts)
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in found}


def flip(path, position=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= 0x10
    path.unlink()  # it may be a hard link
    path.write_bytes(data)
