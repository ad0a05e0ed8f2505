"""A device that is not there. Its tensors say `meta`, hold real values, and refuse what a GPU would."""

from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, CPU, aten = torch.device("meta"), torch.device("cpu"), torch.ops.aten
TAKE_CPU_TENSORS = {aten.copy_.default, aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default}


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        assert held.dtype != torch.float64, "an Apple GPU has no float64"
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        made = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, operation, _types, args=(), kwargs=None):
        args_here, options = tree_map_only(Elsewhere, lambda tensor: tensor.held, (args, dict(kwargs or {})))
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        strays = [tensor for tensor in tensors if not isinstance(tensor, Elsewhere) and tensor.ndim]
        target = options.pop("device", None)
        assert not strays or operation in TAKE_CPU_TENSORS, f"{operation} got tensors on two devices"
        if operation == aten._adaptive_avg_pool2d.default:
            assert not any(a % b for a, b in zip(args[0].shape[-2:], args[1], strict=True)), "an Apple GPU cannot"
        result = operation(*args_here, **options, **({"device": CPU} if target else {}))
        if target == CPU or (operation == aten.copy_.default and not isinstance(args[0], Elsewhere)):
            return result
        assert operation != aten.index.Tensor or isinstance(args[0], Elsewhere), "a CPU tensor indexed from the device"
        wrapped = tree_map_only(torch.Tensor, Elsewhere, result)
        return return_and_correct_aliasing(operation, args, kwargs or {}, wrapped)


class _Making(TorchDispatchMode):
    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if kwargs.get("device") == DEVICE and not any(isinstance(leaf, Elsewhere) for leaf in tree_leaves(args)):
            return Elsewhere(operation(*args, **kwargs | {"device": CPU}))
        return operation(*args, **kwargs)


class _Carrying(TorchFunctionMode):
    """What bypasses the dispatcher."""

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs, there = kwargs or {}, bool(args) and isinstance(args[0], Elsewhere)
        if function is torch.tensor and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": CPU}).to(DEVICE)
        if there and function is torch.Tensor.new_tensor:
            return Elsewhere(args[0].held.new_tensor(*args[1:]))
        if there and (function is torch.Tensor.tolist or (function is torch.Tensor.numpy and kwargs.get("force"))):
            return function(args[0].held, **kwargs)
        return function(*args, **kwargs)


@contextmanager
def stand_in():
    """It does not cover autocast, inference mode or a real device's kernels."""
    with (
        _Making(),
        _Carrying(),
        patch("torch.autocast", lambda *_, **__: nullcontext()),
        patch("torch.inference_mode", torch.no_grad),
        patch.dict("model.scorer.PIXELS_A_PASS", meta=192 * 32 * 32),
    ):
        yield DEVICE
