"""Build, check, and build again with fewer configs, until the model agrees with the saved one."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from savedflow.frameworks import keras_internals, loading
from savedflow.frameworks.keras_internals import is_builtin
from savedflow.frameworks.keras_loading.building import Lessons, ModelBuilder, StartOverError
from savedflow.frameworks.keras_loading.catalog import Catalog
from savedflow.frameworks.keras_loading.checking import Arguments, Checker, find_reference
from savedflow.frameworks.keras_loading.layouts import ModelLayout
from savedflow.frameworks.keras_loading.names import Names
from savedflow.frameworks.keras_loading.operations import OPERATION_CLASSES
from savedflow.frameworks.keras_loading.samples import Sampler
from savedflow.frameworks.keras_loading.saved import RevivalError, SavedLayer
from savedflow.frameworks.keras_loading.stand_ins import KERAS2_MASKING
from savedflow.frameworks.keras_loading.traced_layers import TracedLayer
from savedflow.frameworks.keras_loading.traces import Keras2Trace
from savedflow.frameworks.keras_loading.training import Training
from savedflow.frameworks.keras_loading.vocabularies import some_tokens
from savedflow.frameworks.keras_loading.weights import Weights, all_layers
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.options import RestoreOptions
from savedflow.serializer.snapshot import FetchedModel

_PLAIN_MODELS = ("Functional", "Model", "Sequential")


@dataclass
class KerasRevival:
    """``samples`` are arguments that the model takes. ``notes`` say what it has lost."""

    origin: str
    model: Any
    samples: list[Arguments]
    notes: list[str] = field(default_factory=list)

    @property
    def fallbacks(self) -> list[str]:
        """The layers that use their traces, each with the reason."""
        sources = [x.source for x in all_layers(self.model) if isinstance(x, TracedLayer)]
        return [f"{source.saved}: {source.reason}" for source in sources]

    def warn(self) -> None:
        if fallbacks := self.fallbacks:
            warnings.warn(
                f"These layers of {self.origin} fell back to their saved traces. They predict and "
                "train, but cannot be edited:" + "".join(f"\n  {line}" for line in fallbacks),
                stacklevel=3,
            )
        for note in self.notes:
            warnings.warn(f"{self.origin}: {note}", stacklevel=3)


def revive(
    fetched: FetchedModel, catalog: Catalog, options: RestoreOptions, *, for_file: bool = False
) -> KerasRevival:
    layout = ModelLayout(catalog, loading.restore(fetched, options), fetched.tensors)
    root, names = layout.layer(0), Names(options.custom_objects)
    attempts = _Attempts(root, names, Lessons(explicit_masks=for_file))
    try:
        model, weights = attempts.first_that_agrees()
    except RevivalError as error:
        raise UnsupportedError(
            f"{fetched.origin} cannot be revived as a Keras 3 model: {error}. Pass the classes of "
            'its layers in `custom_objects`, or load it with runtime="tensorflow" or "numpy".'
        ) from error
    training = Training(root, layout, weights, names)
    training.restore(model)
    for layer in all_layers(model):
        keras_internals.added_losses(layer).clear()
    samples = [sample for sample, _ in attempts.checker.samples]
    revival = KerasRevival(fetched.origin, model, samples, weights.notes + training.notes)
    if not samples and not isinstance(model, TracedLayer):
        revival.notes.append(
            "The model could not be compared with its saved signature, which is custom or refused "
            "every sample input. Compare their outputs on your own data."
        )
    return revival


class _Attempts:
    def __init__(self, root: SavedLayer, names: Names, first: Lessons) -> None:
        self._root, self._names, self._first = root, names, first
        self._reference = find_reference(root)
        self.checker = Checker(root, self._reference, Sampler(some_tokens(root)))

    def first_that_agrees(self) -> tuple[Any, Weights]:
        problem = None
        for choices in self._alternatives():
            model, weights, problem = self._reconcile(choices)
            if problem is None:
                return model, weights
        problem = f"compared with its saved signature on sample inputs, it {problem}"
        is_custom = self._root.class_name not in _PLAIN_MODELS or not is_builtin(type(model))
        if is_custom and self._root.trace and not isinstance(model, TracedLayer):
            choices.distrusted[self._root] = problem
            model, weights, remaining = self._reconcile(choices)
            if remaining is None:
                return model, weights
        raise RevivalError(problem)

    def _alternatives(self) -> list[Lessons]:
        """Keras 2 leaves some things to be guessed, and only the whole model can tell."""
        layers = list(self._root.descendants())
        alternatives = [self._first]
        if any(isinstance(x.trace, Keras2Trace) and x.trace.takes_masks for x in layers):
            alternatives.insert(0, replace(self._first, distrusted={}, guess_masks=True))
        kinds = {layer.class_name for layer in layers if layer.keras2}
        if kinds & {"MultiHeadAttention", *KERAS2_MASKING}:
            alternatives += [replace(c, distrusted={}, keras2_masks=True) for c in alternatives]
        if kinds & OPERATION_CLASSES:
            alternatives += [
                replace(c, distrusted={}, prefer_keras_ops=False) for c in alternatives
            ]
        return alternatives

    def _reconcile(self, choices: Lessons) -> tuple[Any, Weights, str | None]:
        """Each round distrusts another layer, or is the last."""
        while True:
            builder = ModelBuilder(self._root, self._names, choices)
            try:
                model = builder.build(self._reference.specs if self._reference else None)
            except StartOverError:
                continue
            weights = Weights(builder, self._names)
            suspects = weights.attach(model)
            if not suspects:
                verdict = self.checker.check(model, builder.revived)
                # Keras 2 lost masks between the traces within a model, unlike in its signature.
                suspects = {
                    saved: reason
                    for saved, reason in verdict.suspects.items()
                    if verdict.problem or saved not in builder.wired
                }
                if not suspects:
                    return model, weights, verdict.problem
            choices.distrusted |= suspects
