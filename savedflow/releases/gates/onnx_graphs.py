"""The gates that read an ONNX model's graph and weights, and run nothing."""

import functools
from collections.abc import Iterator

import numpy as np

from savedflow.frameworks.onnx_signatures import loaded_signature
from savedflow.releases.contents import Contents
from savedflow.releases.gates.finite import not_finite
from savedflow.releases.gates.graphs import Findings
from savedflow.serializer.formats.answers import coarsest
from savedflow.serializer.formats.onnx.graphs import OnnxGraph
from savedflow.serializer.formats.tensors.reading import scan_tensor
from savedflow.serializer.snapshot import Tensor


class OnnxGates:
    def __init__(self, contents: Contents) -> None:
        assert isinstance(contents.meta, OnnxGraph)
        self._contents, self._graph = contents, contents.meta
        self.signatures = self._graph.signatures

    @functools.cached_property
    def narrowest_float(self) -> str:
        return coarsest({dtype.name for dtype in self._graph.computed_types()})

    def keeps_state(self, key: str) -> bool:
        return False

    def read_only_by_others(self, key: str) -> set[str]:
        return set()

    def gates(self) -> dict[str, Findings]:
        return {"finite": self._finite, "custom-ops": self._custom_ops}

    def unless_run(self) -> dict[str, Findings]:
        return {"onnx-loads": self._loads}

    def _loads(self) -> tuple[()]:
        """A graph that needs a GPU, or a library of custom ops, passes."""
        loaded_signature(self._contents.snapshot.changed(origin="the graph"))
        return ()

    def _finite(self) -> Iterator[str]:
        snapshot, used = self._contents.snapshot, self._graph.used_names()
        top = {key: tensor for key, tensor in snapshot.tensors.items() if key in used}
        inner = self._graph.inner_weights(snapshot.origin)
        for tensors, known in [(top, self._contents.not_finite), *(({k: t}, {}) for k, t in inner)]:
            for key, fault in not_finite(tensors, known):
                if not _is_meant(key, tensors[key]):
                    yield f"{key!r} {fault}"

    def _custom_ops(self) -> Iterator[str]:
        if ops := self._graph.custom_ops():
            yield f"These ops are neither in ONNX nor onnxruntime's own: {', '.join(ops)}."


def _is_meant(key: str, tensor: Tensor) -> bool:
    """Exporters store constants as they do weights: a lone infinity, or a mask of 0 and -inf."""
    if not tensor.shape:
        return not np.isnan(tensor.read(0, 1)).any()
    is_mask, has_zero = len(tensor.shape) > 1, False
    for block in scan_tensor(key, tensor):
        is_mask = is_mask and bool(((block == 0) | (block == -np.inf)).all())
        has_zero = has_zero or bool((block == 0).any())
    return is_mask and has_zero
