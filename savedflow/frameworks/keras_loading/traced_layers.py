"""The layers and models that stand in for those whose class or config is of no use."""

import inspect
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_internals import mask_of
from savedflow.frameworks.keras_loading.saved import SavedLayer, legal_name
from savedflow.frameworks.keras_loading.traces import LayerTrace, symbolic


@dataclass(frozen=True)
class Source:
    """Keras and TensorFlow track what a layer's attributes hold, but not what this holds.

    Attributes:
        reason: Why the layer was not revived from its config.
        root: The loaded model. Its tables and assets last only as long as it does.
        guess_masks: Keras 2 did not save output masks. If set, an output keeps the mask of the
            input, or masks the places where integer inputs are 0.
    """

    saved: SavedLayer
    trace: LayerTrace
    reason: str
    root: Any
    guess_masks: bool


class TracedLayer(keras.layers.Layer):  # type: ignore[misc]
    """Runs a saved trace on its weights. It trains, but takes only the shapes that were traced."""

    def __init__(self, source: Source, layers: list[Any]) -> None:
        super().__init__(name=legal_name(source.saved.name), autocast=False)
        self.source = source
        self.inner_layers = layers
        self.resources = _resources(source.saved)
        self.supports_masking = True
        self.supports_jit = False
        self.built = True
        self._convert_input_args = False
        self._allow_non_tensor_positional_args = True
        self._call_signature = _signature(source.trace)
        keras_api = getattr(source.saved.node, "keras_api", None)
        if (regularizer := getattr(keras_api, "activity_regularizer_fn", None)) is not None:
            self.activity_regularizer = lambda output: regularizer(output)

    def call(self, *args: Any, training: bool | None = None, **kwargs: Any) -> Any:
        outputs, masks, losses = self.source.trace.run(args, kwargs, bool(training))
        flat = tf.nest.flatten(outputs)
        if masks is None:
            masks = [self._guess_mask(args, output) for output in flat]
        for output, mask in zip(flat, masks, strict=True):
            if mask is not None:
                keras_internals.set_mask(output, mask)
        for loss in losses:
            self.add_loss(loss)
        return outputs

    def _guess_mask(self, args: tuple[Any, ...], output: Any) -> Any:
        first = next(iter(tf.nest.flatten(args)), None)
        if not (self.source.guess_masks and isinstance(first, tf.Tensor) and tf.is_tensor(output)):
            return None
        mask = mask_of(first)
        if mask is None and first.dtype.is_integer:
            mask = tf.not_equal(first, 0)
        fits = mask is not None and output.shape[:-1].is_compatible_with(mask.shape)
        return mask if fits else None

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """``call`` has set the masks already."""

    def compute_output_spec(self, *args: Any, training: bool | None = None, **kwargs: Any) -> Any:
        return symbolic(self.source.trace.output_specs(args, kwargs))

    def compute_output_shape(self, input_shape: Any) -> Any:
        """For wrappers, such as ``TimeDistributed``."""
        (specs, *_), _ = next(self.source.trace.examples())
        inputs = keras.KerasTensor(input_shape, specs.dtype.name)
        return tf.nest.map_structure(lambda output: output.shape, self.compute_output_spec(inputs))

    def build(self, input_shape: Any = None) -> None:
        """Its weights are the saved ones."""

    def _lock_state(self) -> None:
        """Its weights are attached last, when it is known which of them other layers share."""

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(
            f"The layer {self.source.saved} runs from a trace, which a config cannot hold. Save "
            "the model with savedflow.save, or load it with the class in `custom_objects`."
        )


class TracedModel(TracedLayer, keras.Model):  # type: ignore[misc]
    """A whole model that runs from its trace."""


def _resources(saved: SavedLayer) -> list[Any]:
    """What the trace may capture besides weights, which a later save has to find."""
    kinds = tf.saved_model.experimental.TrackableResource, tf.saved_model.Asset
    found = tf.train.TrackableView(saved.node).descendants()
    return [item for item in found if isinstance(item, kinds)]


def _signature(trace: LayerTrace) -> inspect.Signature:
    """Keras refuses tensors beside plain values within one parameter, so each gets its own."""
    examples = list(trace.examples())
    positional = [f"input_{index}" for index in range(max(len(args) for args, _ in examples))]
    keywords = dict.fromkeys([*(name for _, kwargs in examples for name in kwargs), "training"])
    kind = inspect.Parameter
    named = [kind(n, kind.POSITIONAL_OR_KEYWORD, default=None) for n in [*positional, *keywords]]
    return inspect.Signature([*named, kind("others", kind.VAR_KEYWORD)])
