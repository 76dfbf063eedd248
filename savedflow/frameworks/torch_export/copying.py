"""A copy of a module to export and to fill with other weights, so that the live one is left be."""

import copy
from typing import Any

import torch

from savedflow.serializer.errors import TracingError


def inference_copy(module: Any) -> Any:
    """On the CPU, in inference mode, without the wrappers of ``compile`` and ``DataParallel``.

    Tensors that share memory still do. bfloat16 becomes float32, as onnxruntime's CPU lacks it.
    """
    module = _unwrapped(module)
    storages: dict[Any, Any] = {}
    views: dict[Any, Any] = {}
    copies: dict[int, Any] = {}
    for path, part in module.named_modules():
        if isinstance(part, torch.jit.ScriptModule):
            raise TracingError(
                f"{path or 'The model'} is TorchScript, which cannot be exported with its weights "
                "replaceable. Give the module from before torch.jit."
            )
        own = (*part.named_parameters(path, False), *part.named_buffers(path, False))
        for name, tensor in (*own, *vars(part).items()):
            if isinstance(tensor, torch.Tensor):
                _require_values(name, tensor)
                copies[id(tensor)] = _copied(tensor, storages, views)
    model = copy.deepcopy(module, copies)
    for part in list(model.modules()):
        for name, child in list(part.named_children()):
            if _unwrapped(child) is not child:
                setattr(part, name, _unwrapped(child))
    for tensor in views.values():
        if tensor.dtype == torch.bfloat16:
            tensor.data = tensor.data.float()
    return model.eval()


def _unwrapped(module: Any) -> Any:
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    compiled = dict(module.named_children()).get("_orig_mod")
    return module if compiled is None else _unwrapped(compiled)


def _require_values(name: str, tensor: Any) -> None:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_quantized
    if not is_plain or tensor.is_meta or tensor.layout != torch.strided:
        raise TracingError(
            f"{name} is a meta, lazy, sparse, quantized or sharded tensor. Export a module whose "
            "weights are plain tensors with values; call a lazy module once first."
        )


def _copied(tensor: Any, storages: dict[Any, Any], views: dict[Any, Any]) -> Any:
    storage = tensor.untyped_storage()
    memory = tensor.device, storage.data_ptr() or id(tensor)
    if memory not in storages:
        storages[memory] = torch.UntypedStorage(storage.nbytes(), device="cpu").copy_(storage)
    place = tensor.storage_offset(), tensor.shape, tensor.stride()
    view = memory, place, tensor.dtype, type(tensor)
    if view not in views:
        made = torch.empty(0, dtype=tensor.dtype, device="cpu").set_(storages[memory], *place)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        views[view] = torch.nn.Parameter(made, tensor.requires_grad) if is_parameter else made
    return views[view]
