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
    """`X` is (N, C, *spatial) and `grid` is (N, *points, R), innermost axis first."""
    check_dims("X", X, (3, 4, 5))
    check_grid("grid", grid, X)
    check_choice("align_corners", align_corners, (0, 1))
    check_choice("mode", mode, ("linear", "nearest", "cubic", "bilinear", "bicubic"))
    check_choice("padding_mode", padding_mode, PADDINGS)
    return sampling.grid_sample(X, grid, mode, padding_mode, bool(align_corners))


def affine_grid(theta: Tensor, size: Sequence[int] | Tensor, align_corners: int = 0) -> Tensor:
    """`size` is (N, C, H, W) or (N, C, D, H, W)."""
    check_choice("align_corners", align_corners, (0, 1))
    return sampling.affine_grid(theta, positive_ints("size", size, (4, 5)), bool(align_corners))
