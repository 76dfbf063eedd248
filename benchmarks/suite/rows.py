"""The rows of the table: which job each one reads, and its target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from suite import (
    bucket,
    commands,
    disk,
    fleet,
    inference,
    large,
    large_checkpoint,
    pytorch,
    translating,
    tuning,
    vocabulary,
)
from suite.measuring import Result, Settings

Job = Callable[[Settings], dict[str, Result]]


@dataclass(frozen=True)
class Row:
    """``limit`` is the most that ours may take, as a multiple of the peer's time or bytes.

    ``memory`` is the most bytes that it may hold. With ``lighter`` it must hold fewer than the
    peer. A row whose peer is ``ours`` has none.
    """

    name: str
    title: str
    job: Job
    limit: float | None
    peer: str = "TensorFlow"
    ours: str = "savedflow"
    others: tuple[str, ...] = ()
    counts_bytes: bool = False
    memory: int | None = None
    lighter: bool = False

    def ratio(self, results: Mapping[str, Result]) -> float:
        ours, peer = results[self.ours], results[self.peer]
        return ours.bytes_read / peer.bytes_read if self.counts_bytes else ours.median / peer.median

    def holds(self, results: Mapping[str, Result]) -> bool:
        most = results[self.peer].peak if self.lighter else self.memory
        fits = most is None or results[self.ours].peak < most
        return fits and (self.limit is None or self.ratio(results) <= self.limit)

    @property
    def needs_minio(self) -> bool:
        return self.job.__module__ == bucket.__name__ or self.job in (
            fleet.status,
            tuning.in_bucket,
            large.upload,
        )


def _pytorch_rows(name: str, title: str) -> tuple[Row, Row]:
    job, made = partial(pytorch.publish, name), f"{title} from PyTorch to a version, with answers"
    ran = f"That {title} in onnxruntime"
    return (
        Row(f"torch-{name}", made, job, 1 / 5, "PyTorch", lighter=True),
        Row(f"torch-{name}-run", ran, job, 1.1, "PyTorch's file", "our file"),
    )


_LIBRARIES = ("safetensors", "tensorstore", "zarr", "plain files")
ROWS = (
    Row(
        "publish",
        "ResNet50 checkpoint to serving version, every weight new, `--direct`",
        commands.publish,
        1 / 17,
        ours="savedflow --direct",
    ),
    Row("publish-flow", "The same as a Prefect flow", commands.publish, 1 / 5.5),
    Row(
        "publish-answers",
        "The same with `--direct`, checking the answers for one image",
        commands.publish,
        1 / 9,
        ours="savedflow with answers",
    ),
    Row("start", "Process start to first ResNet50 prediction", commands.first_prediction, 1 / 5),
    Row("show", "`show` on ResNet50", commands.show, 1 / 10, "saved_model_cli"),
    Row("resnet50", "Warm inference, ResNet50", partial(inference.warm, "resnet50"), 1.2),
    Row("transformer", "Warm inference, transformer", partial(inference.warm, "transformer"), 1.2),
    Row("lstm", "Warm inference, LSTM", partial(inference.warm, "lstm"), 2.5),
    Row("write", "Write 1 GiB in 16 variables", disk.write, 1 / 1.5, others=_LIBRARIES),
    Row("write-synced", "Write and sync 1 GiB", disk.write_durably, None, others=("plain files",)),
    Row("read", "Read 1 GiB, verified", disk.read, 1.25, others=_LIBRARIES),
    Row("small", "Save and load 2,000 variables of 4 KiB", disk.many_variables, 1),
    Row(
        "scaling",
        "The same with 20,000, beside our 2,000",
        disk.many_variables,
        12,
        peer="savedflow",
        ours="savedflow, 20,000",
    ),
    Row(
        "rows",
        "Read 10 rows of a 4 GiB embedding on MinIO",
        bucket.embedding_rows,
        0.01,
        counts_bytes=True,
    ),
    Row("upload", "1 GiB to MinIO", bucket.upload, 1.25, "s3fs", others=("sf.save from memory",)),
    Row(
        "download",
        "1 GiB from MinIO",
        bucket.download,
        1.25,
        "s3fs",
        others=("sf.load into memory",),
    ),
    Row(
        "head-disk",
        "New head on a 512 MiB backbone: written to a disk with `--link`",
        tuning.on_disk,
        0.02,
        "synced cp",
        counts_bytes=True,
    ),
    Row(
        "head-bucket",
        "The same: to and from MinIO",
        tuning.in_bucket,
        0.02,
        "s3fs",
        counts_bytes=True,
    ),
    Row(
        "head-sync",
        "The same: fetched by `sync`",
        tuning.in_bucket,
        0.02,
        "s3fs get",
        ours="savedflow sync",
        counts_bytes=True,
    ),
    Row(
        "table",
        "Publish a 3 GiB table with examples, a check and `tolerance`",
        large.table,
        2,
        "synced cp",
        memory=512 << 20,
    ),
    Row(
        "large-upload",
        "Publish 8 GiB to MinIO from a user's own process",
        large.upload,
        None,
        peer="savedflow",
        memory=384 << 20,
    ),
    Row(
        "vocabulary",
        "Publish a checkpoint with a million tokens and a 256 MiB table",
        vocabulary.publish,
        1 / 4,
        memory=512 << 20,
    ),
    *_pytorch_rows("resnet18", "ResNet18"),
    *_pytorch_rows("minilm", "MiniLM"),
    Row(
        "large-checkpoint",
        "A 4 GiB PyTorch checkpoint into an ONNX template",
        large_checkpoint.convert,
        None,
        peer="savedflow",
        memory=384 << 20,
    ),
    Row(
        "burst",
        "A checkpoint for each of 30 pipelines under `serve`",
        fleet.burst,
        6,
        "shell loop",
        memory=1 << 30,
    ),
    Row("status", "`status` of 200 bases on MinIO", fleet.status, 2, "s3fs"),
    Row(
        "translate",
        "ResNet50 to ONNX, checked",
        translating.resnet50,
        1 / 8,
        "tf2onnx",
        memory=400 << 20,
    ),
    Row(
        "translated",
        "That file in onnxruntime",
        translating.resnet50,
        1.1,
        "tf2onnx's file",
        "our file",
    ),
)
