"""Resizing as one standard operator where one gives our result, and otherwise axis by axis."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import torch
from torch import Tensor

from .._ops.tracing import is_exporting_to_onnx, size_tensor
from .byte_weights import LONGEST_AXIS, WIDEST_WINDOW, rounded_weights
from .common import (
    MODES,
    RADII,
    as_floats,
    check_blendable,
    check_storable,
    has_opset,
    is_always,
    is_so_in_example,
    profile,
    refuse,
    stored_as,
)
from .onnx_resize import resize_node

# What F.interpolate makes of antialias with align_corners.
_HALF_PIXEL_AT_CORNER_SCALE = "half_pixel at the scale of align_corners"
# Beyond these, blending and nearest have float64 positions, as in csrc/core/resize.h.
_LONGEST_FLOAT_AXIS, _LONGEST_COUNTED_AXIS = 8192, 2**23


class _Rule(NamedTuple):
    mode: str
    coordinate_mode: str
    nearest_mode: str
    antialias: bool
    cubic_coeff_a: float
    # Stands in for the ratio of the sizes. See csrc/ops/resize/resizing.cpp for the next one.
    factors: Optional[Sequence[float]] = None
    as_torch: bool = False
    byte_weights: bool = False

    def copies_same_length(self) -> bool:
        """Whether an axis that keeps its length ignores its scale factor."""
        return self.mode == "linear" or self.antialias or self.byte_weights

    def spans_corners(self) -> bool:
        return self.coordinate_mode not in ("asymmetric", "half_pixel")


class _Axis:
    """The rules of csrc/core/resize.h, with its roundings."""

    def __init__(self, data: Tensor, size: Sequence[int], axis: int, rule: _Rule) -> None:
        self.rule, self.size = rule, size
        self.lengths = data.shape[axis + 2], size[axis]
        self.n, self.m = (size_tensor([length]).to(data.device) for length in self.lengths)
        self.outputs = torch.arange(size[axis], device=data.device)
        self.factor = None if rule.factors is None else rule.factors[axis]
        self.is_double = data.dtype == torch.float64

    def scale(self, dtype: torch.dtype) -> Tensor:
        n, m = self.n.to(dtype), self.m.to(dtype)
        if self.rule.spans_corners():
            return (n - 1) / (m - 1).clamp(min=1) * (m > 1)
        if self.factor is None:
            return n / m
        given = torch.full_like(n, 1 / self.factor)
        if self.rule.copies_same_length():
            return torch.where(n == m, n / m, given)
        if self.rule.mode == "nearest" and self.rule.coordinate_mode == "asymmetric":
            return torch.where(self.is_small() & ((n == m) | (2 * n == m)), n / m, given)
        return given

    def is_small(self) -> Tensor:
        total = size_tensor([sum(self.size)]).to(self.n.device)
        return total <= (128 if len(self.size) == 2 else 0)

    def blending_positions(self, dtype: torch.dtype) -> Tensor:
        """In float64 unless the axis is sure to be short."""
        n, m = self.lengths
        is_short = is_always(n <= _LONGEST_FLOAT_AXIS) and is_always(m <= _LONGEST_COUNTED_AXIS)
        if dtype == torch.float64 or is_short:
            return self.positions(dtype)
        narrow, wide = self.positions(dtype).double(), self.positions(torch.float64)
        suits_float = (self.n <= _LONGEST_FLOAT_AXIS) & (self.m <= _LONGEST_COUNTED_AXIS)
        return torch.where(suits_float, narrow, wide)

    def positions(self, dtype: torch.dtype) -> Tensor:
        if self.rule.coordinate_mode.startswith("half_pixel"):
            return (self.outputs.to(dtype) + 0.5) * self.scale(dtype) - 0.5
        return self.outputs.to(dtype) * self.scale(dtype)

    def nearest(self) -> Tensor:
        if self.rule.coordinate_mode == "align_corners":
            steps, unit = self.outputs * (self.n - 1), (self.m - 1).clamp(min=1)
            whole = steps // unit
            past_middle = 2 * (steps - whole * unit) - unit
            is_past = steps > whole * unit
        else:
            p = self.positions(torch.float32)
            if self.rule.as_torch and self.is_double:
                p = torch.where(self.is_small(), p, self.positions(torch.float64).float())
            if not is_always(sum(self.lengths) <= _LONGEST_COUNTED_AXIS):
                is_counted = torch.maximum(self.n, self.m) <= _LONGEST_COUNTED_AXIS
                p = torch.where(is_counted, p.double(), self.positions(torch.float64))
            whole, past_middle, is_past = p.floor().long(), p - p.floor() - 0.5, p > p.floor()
        goes_up = {
            "floor": torch.zeros_like(is_past),
            "ceil": is_past,
            "round_prefer_floor": past_middle > 0,
            "round_prefer_ceil": past_middle >= 0,
        }
        return self.clamped(whole + goes_up[self.rule.nearest_mode].long())

    def clamped(self, indices: Tensor) -> Tensor:
        return torch.minimum(indices.clamp(min=0), self.n - 1)

    def windows(self, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """The taps of each output, their weights before these sum to 1, and which are read."""
        rule, (n, m), device = self.rule, self.lengths, self.outputs.device
        if rule.mode in ("area", "box"):
            outputs = self.outputs[:, None]
            taps = outputs * self.n // self.m + torch.arange(n // m + 2, device=device)
            end = torch.minimum((taps + 1) * self.m, (outputs + 1) * self.n)
            overlap = (end - torch.maximum(taps * self.m, outputs * self.n)).clamp(min=0)
            return taps, (overlap if rule.mode == "box" else overlap > 0).to(dtype), overlap > 0
        radius, p = RADII[rule.mode], self.blending_positions(dtype)[:, None]
        stretch, count = p.new_ones(1), 2 * radius
        if rule.antialias:
            by_sizes = rule.coordinate_mode.startswith("align_corners")
            stretch = (self.n.to(dtype) / self.m if by_sizes else self.scale(dtype)).clamp(min=1)
            # No scale is more than twice n / m, and only that of the corners is more than it.
            count *= (2 if rule.coordinate_mode == _HALF_PIXEL_AT_CORNER_SCALE else 1) * n // m + 1
        taps = (p - radius * stretch).floor().long() + 1 + torch.arange(count, device=device)
        offsets = ((taps.to(p.dtype) - p) / stretch).to(dtype)
        weights, is_read = profile(rule.mode, offsets, rule.cubic_coeff_a), offsets <= radius
        if rule.antialias:
            is_read = is_read & (taps == self.clamped(taps))
        if self.factor is None or rule.copies_same_length():
            is_read = is_read & ((self.n != self.m) | (taps == self.outputs[:, None]))
        return taps, weights * is_read, is_read


def _by_axes(data: Tensor, size: Sequence[int], rule: _Rule) -> Tensor:
    for number in range(len(size))[:: -1 if rule.byte_weights else 1]:
        dim = number + 2
        if is_always(data.shape[dim] == size[number]) and rule.factors is None:
            continue
        axis = _Axis(data, size, number, rule)
        if rule.mode == "nearest":
            data = data.index_select(dim, axis.nearest())
            continue
        taps, weights, is_read = axis.windows(data.dtype)
        weights = weights / weights.sum(1, keepdim=True)
        if rule.byte_weights:
            weights = rounded_weights(axis.clamped(taps), weights, not rule.antialias)
            is_read = weights != 0
        index: tuple[Any, ...] = (*[slice(None)] * dim, axis.clamped(taps))
        inner: tuple[Any, ...] = (..., *[None] * (len(size) - 1 - number))
        # A weight of zero would not keep NaN out.
        data = torch.where(is_read[inner], data[index] * weights[inner], 0).sum(dim + 1)
        data = (data + 0.5).floor().clamp(0, 255) if rule.byte_weights else data
    return data


def _only_repeats_pixels(data: Tensor, size: Sequence[int], rule: _Rule) -> bool:
    """With a power of two, no runtime's rounding can make nearest pick another pixel."""
    powers = [2**k for k in range(8)]
    if rule.factors is None:
        pairs = zip(data.shape[2:], size, strict=True)
        is_power = [any(is_always(m == n * power) for power in powers) for n, m in pairs]
    else:
        is_power = [factor in powers for factor in rule.factors]
    conventions = (("asymmetric", "floor"), ("half_pixel", "round_prefer_ceil"))
    return all(is_power) and (rule.coordinate_mode, rule.nearest_mode) in conventions


def _at_once(data: Tensor, size: Sequence[int], rule: _Rule) -> Optional[Tensor]:
    """Through ONNX's Resize or stock's upsampling, where that runs and gives our result."""
    mode, rank = rule.mode, len(size)
    if mode == "nearest":
        if not _only_repeats_pixels(data, size, rule):
            return None
        rule = rule._replace(coordinate_mode="asymmetric")
    elif mode not in ("linear", "cubic") or any(factor % 1 for factor in rule.factors or ()):
        return None
    # Both have float32 positions, and spread a NaN along an axis whose length stays.
    for n, m in zip(data.shape[2:], size, strict=True):
        if mode != "nearest" and any(map(is_so_in_example, (n > _LONGEST_FLOAT_AXIS, n == m))):
            return None
    if data.dtype != torch.float32 or ((mode == "cubic" or rule.antialias) and rank != 2):
        return None
    if is_exporting_to_onnx():
        if rule.antialias and not (rule.coordinate_mode == "half_pixel" and has_opset(18)):
            return None
        options = (rule.coordinate_mode, rule.antialias, rule.cubic_coeff_a)
        return resize_node(data, size, mode, *options)
    if mode == "nearest":
        repeated: Tensor = getattr(torch.ops.aten, f"upsample_nearest{rank}d").vec(data, size, None)
        return repeated
    if rule.antialias or rule.coordinate_mode == "asymmetric" or rule.cubic_coeff_a != -0.75:
        return None
    name = "bicubic2d" if mode == "cubic" else ("linear1d", "bilinear2d", "trilinear3d")[rank - 1]
    upsample = getattr(torch.ops.aten, f"upsample_{name}").vec
    blended: Tensor = upsample(data, size, rule.spans_corners(), None)
    return blended


def _resized(input: Tensor, size: Sequence[int], rule: _Rule) -> Tensor:
    if rule.mode not in (*MODES, "lanczos", "area", "box"):
        refuse(f"mode={rule.mode!r}")
    rule = rule._replace(mode=MODES.get(rule.mode, rule.mode))
    check_storable(input)
    data = input if rule.mode == "nearest" else as_floats(input)
    result = _at_once(data, size, rule)
    result = _by_axes(data, size, rule) if result is None else result
    return result if rule.mode == "nearest" else stored_as(result, input.dtype)


def resize(
    input: Tensor,
    size: Sequence[int],
    mode: str,
    coordinate_mode: str,
    nearest_mode: str = "floor",
    prefilter: bool = True,
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
) -> Tensor:
    """Only the splines have a prefilter, and they are refused."""
    check_blendable(input, mode)
    return _resized(
        input, size, _Rule(mode, coordinate_mode, nearest_mode, antialias, cubic_coeff_a)
    )


def resize_argmax(input: Tensor, size: Sequence[int], mode: str, coordinate_mode: str) -> Tensor:
    return as_floats(resize(input, size, mode, coordinate_mode)).argmax(1)


def _scaled(length: Any, factor: float) -> Any:
    if isinstance(length, Tensor):
        return (length.double() * factor).long()
    return length * int(factor) if factor % 1 == 0 else math.trunc(length * factor)


def _suits_byte_weights(input: Tensor, size: Sequence[int], rule: _Rule) -> bool:
    radius = RADII.get(MODES.get(rule.mode, rule.mode))
    return (input.dtype == torch.uint8 and len(size) == 2 and radius is not None) and not any(
        is_so_in_example(is_too_long)
        for n, m in zip(input.shape[2:], size, strict=True)
        for is_too_long in (
            n > LONGEST_AXIS,
            m > LONGEST_AXIS,
            rule.antialias and n > WIDEST_WINDOW and 2 * radius * n >= (WIDEST_WINDOW - 1) * m,
        )
    )


def interpolate(
    input: Tensor,
    size: Optional[Sequence[int]],
    scale_factor: Optional[Sequence[float]],
    mode: str,
    align_corners: Optional[bool],
    recompute_scale_factor: Optional[bool],
    antialias: bool,
    byte_weights: bool,
) -> Tensor:
    """The choices of csrc/ops/resize/interpolate.cpp."""
    if size is None:
        size = [_scaled(*pair) for pair in zip(input.shape[2:], scale_factor or (), strict=True)]
    coordinate_mode = "asymmetric" if mode == "nearest" else "half_pixel"
    if align_corners:
        coordinate_mode = _HALF_PIXEL_AT_CORNER_SCALE if antialias else "align_corners"
    rule = _Rule(
        mode.removesuffix("-exact"),
        coordinate_mode,
        "floor" if mode == "nearest" else "round_prefer_ceil",
        antialias,
        -0.5 if antialias else -0.75,
        None if recompute_scale_factor or align_corners or mode == "area" else scale_factor,
        as_torch=True,
    )
    if byte_weights and _suits_byte_weights(input, size, rule):
        rule = rule._replace(mode=MODES.get(mode, mode), byte_weights=True)
        return _by_axes(input.double(), size, rule).to(torch.uint8)
    return _resized(input, size, rule)
