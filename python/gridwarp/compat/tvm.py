"""The grid_sample and affine_grid of TVM, whose grids are channel-first."""

from collections.abc import Sequence

from torch import Tensor

from .._ops import sampling
from ._checks import PADDINGS, check_choice, check_dims, check_grid, positive_ints

__all__ = ["affine_grid", "grid_sample"]


def grid_sample(
    data: Tensor,
    grid: Tensor,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    """TVM's grid_sample, which gives (N, C, *points).

    Args:
        data: an image in `layout`.
        grid: (N, 2, H, W) or (N, 3, D, H, W), with x first.
        method: "nearest" or "bilinear", or in 2-D "bicubic".
        layout: "NCHW" or "NCDHW".
        padding_mode: "zeros", "border" or "reflection".
        align_corners: whether -1 and 1 are the centres of the outer pixels, not their outer edges.
    """
    check_choice("layout", layout, ("NCHW", "NCDHW"))
    check_dims(f"data in layout {layout}", data, [len(layout)])
    check_grid("grid", grid, data, component_dim=1)
    methods = ("nearest", "bilinear", "bicubic") if layout == "NCHW" else ("nearest", "bilinear")
    check_choice(f"method in layout {layout}", method, methods)
    check_choice("padding_mode", padding_mode, PADDINGS)
    return sampling.grid_sample(data, grid.movedim(1, -1), method, padding_mode, align_corners)


def affine_grid(
    data: Tensor, target_shape: Sequence[int] | Tensor, align_corners: bool = True
) -> Tensor:
    """TVM's affine_grid, which gives (N, 2, H, W) or (N, 3, D, H, W).

    Args:
        data: the matrices, (N, 2, 3) or (N, 3, 4).
        target_shape: (H, W) or (D, H, W).
        align_corners: whether -1 and 1 are the centres of the outer pixels, not their outer edges.
    """
    check_dims("data", data, [3])
    ranks = [3 if data.shape[1] == 3 else 2]
    size = [data.shape[0], 1, *positive_ints("target_shape", target_shape, ranks)]
    return sampling.affine_grid(data, size, align_corners).movedim(-1, 1)
