"""The transform: a template with other vocabularies, and with variables of the sizes that fit."""

from collections.abc import Mapping, Sequence

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.savedmodel.graph_edits import GraphEdits, Resize, Wire
from savedflow.serializer.formats.savedmodel.graph_patches import GraphDraft
from savedflow.serializer.snapshot import ArrayTensor, Snapshot, Tensor, graph_of
from savedflow.serializer.storage.files import File, MemoryFile
from savedflow.transforms.vocabularies.changes import SiteChange, refusal
from savedflow.transforms.vocabularies.flow import Flow
from savedflow.transforms.vocabularies.keras_configs import keras_files
from savedflow.transforms.vocabularies.sizes import Sizes

_WHOLE_LINE_AND_NUMBER = {-2, -1}


def refitted(flow: Flow, changes: Sequence[SiteChange], values: Mapping[str, Tensor]) -> Snapshot:
    """``values`` take the place of the template's, and may have other shapes."""
    side, contents = flow.side, _Contents(flow)
    for change in changes:
        contents.put(change)
    edits, snapshot = contents.edits, side.snapshot
    tensors = {**values, **contents.tensors}
    shapes = {
        key: Resize(side.tensors[key].shape, tensor.shape)
        for key, tensor in values.items()
        if side.variables[key].shape == side.tensors[key].shape != tensor.shape
        and key not in contents.tensors
    }
    sizes = Sizes(flow, changes, shapes, edits)
    for handle, key in flow.keys.items():
        if handle in edits.shapes and key in side.variables:
            edits.variables[int(side.variables[key].node)] = edits.shapes[handle]
    draft = GraphDraft(graph_of(snapshot), snapshot.graph_name)
    edits.apply(draft.meta_graphs[0])
    return draft.applied_to(snapshot).changed(
        tensors={**snapshot.tensors, **tensors},
        files={**snapshot.files, **contents.files, **keras_files(side, changes, shapes, sizes)},
    )


class _Contents:
    """New tokens, boundaries and idf weights, in the constants, variables and assets of old."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.edits = GraphEdits()
        self.tensors: dict[str, Tensor] = {}
        self.files: dict[str, File] = {}
        self._taken: dict[Wire | str, tuple[SiteChange, Array]] = {}

    def put(self, change: SiteChange) -> None:
        site, new = change.site, change.new
        if site.fill is None:
            boundaries = {"boundaries": tuple(new.tokens.tolist())}
            self.edits.attrs |= {step.output(): boundaries for step in site.uses}
        elif site.asset:
            self._asset(change, site.asset)
        else:
            columns = (new.values, new.tokens) if change.old.invert else (new.tokens, new.values)
            for value, column in zip(site.fill.inputs[1:], columns, strict=True):
                self._value(change, self._flow.origins(value)[0], column)
        for value in site.idf if new.idf_weights is not None else ():
            self._value(change, value, np.asarray(new.idf_weights))

    def _take(self, change: SiteChange, place: Wire | str, content: Array) -> None:
        other, known = self._taken.setdefault(place, (change, content))
        if known is not content and not np.array_equal(known, content):
            cause = f"shares its vocabulary with {other.old.name!r} only in the template"
            raise refusal(change.old, cause)

    def _value(self, change: SiteChange, value: Wire, content: Array) -> None:
        old = self._flow.content(value)
        assert old is not None
        content = content.astype(old.dtype, copy=False)
        if old.ndim != content.ndim:
            raise refusal(change.old, f"has values of the shape {list(content.shape)}")
        self._take(change, value, content)
        if old.shape != content.shape:
            self.edits.shapes[value] = Resize(old.shape, content.shape)
        if key := self._flow.keys.get(value):
            self.tensors[key] = ArrayTensor(content)
        else:
            self.edits.constants[value] = content

    def _asset(self, change: SiteChange, path: str) -> None:
        new, fill = change.new, change.site.fill
        assert fill
        self._take(change, path, new.tokens)
        if not change.alters_tokens:
            return
        attrs = self._flow.meta.library.attrs(fill.node)
        order = np.argsort(new.values)
        if {attrs["key_index"], attrs["value_index"]} != _WHOLE_LINE_AND_NUMBER or not (
            np.array_equal(new.values[order], np.arange(len(order)) + attrs["offset"])
        ):
            raise refusal(change.old, f"reads {path}, but its ids are not the numbers of the lines")
        tokens = new.tokens[order] if new.tokens.dtype.hasobject else new.tokens[order].astype("S")
        text = b"\n".join(lines := tokens.tolist()) + b"\n"
        if b"" in lines or b"\r" in text or text.count(b"\n") != len(lines):
            raise refusal(
                change.old,
                f"reads {path}, whose lines cannot hold a token that is empty or has a line break",
                "Export the template from a layer that is given its tokens as a list.",
            )
        self.files[path] = MemoryFile(path, text)
        if attrs["vocab_size"] >= 0:
            self.edits.attrs[fill.output()] = {"vocab_size": len(lines)}
