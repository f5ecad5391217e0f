"""The interpolation functions of scipy.ndimage, with its signatures, results and refusals.

An array or array-like gives a NumPy array. A tensor gives a tensor on its device, with gradients.
What SciPy takes and these do not raises NotImplementedError. docs/medical.md has the details.
"""

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ._arrays import Data, Output, as_data, restore

__all__ = ["affine_transform", "map_coordinates", "rotate", "shift", "spline_filter", "zoom"]

# Each mode, with how spline_filter continues the data in it.
_MODES = {
    **dict.fromkeys(("mirror", "constant", "grid-constant", "wrap"), "mirror"),
    **dict.fromkeys(("reflect", "grid-mirror", "nearest"), "reflect"),
    "grid-wrap": "grid-wrap",
}
_MOST_SAMPLED_AXES = 3
# Output j of an axis reads the position (j + shift) * scale + offset, rounded as SciPy rounds it.
_AxisMap = tuple[float, float, float]


class _Spline(NamedTuple):
    order: int
    mode: str
    cval: Any
    prefilter: bool

    def arguments(self, data: Data, cval: float) -> tuple[int, str, float, float, bool]:
        """For the operators, with one real part of cval."""
        has_margins = self.prefilter and self.order > 1 and self.mode == "grid-constant"
        margin_cval = data.as_element(cval) if has_margins else cval
        return self.order, self.mode, cval, margin_cval, self.prefilter


def _checked_spline(order: int, mode: str, cval: Any, prefilter: bool, least: int = 0) -> _Spline:
    if not least <= order <= 5:
        raise RuntimeError(f"gridwarp: spline order not supported: {order} is not {least} to 5")
    if mode not in _MODES:
        raise RuntimeError(
            f"gridwarp: boundary mode not supported: {mode!r} is not one of {', '.join(_MODES)}"
        )
    return _Spline(operator.index(order), mode, cval, bool(prefilter))


def _check_ranks(*ranks: int) -> None:
    if 0 in ranks:
        raise RuntimeError("gridwarp: the input and the output must each have at least one axis")


def _check_sampled_rank(function: str, data: Data) -> None:
    if data.tensor.dim() > _MOST_SAMPLED_AXES:
        raise NotImplementedError(
            f"gridwarp: {function} takes up to three axes, but got {data.tensor.dim()}"
        )


def _per_axis(name: str, value: Any, data: Data) -> list[Any]:
    rank = data.tensor.dim()
    values = list(value) if np.iterable(value) else [value] * rank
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


def _sample(
    data: Data, output: Output, spline: _Spline, coords: Tensor, size: Sequence[int] | None = None
) -> Any:
    """`coords` is (R, *points), or with a `size` the matrix (R, R + 1)."""
    return _sample_at(data, output, spline, Data(coords, (), False), size)


def _sample_at(
    data: Data, output: Output, spline: _Spline, coords: Data, size: Sequence[int] | None = None
) -> Any:
    grid, tensor_order = coords.tensor, 0 not in coords.flipped
    # The points are taken in the order of their memory, which is larger than the result's.
    axes = sorted(range(1, grid.dim()), key=lambda axis: -grid.stride()[axis])
    if size is None:
        grid = grid.permute(*axes, 0)
    grid = grid.to(data.tensor.device)[None]
    flips = data.flips(range(data.tensor.dim()))

    def compute(part: Tensor, cval: float, dtype: torch.dtype) -> Tensor:
        result: Tensor = torch.ops.gridwarp._scipy_sample(
            part[None, None], grid.detach() if data.is_array else grid, size,
            *spline.arguments(data, cval), dtype, flips, tensor_order, False,
            output.memory_for(dtype),
        )[0, 0]  # fmt: skip
        if size is not None:
            return result
        result = result.permute([axes.index(axis) for axis in sorted(axes)])
        return restore(result, [axis - 1 for axis in coords.flipped if axis > 0]).contiguous()

    return output.resample(compute, spline.order, spline.mode, spline.cval)


def _resample_axes(data: Data, output: Output, spline: _Spline, maps: Sequence[_AxisMap]) -> Any:
    """Separable work. Its passes read all of the input, so a few points are sampled instead."""
    tensor = data.tensor
    reads_everything = spline.prefilter and spline.order > 1
    is_sparse = 0 < 32 * math.prod(output.shape) < tensor.numel()
    if is_sparse and not reads_everything and tensor.dim() <= _MOST_SAMPLED_AXES:
        positions = [
            (torch.arange(length, dtype=torch.float64, device=tensor.device) + shift) * scale
            + offset
            for length, (shift, scale, offset) in zip(output.shape, maps, strict=True)
        ]
        return _sample(data, output, spline, torch.stack(torch.meshgrid(positions, indexing="ij")))

    def compute(part: Tensor, cval: float, dtype: torch.dtype) -> Tensor:
        result: Tensor = torch.ops.gridwarp._scipy_separable(
            part[None, None], output.shape, [number for axis in maps for number in axis],
            *spline.arguments(data, cval), dtype, data.flips(range(part.dim())),
            output.memory_for(dtype),
        )  # fmt: skip
        return result[0, 0]

    return output.resample(compute, spline.order, spline.mode, spline.cval)


def _transform(data: Data, output: Output, spline: _Spline, matrix: Tensor, offset: Tensor) -> Any:
    """For a `matrix` with a row for each axis of the input, and a column for each of the output."""
    rank, is_square = len(matrix), matrix.shape[0] == matrix.shape[1]
    is_learnt = torch.is_grad_enabled() and (matrix.requires_grad or offset.requires_grad)
    if is_square and not is_learnt and matrix.count_nonzero() == matrix.diag().count_nonzero():
        scales = zip(matrix.diag().tolist(), offset.tolist(), strict=True)
        return _resample_axes(data, output, spline, [(0, *pair) for pair in scales])
    _check_sampled_rank("a matrix that is not diagonal, or that needs a gradient,", data)
    if is_square:
        return _sample(data, output, spline, torch.cat([matrix, offset[:, None]], 1), output.shape)
    positions = offset
    for axis, length in enumerate(output.shape):
        steps = matrix[:, axis].view(rank, *[1] * (axis + 1)) * torch.arange(length, device="cpu")
        positions = positions[..., None] + steps
    return _sample(data, output, spline, positions)


def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Any:
    """The coefficients of the spline of `order` through `input`, at any rank."""
    _checked_spline(order, mode, 0, True, least=2)
    data = as_data(input)
    shape = data.tensor.shape
    destination = Output(output, data, shape)

    def filtered(image: Tensor, dtype: torch.dtype, flips: int, memory: Tensor | None) -> Tensor:
        result: Tensor = torch.ops.gridwarp._scipy_separable(
            image, image.shape[2:], [], order, _MODES[mode], 0, 0, True, dtype, flips, memory
        )
        return result

    def compute(part: Tensor, cval: float, dtype: torch.dtype) -> Tensor:
        if dtype.is_floating_point and shape:
            flips = data.flips(range(len(shape)))
            return filtered(part[None, None], dtype, flips, destination.memory_for(dtype))[0, 0]
        # SciPy stores the result of each axis in the output, which truncates it.
        part = restore(part, data.flipped)
        for axis, length in enumerate(shape):
            lines = part.reshape(math.prod(shape[:axis]), length, -1).mT
            part = filtered(lines, torch.float64, 0, None).mT.to(dtype)
        return part.reshape(shape).to(dtype, memory_format=torch.contiguous_format, copy=True)

    return destination.resample(compute, order, mode, 0)


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """`input`, of up to three axes, at `coordinates` (R, *points) in pixels."""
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
    if not grid.is_floating_point():
        coords = coords._replace(tensor=grid.double())
    return _sample_at(data, Output(output, data, grid.shape[1:]), spline, coords)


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

    `matrix` is (R,) for a diagonal, (R, R), or holds the offset as a last column. A diagonal one
    takes any rank, and the others up to three axes.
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
    offset = _doubles(_per_axis("offset", offset, data))
    if offset.dim() != 1:
        raise RuntimeError(f"gridwarp: offset must have one axis, but got {offset.dim()}")
    if matrix.dim() == 2 or matrix.requires_grad or offset.requires_grad:
        square = matrix if matrix.dim() == 2 else matrix.diag()
        return _transform(data, destination, spline, square, offset)
    scales = zip((offset / matrix).tolist(), matrix.tolist(), strict=True)
    return _resample_axes(data, destination, spline, [(*pair, 0) for pair in scales])


def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    """`input`, of any rank, moved by `shift` pixels: one number, or one for each axis."""
    spline = _checked_spline(order, mode, cval, prefilter)
    data = as_data(input)
    _check_ranks(data.tensor.dim())
    offset = -_doubles(_per_axis("shift", shift, data))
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
    """`input`, of any rank, enlarged by `zoom`: one number, or one for each axis.

    The centres of the outer pixels stay in place, or with `grid_mode` their outer edges.
    """
    spline = _checked_spline(order, mode, cval, prefilter)
    data = as_data(input)
    _check_ranks(data.tensor.dim())
    factors = [f.item() if isinstance(f, Tensor) else f for f in _per_axis("zoom", zoom, data)]
    shape = [int(round(n * f)) for n, f in zip(data.tensor.shape, factors, strict=True)]  # noqa: RUF046
    destination = Output(output, data, shape)
    if prefilter and all(factor == 1 for factor in factors):
        dense = torch.contiguous_format
        copy = data.unflipped().to(destination.dtype, memory_format=dense, copy=True)
        return destination.deliver(copy)
    if grid_mode and data.tensor.is_complex():
        warnings.warn("gridwarp: as in SciPy, complex data ignores grid_mode", stacklevel=2)
        grid_mode = False
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode='grid-{mode}' with grid_mode, as mode={mode!r} ends "
            "the image at the centres of its outer pixels",
            stacklevel=2,
        )
    half, ends = (0.5, 0) if grid_mode else (0.0, 1)
    maps = [
        (half, (n - ends) / (m - ends) if m != ends else 1.0, -half)
        for n, m in zip(data.tensor.shape, shape, strict=True)
    ]
    return _resample_axes(data, destination, spline, maps)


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
    """`input`, of any rank, turned by `angle` degrees in the plane of two `axes`.

    With `reshape`, the result is large enough to hold all of the input.
    """
    data = as_data(input)
    shape, rank = list(data.tensor.shape), data.tensor.dim()
    plane = sorted({int(axis) % rank for axis in axes if axis in range(-rank, rank)})
    if len(plane) != 2 or len(axes) != 2:
        raise ValueError(
            f"gridwarp: axes must be two different ones of the input's {rank}, but got {axes}"
        )
    if isinstance(angle, Tensor) and angle.requires_grad:
        raise NotImplementedError("gridwarp: rotate has no gradient in angle; use affine_transform")
    spline = _checked_spline(order, mode, cval, prefilter)

    matrix = _turn(float(angle))
    before = after = np.array([shape[axis] for axis in plane])
    if reshape:
        corners = matrix @ (np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * before[:, None])
        after = (corners.max(1) - corners.min(1) + 0.5).astype(int)
    offset = (before - 1) / 2 - matrix @ ((after - 1) / 2)
    theta = torch.from_numpy(np.column_stack([matrix, offset])).to(data.tensor.device)[None]
    shape[plane[0]], shape[plane[1]] = size = after.tolist()

    # The axes behind the plane are channels, so that the kernel writes them where they belong.
    batch = [axis for axis in range(plane[1]) if axis != plane[0]]
    channels = list(range(plane[1] + 1, rank))
    layout = [*batch, *channels, *plane]
    destination = Output(output, data, shape)

    def compute(part: Tensor, cval: float, dtype: torch.dtype) -> Tensor:
        part = part.permute(layout)
        images = part.reshape(math.prod(part.shape[: len(batch)]), -1, *part.shape[-2:])
        if not channels:
            images = images.transpose(0, 1)
        result: Tensor = torch.ops.gridwarp._scipy_sample(
            images, theta, size, *spline.arguments(data, cval), dtype, data.flips(plane), True,
            bool(channels), destination.memory_for(dtype),
        )  # fmt: skip
        result = result.reshape(*part.shape[:-2], *size).movedim(tuple(range(rank)), tuple(layout))
        return restore(result, [axis for axis in data.flipped if axis not in plane]).contiguous()

    return destination.resample(compute, spline.order, mode, cval)
