"""The public samplers. Each is scriptable, so its eager-only part sits under is_scripting()."""

from typing import Optional

import torch
from torch import Tensor

from .. import _export
from .._loader import eager_grid_sample
from . import tracing
from .arguments import (
    Fill,
    Padding,
    check_flag,
    check_name,
    check_padding,
    check_tensor,
    checked_options,
    checked_size,
    joined_padding,
)
from .tracing import is_exporting_to_onnx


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
    prefilter: bool = True,
    nearest_mode: str = "round_half_even",
    extent: str = "all",
) -> Tensor:
    """Samples `input` at the coordinates in `grid`, as F.grid_sample does.

    Args:
        input: (N, C, *spatial) with one to three spatial axes: float, integer, bool or complex.
        grid: (N, *points, R) for R spatial axes, of any float dtype. N may be 1 on either side.
        mode: "nearest", "bilinear", "bicubic", "lanczos" or "bspline2" to "bspline5", at every
            rank. With "label", the linear taps of an integer or bool input vote for their labels.
        padding_mode: "zeros", "border", "reflection", "circular" or "constant", or a list with
            one for each spatial axis.
        align_corners: whether -1 and 1 are the centres of the outer pixels, not their outer edges.
        pixel_coords: the grid counts pixels instead of running from -1 to 1.
        indexing: "xy" lists the innermost axis first, and "ij" follows the tensor's order.
        fill: what "constant" or an extent puts outside: one number, or one per channel, also as
            a NumPy array or a CPU tensor.
        cubic_coeff_a: the parameter of the cubic kernel; -0.5 gives Catmull-Rom.
        channels_last: store the result with channels innermost.
        prefilter: a spline passes through the pixels, as SciPy's does. Without it `input` holds
            the spline's coefficients. The other modes ignore it.
        nearest_mode: a tie goes to the even pixel with "round_half_even", and to the higher with
            "round_prefer_ceil", as in ITK and SciPy.
        extent: where the image exists: "all", up to its outer "edges" as in ITK, or up to its
            outer "centers" as in SciPy. A point beyond is exactly the fill.

    Returns:
        (N, C, *points), in the dtype of `input`.
    """
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone condition)
        if not torch.compiler.is_dynamo_compiling():
            sampled = eager_grid_sample(
                input, grid, mode, padding_mode, align_corners, pixel_coords, indexing, fill,
                cubic_coeff_a, channels_last, prefilter, nearest_mode, extent,
            )  # fmt: skip
            if sampled is not None:
                return sampled
    options = checked_options(
        mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a,
        channels_last, prefilter, nearest_mode, extent,
    )  # fmt: skip
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_tensor("grid", grid)
        if is_exporting_to_onnx():
            return _export.grid_sample(input, grid, options)
    result: Tensor = torch.ops.gridwarp.grid_sample(input, grid, *options)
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
    prefilter: bool = True,
    nearest_mode: str = "round_half_even",
    extent: str = "all",
    antialias: bool = False,
) -> Tensor:
    """Samples `input` through a matrix, without storing a grid.

    Args:
        input: (N, C, *spatial), as in grid_sample.
        theta: maps output to input coordinates. It is (N, R, R+1) for R spatial axes, or
            (N, R+1, R+1) for a projective map.
        size: the result's spatial size, by default the input's.
        mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a,
            channels_last, prefilter, nearest_mode, extent: as in grid_sample.
        antialias: widen a linear, cubic or Lanczos filter where the map shrinks the image, by up to
            64 times. The gradient in `theta` then has no derivative in `theta` itself.
    """
    options = checked_options(
        mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a,
        channels_last, prefilter, nearest_mode, extent,
    )  # fmt: skip
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_tensor("theta", theta)
        size = None if size is None else checked_size(size)
        check_flag("antialias", antialias)
        if is_exporting_to_onnx():
            return _export.warp_affine(input, theta, size, options, antialias)
        if torch.jit.is_tracing() and size is not None:
            return tracing.record("warp_affine", input, theta, size, *options, antialias)
    result: Tensor = torch.ops.gridwarp.warp_affine(
        input, theta, size, *options, antialias=antialias
    )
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
    prefilter: bool = True,
    nearest_mode: str = "round_half_even",
    extent: str = "all",
) -> Tensor:
    """Gives out[i] = input[i + flow[i]], without storing a grid.

    Args:
        input: (N, C, *spatial), as in grid_sample.
        flow: (N, R, *spatial) for R spatial axes, in pixels.
        mode, padding_mode, align_corners, indexing, fill, cubic_coeff_a, channels_last, prefilter,
            nearest_mode, extent: as in grid_sample.
    """
    options = checked_options(
        mode, padding_mode, align_corners, True, indexing, fill, cubic_coeff_a,
        channels_last, prefilter, nearest_mode, extent,
    )  # fmt: skip
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_tensor("flow", flow)
        if is_exporting_to_onnx():
            return _export.warp_flow(input, flow, options)
    result: Tensor = torch.ops.gridwarp.warp_flow(
        input, flow, mode, options.padding_mode, align_corners, indexing, options.fill,
        cubic_coeff_a, channels_last, prefilter, nearest_mode, extent,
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
    prefilter: bool = True,
    nearest_mode: str = "round_half_even",
    extent: str = "all",
) -> Tensor:
    """Spreads values onto an image, as the adjoint of grid_sample in its input.

    Args:
        values: (N, C, *points), float or complex.
        grid: (N, *points, R), where each value goes.
        size: the result's R spatial lengths.
        mode, padding_mode, align_corners, pixel_coords, indexing, cubic_coeff_a, channels_last,
            prefilter, nearest_mode, extent: as in grid_sample.
    """
    options = checked_options(
        mode, padding_mode, align_corners, pixel_coords, indexing, 0.0, cubic_coeff_a,
        channels_last, prefilter, nearest_mode, extent,
    )  # fmt: skip
    without_fill = (
        mode, options.padding_mode, align_corners, pixel_coords, indexing, cubic_coeff_a,
        channels_last, prefilter, nearest_mode, extent,
    )  # fmt: skip
    if not torch.jit.is_scripting():
        check_tensor("values", values)
        check_tensor("grid", grid)
        size = checked_size(size)
        if is_exporting_to_onnx():
            _export.refuse("splat")
        if torch.jit.is_tracing():
            return tracing.record("splat", values, grid, size, *without_fill)
    result: Tensor = torch.ops.gridwarp.splat(values, grid, size, *without_fill)
    return result


def affine_grid(theta: Tensor, size: list[int], align_corners: Optional[bool] = None) -> Tensor:
    """The grid of F.affine_grid.

    Args:
        theta: (N, 2, 3) or (N, 3, 4), which maps output to input coordinates.
        size: (N, C, H, W) or (N, C, D, H, W), that of the image which the grid will give.
        align_corners: whether -1 and 1 are the centres of the outer pixels, not their outer edges.
    """
    if not torch.jit.is_scripting():
        check_tensor("theta", theta)
        size = checked_size(size)
        check_flag("align_corners", align_corners)
        if is_exporting_to_onnx():
            return _export.affine_grid(theta, size, bool(align_corners))
        if torch.jit.is_tracing():
            return tracing.record("affine_grid", theta, size, align_corners)
    result: Tensor = torch.ops.gridwarp.affine_grid(theta, size, align_corners)
    return result


def spline_filter(
    input: Tensor,
    mode: str = "bspline3",
    padding_mode: Padding = "reflection",
    align_corners: Optional[bool] = None,
) -> Tensor:
    """The coefficients of the spline through an image, to sample many times.

    Sampling them with prefilter=False and the same options equals sampling `input`. They are
    float64 where `input` is summed in that, and otherwise float32.

    Args:
        input: (N, C, *spatial), as in grid_sample.
        mode: "bspline2" to "bspline5".
        padding_mode: "reflection" or "circular", or a list with one for each spatial axis.
        align_corners: whether "reflection" turns at the centres of the outer pixels.
    """
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_name("mode", mode)
        check_padding(padding_mode)
        check_flag("align_corners", align_corners)
        if is_exporting_to_onnx():
            _export.refuse("spline_filter")
    result: Tensor = torch.ops.gridwarp.spline_filter(
        input, mode, joined_padding(padding_mode), align_corners
    )
    return result
