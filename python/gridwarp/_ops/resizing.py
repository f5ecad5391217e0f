"""The public functions that resize. Each is scriptable, like the samplers."""

from typing import Optional

import torch
from torch import Tensor

from .. import _export
from . import tracing
from .arguments import (
    Factors,
    Lengths,
    check_flag,
    check_name,
    check_number,
    check_tensor,
    checked_size,
    listed_factors,
    listed_lengths,
)
from .tracing import is_exporting_to_onnx


def _check_rank_of_mode(input: Tensor, mode: str) -> None:
    """A name with a rank in it shows that an axis is missing, or that one is too many."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone condition)
        if isinstance(input, torch.fx.Proxy):
            return
    rank = 2 if mode in ("bilinear", "bicubic") else 3 if mode in ("trilinear", "tricubic") else 0
    if rank > 0 and input.dim() != rank + 2:
        shape = "(N, C, H, W)" if rank == 2 else "(N, C, D, H, W)"
        hint = (
            "If the batch axis is missing, add it with unsqueeze(0). "
            if input.dim() < rank + 2
            else ""
        )
        raise RuntimeError(
            f"gridwarp: mode='{mode}' needs an input of shape {shape}, but got {input.dim()} axes. "
            f"{hint}The modes 'linear' and 'cubic' take any rank"
        )


def interpolate(
    input: Tensor,
    size: Lengths = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: Optional[bool] = None,
    recompute_scale_factor: Optional[bool] = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the spatial axes of `input`, as F.interpolate does.

    Args:
        input: (N, C, *spatial) with one to three spatial axes, of any dtype. The result keeps its
            dtype and memory format. A uint8 image gets F.interpolate's very bits.
        size: the result's spatial size, or one length for all axes.
        scale_factor: in place of `size`. An axis of length n gets floor(n * scale_factor).
        mode: "nearest", "nearest-exact", "linear", "cubic", "area" or "lanczos", at every rank.
            Lanczos needs `antialias`. "bilinear" and "bicubic" need two spatial axes, and
            "trilinear" three.
        align_corners: for linear and cubic, whether the outer pixels' centres stay in place.
        recompute_scale_factor: space the outputs by the sizes, and not by `scale_factor`.
        antialias: widen the filter where the image shrinks, as Pillow does.
    """
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        check_name("mode", mode)
        check_flag("align_corners", align_corners)
        check_flag("recompute_scale_factor", recompute_scale_factor)
        check_flag("antialias", antialias)
    _check_rank_of_mode(input, mode)
    lengths, factors = listed_lengths(size, input), listed_factors(scale_factor, input)
    byte_weights = True  # the operator's default is that of older programs
    # Stock takes None for False, and torchvision passes it on.
    options = (factors, mode, align_corners, recompute_scale_factor, bool(antialias), byte_weights)
    if not torch.jit.is_scripting():
        if is_exporting_to_onnx():
            return _export.interpolate(input, lengths, *options)
        if torch.jit.is_tracing() and lengths is not None:
            return tracing.record("interpolate", input, lengths, *options)
    result: Tensor = torch.ops.gridwarp.interpolate(input, lengths, *options)
    return result


def resize(
    input: Tensor,
    size: list[int],
    mode: str = "nearest",
    coordinate_mode: Optional[str] = None,
    nearest_mode: str = "floor",
    prefilter: bool = True,
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
) -> Tensor:
    """Resizes the spatial axes of `input` to `size`.

    For the arguments of F.interpolate, use `interpolate`.

    Args:
        input: (N, C, *spatial) with one to three spatial axes. The result keeps its memory format.
        size: the result's spatial size.
        mode: one of grid_sample's, "area" or "box", at every rank. "area" averages the inputs that
            an output's cell touches, and "box" weighs each by its overlap, as OpenCV's INTER_AREA.
        coordinate_mode: "asymmetric", "half_pixel" or "align_corners". The last two are
            F.interpolate's linear and cubic with align_corners False and True.
            "align_corners_float32" rounds nearest's positions as TensorFlow does. As in
            F.interpolate, the default is "asymmetric" for nearest and "half_pixel" for the rest.
        nearest_mode: "floor", "ceil", "round_prefer_floor" or "round_prefer_ceil".
        prefilter: as in grid_sample.
        antialias: widen a linear, cubic or Lanczos filter where the image shrinks, as Pillow does.
        cubic_coeff_a: the parameter of the cubic kernel; Pillow's is -0.5.
    """
    if coordinate_mode is None:
        coordinate_mode = "asymmetric" if mode == "nearest" else "half_pixel"
    options = (mode, coordinate_mode, nearest_mode, prefilter, antialias, cubic_coeff_a)
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        size = checked_size(size)
        check_name("mode", mode)
        check_name("coordinate_mode", coordinate_mode)
        check_name("nearest_mode", nearest_mode)
        check_flag("prefilter", prefilter)
        check_flag("antialias", antialias)
        check_number("cubic_coeff_a", cubic_coeff_a)
        if is_exporting_to_onnx():
            return _export.resize(input, size, *options)
        if torch.jit.is_tracing():
            return tracing.record("resize", input, size, *options)
    result: Tensor = torch.ops.gridwarp.resize(input, size, *options)
    return result


def resize_argmax(
    input: Tensor, size: list[int], mode: str = "bilinear", coordinate_mode: str = "half_pixel"
) -> Tensor:
    """resize(input, size, mode, coordinate_mode).argmax(1), without storing the channels.

    Args:
        input: (N, C, *spatial), the scores of C classes.
        size, mode, coordinate_mode: as in resize.

    Returns:
        (N, *size) in int64.
    """
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        size = checked_size(size)
        check_name("mode", mode)
        check_name("coordinate_mode", coordinate_mode)
        if is_exporting_to_onnx():
            return _export.resize_argmax(input, size, mode, coordinate_mode)
        if torch.jit.is_tracing():
            return tracing.record("resize_argmax", input, size, mode, coordinate_mode)
    result: Tensor = torch.ops.gridwarp.resize_argmax(input, size, mode, coordinate_mode)
    return result
