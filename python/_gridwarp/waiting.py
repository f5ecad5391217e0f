"""Puts off loading torch, in a process that uses only NumPy's libraries, until it is worth it.

The time of a call is estimated from its size, so that every run changes over at the same call.
"""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from types import ModuleType
from typing import Any

from .redirect import Function, innermost, redirect
from .targets import takes_small_calls

_LOADING_SECONDS = 2.0
_SECONDS_PER_TAP = 6e-9  # of SciPy; the others' work is counted in this unit too

undo = ExitStack()
_seconds = 0.0


def pays_to_load(so_far: float, at_hand: float) -> bool:
    """From the seconds of the earlier calls and of this one. More calls may or may not follow."""
    pools = sys.modules.get("multiprocessing")
    # A pool splits its work finely, and each of its workers would pay.
    patience = 5 if pools and pools.parent_process() else 1
    return at_hand >= _LOADING_SECONDS or so_far + at_hand >= patience * _LOADING_SECONDS


def _warp_taps(image: Any, *arguments: Any, **keywords: Any) -> Any:
    return 4 * image.size


def _itk_taps(sitk: Any, settings: Any, image1: Any) -> Any:
    is_cheap = settings.GetInterpolator() in (sitk.sitkNearestNeighbor, sitk.sitkLinear)
    is_cheap &= settings.GetTransform().IsLinear()
    return math.prod(settings.GetSize()) * (2.5 if is_cheap else 30)


def _counters(module: ModuleType) -> list[tuple[Any, str, Function]]:
    """Each function's owner and name, and what counts the taps of a call."""
    if module.__name__ == "scipy.ndimage":
        from . import scipy_sizes

        # rotate calls affine_transform.
        names = "affine_transform", "gaussian_filter1d", "map_coordinates", "shift", "zoom"
        return [(module, name, vars(scipy_sizes)[name]) for name in (*names, "spline_filter")]
    if module.__name__ == "SimpleITK":
        return [(module.ResampleImageFilter, "Execute", partial(_itk_taps, module))]
    return [(module, "warp", _warp_taps)] if module.__name__.startswith("skimage.") else []


def watch(module: ModuleType, load: Callable[[], None], at_once: bool) -> None:
    at_once |= takes_small_calls()

    def stand_in_for(function: Function, count_taps: Function, original: Function) -> Function:
        def stand_in(*arguments: Any, **keywords: Any) -> Any:
            global _seconds
            at_hand = 0.0
            with suppress(Exception):  # the original has the better error
                at_hand = _SECONDS_PER_TAP * count_taps(*arguments, **keywords)
            if not (at_once or pays_to_load(_seconds, at_hand)):
                _seconds += at_hand
                return original(*arguments, **keywords)
            undo.close()
            load()
            return function(*arguments, **keywords)

        return stand_in

    for owner, name, count_taps in _counters(module):
        redirect(owner, name, partial(stand_in_for, innermost(owner, name), count_taps), undo)
