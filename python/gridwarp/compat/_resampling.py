"""Calls the two operators under compat.scipy. Large arrays go through them a slab at a time."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._loader import call_watched
from ._arrays import SLAB_VALUES, Data, Output, Slab, as_data, restore

MOST_SAMPLED_AXES = 3
# Beyond this, SciPy's conversion of a position to an index may overflow.
FARTHEST = 2.0**40
# Output j of an axis reads the position (j + shift) * scale + offset, rounded as SciPy rounds it.
AxisMap = tuple[float, float, float]
_MARGIN = 12
# A sum of ones that rounding has left just short of 1 is still true.
_LEAST_TRUE = 1 - 1e-9


class Spline(NamedTuple):
    order: int
    mode: str
    cval: Any
    prefilter: bool

    @property
    def filters(self) -> bool:
        return self.prefilter and self.order > 1


class Source(NamedTuple):
    """Real data, and how to sample it."""

    data: Data
    spline: Spline
    leading: int = 0  # how many of the first axes, up to two, are the operators' batch and channels
    margins: Sequence[int] = ()  # of each other axis, once they are prefiltered

    @property
    def image(self) -> Tensor:
        return self.data.tensor[(None,) * (2 - self.leading)]

    @property
    def flips(self) -> int:
        return self.data.flips(range(self.leading, self.data.tensor.dim()))

    def options(self, dtype: torch.dtype) -> tuple[int, str, float, float, bool, torch.dtype]:
        order, mode, cval, prefilter = self.spline
        has_margins = self.spline.filters and mode == "grid-constant"
        margin_cval = self.data.as_element(cval) if has_margins else cval
        return order, mode, cval, margin_cval, prefilter, dtype

    def prefiltered(self) -> "Source":
        """So that the slabs share one prefilter."""
        lengths, mode = self.image.shape[2:], self.spline.mode
        margins = [
            _MARGIN * (mode == "grid-constant" or (mode == "nearest" and n > 1)) for n in lengths
        ]
        size = [length + 2 * margin for length, margin in zip(lengths, margins, strict=True)]
        order, _, _, margin_cval, *rest = self.options(torch.float64)
        coefficients = torch.ops.gridwarp._scipy_separable(
            self.image, size, [], order, mode, margin_cval, margin_cval, *rest, self.flips
        )
        data = Data(coefficients[(0,) * (2 - self.leading)], (), True)
        return Source(data, self.spline._replace(prefilter=False), self.leading, margins)


# Gives a slab of the result in a dtype. It may put that into the memory, if there is one.
Compute = Callable[[Source, Slab, torch.dtype, Tensor | None], Tensor]


def _computed(
    compute: Compute, source: Source, slab: Slab, dtype: torch.dtype, memory: Tensor | None
) -> Tensor:
    """`compute` then need not know of bool or empty data."""
    tensor, (order, mode, cval, _) = source.data.tensor, source.spline
    if 0 in slab.shape or (tensor.numel() == 0 and mode.endswith("constant")):
        return tensor.new_full(slab.shape, cval, dtype=torch.float64).to(dtype)
    if source.data.is_bool and dtype == torch.bool and order == 0:
        source = source._replace(spline=source.spline._replace(cval=float(abs(cval) >= 1)))
        return compute(source, slab, torch.uint8, None).view(torch.bool)
    if dtype == torch.bool:
        # SciPy truncates here, where it rounds for the integers.
        return compute(source, slab, torch.float64, None).abs_() >= _LEAST_TRUE
    return compute(source, slab, dtype, memory)


def resample(
    source: Source, output: Output, compute: Compute, slabs: Sequence[Slab] | None = None
) -> Any:
    """Fills the output from `source`, which may be complex. Without `slabs` it is one piece."""
    data, spline = source.data, source.spline
    if spline.filters or data.tensor.numel() <= SLAB_VALUES:
        data = data.native()
    dtype, results = output.dtype.to_real(), []
    cvals = (np.real(spline.cval), np.imag(spline.cval)) if output.is_complex else (spline.cval,)
    for number, (part, cval) in enumerate(zip(data.parts(), map(float, cvals), strict=True)):
        if not (dtype.is_floating_point or dtype == torch.bool or math.isfinite(cval)):
            cval = 0.0 if math.isnan(cval) else math.copysign(2.0**64, cval)
        own = source._replace(data=part, spline=spline._replace(cval=cval))
        if slabs and len(slabs) > 1 and spline.filters:
            own = own.prefiltered()
        for slab in slabs or [Slab(0, 0, output.shape)]:
            results += output.store(
                _computed(compute, own, slab, dtype, output.memory(slab)), slab, number
            )
    return output.deliver(results)


def _sampled(
    source: Source,
    grid: Tensor,
    size: Sequence[int] | None,
    dtype: torch.dtype,
    tensor_order: bool = True,
    memory: Tensor | None = None,
) -> Tensor:
    grid = grid.to(source.image.device)[None]
    result: Tensor = torch.ops.gridwarp._scipy_sample(
        source.image, grid.detach() if source.data.is_array else grid, size,
        *source.options(dtype), source.flips, tensor_order, False, memory, source.data.is_swapped,
    )  # fmt: skip
    return result[0, 0]


def _with_lost_points(source: Source, grid: Tensor, result: Tensor) -> Tensor:
    """At a coordinate that is not finite SciPy gives cval, or where it has weights to use, NaN."""
    order, mode, cval, _ = source.spline
    if mode == "nearest" and order == 0:
        return result
    is_nan = order > 0 and mode in ("nearest", "grid-constant") and result.is_floating_point()
    # The operator knows how each dtype stores that value.
    outside = Spline(0, "constant", math.nan if is_nan else cval, False)
    pixel = Data(torch.zeros(1, dtype=torch.float64, device=result.device), (), False)
    value = _sampled(Source(pixel, outside), -pixel.tensor[None] - 1, None, result.dtype)
    is_finite = grid.isfinite().all(-1).to(result.device)
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    if bits := signed.get(result.dtype):  # torch 2.11 has no where() for these
        return torch.where(is_finite, result.view(bits), value.view(bits)).view(result.dtype)
    return torch.where(is_finite, result, value)


def _at_points(
    source: Source, coords: Data, dtype: torch.dtype, memory: Tensor | None = None
) -> Tensor:
    """`coords` is (R, *points)."""
    grid = coords.native().tensor
    # The points are taken in the order of their memory, which is larger than the result's.
    axes = sorted(range(1, grid.dim()), key=lambda axis: -grid.stride()[axis])
    grid, tensor_order = grid.permute(*axes, 0), 0 not in coords.flipped
    # Float32 would round what a margin adds, and on CUDA what wrapping does.
    rounds = any(source.margins) or (source.spline.mode == "wrap" and source.image.is_cuda)
    grid = grid.double() if rounds or not grid.is_floating_point() else grid
    if any(source.margins):
        grid = grid + grid.new_tensor(source.margins[:: 1 if tensor_order else -1])
    sample = partial(_sampled, source, grid, None, dtype, tensor_order, memory)
    if source.spline.mode == "constant":
        result = sample()
    elif not source.data.is_array or (watched := call_watched(sample, FARTHEST)) is None:
        result = _with_lost_points(source, grid, sample())
    else:
        result = watched
    result = result.permute([axes.index(axis) for axis in sorted(axes)])
    return restore(result, [axis - 1 for axis in coords.flipped if axis > 0]).contiguous()


def sample_points(data: Data, output: Output, spline: Spline, coords: Data) -> Any:
    def compute(source: Source, slab: Slab, dtype: torch.dtype, memory: Tensor | None) -> Tensor:
        return _at_points(source, coords.narrow(slab.axis + 1, slab), dtype, memory)

    grid = coords.tensor
    is_ready = grid.is_floating_point() and not (coords.is_swapped or coords.flipped)
    needs_no_copy = is_ready and grid[0].is_contiguous() and output.memory() is not None
    slabs = None if needs_no_copy else output.slabs(per_point=len(grid))
    return resample(Source(data, spline), output, compute, slabs)


def sample_through(
    data: Data, output: Output, spline: Spline, matrix: Tensor, offset: Tensor
) -> Any:
    """For a `matrix` with a row for each axis of the input, and a column for each of the output."""
    is_square = matrix.shape[0] == matrix.shape[1]

    def compute(source: Source, slab: Slab, dtype: torch.dtype, memory: Tensor | None) -> Tensor:
        if is_square and not slab.is_part:
            theta = torch.cat([matrix, offset[:, None]], 1)
            return _sampled(source, theta, slab.shape, dtype, True, memory)
        # A slab gets no matrix of its own, whose other rounding would move points across ties.
        points = offset
        for axis, length in enumerate(slab.shape):
            first = slab.start if axis == slab.axis else 0
            column = matrix[:, axis].view(-1, *[1] * (axis + 1))
            steps = column * torch.arange(first, first + length, device="cpu")
            if slab.is_part:  # NumPy allocates, for the reason in Output.memory
                points = as_data(
                    points.numpy(force=True)[..., None] + steps.numpy(force=True)
                ).tensor
            else:
                points = points[..., None] + steps
        return _at_points(source, as_data(points), dtype, memory)

    is_direct = is_square and output.memory() is not None
    slabs = None if is_direct else output.slabs(per_point=len(matrix))
    return resample(Source(data, spline), output, compute, slabs)


def _through_passes(
    maps: Sequence[AxisMap], source: Source, slab: Slab, dtype: torch.dtype, memory: Tensor | None
) -> Tensor:
    leading, data, cut = source.leading, source.data, None
    is_copied = maps[slab.axis] == (0, 1, 0) and (source.spline.order < 2 or slab.axis < leading)
    if slab.is_part and is_copied and slab.length_of_axis == data.tensor.shape[slab.axis]:
        source = source._replace(data=data.narrow(slab.axis, slab))
    elif slab.is_part:
        cut = slab.axis - leading, slab.start
    margins = source.margins or [0] * (len(maps) - leading)
    numbers = [
        number
        for (shift, scale, offset), margin in zip(maps[leading:], margins, strict=True)
        for number in (shift, scale, offset + margin)
    ]
    result: Tensor = torch.ops.gridwarp._scipy_separable(
        source.image, slab.shape[leading:], numbers, *source.options(dtype), source.flips, memory,
        data.is_swapped, cut,
    )  # fmt: skip
    return result[(0,) * (2 - leading)]


def resample_axes(data: Data, output: Output, spline: Spline, maps: Sequence[AxisMap]) -> Any:
    """Separable work, one axis after another."""
    tensor, points = data.tensor, math.prod(output.shape)
    # The passes read whole planes, so a few points are sampled instead.
    is_sparse = 0 < points < min(tensor.numel() / 32, SLAB_VALUES / 2)
    if is_sparse and not spline.filters and tensor.dim() <= MOST_SAMPLED_AXES:
        positions = [
            (torch.arange(length, dtype=torch.float64, device=tensor.device) + shift) * scale
            + offset
            for length, (shift, scale, offset) in zip(output.shape, maps, strict=True)
        ]
        grid = torch.stack(torch.meshgrid(positions, indexing="ij"))
        return sample_points(data, output, spline, as_data(grid))

    same = [n == m for n, m in zip(tensor.shape, output.shape, strict=True)]
    maps = [
        (0, 1, 0) if scale == 1 and shift + at == 0 else (shift, scale, at)
        for shift, scale, at in maps
    ]
    still = [
        a for a, own in enumerate(maps) if own == (0, 1, 0) and same[a] and a not in data.flipped
    ]
    work = list(map(max, tensor.shape, output.shape))
    # The scratch of a shrink would otherwise be larger than its result.
    weight = 4 if points < tensor.numel() else 1
    if not (spline.filters and output.slabs(work, per_point=weight)):
        still = []
    # Axes that do not change go in front, out of the reach of a prefilter that runs by itself.
    still = still[: min(2, len(maps) - 1)]
    order = [*still, *(axis for axis in range(len(maps)) if axis not in still)]
    source = Source(data.permuted(order), spline, len(still))
    view = output.within(output.given.transpose(order)) if still else output
    compute = partial(_through_passes, [maps[axis] for axis in order])
    result = resample(source, view, compute, view.slabs([work[a] for a in order], per_point=weight))
    return output.given if still else result


def turn_planes(
    data: Data, output: Output, spline: Spline, theta: Tensor, plane: Sequence[int]
) -> Any:
    """Samples each plane of two axes through the matrix `theta`."""
    rank = data.tensor.dim()
    others = [axis for axis in range(rank) if axis not in plane]
    if not others:
        return sample_through(data, output, spline, theta[:, :2], theta[:, 2])
    # The axes behind the plane are channels, so that the kernel writes them where they belong.
    batch = [axis for axis in others if axis < plane[1]]
    layout, size = [*others, *plane], [output.shape[axis] for axis in plane]

    def compute(source: Source, slab: Slab, dtype: torch.dtype, memory: Tensor | None) -> Tensor:
        part, has_channels = source.data.tensor.permute(layout), batch != others
        images = part.reshape(math.prod(part.shape[: len(batch)]), -1, *part.shape[-2:])
        result: Tensor = torch.ops.gridwarp._scipy_sample(
            images if has_channels else images.transpose(0, 1), theta.to(part.device)[None], size,
            *source.options(dtype), data.flips(plane), True, has_channels, memory,
            source.data.is_swapped,
        )  # fmt: skip
        result = result.reshape(*part.shape[:-2], *size).movedim(tuple(range(rank)), tuple(layout))
        return restore(result, [axis for axis in data.flipped if axis not in plane]).contiguous()

    is_direct = rank == 3 and plane[1] == plane[0] + 1 and set(data.flipped) <= set(plane)
    slabs = output.slabs(list(map(max, data.tensor.shape, output.shape)), others)
    if not slabs or (is_direct and not spline.filters and output.memory() is not None):
        return resample(Source(data, spline), output, compute)
    for slab in slabs:
        part, given = data.narrow(slab.axis, slab), output.given[slab.region]
        if slab.shape[slab.axis] > 1:
            resample(Source(part, spline), output.within(given), compute)
        else:  # a single slice may still be too large
            own_plane = [axis - (axis > slab.axis) for axis in plane]
            view = output.within(given.squeeze(slab.axis))
            turn_planes(part.squeezed(slab.axis), view, spline, theta, own_plane)
    return output.given
