"""Someone else's ONNX file as a template: each initializer is found by its values."""

import math
from collections import Counter
from collections.abc import Iterator

from savedflow.serializer.collecting import grouped
from savedflow.serializer.formats.onnx.models import model_of, snapshot_of
from savedflow.serializer.formats.onnx.templates import TemplateRecord, value_digest, write_record
from savedflow.serializer.match_report import MatchReport, Pairing, Status, Unused
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Snapshot
from savedflow.transforms.matching.choices import Choices
from savedflow.transforms.matching.faults import faults
from savedflow.transforms.matching.sides import Values
from savedflow.transforms.onnx_filling import locating
from savedflow.transforms.onnx_filling.evidence import Evidence, holds_indices

_FEW = 64  # a weight of so few values may have been folded into scalars
_FOLDED = "no value of the checkpoint equals it, so it was folded, or made from other weights"
_REMEDIES = {
    "missing": (
        "Give the very checkpoint that was exported, or export with optimize=False. If an "
        "initializer depends on no weight, say so with --keep-variable."
    ),
    "ambiguous": "Export from trained weights, which all differ, or name each value with --map.",
    "different": "Map an initializer only to a value that equals it.",
    "unused": "These may be folded into the graph. If the model does not use them, --ignore them.",
}


class Recognition:
    """How ``model`` was made from the checkpoint ``source``. It reads both whole."""

    def __init__(self, source: Values, model: Values, matching: Matching) -> None:
        self._source, self._model = source, model
        self._graph = model_of(model.snapshot)
        self._evidence = Evidence(self._graph, model.tensors)
        self._choices = Choices(matching, source, model)
        self._uses = Counter(name for node in self._graph.graph.node for name in node.input)
        self._plain: set[str] = set()
        self._bearers = grouped(self._digests(locating.keys_below(source, matching.root)))
        self._equals = {
            key: self._bearers.get(value_digest(model.read(key)), [])
            for key, tensor in model.tensors.items()
            if not (holds_indices(tensor) or tensor.holds_objects)
        }
        homes = Counter(
            home
            for found in self._equals.values()
            for home in dict.fromkeys(locating.container(key) for key, _ in found)
        )
        self._home = max(homes, key=homes.__getitem__, default="")
        self._own = {
            key: key.rpartition("/")[2]
            for key in locating.keys_below(source, matching.root)
            if locating.container(key) == self._home
        }
        self._found: dict[str, list[tuple[str, bool]]] = {}
        self.report = self._report()

    def snapshot(self) -> Snapshot:
        self.report.check()
        source, model = self._source, self._model.snapshot
        rest = self._unfound()
        fixed = [key for key in rest if self._is_fixed(key)]
        record = TemplateRecord(
            weights={
                ours: [self._own[key] for key, _ in found] for ours, found in self._found.items()
            },
            transposed=[ours for ours, found in self._found.items() if found[0][1]],
            fixed={self._own[key]: value_digest(source.read(key)) for key in fixed},
            unread=[self._own[key] for key in rest if key not in fixed],
        )
        write_record(self._graph, record)
        graph = snapshot_of(self._graph, model.origin, model.tensors).graph
        return model.changed(graph=graph, match=self.report)

    def _digests(self, keys: list[str]) -> Iterator[tuple[str, tuple[str, bool]]]:
        """Each value's, and its transpose's, with its key and which of the two it is."""
        for key in keys:
            tensor = self._source.tensors[key]
            if tensor.holds_objects or locating.purpose(key, tensor) == "optimizer":
                continue
            values = self._source.read(key)
            if not values.size or (values == values.flat[0]).all():
                self._plain.add(key)
            yield value_digest(values), (key, False)
            if values.ndim == 2:
                yield value_digest(values.T), (key, True)

    def _report(self) -> MatchReport:
        source, model = self._source, self._model
        rows = [self._variable(key) for key in model.tensors]
        is_murky = self._evidence.embeds_arrays or any(
            row.status != "matched" and row.key not in self._evidence.constants for row in rows
        )
        doubted = self._maybe_folded(is_murky)
        spare = [
            Unused(key, source.spec(key), "weight" if key in doubted else "ignored")
            for key in self._unfound()
        ]
        unused = [item for item in spare if item.purpose == "weight"]
        problems, kinds = faults(rows, unused)
        if not (problems or self._found):
            problems = ["None of its values is an initializer of the model."]
        return MatchReport(
            source=source.snapshot.origin,
            template=model.snapshot.origin,
            template_digest=model.snapshot.digest,
            rule="their values",
            root=self._home,
            step=None,
            variables=tuple(rows),
            unused=tuple(unused),
            leftovers=tuple(item for item in spare if item.purpose != "weight"),
            problems=tuple(problems),
            remedy=" ".join(text for kind, text in _REMEDIES.items() if kind in kinds),
            warnings=tuple(self._choices.idle()),
        )

    def _variable(self, key: str) -> Pairing:
        status, found, note = self._verdict(key)
        if found:
            self._found[key], note = found, "transposed" if found[0][1] else ""
        return Pairing(
            key, key, self._model.spec(key), status, found[0][0] if found else None, note
        )

    def _verdict(self, ours: str) -> tuple[Status, list[tuple[str, bool]], str]:
        if ours in self._choices.kept:
            return "kept", [], "as asked"
        found = [item for item in self._equals.get(ours, ()) if item[0] in self._own]
        if (mapped := self._choices.mapped.get(ours)) is not None:
            found = [item for item in found if item[0] == mapped]
            if not found:
                return "different", [], f"{mapped!r} does not equal it"
        if not found:
            is_constant = ours in self._evidence.constants or ours not in self._equals
            return ("kept", [], "constant") if is_constant else ("missing", [], _FOLDED)
        named = [key for key, turned in found if not turned and self._is_named(ours, key)]
        meant = [item for item in found if self._are_tied(item[0], (named or found[0])[0])]
        if named:
            meant = [item for item in meant if not item[1]]
        elif len(meant) < len(found):
            return "ambiguous", [], f"it equals each of {', '.join(dict(found))}"
        if len({turned for _, turned in meant}) > 1 and self._source.tensors[meant[0][0]].rows > 1:
            return "ambiguous", [], f"{meant[0][0]} equals its own transpose"
        # Exporters merge equal initializers, and constants are often all ones or all zeros.
        if meant[0][0] in self._plain and mapped is None and not (named and self._uses[ours] < 2):
            return "ambiguous", [], f"its values are all alike, so it need not be {meant[0][0]}"
        return "matched", meant, ""

    def _is_named(self, ours: str, key: str) -> bool:
        mine, theirs = (f".{locating.unwrapped(name)}" for name in (ours, self._own[key]))
        return mine == theirs

    def _are_tied(self, key: str, other: str) -> bool:
        return self._source.tensors[key] is self._source.tensors[other]

    def _unfound(self) -> list[str]:
        found = {key for items in self._found.values() for key, _ in items}
        return [key for key in self._own if key not in found]

    def _is_fixed(self, key: str) -> bool:
        """The graph may hold it in any form, so later checkpoints must not change it."""
        tensor = self._source.tensors[key]
        is_read = locating.purpose(key, tensor) == "weight" or self._own[key] in self._model.tensors
        return holds_indices(tensor) and is_read and key not in self._choices.ignored

    def _maybe_folded(self, is_murky: bool) -> set[str]:
        """The model does not use the other weights that it lacks.

        Optimizers drop ones and zeros without a trace, but not the matrix that a bias goes with.
        """
        tensors, evidence = self._source.tensors, self._evidence
        lacking = {
            key
            for key in self._unfound()
            if key not in self._choices.ignored
            and not holds_indices(tensors[key])
            and locating.purpose(key, tensors[key]) == "weight"
        }
        merged = {key for found in self._equals.values() for key, _ in found} - self._plain
        traced = {k for k in lacking if is_murky or k in merged or self._own[k] in evidence.folded}
        intact = set() if evidence.is_optimized else evidence.state
        slight = {
            key
            for key in lacking
            if key in self._plain
            or (math.prod(tensors[key].shape) <= _FEW and self._own[key] not in intact)
        }
        matrices = (key for key in lacking - slight if key.endswith(".weight"))
        idle = {f"{key.removesuffix('weight')}bias" for key in matrices}
        return traced | (slight - idle)
