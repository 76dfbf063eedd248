"""The LoRA adapters of Keras layers, which follow their kernels wherever those are paired.

A ``.weights.h5`` or ``.keras`` file has each adapter merged into its kernel. Every other kind of
checkpoint has the two factors, and only one with a config has their scale.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Set
from typing import NamedTuple

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import some
from savedflow.serializer.formats.checkpoints.contents import ROUNDED, ROUNDED_LAYERS
from savedflow.serializer.formats.tensors.derived import DerivedTensor
from savedflow.serializer.match_report import Status
from savedflow.serializer.snapshot import ArrayTensor, Tensor
from savedflow.transforms.lora.arithmetic import FLOATS, plus_product
from savedflow.transforms.matching.architecture import all_layers, quantization
from savedflow.transforms.matching.keras_layers import KERNELS, KerasLayer, layers_of
from savedflow.transforms.matching.sides import Side

_NO_SCALE = "the checkpoint has a LoRA adapter of it, but does not record its lora_alpha"
_NO_ROOM = "it is quantized, so the checkpoint's LoRA adapter cannot be merged into it exactly"
_TRUSTED = (
    "The LoRA adapters are served with the template's lora_alpha, and nothing shows that training "
    "used the same. Record the model's answers (savedflow.record_answers) to confirm it."
)
REMEDIES = {
    _NO_SCALE: (
        "Save the model with model.save_weights(), which merges adapters, or use a template with "
        "the same rank and lora_alpha. Or record its answers (savedflow.record_answers): savedflow "
        "then tries the likeliest lora_alpha, and accepts it if the answers agree."
    ),
    _NO_ROOM: (
        "Use a template with the same rank and lora_alpha, or one from `savedflow export` with a "
        "higher rank. Or save the model with model.save_weights(), which quantizes it anew."
    ),
}


class KerasAdapter(NamedTuple):
    """The layer computes with ``kernel + alpha / rank * a @ b``."""

    a: str
    b: str
    rank: int
    alpha: float | None

    @property
    def scale(self) -> float | None:
        return None if self.alpha is None else self.alpha / self.rank


class Adapted(NamedTuple):
    """For one of the template's keys: the checkpoint's, and the value if that is computed."""

    status: Status
    source: str | None
    note: str = ""
    value: Tensor | None = None


def adapters_of(side: Side) -> dict[str, KerasAdapter]:
    """By their kernels' keys. Factors that a ``.weights.h5`` holds are a custom layer's weights."""
    entries = side.key_table.variables if side.key_table else ()
    stored = {entry.key for entry in entries if entry.weights_keys}
    found = (item for layer in dict.fromkeys(layers_of(side).values()) for item in _of(side, layer))
    return {kernel: adapter for kernel, adapter in found if adapter.a not in stored}


def factor_keys(side: Side) -> set[str]:
    return {key for adapter in adapters_of(side).values() for key in (adapter.a, adapter.b)}


def _of(side: Side, layer: KerasLayer) -> Iterator[tuple[str, KerasAdapter]]:
    for name in KERNELS:
        kernel, a, b = (layer.keys.get(n) for n in (name, f"lora_{name}_a", f"lora_{name}_b"))
        if kernel and a and b:
            base, left, right = (side.tensors[key] for key in (kernel, a, b))
            fits = base.dtype not in FLOATS or base.shape == left.shape[:-1] + right.shape[1:]
            if fits and len(right.shape) == 2 and left.shape[-1:] == right.shape[:1] != (0,):
                alpha = layer.config.get("lora_alpha", layer.config.get("lora_rank"))
                known = float(alpha) if isinstance(alpha, int | float) else None
                yield kernel, KerasAdapter(a, b, right.rows, known)


def _rounded_layers(source: Side) -> list[str]:
    """Those that a ``.keras`` file's config, or the callback, shows as quantized and adapted."""
    if (file := source.weights) is None:
        return []
    configs = [layer["config"] for layer in all_layers(file.config)] if file.members else []
    shown = [str(x["name"]) for x in configs if x.get("lora_rank") and quantization(x)]
    return shown or str(file.attributes.get("", {}).get(ROUNDED_LAYERS, "")).splitlines()


def factors_of_any_size(template: Side, kernels: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Stand-ins for the factors that must change size if the template takes these ``kernels``."""
    found: dict[str, Tensor] = {}
    for key, own in adapters_of(template).items():
        if key in kernels:
            old, new = template.tensors[key].shape, kernels[key].shape
            if old[:-1] != new[:-1]:
                found[own.a] = ArrayTensor(np.resize(template.read(own.a), (*new[:-1], own.rank)))
            if old[-1] != new[-1]:
                found[own.b] = ArrayTensor(np.resize(template.read(own.b), (own.rank, new[-1])))
    return found


class Adapters:
    """Attributes: ``ours`` and ``theirs`` are the keys of the factors on each side."""

    def __init__(self, source: Side, template: Side) -> None:
        self._source, self._template = source, template
        self._stored, self._own = adapters_of(source), adapters_of(template)
        self.theirs, self.ours = factor_keys(source), factor_keys(template)
        self.used: set[str] = set()
        self._trusts_alpha = self._may_be_rounded = False

    def warnings(self, *, has_answers: bool) -> Iterator[str]:
        """Of the kernels that have been followed."""
        if self._trusts_alpha and not has_answers:
            yield _TRUSTED
        if rounded := _rounded_layers(self._source):
            yield f"The quantized layers {some(rounded)} have LoRA adapters. {ROUNDED}"
        elif self._may_be_rounded:
            yield f"The quantized layers may have had LoRA adapters, as in the template. {ROUNDED}"

    def kernels(self, pairs: Mapping[str, str]) -> dict[str, str]:
        """The pairs with an adapter on either side."""
        return {
            k: theirs for k, theirs in pairs.items() if k in self._own or theirs in self._stored
        }

    def leave_out(self, kernel: str) -> None:
        self.used.update(self._stored[kernel][:2] if kernel in self._stored else ())

    def factor_pairs(self, pairs: Mapping[str, str]) -> dict[str, str]:
        """The checkpoint's factors, under the template's keys where it has them."""
        found: dict[str, str] = {}
        for key, theirs in pairs.items():
            if stored := self._stored.get(theirs):
                own = self._own.get(key)
                found |= zip(own[:2] if own else stored[:2], stored[:2], strict=True)
        return found

    def follow(
        self,
        key: str,
        paired: str,
        theirs: str,
        barred: Set[str],
        served: Callable[[str], str | None],
    ) -> dict[str, Adapted]:
        """What changes when the template's ``key`` takes ``theirs``: ``paired``, or its average.

        ``barred`` are the checkpoint's keys that are otherwise seen to. ``served`` gives the one to
        serve for a factor, which may be its moving average.
        """
        own, stored = self._own.get(key), self._stored.get(paired)
        is_float = self._source.tensors[theirs].dtype in FLOATS
        if stored is None or not barred.isdisjoint(stored[:2]):
            if own and theirs.split("/")[-2:] == ["vars", "0"] and not is_float:
                self._may_be_rounded = True
            return self._cleared(own, theirs)
        self.used.update(stored[:2])
        a, b = served(stored.a), served(stored.b)
        if a is None or b is None:
            return {key: Adapted("missing", None, "its LoRA adapter has no one moving average")}
        stored = stored._replace(a=a, b=b)
        if own and all(
            self._template.spec(x) == self._source.spec(y) for x, y in ((own.a, a), (own.b, b))
        ):
            is_unknown = stored.alpha is None or (own.alpha is None and not is_float)
            if is_unknown or stored.alpha == own.alpha:
                self._trusts_alpha |= is_unknown
                return {own.a: Adapted("matched", a), own.b: Adapted("matched", b)}
        likely = own.alpha if own and own.alpha not in (None, own.rank) else None
        scale = (likely or stored.rank) / stored.rank if stored.scale is None else stored.scale
        kernel = Adapted("matched", theirs)
        if stored.scale is None:
            kernel = Adapted("ambiguous", theirs, _NO_SCALE)
        if is_float:
            kernel = kernel._replace(note=kernel.note or "with its LoRA adapter merged")
            merged = kernel._replace(value=self._merged(theirs, stored, scale))
            return {key: merged, **self._cleared(own, theirs)}
        if own and own.scale and own.rank >= stored.rank:
            return {key: kernel, **self._widened(own, stored, scale / own.scale)}
        return {key: Adapted("different", theirs, _NO_ROOM), **self._cleared(own, theirs)}

    def _cleared(self, own: KerasAdapter | None, theirs: str) -> dict[str, Adapted]:
        """One zero factor is enough, and lets a revived model train the adapter anew."""
        if own is None:
            return {}
        b = self._template.tensors[own.b]
        zeros = ArrayTensor(np.zeros(b.shape, b.dtype.numpy))
        return {
            own.a: Adapted("kept", None, "the other LoRA factor is zero"),
            own.b: Adapted("matched", theirs, "zero, since the kernel has it all", zeros),
        }

    def _merged(self, key: str, adapter: KerasAdapter, scale: float) -> Tensor:
        kernel, a, b = (self._source.tensors[name] for name in (key, adapter.a, adapter.b))
        return plus_product(key, kernel, a, b, scale, kernel.dtype)

    def _widened(self, own: KerasAdapter, stored: KerasAdapter, scale: float) -> dict[str, Adapted]:
        found = {}
        for key, theirs, axis, factor in ((own.a, stored.a, -1, 1.0), (own.b, stored.b, 0, scale)):
            target, given = self._template.tensors[key], self._source.tensors[theirs]
            shape = list(given.shape)
            shape[axis] = own.rank
            if tuple(shape) != target.shape:
                found[key] = Adapted("different", theirs, "the checkpoint's has another size")
                continue
            pad = functools.partial(_padded, shape=target.shape, scale=factor)
            value = DerivedTensor(pad, {theirs: given}, target.dtype, target.shape)
            found[key] = Adapted("matched", theirs, "at the template's rank and scale", value)
        return found


def _padded(factor: Array, *, shape: tuple[int, ...], scale: float) -> Array:
    return np.pad(factor * scale, [(0, n - m) for n, m in zip(shape, factor.shape, strict=True)])
