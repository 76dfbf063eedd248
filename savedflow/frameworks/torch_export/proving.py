"""The proof of a template: with other weights, and other batch sizes, it answers as PyTorch."""

from typing import Any

import torch

from savedflow.frameworks.onnx_running import OnnxSignature
from savedflow.frameworks.torch_export.calls import Examples, Served
from savedflow.frameworks.torch_export.naming import state_of
from savedflow.serializer.errors import InvalidArgumentError, TracingError
from savedflow.serializer.formats.onnx.templates import TemplateRecord
from savedflow.serializer.snapshot import ArrayTensor, Snapshot

_BATCH_SIZES = (3, 1)
_CHANGE = 0.2
_TOLERANCE = {torch.float16: 1e-2}  # of an output's range; otherwise:
_USUAL_TOLERANCE = 1e-3
_CAUSES = (
    "Likely causes: the module keeps something that it computed from its weights, is random or "
    "keeps state in eval(), or branches on the size of its input. PyTorch also fixes the length "
    "in nn.RNN, and in the shape of what an LSTM or a GRU gives: take it from the input's shape."
)


def prove(template: Snapshot, record: TemplateRecord, served: Served, examples: Examples) -> None:
    """Loads the other weights into ``served``, as a trainer loads a checkpoint."""
    model = served.model.train()
    state, generator = state_of(model), torch.Generator().manual_seed(0)
    others = {id(tensor): _changed(tensor, generator) for tensor in state.values()}
    model.load_state_dict({name: others[id(value)] for name, value in state.items()}, strict=False)
    model.eval()
    filled = {
        key: ArrayTensor(others[id(state[names[0]])].numpy())
        for key, names in record.weights.items()
    }
    run = OnnxSignature(template.changed(tensors={**template.tensors, **filled}))
    for batch in examples.batches:
        for size in _BATCH_SIZES:
            if fault := _compare(run, served, examples.resized(batch, size)):
                raise TracingError(
                    f"With other weights and a batch of {size}, the export of {template.origin} "
                    f"cannot be shown to answer as PyTorch does. {fault}\n{_CAUSES}"
                )


def _compare(run: OnnxSignature, served: Served, inputs: dict[str, Any]) -> str | None:
    try:
        found = run(**{name: tensor.numpy() for name, tensor in inputs.items()})
    except InvalidArgumentError as error:
        return str(error)
    for name, tensor in served.answers([tensor.clone() for tensor in inputs.values()]).items():
        if fault := _fault(torch.tensor(found[name]), tensor):
            return f"Its output {name!r} {fault}"
    return None


def _changed(tensor: Any, generator: Any) -> Any:
    """Signs stay, so a variance is still one. Zeros change too, since they hide what they scale."""
    if not tensor.is_floating_point():
        return tensor.detach().clone()
    noise = _CHANGE * torch.rand(tensor.shape, generator=generator)
    return torch.where(tensor == 0, noise / 4, tensor * (1 - noise)).to(tensor.dtype)


def _fault(found: Any, expected: Any) -> str | None:
    if expected.isnan().any():
        return "holds NaN in PyTorch."
    finite = expected[expected.isfinite()]
    share = _TOLERANCE.get(expected.dtype, _USUAL_TOLERANCE) if expected.is_floating_point() else 0
    spread = float(finite.std(correction=0)) if share and finite.numel() else 0
    try:
        torch.testing.assert_close(found, expected, rtol=share, atol=share * spread)
    except AssertionError as error:
        return f"differs: {' '.join(str(error).split())}"
    return None
