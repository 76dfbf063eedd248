"""The names that the layouts give their files."""

import os
import re
from collections.abc import Container

from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.log import LOG_FOLDER

SAVED_MODEL_GRAPHS = ("saved_model.pb", "saved_model.pbtxt")  # as TensorFlow tries them
ONNX_SUFFIX = ".onnx"
ONNX_GRAPH = f"model{ONNX_SUFFIX}"
GRAPH_NAMES = (*SAVED_MODEL_GRAPHS, ONNX_GRAPH)  # in a folder with several, the first counts
FINGERPRINT = "fingerprint.pb"
ASSETS = "assets/"
BUNDLE_PREFIX = "variables/variables"
BUNDLE_INDEX = f"{BUNDLE_PREFIX}.index"
BUNDLE_FILE = re.compile(rf"{BUNDLE_PREFIX}\.(index|data-[0-9]+-of-[0-9]+)")
SAVED_MODEL_MANIFEST = "assets.extra/savedflow_manifest.pb"
WARMUP = "assets.extra/tf_serving_warmup_requests"
ANSWERS = "assets.extra/savedflow.answers"
KEY_TABLE = "assets.extra/keras_keys.json"
TRITON_CONFIG = "config.pbtxt"
SERVER_FILES = "assets.extra/triton/"  # a version's copies of the files beside the versions
MODEL_PARTS = frozenset(
    {*GRAPH_NAMES, FINGERPRINT, "keras_metadata.pb", "assets", "assets.extra", "debug", "variables"}
)
# People also keep checkpoints in ``variables`` and logs in ``debug``, which are no part of a model.
SAVED_MODEL_FILE = re.compile(
    r"saved_model\.pb(txt)?|(fingerprint|keras_metadata|debug/saved_model_debug_info)\.pb"
    rf"|assets(\.extra)?/.*|{BUNDLE_PREFIX}(\.|_temp).*",
    re.DOTALL,
)
ONNX_FILE = re.compile(rf"model\.onnx([._]data([-_][-0-9of]+)?)?|{re.escape(ANSWERS)}")

ARCHIVE_MANIFEST = "manifest.pb"
ARCHIVE_VARIABLES = "variables.zarr"
GENERATION = re.compile(r"data-[0-9a-f]{24}")

STAGING = re.compile(r"\.savedflow-[0-9a-f]{16}-[0-9a-f]{24}(\.old)?")
REFUSALS = "_refused"  # in a base path
REVISIONS = f"{LOG_FOLDER}/revisions"  # in a base path in a bucket
VERSION_STAGING = re.compile(r"\.staging-([0-9a-f]{24})(\.old)?")

_ARCHIVE_GRAPHS = dict(zip(SAVED_MODEL_GRAPHS, ("graph.pb", "graph.pbtxt"), strict=True))
_DISPLACED = "displaced"
_RESERVED = {ARCHIVE_MANIFEST, ARCHIVE_VARIABLES, _DISPLACED, *_ARCHIVE_GRAPHS.values()}


def archive_path(name: str) -> str:
    """Where a generation keeps the model's file ``name``, which may clash with one of its own."""
    if name.partition("/")[0] in _RESERVED:
        return f"{_DISPLACED}/{name}"
    return _ARCHIVE_GRAPHS.get(name, name)


def graph_among(children: Container[str]) -> str | None:
    """Which of a folder's children is its model's graph.

    Beside a log, a ``model.onnx`` without a manifest is a user's export of what the log describes.
    """
    is_export = LOG_FOLDER in children and "assets.extra" not in children
    return next(
        (n for n in (SAVED_MODEL_GRAPHS if is_export else GRAPH_NAMES) if n in children), None
    )


def staging_prefix(name: str) -> str:
    """How the folders begin in which a savedmodel called ``name`` is written."""
    return f".savedflow-{hash_bytes(os.fsencode(name))[:8].hex()}-"


def is_working(name: str) -> bool:
    """Whether a destination's child is an archive's or a running save's, not a savedmodel's."""
    return bool(name == LOG_FOLDER or GENERATION.fullmatch(name) or STAGING.fullmatch(name))


def version_number(name: str) -> int | None:
    """The version that TF Serving takes a child of a base path to be."""
    return int(name) if re.fullmatch(r"[0-9]{1,19}", name) and int(name) < 2**63 else None


def version_staging(run: str) -> str:
    """The child of a base path in which a version is written and checked."""
    return f".staging-{run}"
