"""The public functions. Each is scriptable, so its eager-only part sits under is_scripting()."""

from typing import Optional

import torch
from torch import Tensor

from . import _onnx, _tracing
from ._arguments import (
    Fill,
    Padding,
    check_flag,
    check_name,
    check_options,
    check_size,
    check_tensor,
    is_exporting_to_onnx,
    joined_padding,
    listed_fill,
)
from ._build import eager_grid_sample


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: Optional[bool] = None,
    pixel_coords: bool = False,
    indexing: str = "xy",
    fill: Fill = 0.0,
    cubic_coeff_a: float = -0.75,
    channels_last: bool = False,
) -> Tensor:
    """Samples `input` at the coordinates in `grid`, as F.grid_sample does.

    Args:
        input: (N, C, *spatial) with one to three spatial axes: float, integer, bool or complex.
        grid: (N, *points, R) for R spatial axes, of any float dtype. N may be 1 on either side.
        mode: "nearest", "bilinear" or "bicubic", at every rank.
        padding_mode: "zeros", "border", "reflection", "circular" or "constant", or a list with
            one for each spatial axis.
        align_corners: whether -1 and 1 are the centres of the outer pixels, not their outer edges.
        pixel_coords: the grid counts pixels instead of running from -1 to 1.
        indexing: "xy" lists the innermost axis first, and "ij" follows the tensor's order.
        fill: what "constant" puts outside: one number, or one per channel.
        cubic_coeff_a: the parameter of the cubic kernel; -0.5 gives Catmull-Rom.
        channels_last: store the result with channels innermost.

    Returns:
        (N, C, *points), in the dtype of `input`.
    """
    if not torch.jit.is_scripting():
        if not torch.compiler.is_dynamo_compiling():
            sampled = eager_grid_sample(
                input, grid, mode, padding_mode, align_corners, pixel_coords, indexing, fill,
                cubic_coeff_a, channels_last,
            )  # fmt: skip
            if sampled is not None:
                return sampled
        check_tensor("input", input)
        check_tensor("grid", grid)
        options = (mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a)
        check_options(*options, channels_last)
        if is_exporting_to_onnx():
            return _onnx.grid_sample(input, grid, _onnx.Options(*options))
    result: Tensor = torch.ops.gridwarp.grid_sample(
        input, grid, mode, joined_padding(padding_mode), align_corners, pixel_coords, indexing,
        listed_fill(fill), cubic_coeff_a, channels_last,
    )  # fmt: skip
    return result


def warp_affine(
    input: Tensor,
    theta: Tensor,
    size: Optional[list[int]] = None,
    mode: str = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: Optional[bool] = None,
    pixel_coords: bool = False,
    indexing: str = "xy",
    fill: Fill = 0.0,
    cubic_coeff_a: float = -0.75,
    channels_last: bool = False,
) -> Tensor:
    """Samples `input` through a matrix, without storing a grid.

    `theta` maps output to input coordinates, and is (N, R, R+1), or (N, R+1, R+1) for a projective
    map. `size` is the result's spatial size, by default the input's. The rest is as in grid_sample.
    """
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_tensor("theta", theta)
        check_size([] if size is None else size)
        options = (mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a)
        check_options(*options, channels_last)
        if is_exporting_to_onnx():
            return _onnx.warp_affine(input, theta, size, _onnx.Options(*options))
        if torch.jit.is_tracing() and size is not None:
            return _tracing.record(
                _tracing.warp_affine, input, theta, _tracing.size_tensor(size), mode,
                joined_padding(padding_mode), align_corners, pixel_coords, indexing,
                listed_fill(fill), float(cubic_coeff_a), channels_last,
            )  # fmt: skip
    result: Tensor = torch.ops.gridwarp.warp_affine(
        input, theta, size, mode, joined_padding(padding_mode), align_corners, pixel_coords,
        indexing, listed_fill(fill), cubic_coeff_a, channels_last,
    )  # fmt: skip
    return result


def warp_flow(
    input: Tensor,
    flow: Tensor,
    mode: str = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: Optional[bool] = None,
    indexing: str = "xy",
    fill: Fill = 0.0,
    cubic_coeff_a: float = -0.75,
    channels_last: bool = False,
) -> Tensor:
    """Gives out[i] = input[i + flow[i]], without storing a grid.

    `flow` is (N, R, *spatial), in pixels. The rest is as in grid_sample.
    """
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_tensor("flow", flow)
        options = (mode, padding_mode, align_corners, True, indexing, fill, cubic_coeff_a)
        check_options(*options, channels_last)
        if is_exporting_to_onnx():
            return _onnx.warp_flow(input, flow, _onnx.Options(*options))
    result: Tensor = torch.ops.gridwarp.warp_flow(
        input, flow, mode, joined_padding(padding_mode), align_corners, indexing,
        listed_fill(fill), cubic_coeff_a, channels_last,
    )  # fmt: skip
    return result


def splat(
    values: Tensor,
    grid: Tensor,
    size: list[int],
    mode: str = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: Optional[bool] = None,
    pixel_coords: bool = False,
    indexing: str = "xy",
    cubic_coeff_a: float = -0.75,
    channels_last: bool = False,
) -> Tensor:
    """Spreads `values` (N, C, *points) onto an image of spatial `size`: grid_sample's adjoint."""
    if not torch.jit.is_scripting():
        check_tensor("values", values)
        check_tensor("grid", grid)
        check_size(size)
        options = (mode, padding_mode, align_corners, pixel_coords, indexing, 0.0, cubic_coeff_a)
        check_options(*options, channels_last)
        if is_exporting_to_onnx():
            _onnx.refuse("splat")
        if torch.jit.is_tracing():
            return _tracing.record(
                _tracing.splat, values, grid, _tracing.size_tensor(size), mode,
                joined_padding(padding_mode), align_corners, pixel_coords, indexing,
                float(cubic_coeff_a), channels_last,
            )  # fmt: skip
    result: Tensor = torch.ops.gridwarp.splat(
        values, grid, size, mode, joined_padding(padding_mode), align_corners, pixel_coords,
        indexing, cubic_coeff_a, channels_last,
    )  # fmt: skip
    return result


def affine_grid(theta: Tensor, size: list[int], align_corners: Optional[bool] = None) -> Tensor:
    """The grid of F.affine_grid, for a `size` of (N, C, H, W) or (N, C, D, H, W)."""
    if not torch.jit.is_scripting():
        check_tensor("theta", theta)
        check_size(size)
        check_flag("align_corners", align_corners)
        if is_exporting_to_onnx():
            return _onnx.affine_grid(theta, size, bool(align_corners))
        if torch.jit.is_tracing():
            lengths = _tracing.size_tensor(size)
            return _tracing.record(_tracing.affine_grid, theta, lengths, align_corners)
    result: Tensor = torch.ops.gridwarp.affine_grid(theta, size, align_corners)
    return result


def resize(
    input: Tensor,
    size: list[int],
    mode: str = "nearest",
    coordinate_mode: str = "asymmetric",
    nearest_mode: str = "floor",
) -> Tensor:
    """Resizes the spatial axes of `input` to `size`, without antialiasing.

    Args:
        input: (N, C, *spatial) with one to three spatial axes. The result keeps its memory format.
        size: the result's spatial size.
        mode: "nearest" for any dtype, or "bilinear" or "bicubic" for floats, at every rank.
        coordinate_mode: "asymmetric", "half_pixel" or "align_corners". The last two are
            F.interpolate's linear and cubic with align_corners False and True.
        nearest_mode: "floor", "ceil", "round_prefer_floor" or "round_prefer_ceil".
    """
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_size(size)
        check_name("mode", mode)
        check_name("coordinate_mode", coordinate_mode)
        check_name("nearest_mode", nearest_mode)
        if is_exporting_to_onnx():
            return _onnx.resize(input, size, mode, coordinate_mode, nearest_mode)
        if torch.jit.is_tracing():
            names = (mode, coordinate_mode, nearest_mode)
            return _tracing.record(_tracing.resize, input, _tracing.size_tensor(size), *names)
    result: Tensor = torch.ops.gridwarp.resize(input, size, mode, coordinate_mode, nearest_mode)
    return result
