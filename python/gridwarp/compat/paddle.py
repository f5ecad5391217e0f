"""paddle.nn.functional's grid_sample and affine_grid, which align corners by default."""

from collections.abc import Sequence

from torch import Tensor

from .._ops import sampling
from ._checks import PADDINGS, check_choice, check_dims, check_grid, positive_ints

__all__ = ["affine_grid", "grid_sample"]


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Paddle's grid_sample, which gives (N, C, *points).

    Args:
        x: (N, C, H, W) or (N, C, D, H, W).
        grid: (N, *points, R) for R spatial axes, innermost axis first.
        mode: "bilinear" or "nearest".
        padding_mode: "zeros", "border" or "reflection".
        align_corners: whether -1 and 1 are the centres of the outer pixels, not their outer edges.
        name: labels a node of Paddle's graphs, and has no effect here.
    """
    check_dims("x", x, (4, 5))
    check_grid("grid", grid, x)
    check_choice("mode", mode, ("bilinear", "nearest"))
    check_choice("padding_mode", padding_mode, PADDINGS)
    return sampling.grid_sample(x, grid, mode, padding_mode, align_corners)


def affine_grid(
    theta: Tensor,
    out_shape: Sequence[int] | Tensor,
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Paddle's affine_grid.

    Args:
        theta: (N, 2, 3) or (N, 3, 4).
        out_shape: (N, C, H, W) or (N, C, D, H, W).
        align_corners: whether -1 and 1 are the centres of the outer pixels, not their outer edges.
        name: labels a node of Paddle's graphs, and has no effect here.
    """
    return sampling.affine_grid(theta, positive_ints("out_shape", out_shape, (4, 5)), align_corners)
