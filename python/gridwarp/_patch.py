"""Routes F.grid_sample and F.affine_grid to gridwarp."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Optional

import torch.nn.functional as F
from torch import Tensor

from . import _functional

Function = Callable[..., Tensor]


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


def _replace_in_modules(old: Function, new: Function) -> None:
    """Also reaches modules that imported the function by name, as torchvision does."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType) and module is not sys.modules[__name__]:
            # Going through the module's own __getattribute__ would load a lazy one.
            namespace = ModuleType.__getattribute__(module, "__dict__")
            for name, value in list(namespace.items()):
                if value is old:
                    namespace[name] = new


def patch() -> ExitStack:
    """Makes F.grid_sample and F.affine_grid call gridwarp, in the whole process.

    Called plainly, it stays on. In a `with` block it is undone at the end, as it is by calling
    `close()` on the result.
    """
    undo = ExitStack()
    pairs: list[tuple[Function, Function]] = [
        (F.grid_sample, grid_sample),
        (F.affine_grid, affine_grid),
    ]
    for stock, ours in pairs:
        if stock is not ours:
            _replace_in_modules(stock, ours)
            undo.callback(_replace_in_modules, ours, stock)
    return undo
