"""NHWC sampling, and TensorFlow's nearest resize with its gradient."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._ops import primitives, resizing, sampling
from .._ops.arguments import Padding
from ._checks import check_dims, check_grid, positive_ints

__all__ = ["grid_sample", "resize_nearest_neighbor", "resize_nearest_neighbor_grad"]


def grid_sample(
    images: Tensor,
    coords: Tensor,
    mode: str = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """Samples images whose channels are last, and gives (N, h, w, C).

    Args:
        images: (N, H, W, C).
        coords: (N, h, w, 2), x first, from -1 to 1.
        mode, padding_mode, align_corners: as in gridwarp.grid_sample.
    """
    check_dims("images", images, [4])
    check_grid("coords", coords, images)
    return sampling.grid_sample(
        images.permute(0, 3, 1, 2), coords, mode, padding_mode, align_corners, channels_last=True
    ).permute(0, 2, 3, 1)


def _modes(align_corners: bool, half_pixel_centers: bool, legacy_floor: bool) -> tuple[str, str]:
    if align_corners and half_pixel_centers:
        raise ValueError("gridwarp: align_corners and half_pixel_centers cannot both be true")
    if align_corners:
        return "align_corners_float32", "floor" if legacy_floor else "round_prefer_ceil"
    return ("half_pixel", "round_prefer_ceil") if half_pixel_centers else ("asymmetric", "floor")


def resize_nearest_neighbor(
    images: Tensor,
    size: Sequence[int] | Tensor,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    legacy_floor: bool = False,
) -> Tensor:
    """TensorFlow's ResizeNearestNeighbor.

    Args:
        images: (N, H, W, C).
        size: the result's height and width.
        align_corners: keep the centres of the outer pixels in place.
        half_pixel_centers: keep their outer edges in place. It excludes `align_corners`.
        legacy_floor: with `align_corners`, round down, as TensorFlow did in 2015.
    """
    check_dims("images", images, [4])
    modes = _modes(align_corners, half_pixel_centers, legacy_floor)
    return resizing.resize(
        images.permute(0, 3, 1, 2), positive_ints("size", size, [2]), "nearest", *modes
    ).permute(0, 2, 3, 1)


def resize_nearest_neighbor_grad(
    grads: Tensor,
    size: Sequence[int] | Tensor,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    legacy_floor: bool = False,
) -> Tensor:
    """Adds each pixel of a resize's gradient into its source.

    Args:
        grads: (N, h, w, C).
        size: the height and width of the original image.
        align_corners, half_pixel_centers, legacy_floor: as in resize_nearest_neighbor.
    """
    check_dims("grads", grads, [4])
    modes = _modes(align_corners, half_pixel_centers, legacy_floor)
    result: Tensor = torch.ops.gridwarp._resize(
        grads.permute(0, 3, 1, 2),
        positive_ints("size", size, [2]),
        primitives.NEAREST_ADJOINTS[modes],
    )
    return result.permute(0, 2, 3, 1)
