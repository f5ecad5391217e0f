"""What a patch runs in place of the functions of torch and SciPy. Each gets the original.

Stock's code is what calls a __torch_function__ handler, so such calls go there. A handler that
calls the function again comes back here. Stock also gets the calls that are saved as a program.
"""

import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any, Optional

import torch
from torch import Tensor
from torch.overrides import has_torch_function_unary, has_torch_function_variadic

from ._ops import resizing as _resizing
from ._ops import sampling as _functional
from ._ops.arguments import Factors, Lengths, checked_size
from ._ops.tracing import is_recording
from ._redirect import Function


def _stock_samples(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> bool:
    """Patched code may also rely on what only gridwarp does."""
    modes = {4: ("bilinear", "nearest", "bicubic"), 5: ("bilinear", "nearest")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's, about comparing sizes
        return bool(
            mode in modes.get(input.dim(), ())
            and padding_mode in ("zeros", "border", "reflection")
            and input.is_floating_point()
            and (input.dtype == grid.dtype or torch.is_autocast_enabled(input.device.type))
            and grid.dim() == input.dim()
            and grid.shape[0] == input.shape[0]
        )


def grid_sample(stock: Function) -> Function:
    def grid_sample(
        input: Tensor,
        grid: Tensor,
        mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: Optional[bool] = None,
    ) -> Any:
        if has_torch_function_variadic(input, grid):
            return stock(input, grid, mode, padding_mode, align_corners)
        if is_recording() and _stock_samples(input, grid, mode, padding_mode):
            return stock(input, grid, mode, padding_mode, bool(align_corners))
        return _functional.grid_sample(input, grid, mode, padding_mode, align_corners)

    return grid_sample


def affine_grid(stock: Function) -> Function:
    def affine_grid(theta: Tensor, size: list[int], align_corners: Optional[bool] = None) -> Any:
        if has_torch_function_unary(theta):
            return stock(theta, size, align_corners)
        if is_recording():
            return stock(theta, checked_size(size), bool(align_corners))
        return _functional.affine_grid(theta, size, align_corners)

    return affine_grid


def _has_no_kernels(input: Any) -> bool:
    return isinstance(input, Tensor) and (
        input.is_quantized or input.device.type not in ("cpu", "cuda", "meta")
    )


def interpolate(stock: Function) -> Function:
    def interpolate(
        input: Tensor,
        size: Lengths = None,
        scale_factor: Factors = None,
        mode: str = "nearest",
        align_corners: Optional[bool] = None,
        recompute_scale_factor: Optional[bool] = None,
        antialias: bool = False,
    ) -> Any:
        is_for_stock = has_torch_function_unary(input) or is_recording() or _has_no_kernels(input)
        return (stock if is_for_stock else _resizing.interpolate)(
            input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
        )

    return interpolate


def scipy_function(stock: Function) -> Function:
    """Leaves to SciPy what compat.scipy does not take, and the arrays of other libraries."""
    import numpy as np

    ours = getattr(import_module("gridwarp.compat.scipy"), stock.__name__)

    def is_foreign(value: Any) -> bool:
        return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)

    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        if not any(map(is_foreign, (*arguments, *keywords.values()))):
            with suppress(NotImplementedError):
                return ours(*arguments, **keywords)
        return stock(*arguments, **keywords)

    return stand_in
