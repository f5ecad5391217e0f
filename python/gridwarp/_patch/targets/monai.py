"""MONAI's separable_filtering, under its Gaussian smoothing and its elastic transforms."""

from contextlib import ExitStack
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from ..._ops.filtering import separable_filter
from . import (
    AUTOCAST,
    OTHER_DEVICE,
    OTHER_FORM,
    attempt_with,
    take_over,
)
from .aten import takes_device_of

_PADDINGS = {
    "zeros": "zeros",
    "constant": "zeros",
    "replicate": "border",
    "reflect": "reflection",
    "circular": "circular",
}


def _filter(x: Tensor, kernels: Any, mode: str = "zeros") -> Tensor | str:
    is_plain = type(x).__name__ in ("Tensor", "MetaTensor") and x.numel() > 0
    if not (is_plain and x.dtype in (torch.float32, torch.float64) and x.is_contiguous()):
        return OTHER_FORM
    if not takes_device_of(x):
        return OTHER_DEVICE
    if torch.is_autocast_enabled(x.device.type):
        return AUTOCAST
    # One channel can have the strides of channels-last, which its result would keep.
    if suggest_memory_format(x) != torch.contiguous_format:
        return OTHER_FORM
    kernels = [
        k.to(x) for k in ([kernels] * (x.dim() - 2) if torch.is_tensor(kernels) else kernels)
    ]
    # F.pad refuses to mirror or to wrap more than once.
    if mode in ("reflect", "circular") and any(
        len(kernel) // 2 >= length for kernel, length in zip(kernels, x.shape[2:], strict=True)
    ):
        return "a kernel longer than its axis"
    used = [None if kernel.shape == (1,) and kernel == 1 else kernel for kernel in kernels]
    # A convolution is faster at the gradient of a long kernel.
    if all(kernel is None for kernel in used) or any(kernel.requires_grad for kernel in kernels):
        return "kernels that need a gradient, or do nothing"
    return separable_filter(x, used, _PADDINGS[mode], True)


def patch(module: ModuleType, undo: ExitStack) -> None:
    take_over(module, "separable_filtering", attempt_with(_filter), undo)
