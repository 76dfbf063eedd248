"""The steps that make a snapshot, from a live model or from storage."""

from typing import Any

from savedflow.serializer.arguments import checking_options
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot


@checking_options
def trace_functions(
    model: Any,
    *,
    signatures: Any = None,
    include_optimizer: bool = True,
    save_traces: bool = True,
    options: Any = None,
    examples: Any = None,
) -> Snapshot:
    """Trace the model and capture its values, so that training may go on."""
    from savedflow.engine.objects import saving as objects
    from savedflow.frameworks import saving as frameworks

    chosen = TraceOptions(signatures, include_optimizer, save_traces, options, examples)
    if frameworks.is_torch(model):
        return frameworks.torch_snapshot(model, chosen)
    if examples is not None:
        raise InvalidArgumentError(
            f"`examples` are for a PyTorch module, and this is a {type(model).__name__}. Give the "
            "module itself. Other models take `signatures`."
        )
    if frameworks.is_savable(model):
        return frameworks.snapshot(model, chosen)
    if objects.is_savable(model):
        return objects.snapshot(model, chosen)
    raise InvalidArgumentError(
        f"savedflow cannot save a {type(model).__name__}. Give a savedflow.Module, a tf.Module, "
        "a Keras model or a torch.nn.Module, or register a saver for the class. For a stored "
        "model, use `convert`."
    )
