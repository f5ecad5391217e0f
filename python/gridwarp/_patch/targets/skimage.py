"""scikit-image's `warp` under a matrix, which its rotate and radon call. SciPy does its others."""

import sys
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import numpy as np
import torch

from _gridwarp.targets import takes_small_calls

from ...compat._arrays import as_data
from . import NO_GAIN, NOT_FINITE, OTHER_FORM, attempt_with, take_over

# Its private helpers convert and clip the image.
_KNOWN_VERSIONS = ("0.25.", "0.26.")
_LEAST_VALUES = 1 << 15
_PADDINGS = {
    "constant": ("constant", False),
    "edge": ("border", False),
    "symmetric": ("reflection", False),
    "reflect": ("reflection", True),
    "wrap": ("circular", False),
}


def _matrix_of(warps: Any, inverse_map: Any) -> Any:
    matrix = (
        inverse_map.params if isinstance(inverse_map, warps.HOMOGRAPHY_TRANSFORMS) else inverse_map
    )
    return matrix if type(matrix) is np.ndarray and matrix.shape == (3, 3) else None


def _stays_finite(matrix: Any, height: int, width: int) -> bool:
    corners = matrix @ [[0, width, 0, width], [0, 0, height, height], [1] * 4]
    is_on_one_side = abs(np.sign(corners[2]).sum()) == 4
    return bool(is_on_one_side and (abs(corners[:2]) < 1e6 * abs(corners[2])).all())


def _warp(
    warps: Any, least: int, image: Any, inverse_map: Any, map_args: Any = None,
    output_shape: Any = None, order: Any = None, mode: str = "constant", cval: Any = 0.0,
    clip: bool = True, preserve_range: bool = False,
) -> Any:  # fmt: skip
    if image.size < least:
        return NO_GAIN
    if type(image) is not np.ndarray or image.dtype.kind not in "iuf":
        return OTHER_FORM
    matrix, order = _matrix_of(warps, inverse_map), 1 if order is None else order
    if matrix is None or map_args or order not in (1, 3) or image.ndim not in (2, 3):
        return "no linear or cubic warp under a matrix"
    size = image.shape[:2] if output_shape is None else warps.safe_as_int(output_shape)[:2].tolist()
    if 8 * size[0] * size[1] < image.shape[0] * image.shape[1]:
        return NO_GAIN
    if not _stays_finite(matrix, *size):
        return "a horizon within the result"
    is_float, image = image.dtype.kind == "f", warps.convert_to_float(image, preserve_range)
    data = as_data(np.atleast_3d(image if min(image.strides) >= 0 else image.copy()))
    # Its linear loop skips a tap of weight zero, and so spreads NaN less far than ours.
    if not np.isfinite(cval) or (is_float and not data.tensor.sum().isfinite()):
        return NOT_FINITE
    if data.is_swapped or not image.flags.writeable:  # its loops refuse a read-only image
        return OTHER_FORM
    is_affine = matrix[2].tolist() == [0, 0, 1]
    theta = torch.from_numpy(matrix[None, : 2 if is_affine else 3].astype(image.dtype))

    def sampled(name: str) -> Any:
        result = np.empty((*size, *image.shape[2:]), image.dtype)
        torch.ops.gridwarp._sample_like(
            torch.from_numpy(result), "skimage", data.tensor.movedim(2, 0)[None], theta, size, name,
            *_PADDINGS[mode], "all", float(cval) if mode == "constant" else 0, True,
        )  # fmt: skip
        return result

    result = sampled("linear" if order == 1 else "cubic")
    if order == 3:
        # Its cubic keeps a flat region exactly, and ours only to the last bits.
        ours, near = torch.from_numpy(result), torch.from_numpy(sampled("nearest"))
        is_flat = ours.div(near).sub_(1).abs_() < 8 * np.finfo(image.dtype).eps
        torch.where(is_flat, near, ours, out=ours)
    warps._clip_warp_output(image, result, mode, cval, clip)
    return result


def patch(module: ModuleType, undo: ExitStack) -> None:
    if sys.modules["skimage"].__version__.startswith(_KNOWN_VERSIONS):
        least = 1 if takes_small_calls() else _LEAST_VALUES
        take_over(module, "warp", attempt_with(_warp, module, least), undo)
