"""Routes the resampling of torch, SciPy and transformers to gridwarp."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, Optional

import torch
import torch.nn.functional as F
from torch import Tensor

from . import _functional, _resizing, _transformers
from ._arguments import Factors, Lengths
from ._onnx import stock_interpolate

Function = Callable[..., Any]


# Stand-ins with stock's signatures. Undoing a patch finds them by identity, so they are not the
# public functions, which a user may have imported by name.
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: Optional[bool] = None,
) -> Tensor:
    return _functional.grid_sample(input, grid, mode, padding_mode, align_corners)


def affine_grid(theta: Tensor, size: list[int], align_corners: Optional[bool] = None) -> Tensor:
    return _functional.affine_grid(theta, size, align_corners)


def _interpolate(
    input: Tensor,
    size: Lengths = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: Optional[bool] = None,
    recompute_scale_factor: Optional[bool] = None,
    antialias: bool = False,
) -> Tensor:
    options = (mode, align_corners, recompute_scale_factor, antialias)
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone condition)
        if _is_for_stock(input):
            return stock_interpolate(input, size, scale_factor, *options)
    return _resizing.interpolate(input, size, scale_factor, *options)


def _is_for_stock(input: Any) -> bool:
    return isinstance(input, Tensor) and (
        input.is_quantized or input.device.type not in ("cpu", "cuda", "meta")
    )


def _replace_in_modules(old: Function, new: Function) -> None:
    """Also reaches modules that imported the function by name, as torchvision does."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType) and module is not sys.modules[__name__]:
            # Going through the module's own __getattribute__ would load a lazy one.
            namespace = ModuleType.__getattribute__(module, "__dict__")
            for name, value in list(namespace.items()):
                if value is old:
                    namespace[name] = new


def _scipy_stand_in(stock: Function, ours: Function) -> Function:
    """Leaves to SciPy what compat.scipy does not take, and the arrays of other libraries."""
    import numpy as np

    def is_foreign(value: Any) -> bool:
        return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)

    @wraps(stock)
    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        if not any(map(is_foreign, (*arguments, *keywords.values()))):
            with suppress(NotImplementedError):
                return ours(*arguments, **keywords)
        return stock(*arguments, **keywords)

    return stand_in


@cache
def _scipy_stand_ins() -> list[Function]:
    """Made once, before SciPy is first patched."""
    ndimage, ours = import_module("scipy.ndimage"), import_module("gridwarp.compat.scipy")
    return [_scipy_stand_in(getattr(ndimage, name), getattr(ours, name)) for name in ours.__all__]


def patch(
    *, interpolate: bool = False, scipy: bool = False, transformers: bool = False
) -> ExitStack:
    """Makes F.grid_sample and F.affine_grid call gridwarp, in the whole process.

    With `interpolate`, so does F.interpolate. With `scipy`, so do the functions of scipy.ndimage
    that gridwarp.compat.scipy has. With `transformers`, so does the deformable attention of that
    library's models, whenever they are imported or built.

    Called plainly, it stays on. In a `with` block it is undone at the end, as it is by calling
    `close()` on the result.
    """
    undo = ExitStack()
    # What each name holds now, with its stand-in. The two are the same under an earlier patch.
    pairs: list[tuple[Function, Function]] = [
        (F.grid_sample, grid_sample),
        (F.affine_grid, affine_grid),
    ]
    if interpolate:
        pairs.append((F.interpolate, _interpolate))
    if scipy:
        ndimage = import_module("scipy.ndimage")
        pairs += [(getattr(ndimage, ours.__name__), ours) for ours in _scipy_stand_ins()]
    for stock, ours in pairs:
        if stock is not ours:
            _replace_in_modules(stock, ours)
            undo.callback(_replace_in_modules, ours, stock)
    if transformers:
        _transformers.patch_models(undo)
    return undo
