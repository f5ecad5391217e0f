"""nnU-Net's resampling, and the label maps of the two libraries that it augments with."""

import inspect
from contextlib import ExitStack
from functools import cache
from importlib.metadata import distributions
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from _gridwarp.redirect import innermost
from _gridwarp.targets import takes_small_calls

from ..._ops.resizing import resize, resize_argmax
from ...compat._arrays import as_data
from . import NO_GAIN, NOT_FINITE, OTHER_FORM, OTHER_OPTIONS, attempt_with, take_over

_LEAST_SCORES = 1 << 16


def _tensor(array: Any) -> Tensor:
    is_plain = min(array.strides) >= 0 and array.dtype.isnative
    array = array if is_plain else np.array(array, array.dtype.name)
    if array.dtype == np.float16:  # which SciPy lacks
        return as_data(array.view(np.int16)).tensor.view(torch.float16)
    return as_data(array).tensor


def _vote(labels: Tensor, result: Tensor) -> None:
    """Both are (N, *spatial). Labels that are held as floats must be whole."""
    whole = labels.to(torch.uint8) if labels.dtype == torch.bool else labels
    if labels.is_floating_point():
        whole = labels.to(torch.int16)
        if not np.array_equal(whole.numpy(), labels.numpy()):
            raise ValueError("gridwarp: a label is no small whole number")
    result.copy_(resize(whole[:, None], list(result.shape[1:]), "label")[:, 0])


def _zoom(images: Tensor, result: Tensor, order: int) -> None:
    """scikit-image's resize of each of (N, *spatial), which clips it to its own range."""
    axes = tuple(range(1, images.dim()))
    low, high = images.amin(axes, keepdim=True), images.amax(axes, keepdim=True)
    if not (low.isfinite().all() and high.isfinite().all()):
        raise ValueError(NOT_FINITE)  # which spread otherwise in SciPy
    size = result.shape[1:]
    maps = [
        n for old, new in zip(images.shape[1:], size, strict=True) for n in (0.5, old / new, -0.5)
    ]
    memory = result if result.is_contiguous() else None
    zoomed = torch.ops.gridwarp._scipy_separable(
        images[:, None], size, maps, order, "nearest", 0, 0, True, result.dtype, 0, memory
    )
    if memory is None:
        result.copy_(zoomed[:, 0])
    if order > 1 or result.dtype == torch.float64:
        result.clamp_(low, high)


def _resample(
    data: Any, new_shape: Any, is_seg: bool = False, axis: int | None = None,
    order: int = 3, do_separate_z: bool = False, order_z: int = 0, dtype_out: Any = None,
) -> Any:  # fmt: skip
    shape = (len(data), *np.array(new_shape).tolist())
    is_plain = type(data) is np.ndarray and data.ndim == len(shape) == 4 and dtype_out is None
    is_known = order == 1 and _votes_as_we_do() if is_seg else data.dtype.kind == "f"
    if not (is_plain and is_known and data.dtype.isnative):
        return "its dtype or order"
    if shape == data.shape:
        return "nothing to resample"
    if 0 in shape or (do_separate_z and (order_z or axis not in (0, 1, 2))):
        return OTHER_OPTIONS
    result = np.empty(shape, data.dtype)
    resized = _vote if is_seg else lambda source, target: _zoom(source, target, order)
    for source, target in zip(_tensor(data), _tensor(result), strict=True):
        if axis is None or not do_separate_z:
            resized(source[None], target[None])
            continue
        # Thick slices are resized one by one, and each result takes the nearest.
        source, target = source.movedim(axis, 0), target.movedim(axis, 0)
        centres = len(source) / len(target) * (np.arange(len(target)) + 0.5) - 0.5
        read, repeats = np.unique(np.floor(centres + 0.5).astype(int), return_inverse=True)
        source = source[read] if len(read) < len(source) else source
        if len(read) == len(target):
            resized(source, target)
        else:
            slices = target.new_empty(len(read), *target.shape[1:])
            resized(source, slices)
            torch.index_select(slices, 0, torch.from_numpy(repeats), out=target)
    return result


@cache
def _votes_as_we_do() -> bool:
    """Without this argument, batchgenerators gives a label to each pixel that is half in it."""
    from batchgenerators.augmentations import utils

    return "seg_tiebreak" in inspect.signature(innermost(utils, "resize_segmentation")).parameters


def _resize_labels(
    segmentation: Any, new_shape: Any, order: int = 3, *, seg_tiebreak: str = "nearest"
) -> Any:
    is_plain = type(segmentation) is np.ndarray and segmentation.ndim == len(new_shape)
    if not (is_plain and segmentation.size > 0 and (order, seg_tiebreak) == (1, "nearest")):
        return OTHER_OPTIONS
    result = np.empty(new_shape, segmentation.dtype)
    _vote(_tensor(segmentation)[None], _tensor(result)[None])
    return result if result.dtype.isnative else OTHER_FORM


def _warp_labels(transform: Any, segmentation: Tensor, **parameters: Any) -> Tensor | str:
    grid, padding = parameters["grid"], transform.border_mode_seg
    if grid is None or (transform.mode_seg, transform.seg_tiebreak) != ("bilinear", "nearest"):
        return OTHER_OPTIONS
    fill = transform.padding_value_seg if padding == "constant" else 0
    if segmentation.dtype not in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64):
        return OTHER_FORM
    limits = torch.iinfo(segmentation.dtype)
    # Under a mirror, its nearest pixel has other ties.
    if padding == "reflection" or fill % 1 != 0 or not limits.min <= fill <= limits.max:
        return OTHER_OPTIONS
    if grid.dtype != torch.float32 or grid.requires_grad or not grid.sum().isfinite():
        return "a grid that is not finite float32"
    result = segmentation.new_empty(len(segmentation), *transform.patch_size)
    torch.ops.gridwarp._sample_like(
        result, "batchgenerators", segmentation[None], grid[None], None, "label", padding,
        transform.align_corners, "all", fill, False,
    )  # fmt: skip
    return result


def _best_labels(least: int, manager: Any, predicted_probabilities: Any) -> Any:
    """NumPy's argmax over the first axis transposes all the scores first."""
    scores = predicted_probabilities
    is_plain = type(scores) is np.ndarray and scores.dtype.kind == "f" and scores.ndim == 4
    if not is_plain or manager.has_regions or len(scores) != manager.num_segmentation_heads:
        return "regions, or scores that are no float array"
    if scores.size < least:
        return NO_GAIN
    result = np.empty(scores.shape[1:], np.int64)
    slabs = _tensor(scores)[None].split(8, 2), _tensor(result)[None].split(8, 1)
    for source, target in zip(*slabs, strict=True):
        target.copy_(resize_argmax(source, list(target.shape[1:]), "nearest"))
    return result


def _has_version(package: str, start: str) -> bool:
    """A checkout that was never installed has none."""
    return any(found.version.startswith(start) for found in distributions(name=package))


def patch_resampling(module: ModuleType, undo: ExitStack) -> None:
    if _has_version("nnunetv2", "2.8."):
        take_over(module, "resample_data_or_seg", attempt_with(_resample), undo)


def patch_labels(module: ModuleType, undo: ExitStack) -> None:
    if _has_version("nnunetv2", "2.8."):
        attempt = attempt_with(_best_labels, 1 if takes_small_calls() else _LEAST_SCORES)
        take_over(module.LabelManager, "convert_probabilities_to_segmentation", attempt, undo)


def patch_resizing(module: ModuleType, undo: ExitStack) -> None:
    if _votes_as_we_do():
        take_over(module, "resize_segmentation", attempt_with(_resize_labels), undo)


def patch_augmentation(module: ModuleType, undo: ExitStack) -> None:
    if _has_version("batchgeneratorsv2", "0.3."):
        take_over(
            module.SpatialTransform, "_apply_to_segmentation", attempt_with(_warp_labels), undo
        )
