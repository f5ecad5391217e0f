"""Where in its input each pixel of SimpleITK's result reads.

Matrices are homogeneous, and like ITK they list the innermost axis first.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from ._arrays import as_data

# A position this near to a boundary may be on either side of it in ITK, by rounding.
_NOISE = 1e-9
_SLAB_POINTS = 1 << 17
Size = Sequence[int]


def new_tensor(*shape: int, dtype: Any = np.float64) -> Tensor:
    """NumPy allocates, for the reason in Output.memory."""
    return torch.from_numpy(np.empty(shape, dtype))


def _to_world(image: Any) -> Any:
    rank = image.GetDimension()
    matrix = np.eye(rank + 1)
    matrix[:rank, :rank] = np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing()
    matrix[:rank, rank] = image.GetOrigin()
    return matrix


def _probed(function: Callable[[Any], Any], steps: Size) -> Any:
    matrix, rank = np.eye(len(steps) + 1), len(steps)
    matrix[:rank, rank] = function([0] * rank)
    for axis, step in enumerate(np.diag(steps).tolist()):
        matrix[:rank, axis] = (function(step) - matrix[:rank, rank]) / steps[axis]
    return matrix


def _planes(matrix: Any, size: Size) -> Iterator[tuple[int, int, Any]]:
    """The rows that follow one axis of the result or none, with that axis and its positions."""
    for row, entries in enumerate(matrix[:-1]):
        moves = abs(entries[:-1]) * np.subtract(size, 1) > _NOISE
        if moves.sum() <= 1:
            axis = int(moves.argmax())
            yield row, axis, entries[axis] * np.arange(size[axis]) + entries[-1]


def _along(axis: int, values: Any, rank: int) -> Tensor:
    """With the last axis of `values` on that of a grid."""
    shape = *values.shape[:-1], *[1] * (rank - 1 - axis), -1, *[1] * axis
    return torch.from_numpy(values.reshape(shape))


class _Points(NamedTuple):
    """The matrix times each index of a slab, plus a shift of shape (R, *slab) if there is one."""

    matrix: Any
    size: Size
    shift: Tensor | None = None

    def through(self, step: Any) -> "_Points":
        shift = None
        if self.shift is not None:
            linear, shift = torch.from_numpy(step[:-1, :-1].copy()), new_tensor(*self.shift.shape)
            torch.mm(linear, self.shift.flatten(1), out=shift.flatten(1))
        return _Points(step @ self.matrix, self.size, shift)

    def stored(self) -> Tensor:
        """This uses up the shift."""
        rank = len(self.size)
        steps = [
            _along(axis, np.outer(self.matrix[:-1, axis], np.arange(length)), rank)
            for axis, length in enumerate(self.size)
        ]
        starts = sum(steps[1:], _along(0, self.matrix[:-1, -1:], rank))
        if self.shift is None:
            return torch.add(starts, steps[0], out=new_tensor(rank, *self.size[::-1]))
        return self.shift.add_(starts).add_(steps[0])


class _Field:
    """A spline of displacements. It is zero outside its `domain`, which counts its own pixels."""

    def __init__(self, transform: Any) -> None:
        if isinstance(transform, sitk.BSplineTransform) and transform.GetOrder() > 0:
            self.order, parts = transform.GetOrder(), transform.GetCoefficientImages()
            image, rim = parts[0], (self.order - 1) / 2
            values = np.stack([sitk.GetArrayViewFromImage(part) for part in parts])
        elif isinstance(transform, sitk.DisplacementFieldTransform) and (
            "VectorNearestNeighbor" not in str(transform)  # nothing else names its interpolator
        ):
            self.order, image, rim = 1, transform.GetDisplacementField(), -0.5
            values = np.moveaxis(sitk.GetArrayViewFromImage(image), -1, 0)
        else:
            raise NotImplementedError(
                f"gridwarp: this {transform.GetName()} is not supported: only linear transforms, "
                "B-splines of order 1 to 3 and linear displacement fields are"
            )
        self.owners = transform, image
        self.values, self.to_index = as_data(values).tensor[None], np.linalg.inv(_to_world(image))
        self.domain = np.array([[rim, length - 1 - rim] for length in image.GetSize()])

    def has_plane_on_its_edge(self, matrix: Any, size: Size) -> bool:
        planes = _planes(self.to_index @ matrix, size)
        return any((abs(p[:, None] - self.domain[row]) < _NOISE).any() for row, _, p in planes)

    def displace(self, points: _Points) -> _Points:
        own, rank = points.through(self.to_index), len(points.size)
        shift, domain = new_tensor(rank, *points.size[::-1]), np.add(self.domain, [-_NOISE, _NOISE])
        planes = list(_planes(own.matrix, own.size))
        is_aligned = [row == axis or own.size[row] == np.ptp(p) + 1 == 1 for row, axis, p in planes]
        if own.shift is None and is_aligned == [True] * rank:
            maps = [[0, own.matrix[a, a], own.matrix[a, -1]] for a in reversed(range(rank))]
            torch.ops.gridwarp._scipy_separable(
                self.values, own.size[::-1], np.ravel(maps).tolist(), self.order, "nearest",
                0, 0, False, torch.float64, 0, shift, False, [0, 0],
            )  # fmt: skip
            for row, _, p in planes:
                is_outside = (p < domain[row, 0]) | (p > domain[row, 1])
                shift.numpy().swapaxes(0, rank - row)[is_outside[: own.size[row]]] = 0
        else:
            grid, mode = own.stored(), "linear" if self.order == 1 else f"bspline{self.order}"
            torch.ops.gridwarp._sample_like(
                shift, "itk", self.values, grid.movedim(0, -1)[None], None, mode, "border",
                False, "all", 0, False,
            )  # fmt: skip
            low, high = (_along(0, end[:, None], rank) for end in domain.T)
            shift.masked_fill_(((grid < low) | (grid > high)).any(0), 0)
        return points._replace(shift=shift if points.shift is None else shift.add_(points.shift))


def _steps(transform: Any) -> list[Any]:
    """Matrices and fields, in the order in which they move a point."""
    if transform.IsLinear():
        return [_probed(transform.TransformPoint, [1024] * transform.GetDimension())]
    transform = transform.Downcast()
    if not isinstance(transform, sitk.CompositeTransform):
        return [_Field(transform)]
    numbers = reversed(range(transform.GetNumberOfTransforms()))
    return [step for number in numbers for step in _steps(transform.GetNthTransform(number))]


class Geometry:
    """Whole planes of a result often lie on ties between pixels, or on the edge of the image.

    The last bit of ITK's positions then decides, so it is asked for those of such planes. Where
    that cannot tell, `may_differ` is set.
    """

    def __init__(self, image: Any, frame: Any, size: Size, transform: Any, mode: str) -> None:
        """`frame` has the result's origin, spacing and direction."""
        self._image, self._frame, self._transform, self.size = image, frame, transform, size
        self._steps = [_to_world(frame), *_steps(transform), np.linalg.inv(_to_world(image))]
        self.is_linear, self.may_differ, self.needs_grid = transform.IsLinear(), False, False
        self._tied_planes: list[tuple[int, int, Any]] = []
        self._matrix = reach = np.eye(len(size) + 1)
        for step in self._steps:
            if isinstance(step, _Field):
                self.may_differ |= step.has_plane_on_its_edge(self._matrix, size)
            else:
                self._matrix, reach = step @ self._matrix, abs(step) @ reach
        if not np.isfinite(self._matrix).all():
            raise ValueError("gridwarp: the transform and the geometry must be finite")
        if self.is_linear:
            self._matrix = _probed(self._asked, size)
        for row, axis, positions in _planes(self._matrix, size):
            self._settle_ties(row, axis, positions, mode, np.count_nonzero(reach[row, :-1]) == 1)

    def _asked(self, index: Size) -> Any:
        point = self._transform.TransformPoint(self._frame.TransformIndexToPhysicalPoint(index))
        return self._image.TransformPhysicalPointToContinuousIndex(point)

    def _settle_ties(self, row: int, axis: int, ours: Any, mode: str, is_alone: bool) -> None:
        length, beside = self._image.GetSize()[row], np.round(ours + 0.5)
        matters = (beside >= 0) & (beside <= length)
        if mode not in ("nearest", "label"):
            matters &= beside % length == 0
        is_tied = matters & (abs(ours + 0.5 - beside) < _NOISE)
        if not (self.is_linear and is_alone):
            self.may_differ |= bool(is_tied.any())
            return
        # A vote that one axis has tied is decided by the last bits of the others.
        tied = np.flatnonzero(is_tied | (mode == "label"))
        unit, theirs = np.eye(len(self.size), dtype=int)[axis], ours.copy()
        if axis == 0:  # ITK blends the two ends of a line
            start, end = (self._asked((j * unit).tolist())[row] for j in (0, self.size[0]))
            theirs[tied] = start + tied / self.size[0] * (end - start)
        else:
            theirs[tied] = [self._asked((j * unit).tolist())[row] for j in tied]
        self._tied_planes.append((row, axis, theirs))
        is_other = ours != theirs if mode == "label" else (ours + 0.5) // 1 != (theirs + 0.5) // 1
        self.needs_grid |= bool(is_other.any())

    def pieces(self) -> Iterator[tuple[slice, Tensor, Size | None]]:
        """Slabs of the outermost axis, each with its grid, or with a matrix and a shape."""
        *inner, depth = self.size
        if self.is_linear and not self.needs_grid:
            yield slice(None), torch.from_numpy(self._matrix[None, :-1]), self.size[::-1]
            return
        thickness = max(_SLAB_POINTS // math.prod(inner), 1)
        for first in range(0, depth, thickness):
            slab, start = slice(first, first + thickness), np.eye(len(inner) + 2)
            start[-2, -1] = first
            points = _Points(start, [*inner, min(thickness, depth - first)])
            for step in [self._matrix] if self.is_linear else self._steps:
                points = step.displace(points) if isinstance(step, _Field) else points.through(step)
            grid = points.stored()
            for row, axis, positions in self._tied_planes:
                own = positions[slab] if axis == len(inner) else positions
                grid[row] = _along(axis, own, len(self.size))
            yield slab, grid.movedim(0, -1)[None], None
