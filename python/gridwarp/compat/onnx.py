"""ONNX's GridSample (opsets 16, 20 and 22) and AffineGrid."""

from collections.abc import Sequence

from torch import Tensor

from .._ops import sampling
from ._checks import PADDINGS, check_choice, check_dims, check_grid, positive_ints

__all__ = ["affine_grid", "grid_sample"]


def grid_sample(
    X: Tensor,
    grid: Tensor,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    """ONNX's GridSample, which gives (N, C, *points).

    Args:
        X: (N, C, *spatial) with R = 1 to 3 spatial axes.
        grid: (N, *points, R), innermost axis first.
        align_corners: 1 if -1 and 1 are the centres of the outer pixels, and 0 for their edges.
        mode: "linear", "nearest" or "cubic", or opset 16's "bilinear" or "bicubic".
        padding_mode: "zeros", "border" or "reflection".
    """
    check_dims("X", X, (3, 4, 5))
    check_grid("grid", grid, X)
    check_choice("align_corners", align_corners, (0, 1))
    check_choice("mode", mode, ("linear", "nearest", "cubic", "bilinear", "bicubic"))
    check_choice("padding_mode", padding_mode, PADDINGS)
    return sampling.grid_sample(X, grid, mode, padding_mode, bool(align_corners))


def affine_grid(theta: Tensor, size: Sequence[int] | Tensor, align_corners: int = 0) -> Tensor:
    """ONNX's AffineGrid.

    Args:
        theta: (N, 2, 3) or (N, 3, 4).
        size: (N, C, H, W) or (N, C, D, H, W).
        align_corners: 1 if -1 and 1 are the centres of the outer pixels, and 0 for their edges.
    """
    check_choice("align_corners", align_corners, (0, 1))
    return sampling.affine_grid(theta, positive_ints("size", size, (4, 5)), bool(align_corners))
