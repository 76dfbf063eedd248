"""Running an ONNX model in onnxruntime."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from savedflow.engine.objects.signatures import Signatures
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.extras import require
from savedflow.serializer.formats.names import ONNX_GRAPH
from savedflow.serializer.formats.onnx import layout
from savedflow.serializer.formats.onnx.graphs import OnnxGraph
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE
from savedflow.serializer.options import ProgressCallback, RestoreOptions
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.files import LocalFolder
from savedflow.serializer.write import WORKERS, plans
from savedflow.serializer.write.commits import commit
from savedflow.serializer.write.writing import write_variables

_FATAL = 4  # every lesser error is raised too, and may quote the inputs


class OnnxSignature:
    """Call it with an array for each of ``inputs``, by keyword. It gives the outputs by name.

    ``session`` is the ``onnxruntime.InferenceSession``.
    """

    def __init__(self, snapshot: Snapshot, progress: ProgressCallback | None = None) -> None:
        signature = layout.served_graphs(snapshot)[0].signatures[DEFAULT_SIGNATURE]
        self.inputs = {name: feed.spec for name, feed in signature.feeds.items()}
        self.outputs = {name: value.spec for name, value in signature.outputs.items()}
        self.defaults: Mapping[str, Array] = {}
        self._origin, self._folder = snapshot.origin, LocalFolder()
        self.session = _open_session(snapshot, self._folder, progress)

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        if inputs.keys() != self.inputs.keys():
            raise InvalidArgumentError(
                f"{DEFAULT_SIGNATURE!r} takes {sorted(self.inputs)}, "
                f"but was given {sorted(inputs)}."
            )
        arrays = {n: s.convert(inputs[n], f"The input {n!r}") for n, s in self.inputs.items()}
        try:
            feeds = {n: _as(bytes.decode, a) if a.dtype == object else a for n, a in arrays.items()}
            results = self.session.run(list(self.outputs), feeds)
        except Exception as error:  # onnxruntime's errors share no base
            raise InvalidArgumentError(f"{self._origin} fails on these inputs: {error}") from error
        return {
            name: _as(str.encode, value) if getattr(value, "dtype", None) == np.object_ else value
            for name, value in zip(self.outputs, results, strict=True)
        }


class OnnxModel:
    """What ``savedflow.load`` gives for an ONNX model."""

    def __init__(self, snapshot: Snapshot, progress: ProgressCallback | None = None) -> None:
        self.signatures = Signatures({DEFAULT_SIGNATURE: OnnxSignature(snapshot, progress)})


def restore(
    snapshot: Snapshot, options: RestoreOptions, progress: ProgressCallback | None = None
) -> OnnxModel:
    refused = {
        f"runtime={options.runtime!r}": options.runtime != "numpy",
        "tags": options.tags not in (None, frozenset(OnnxGraph.tags)),
        "restore_variables=False": not options.restore_variables,
    }
    if given := [option for option, is_given in refused.items() if is_given]:
        raise InvalidArgumentError(
            f"{snapshot.origin} is an ONNX model, which runs in onnxruntime. Leave out {given[0]}."
        )
    return OnnxModel(snapshot, progress)


def _open_session(
    snapshot: Snapshot, folder: LocalFolder, progress: ProgressCallback | None
) -> Any:
    """onnxruntime maps a verified copy. From memory it would hold the weights three times."""
    runtime = require("onnxruntime", "onnx", "Running an ONNX model")
    copy = folder.path / "model"
    plan = plans.plan(
        snapshot.changed(files={}), copy, layout="onnx", durable=False, progress=progress
    )
    with ThreadPoolExecutor(WORKERS) as pool:
        commit(plan, list(pool.map(write_variables, plan.batches)))
    options = runtime.SessionOptions()
    options.log_severity_level = _FATAL
    # Idle threads would spin, on cores that the trainer or a second session needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return runtime.InferenceSession(copy / ONNX_GRAPH, options, ["CPUExecutionProvider"])
    except Exception as error:
        cause = str(error).replace(str(copy / ONNX_GRAPH), snapshot.origin)
        raise UnsupportedError(
            f"onnxruntime {runtime.__version__} cannot load {snapshot.origin}: {cause}"
        ) from error


def _as(convert: Any, text: Array) -> Array:
    """onnxruntime has text as ``str``, and savedflow as ``bytes``."""
    return np.array([convert(item) for item in text.flat], object).reshape(text.shape)
