"""torchvision's warps and its blur of tensors, and its deformable convolution.

Each warp checks its arguments, builds a grid, and applies that. The patch runs the warp's own code
with other helpers for the last two steps: the first only describes the grid. The blur's two
steps are its padding and its convolution.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.utils.checkpoint import checkpoint

from _gridwarp.redirect import Function
from _gridwarp.targets import takes_small_calls

from ..._ops.convolution import deform_conv2d
from ..._ops.filtering import separable_filter
from . import (
    AUTOCAST,
    NO_GAIN,
    NOT_FINITE,
    OTHER_DEVICE,
    OTHER_FORM,
    REFUSALS,
    TRACED,
    attempt_with,
    is_observed,
    take_over,
    with_gradient_order,
)
from .aten import takes_device_of

# The helpers are private, and the same in all of these.
_KNOWN_VERSIONS = ("0.26.", "0.27.", "0.28.", "0.29.")
_FUNCTIONS = {
    "_geometry": ("affine_image", "rotate_image", "perspective_image", "elastic_image"),
    "_misc": ("gaussian_blur_image",),
    "_functional_tensor": ("affine", "rotate", "perspective", "elastic_transform", "gaussian_blur"),
}
_FLOATS = (torch.float32, torch.float64)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
# Below so many values, the original's fixed cost is the lower.
_LEAST_VALUES, _LEAST_TAPS = {"elastic": 1 << 14, "gaussian": 1 << 15}, 1 << 16


def _is_plain(*tensors: Any) -> bool:
    return (
        not is_observed()
        and all(isinstance(tensor, Tensor) for tensor in tensors)
        and not torch.overrides.has_torch_function(tensors)
    )


def _has_at_least(count: int, tensor: Any) -> bool:
    """To compare a symbolic size would constrain it."""
    size = tensor.numel() if isinstance(tensor, Tensor) else None
    return type(size) is type(count) is int and size >= count


class _Grid(NamedTuple):
    """A matrix or a flow, and the coordinates of the columns and rows that it applies to."""

    build: Callable[[], Tensor]  # what torchvision would have stored
    coords: Tensor
    xs: Tensor
    ys: Tensor


def _affine(helper: Function, theta: Tensor, w: int, h: int, ow: int, oh: int) -> _Grid:
    xs, ys = (torch.arange((1 - length) / 2, length / 2) for length in (ow, oh))
    matrix = theta / theta.new_tensor([[w / 2], [h / 2]])
    return _Grid(partial(helper, theta, w, h, ow, oh), matrix, xs, ys)


def _perspective(helper: Function, coeffs: list[float], ow: int, oh: int, **kind: Any) -> _Grid:
    xs, ys = (torch.arange(0.5, length) for length in (ow, oh))
    matrix = torch.tensor([*coeffs, 1.0], **kind).view(1, 3, 3)
    matrix /= matrix.new_tensor([[ow / 2], [oh / 2], [1]])
    return _Grid(partial(helper, coeffs, ow, oh, **kind), matrix, xs, ys)


class _Identity:
    """The grid to which an elastic transform adds its displacement."""

    def __init__(self, helper: Function, size: list[int], **kind: Any) -> None:
        self._build, self._size, self._kind = partial(helper, size, **kind), size, kind

    def to(self, device: torch.device) -> "_Identity":
        return self  # only images on the CPU get here

    def add_(self, displacement: Tensor) -> _Grid | Tensor:
        ys, xs = (torch.linspace((1 - n) / n, (n - 1) / n, n, **self._kind) for n in self._size)

        def build() -> Tensor:
            identity: Tensor = self._build()
            return identity.add_(displacement) if self._kind else identity + displacement

        fits = displacement.shape == (1, *self._size, 2) and displacement.dtype == xs.dtype
        return _Grid(build, displacement.permute(0, 3, 1, 2), xs, ys) if fits else build()

    __add__ = add_


def _fill_values(fill: Any, dtype: torch.dtype, is_nearest: bool) -> list[float] | None:
    """None for a fill that torchvision would turn into NaN, or wrap around."""
    if fill is None:
        return []
    given = fill if isinstance(fill, (list, tuple)) else [float(fill)]
    if not given or not all(isinstance(value, (int, float)) for value in given):
        return None
    if dtype.is_floating_point:
        return list(given) if all(abs(value) < 1e38 for value in given) else None
    least, most = (
        (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )
    # The fill passes through float32, which holds whole numbers up to here.
    if not all(max(least, -(2**24)) <= value <= min(most, 2**24) for value in given):
        return None
    return torch.tensor(given, dtype=torch.float32).round().tolist() if is_nearest else list(given)


def _warp(image: Tensor, grid: _Grid, mode: str, fill: Any, is_v2: bool) -> Tensor | None:
    dtype, is_nearest = image.dtype, mode == "nearest"
    # The older transforms take no videos, and truncate a blend of bools.
    is_known = dtype in _FLOATS + _INTEGERS or (dtype == torch.bool and (is_v2 or is_nearest))
    fits = image.dim() >= 3 and (is_v2 or image.dim() <= 4) and mode in ("nearest", "bilinear")
    if not (is_known and fits and _is_plain(grid.coords)):
        return None
    if (values := _fill_values(fill, dtype, is_nearest)) is None:
        return None
    images = image.reshape(-1, *image.shape[-3:])
    # In these cases torchvision's result is a view that leaves out the channel of its mask.
    spare_channel = bool(values) and dtype in _FLOATS and is_nearest != is_v2
    result = torch.ops.gridwarp._torchvision_warp(
        images.view(torch.uint8) if dtype == torch.bool else images,
        grid.coords, grid.xs, grid.ys, is_nearest, values, spare_channel,
    )  # fmt: skip
    if result is None:
        return None
    warped: Tensor = result.view(dtype) if dtype == torch.bool else result
    return warped.view(*image.shape[:-2], *result.shape[2:])


def _apply(helper: Function, image: Tensor, grid: Any, mode: str, fill: Any) -> Any:
    if not isinstance(grid, _Grid):
        return helper(image, grid, mode, fill)
    result = None
    with suppress(*REFUSALS):
        result = _warp(image, grid, mode, fill, is_v2=".v2." in helper.__module__)
    return helper(image, grid.build(), mode, fill) if result is None else result


class _Unpadded(NamedTuple):
    """The image that a blur would pad."""

    image: Tensor
    shape: torch.Size  # the older blur reads its channels


def _pad(helper: Function, image: Tensor, padding: list[int], mode: str) -> Any:
    fits = image.dim() == 4 and padding[0] < image.shape[3] and padding[2] < image.shape[2]
    if fits and image.dtype in _FLOATS and not image.requires_grad:
        return _Unpadded(image, image.shape)
    return helper(image, padding, mode=mode)


def _blur(helper: Function, padded: Any, kernel: Tensor, groups: int) -> Any:
    if not isinstance(padded, _Unpadded):
        return helper(padded, kernel, groups=groups)
    # The kernel is the product of two that each sum to 1.
    kernels = [kernel[0, 0].sum(axis, dtype=torch.float64) for axis in (1, 0)]
    return separable_filter(padded.image, [*kernels], "reflection", True)


_HELPERS: dict[str, Function] = {
    "_affine_grid": _affine,
    "_gen_affine_grid": _affine,
    "_perspective_grid": _perspective,
    "_create_identity_grid": _Identity,
    "_apply_grid_transform": _apply,
}
_BLUR_HELPERS: dict[str, Function] = {"torch_pad": _pad, "conv2d": _blur}


def _with_our_helpers(original: Function) -> Function:
    names = original.__globals__
    used = _HELPERS | (_BLUR_HELPERS if "blur" in original.__name__ else {})
    helpers = {name: partial(ours, names[name]) for name, ours in used.items() if name in names}
    fused = FunctionType(original.__code__, names | helpers, argdefs=original.__defaults__)
    first = original.__code__.co_varnames[0]
    least = 1 if takes_small_calls() else _LEAST_VALUES.get(original.__name__.split("_")[0], 1)

    def warp(*arguments: Any, **keywords: Any) -> Any:
        image: Any = arguments[0] if arguments else keywords.get(first)
        if is_compiling():
            return TRACED
        if not _has_at_least(least, image):
            return NO_GAIN
        if not _is_plain(image):
            return "no plain tensor"
        if not image.is_cpu:
            return OTHER_DEVICE
        # Either would lower torchvision's grid.
        if torch.is_autocast_enabled("cpu") or torch.get_default_dtype() not in _FLOATS:
            return "autocast, or a narrow default dtype"
        return fused(*arguments, **keywords)

    return warp


def _convolve(
    least_taps: int,
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    mask: Tensor | None = None,
) -> Tensor | str:
    if not _has_at_least(-(-least_taps // input.size(1)), offset):
        return NO_GAIN
    tensors = [tensor for tensor in (input, offset, weight, bias, mask) if tensor is not None]
    if not takes_device_of(input):
        return OTHER_DEVICE
    steps = stride, padding, dilation
    if input.dim() != 4 or any(not isinstance(step, int) and len(step) != 2 for step in steps):
        return OTHER_FORM
    if not _is_plain(*tensors):
        return "no plain tensor"
    if input.dtype not in _FLOATS or any(tensor.dtype != input.dtype for tensor in tensors):
        return OTHER_FORM
    if torch.is_autocast_enabled(input.device.type):  # which would lower our backward pass
        return AUTOCAST
    # We give zero at a NaN offset, which would hide that a model has diverged.
    if input.is_cpu and not offset.detach().sum().isfinite():
        return NOT_FINITE
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
        return deform_conv2d(input, offset, weight, bias, *steps, mask)
    # Like the original, it keeps only its arguments for the backward pass, and not the columns.
    *operands, mask = (
        None if tensor is None else with_gradient_order(tensor)
        for tensor in (input, offset, weight, bias, mask)
    )
    result: Tensor = checkpoint(
        deform_conv2d, *operands, *steps, mask, use_reentrant=False, preserve_rng_state=False
    )
    return result


def patch_transforms(module: ModuleType, undo: ExitStack) -> None:
    # The package may still be in the middle of its import, and so lack its `__version__`.
    if not import_module("torchvision.version").__version__.startswith(_KNOWN_VERSIONS):
        return
    for name in _FUNCTIONS[module.__name__.rpartition(".")[2]]:
        take_over(module, name, _with_our_helpers, undo)


def patch_convolution(module: ModuleType, undo: ExitStack) -> None:
    least_taps = 1 if takes_small_calls() else _LEAST_TAPS
    take_over(module, "deform_conv2d", attempt_with(_convolve, least_taps), undo)
