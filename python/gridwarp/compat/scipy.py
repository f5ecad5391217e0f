"""The interpolation and the Gaussian of scipy.ndimage, with its signatures, results and refusals.

An array or array-like gives a NumPy array. A tensor gives a tensor on its device, with gradients.
What SciPy takes and these do not raises NotImplementedError. docs/medical.md has the details.
"""

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._ops.arguments import is_differentiated
from ._arrays import Data, Output, Slab, as_data, restore
from ._gaussian import Smoothing, smooth
from ._resampling import (
    MOST_SAMPLED_AXES,
    Source,
    Spline,
    resample,
    resample_axes,
    sample_points,
    sample_through,
    turn_planes,
)

__all__ = [
    "affine_transform",
    "gaussian_filter",
    "gaussian_filter1d",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "zoom",
]

# Each mode, with how spline_filter continues the data in it.
_MODES = {
    **dict.fromkeys(("mirror", "constant", "grid-constant", "wrap"), "mirror"),
    **dict.fromkeys(("reflect", "grid-mirror", "nearest"), "reflect"),
    "grid-wrap": "grid-wrap",
}


def _check_mode(mode: str) -> None:
    if mode not in _MODES:
        raise RuntimeError(
            f"gridwarp: boundary mode not supported: {mode!r} is not one of {', '.join(_MODES)}"
        )


def _checked_spline(order: int, mode: str, cval: Any, prefilter: bool, least: int = 0) -> Spline:
    if not least <= order <= 5:
        raise RuntimeError(f"gridwarp: spline order not supported: {order} is not {least} to 5")
    _check_mode(mode)
    if is_differentiated(cval):
        raise NotImplementedError("gridwarp: there is no derivative in cval")
    return Spline(operator.index(order), mode, cval, bool(prefilter))


def _check_ranks(*ranks: int) -> None:
    if 0 in ranks:
        raise RuntimeError("gridwarp: the input and the output must each have at least one axis")


def _check_sampled_rank(function: str, data: Data) -> None:
    if data.tensor.dim() > MOST_SAMPLED_AXES:
        raise NotImplementedError(
            f"gridwarp: {function} takes up to three axes, but got {data.tensor.dim()}"
        )


def _per_axis(name: str, value: Any, rank: int) -> list[Any]:
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * rank
    if len(values) != rank:
        raise RuntimeError(
            f"gridwarp: {name} must be one number or one for each of the {rank} axes, but got "
            f"{len(values)}"
        )
    return values


def _doubles(value: Any) -> Tensor:
    """Numbers in float64 on the CPU. Tensors among them keep their gradients."""
    if isinstance(value, Tensor):
        return value.to("cpu", torch.float64)
    if isinstance(value, (list, tuple)) and any(isinstance(item, Tensor) for item in value):
        return torch.stack([_doubles(item) for item in value])
    return torch.from_numpy(np.array(value, dtype=np.float64))


def _transform(data: Data, output: Output, spline: Spline, matrix: Tensor, offset: Tensor) -> Any:
    """For a `matrix` with a row for each axis of the input, and a column for each of the output."""
    is_fixed = not (is_differentiated(matrix) or is_differentiated(offset))
    is_square = matrix.shape[0] == matrix.shape[1]
    if is_square and is_fixed and matrix.count_nonzero() == matrix.diag().count_nonzero():
        scales = zip(matrix.diag().tolist(), offset.tolist(), strict=True)
        return resample_axes(data, output, spline, [(0, *pair) for pair in scales])
    _check_sampled_rank("a matrix that is not diagonal, or that needs a gradient,", data)
    return sample_through(data, output, spline, matrix, offset)


def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Any:
    """The coefficients of the spline through `input`.

    Args:
        input: an array or a tensor of any rank.
        order: that of the spline, from 2 to 5.
        output: an array to fill, or the result's dtype.
        mode: as in map_coordinates.
    """
    spline = _checked_spline(order, mode, 0, True, least=2)
    data = as_data(input)
    shape = data.tensor.shape

    def filtered(image: Tensor, dtype: torch.dtype, flips: int, memory: Tensor | None) -> Tensor:
        result: Tensor = torch.ops.gridwarp._scipy_separable(
            image, image.shape[2:], [], order, _MODES[mode], 0, 0, True, dtype, flips, memory
        )
        return result

    def compute(source: Source, slab: Slab, dtype: torch.dtype, memory: Tensor | None) -> Tensor:
        if dtype.is_floating_point and shape:
            return filtered(source.image, dtype, source.flips, memory)[0, 0]
        # SciPy stores the result of each axis in the output, which truncates it.
        part = restore(source.data.tensor, data.flipped)
        for axis, length in enumerate(shape):
            lines = part.reshape(math.prod(shape[:axis]), length, -1).mT
            part = filtered(lines, torch.float64, 0, None).mT.to(dtype)
        return part.reshape(shape).to(dtype, memory_format=torch.contiguous_format, copy=True)

    return resample(Source(data, spline), Output(output, data, shape), compute)


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """Samples `input` at the given coordinates.

    Args:
        input: an array or a tensor of R = 1 to 3 axes.
        coordinates: (R, *points), in pixels.
        output: an array to fill, or the result's dtype. By default that is the input's.
        order: that of the spline, from 0 to 5.
        mode: how the input goes on outside: "constant", "grid-constant", "nearest", "reflect",
            "grid-mirror", "mirror", "grid-wrap" or "wrap".
        cval: what the two constant modes put there.
        prefilter: the spline passes through the pixels. Otherwise `input` holds its coefficients.
    """
    spline = _checked_spline(order, mode, cval, prefilter)
    data = as_data(input)
    if isinstance(coordinates, (list, tuple)) and any(map(torch.is_tensor, coordinates)):
        coordinates = torch.stack([torch.as_tensor(axis) for axis in coordinates])
    coords = as_data(coordinates)
    grid = coords.tensor
    if grid.is_complex():
        raise TypeError(f"gridwarp: coordinates must be real, but got {grid.dtype}")
    _check_ranks(data.tensor.dim(), len(grid.shape[1:]))
    if len(grid) != data.tensor.dim():
        raise RuntimeError(
            f"gridwarp: coordinates must have shape ({data.tensor.dim()}, *points), but got "
            f"{tuple(grid.shape)}"
        )
    _check_sampled_rank("map_coordinates", data)
    return sample_points(data, Output(output, data, grid.shape[1:], coords), spline, coords)


def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """Output pixel `o` is `input` at `matrix @ o + offset`.

    Args:
        input: an array or a tensor of R axes. R is at most 3, unless the matrix is diagonal.
        matrix: (R,) for a diagonal, (R, R), or with the offset as a last column.
        offset: one number, or one for each axis.
        output_shape: by default that of `output`, or else of `input`.
        output, order, mode, cval, prefilter: as in map_coordinates.
    """
    spline = _checked_spline(order, mode, cval, prefilter)
    data = as_data(input)
    rank = data.tensor.dim()
    if output_shape is None:
        output_shape = (output if isinstance(output, (np.ndarray, Tensor)) else data.tensor).shape
    _check_ranks(rank, len(output_shape))
    destination = Output(output, data, [operator.index(length) for length in output_shape])

    matrix = _doubles(matrix)
    if matrix.shape == (rank + 1, rank + 1) and matrix[rank].tolist() != [0] * rank + [1]:
        raise ValueError(
            f"gridwarp: the last row of a homogeneous matrix must be {[0] * rank + [1]}, but got "
            f"{matrix[rank].tolist()}"
        )
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    columns = len(output_shape)
    if matrix.shape not in ((rank, columns), (rank,) if rank == columns else None):
        raise RuntimeError(
            f"gridwarp: matrix must have a row for each of the input's {rank} axes and a column "
            f"for each of the output's {columns}, but got shape {tuple(matrix.shape)}"
        )
    offset = _doubles(_per_axis("offset", offset, rank))
    if offset.dim() != 1:
        raise RuntimeError(f"gridwarp: offset must have one axis, but got {offset.dim()}")
    if matrix.dim() == 2 or is_differentiated(matrix) or is_differentiated(offset):
        square = matrix if matrix.dim() == 2 else matrix.diag()
        return _transform(data, destination, spline, square, offset)
    scales = zip((offset / matrix).tolist(), matrix.tolist(), strict=True)
    return resample_axes(data, destination, spline, [(*pair, 0) for pair in scales])


def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """Moves an image.

    Args:
        input: an array or a tensor of any rank.
        shift: in pixels; one number, or one for each axis.
        output, order, mode, cval, prefilter: as in map_coordinates.
    """
    spline = _checked_spline(order, mode, cval, prefilter)
    data = as_data(input)
    _check_ranks(data.tensor.dim())
    offset = -_doubles(_per_axis("shift", shift, data.tensor.dim()))
    identity = torch.eye(len(offset), dtype=torch.float64, device="cpu")
    return _transform(data, Output(output, data, data.tensor.shape), spline, identity, offset)


def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Any:
    """Enlarges or shrinks an image.

    Args:
        input: an array or a tensor of any rank.
        zoom: the factor; one number, or one for each axis.
        output, order, mode, cval, prefilter: as in map_coordinates.
        grid_mode: the outer pixels' outer edges stay in place, and not their centres.
    """
    spline = _checked_spline(order, mode, cval, prefilter)
    data = as_data(input)
    _check_ranks(data.tensor.dim())
    given = _per_axis("zoom", zoom, data.tensor.dim())
    factors = [factor.item() if isinstance(factor, Tensor) else factor for factor in given]
    shape = [int(round(n * f)) for n, f in zip(data.tensor.shape, factors, strict=True)]  # noqa: RUF046
    destination = Output(output, data, shape)
    if prefilter and all(factor == 1 for factor in factors):
        if isinstance(destination.given, np.ndarray):
            destination.given[...] = input if data.is_array else input.numpy(force=True)
            return destination.given
        dense = torch.contiguous_format
        return destination.deliver([input.to(destination.dtype, memory_format=dense, copy=True)])
    if grid_mode and data.tensor.is_complex():
        warnings.warn("gridwarp: as in SciPy, complex data ignores grid_mode", stacklevel=2)
        grid_mode = False
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode='grid-{mode}' with grid_mode, as mode={mode!r} ends "
            "the image at the centres of its outer pixels",
            stacklevel=2,
        )
    if not grid_mode and (mode in ("constant", "wrap") or (mode == "grid-constant" and order < 2)):
        # No output lies outside, though rounding may put the last one there. Within the image,
        # these modes are the same as this one.
        spline = spline._replace(mode="mirror" if data.tensor.numel() else mode)
    half, ends = (0.5, 0) if grid_mode else (0.0, 1)
    maps = [
        (half, (n - ends) / (m - ends) if m != ends else 1.0, -half)
        for n, m in zip(data.tensor.shape, shape, strict=True)
    ]
    return resample_axes(data, destination, spline, maps)


def _turn(degrees: float) -> Any:
    """The matrix of a rotation, which is exact for multiples of 90 degrees."""
    quarters, rest = divmod(abs(degrees), 90)
    if rest >= 45:
        quarters, rest = quarters + 1, rest - 90
    cos, sin = math.cos(math.radians(rest)), math.sin(math.radians(rest))
    cos, sin = [(cos, sin), (-sin, cos), (-cos, -sin), (sin, -cos)][int(quarters % 4)]
    sin = -sin if degrees < 0 else sin
    return np.array([[cos, sin], [-sin, cos]])


def rotate(
    input: Any,
    angle: Any,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """Turns an image about its centre.

    Args:
        input: an array or a tensor of any rank.
        angle: in degrees.
        axes: the two that span the plane of the turn.
        reshape: make the result large enough to hold all of the input.
        output, order, mode, cval, prefilter: as in map_coordinates.
    """
    data = as_data(input)
    shape, rank = list(data.tensor.shape), data.tensor.dim()
    plane = sorted({int(axis) % rank for axis in axes if axis in range(-rank, rank)})
    if len(plane) != 2 or len(axes) != 2:
        raise ValueError(
            f"gridwarp: axes must be two different ones of the input's {rank}, but got {axes}"
        )
    if is_differentiated(angle):
        raise NotImplementedError("gridwarp: rotate has no gradient in angle; use affine_transform")
    spline = _checked_spline(order, mode, cval, prefilter)

    matrix = _turn(float(angle))
    before = after = np.array([shape[axis] for axis in plane])
    if reshape:
        corners = matrix @ (np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * before[:, None])
        after = (corners.max(1) - corners.min(1) + 0.5).astype(int)
    offset = (before - 1) / 2 - matrix @ ((after - 1) / 2)
    shape[plane[0]], shape[plane[1]] = after.tolist()
    theta = torch.from_numpy(np.column_stack([matrix, offset]))
    return turn_planes(data, Output(output, data, shape), spline, theta, plane)


def _smoothed(data: Data, output: Any, passes: list[Smoothing], cval: Any, truncate: float) -> Any:
    for own in passes:
        _check_mode(own.mode)
    return smooth(data, Output(output, data, data.tensor.shape), passes, cval, truncate)


def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Any:
    """Smooths along one axis.

    Args:
        input, sigma, order, output, mode, cval, truncate, radius: as in gaussian_filter.
        axis: the one to smooth.
    """
    data = as_data(input)
    if not -data.tensor.dim() <= operator.index(axis) < data.tensor.dim():
        raise np.exceptions.AxisError(axis, data.tensor.dim(), "gridwarp")
    passes = [Smoothing(axis % data.tensor.dim(), sigma, operator.index(order), mode, radius)]
    return _smoothed(data, output, passes, cval, truncate)


def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    """Smooths by a Gaussian, or by a derivative of one.

    `sigma`, `order`, `mode` and `radius` are one value, or one for each of `axes`. As in SciPy,
    each axis's result is stored in the output's dtype, and an integer is truncated.

    Args:
        input: an array or a tensor of any rank.
        sigma: the standard deviation, in pixels.
        order: that of the derivative.
        output, mode, cval: as in map_coordinates.
        truncate: the kernel ends at so many times sigma.
        radius: in place of that, where it ends in pixels.
        axes: those to smooth, by default all.
    """
    data = as_data(input)
    rank = data.tensor.dim()
    given = range(rank) if axes is None else list(map(operator.index, np.atleast_1d(axes)))
    chosen = [axis % rank for axis in given if -rank <= axis < rank]
    if len(set(chosen)) != len(given):
        raise ValueError(
            f"gridwarp: axes must be different ones of the input's {rank}, but got {axes}"
        )
    named = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    columns = [_per_axis(name, value, len(chosen)) for name, value in named.items()]
    passes = [
        Smoothing(axis, own_sigma, operator.index(own_order), *rest)
        for axis, own_sigma, own_order, *rest in zip(chosen, *columns, strict=True)
        if own_sigma > 1e-15
    ]
    return _smoothed(data, output, passes, cval, truncate)
