"""SimpleITK's ResampleImageFilter, which its Resample and TorchIO run."""

import math
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import torch

from _gridwarp.targets import takes_small_calls

from . import NOT_FINITE, attempt_with, take_over


def _may_win(sitk: Any, settings: Any, image: Any) -> bool:
    points, interpolator = math.prod(settings.GetSize()), settings.GetInterpolator()
    if points < 1 << 14:
        return False
    least, gain = 0, 8
    if (
        interpolator in (sitk.sitkNearestNeighbor, sitk.sitkLinear)
        and settings.GetTransform().IsLinear()
    ):
        least, gain = 1 << 18, 2
    # ITK keeps all its threads in a worker that has one of torch's. And we may read all the input.
    return (
        points >= least
        and gain * torch.get_num_threads() >= settings.GetNumberOfThreads()
        and gain**3 * points >= image.GetNumberOfPixels()
    )


def _resample(sitk: Any, takes_small: bool, settings: Any, image1: Any) -> Any:
    if not (takes_small or _may_win(sitk, settings, image1)):
        return "no gain at this size, or beside ITK's threads"
    from ...compat._itk_resampling import Resampling, pixels_of

    events = range(sitk.sitkAnyEvent, sitk.sitkMultiResolutionIterationEvent + 1)
    call = Resampling(settings, image1)
    # ITK's splines mirror a tap only once, which on an axis of two pixels is not enough.
    is_short = call.mode.startswith("bspline") and 2 in image1.GetSize()
    if call.geometry.may_differ or is_short or any(map(settings.HasCommand, events)):
        return "callbacks, or ties that only ITK can decide"
    is_cheap = call.geometry.is_linear and call.mode in ("nearest", "linear")
    has_more_steps = call.geometry.needs_grid or settings.GetUseNearestNeighborExtrapolator()
    if is_cheap and has_more_steps and not takes_small:
        return "no gain with this geometry"
    # ITK turns inf into the largest number, and keeps NaN from the taps of weight zero.
    pixels = pixels_of(image1)
    if pixels.is_floating_point() and not all(abs(end) < 1e38 for end in pixels.aminmax()):
        return NOT_FINITE
    return call.run()


def patch(sitk: ModuleType, undo: ExitStack) -> None:
    if sitk.Version.MajorVersion() == 2 and sitk.Version.MinorVersion() >= 4:
        attempt = attempt_with(_resample, sitk, takes_small_calls())
        take_over(sitk.ResampleImageFilter, "Execute", attempt, undo)
