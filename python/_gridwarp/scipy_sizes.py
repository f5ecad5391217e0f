"""Which calls of scipy.ndimage we win, as found by the sweeps in the benchmarks.

Each function gives the taps of a call that we win, and otherwise 0. It has the signature of
SciPy's, as that is the quickest way to read a call's arguments.

A single line is left to SciPy, since the vectors of our separable passes run across lines.
"""

import math
from typing import Any

from numpy import generic, ndarray, not_equal

# SciPy takes about as long for this many taps as we do for the smallest call.
_LEAST_TAPS = 100_000
_LEAST_FILTERED = 1 << 16
_SCALARS = (float, int, generic)


def _taps(input: Any, points: Any, rank: int, order: int, prefilter: bool) -> Any:
    taps = points * ((order + 1) ** rank + (3 if order else 0))
    if order > 1 and prefilter:
        taps += input.size * rank
        return taps >= _LEAST_TAPS and taps
    # We would first convert all of an array that is not in the processor's own form.
    is_readable = taps >= 4 * input.size or (input.dtype.isnative and input.flags.aligned)
    return taps >= _LEAST_TAPS and is_readable and taps


def spline_filter(input: Any, order: int = 3, output: Any = None, mode: str = "") -> Any:
    return input.ndim > 1 and _taps(input, 0, input.ndim, 3, prefilter=True)


def map_coordinates(
    input: Any, coordinates: Any,
    output: Any = None, order: int = 3, mode: str = "", cval: Any = 0, prefilter: bool = True,
) -> Any:  # fmt: skip
    first = coordinates[0]
    points = first.size if isinstance(first, ndarray) else 0
    return _taps(input, points, input.ndim, order, prefilter)


def affine_transform(
    input: Any, matrix: Any, offset: Any = 0, output_shape: Any = None,
    output: Any = None, order: int = 3, mode: str = "", cval: Any = 0, prefilter: bool = True,
) -> Any:  # fmt: skip
    points = input.size if output_shape is None else math.prod(output_shape)
    return input.ndim > 1 and _taps(input, points, input.ndim, order, prefilter)


def shift(
    input: Any, shift: Any,
    output: Any = None, order: int = 3, mode: str = "", cval: Any = 0, prefilter: bool = True,
) -> Any:  # fmt: skip
    return input.ndim > 1 and _taps(input, input.size, input.ndim, order, prefilter)


def zoom(
    input: Any, zoom: Any,
    output: Any = None, order: int = 3, mode: str = "", cval: Any = 0, prefilter: bool = True,
    grid_mode: bool = False,
) -> Any:  # fmt: skip
    rank = input.ndim
    growth = float(zoom) ** rank if isinstance(zoom, _SCALARS) else math.prod(map(float, zoom))
    taps = rank > 1 and _taps(input, input.size * growth, rank, order, prefilter)
    return taps and not_equal(zoom, 1).any() and taps  # otherwise SciPy copies


def rotate(
    input: Any, angle: Any, axes: Any = None, reshape: bool = True,
    output: Any = None, order: int = 3, mode: str = "", cval: Any = 0, prefilter: bool = True,
) -> Any:  # fmt: skip
    # SciPy makes a call for each plane, which takes as long as these points do.
    planes = input.size ** (1 - 2 / input.ndim)
    return _taps(input, input.size + 1000 * planes, 2, order, prefilter)


def gaussian_filter(input: Any, *arguments: Any, **keywords: Any) -> Any:
    return input.size >= _LEAST_FILTERED and input.size


gaussian_filter1d = gaussian_filter
