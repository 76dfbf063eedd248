"""Compare a revived model with its saved signature, and its layers with their traces."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from savedflow.frameworks.keras_loading.building import reason_of
from savedflow.frameworks.keras_loading.samples import REFUSALS, Sampler
from savedflow.frameworks.keras_loading.saved import Json, SavedLayer
from savedflow.frameworks.keras_loading.topology import output_names
from savedflow.frameworks.keras_loading.traced_layers import TracedLayer
from savedflow.frameworks.keras_loading.traces import Args, fresh, plain, run_concrete
from savedflow.frameworks.keras_loading.weights import all_layers
from savedflow.frameworks.keras_saving.anatomy import dense, numbered
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE

_TOLERANCE = 5e-4
_HALF_TOLERANCE = 4e-2
_TIES = 1e-3  # the share of labels that rounding may flip, in a large output
_REPEATS = 6  # calls that it takes to call a function deterministic

Arguments = tuple[Args, Json]


@contextlib.contextmanager
def unchanged(variables: list[Any]) -> Iterator[None]:
    values = [variable.read_value() for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)


def tolerance_for(layer: Any) -> float:
    is_half = any(inner.compute_dtype in ("float16", "bfloat16") for inner in all_layers(layer))
    return _HALF_TOLERANCE if is_half else _TOLERANCE


def difference(got: Any, want: Any, tolerance: float, values: bool = True) -> str | None:
    """How two tensors differ, if by more than rounding."""
    got, want = np.asarray(dense(got)), np.asarray(dense(want))
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"gives {got.dtype}{got.shape} for {want.dtype}{want.shape}"
    if not values or not want.size:
        return None
    if want.dtype.kind in "biuOS":
        share = float(np.mean(got != want))
        return f"differs in {share:.0%} of its values" if share > _TIES else None
    wide = complex if want.dtype.kind == "c" else float
    got, want = got.astype(wide), want.astype(wide)
    finite = np.isfinite(want)
    scale = np.median(np.abs(want[finite])) if finite.any() else 0.0
    spread = np.abs(want[finite]).max(initial=0.0)
    floor = max(tolerance * scale, tolerance * spread / 10, 1e-6)
    close = np.isclose(got, want, rtol=tolerance, atol=floor, equal_nan=True)
    return (
        None if close.all() else f"differs by up to {np.abs(got[~close] - want[~close]).max():.3g}"
    )


def _flat(outputs: Any) -> list[Any]:
    return [item for item in tf.nest.flatten(outputs) if item is not None]


def disagreement(
    got: list[Any], want: list[Any], again: Callable[[], list[Any]], tolerance: float
) -> str | None:
    """The first difference. Outputs that vary from call to call only need the right shape."""
    if len(got) != len(want):
        return f"gives {len(got)} outputs for {len(want)}"
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if found := difference(ours, theirs, tolerance):
            is_random = any(difference(again()[index], theirs, tolerance) for _ in range(_REPEATS))
            if not is_random or difference(ours, theirs, tolerance, values=False):
                return found if len(got) == 1 else f"{found} in output {index}"
    return None


@dataclass(frozen=True)
class SavedCall:
    """The saved function that computes the whole model. ``specs`` are the model's arguments."""

    specs: Arguments
    run: Callable[[Arguments], Any]


def find_reference(saved: SavedLayer) -> SavedCall | None:
    """What the default signature calls. One that the user wrote may compute anything."""
    function = getattr(saved.node, "_default_save_signature" if saved.keras2 else "serve", None)
    for trace in getattr(function, "concrete_functions", [function] if function else []):
        args, kwargs = plain(trace.structured_input_signature)
        specs = tuple(args), {k: v for k, v in kwargs.items() if k != "training"}
        return SavedCall(specs, functools.partial(run_concrete, trace))
    if (whole := saved.trace) is not None:
        return SavedCall(next(whole.examples()), lambda sample: whole.run(*sample, False).outputs)
    return _default_signature(saved)


def _default_signature(saved: SavedLayer) -> SavedCall | None:
    """Without traces, Keras 2 leaves only the signature, keyed by the names of the layers."""
    signature = saved.node.signatures.get(DEFAULT_SIGNATURE)
    if signature is None or not saved.keras2:
        return None
    by_name = signature.structured_input_signature[1]
    known = {layer.name for layer in saved.layers} | {"output_1"}
    if known.isdisjoint(signature.structured_outputs):
        return None
    match saved.config.get("input_layers"):
        case dict(inputs):
            keys: Any = {key: reference[0] for key, reference in inputs.items()}
        case [_, _, *_] as inputs if isinstance(inputs[0], list):
            keys = [reference[0] for reference in inputs]
        case _:
            keys = next(iter(by_name), None)
    flat_keys = tf.nest.flatten(keys)
    if set(flat_keys) != set(by_name):
        return None
    return SavedCall(
        ((tf.nest.map_structure(by_name.get, keys),), {}),
        lambda sample: signature(**dict(zip(flat_keys, tf.nest.flatten(sample), strict=True))),
    )


@dataclass(frozen=True)
class Comparison:
    """``problem`` is how the whole model disagrees. ``suspects`` are layers that do, and how."""

    problem: str | None
    suspects: dict[SavedLayer, str]


class Checker:
    """Holds the samples and the saved model's answers, which serve every attempt."""

    def __init__(self, root: SavedLayer, reference: SavedCall | None, sampler: Sampler) -> None:
        self._root, self._reference, self._sampler = root, reference, sampler
        self._changing = root.changing_variables()
        self.samples = list(sampler.accepted(reference.specs, self._answer)) if reference else []

    def _answer(self, sample: Arguments) -> Any:
        assert self._reference is not None
        with unchanged(self._changing):
            return self._reference.run(sample)

    def check(self, model: Any, revived: dict[SavedLayer, Any]) -> Comparison:
        present = {id(layer) for layer in all_layers(model)} - {id(model)}
        watched = {
            saved: layer
            for saved, layer in revived.items()
            if saved.trace and id(layer) in present and not isinstance(layer, TracedLayer)
        }
        watch = _Watch(watched)
        problem = None
        for sample, want in self.samples:
            with watch.comparing(), unchanged(self._changing):
                problem = self._compare(model, sample, want) or problem
        for saved in reversed(watched):
            self._check_alone(saved, watched[saved], watch)
        return Comparison(problem, watch.suspects)

    def _compare(self, model: Any, sample: Arguments, want: Any) -> str | None:
        args, kwargs = fresh(sample)
        try:
            with unchanged(self._changing):
                got = model(*args, **kwargs, training=False)
        except Exception as error:  # the layers' own code ran
            return f"fails ({reason_of(error)})"
        order = _output_order(self._root, got, want)
        return disagreement(
            _flat(got), order(want), lambda: order(self._answer(sample)), tolerance_for(model)
        )

    def _check_alone(self, saved: SavedLayer, layer: Any, watch: "_Watch") -> None:
        """A layer within a traced one is never called by the model, but a user may call it."""
        trace = saved.trace
        assert trace is not None
        if saved in watch.called:
            return
        with watch.comparing(), unchanged(self._changing):
            accepted = self._sampler.accepted(
                next(trace.examples()), lambda s: trace.run(s[0], s[1], False)
            )
            for (args, kwargs), _ in accepted:
                with contextlib.suppress(Exception):  # the watch has noted it
                    layer(*args, **kwargs, training=False)


def _output_order(root: SavedLayer, got: Any, want: Any) -> Callable[[Any], list[Any]]:
    """Keras 2's signature flattens the outputs into a dict, with keys made from their names."""
    if not isinstance(want, dict) or (isinstance(got, dict) and got.keys() == want.keys()):
        return _flat
    names = numbered(output_names(root.config))
    if set(names) == set(want):
        keys = names
    else:  # output_1, output_2 and so on, or paths into a nested structure
        keys = sorted(want, key=lambda key: [part.zfill(9) for part in key.split("_")])
    return lambda outputs: [item for key in keys for item in _flat(outputs[key])]


class _Watch:
    """Compares layers with their traces as they are called, each on the inputs that it gets."""

    def __init__(self, layers: dict[SavedLayer, Any]) -> None:
        self._layers = layers
        self.called: set[SavedLayer] = set()
        self.suspects: dict[SavedLayer, str] = {}

    @contextlib.contextmanager
    def comparing(self) -> Iterator[None]:
        self._pending = set(self._layers)
        for saved, layer in self._layers.items():
            vars(layer)["call"] = functools.partial(self._call, saved, layer.call)
        try:
            yield
        finally:
            for layer in self._layers.values():
                vars(layer).pop("call", None)

    def _call(self, saved: SavedLayer, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if saved not in self._pending or not tf.executing_eagerly():
            return call(*args, **kwargs)
        self._pending.remove(saved)
        self.called.add(saved)
        changing = saved.changing_variables()
        before = [variable.read_value() for variable in changing]
        given, others = fresh((args, {k: v for k, v in kwargs.items() if k != "training"}))

        def traced() -> list[Any]:
            assert saved.trace is not None
            with unchanged(changing):
                for variable, value in zip(changing, before, strict=True):
                    variable.assign(value)
                training = bool(kwargs.get("training"))
                return _flat(saved.trace.run(given, others, training, exactly=True).outputs)

        try:
            outputs = call(*args, **kwargs)
        except Exception as error:
            self._suspect(saved, reason_of(error))
            raise
        with contextlib.suppress(*REFUSALS):  # no trace takes these arguments
            tolerance = tolerance_for(self._layers[saved])
            if found := disagreement(_flat(outputs), traced(), traced, tolerance):
                self._suspect(saved, f"revived from its config, it {found}")
        return outputs

    def _suspect(self, saved: SavedLayer, reason: str) -> None:
        if self.suspects.keys().isdisjoint(saved.descendants()):
            self.suspects[saved] = reason
