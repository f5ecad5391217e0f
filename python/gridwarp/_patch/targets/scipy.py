"""The interpolation functions and the Gaussian filter of scipy.ndimage."""

import inspect
import math
import platform
from contextlib import ExitStack
from functools import partial
from numbers import Number
from types import ModuleType, NoneType
from typing import Any

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from _gridwarp import scipy_sizes
from _gridwarp.redirect import Function, innermost
from _gridwarp.targets import takes_small_calls

from ..._loader import call_watched
from ...compat import scipy as ours
from ...compat._resampling import FARTHEST
from . import NO_GAIN, NOT_FINITE, OTHER_OPTIONS, REFUSALS, TRACED, is_observed, refusal, take_over

Arguments = dict[str, Any]
_IS_X86 = platform.machine() in ("x86_64", "AMD64")


def _is_plain_data(value: Any) -> bool:
    """compat.scipy gives tensors and torch's dtypes a meaning of their own."""
    if isinstance(value, (list, tuple)):
        return all(map(_is_plain_data, value))
    return value is None or isinstance(value, (Number, str, type, np.ndarray, np.generic, np.dtype))


def _has_plain_geometry(given: Arguments) -> bool:
    for name in given.keys() & {"matrix", "offset", "shift", "zoom", "angle"}:
        numbers = np.asarray(given[name])
        # SciPy negates a shift in its own type, and divides by a matrix of one axis.
        is_signed = numbers.dtype.kind in "if"
        divides_by_zero = name == "matrix" and numbers.ndim == 1 and not numbers.all()
        if not (is_signed and (abs(numbers) < FARTHEST).all()) or divides_by_zero:
            return False
        if name == "zoom" and (numbers == 1).all():  # only some versions of SciPy just copy
            return False
    return np.asarray(given.get("axes", 0)).dtype.kind == "i"


def _has_plain_output(given: Arguments) -> bool:
    input, output, cval = given["input"], given.get("output"), given.get("cval", 0)
    if isinstance(output, np.ndarray):
        # SciPy would read what it has just written.
        if any(np.may_share_memory(output, given.get(name)) for name in ("input", "coordinates")):
            return False
        if not isinstance(given.get("output_shape", ()), (tuple, NoneType)):
            return False  # which SciPy finds unequal to the output's
        output = output.dtype
    kind = np.dtype(input.dtype if output is None else output).kind
    if (input.dtype.kind == "c") != (kind == "c") or not isinstance(cval, (Number, np.bool_)):
        return False
    # A blend that is cast to bool depends on its last bit, and NaN as an integer on the compiler.
    return kind in "fc" or (
        math.isfinite(given.get("cval", 0)) and (kind != "b" or given.get("order") == 0)
    )


def _warns(given: Arguments) -> bool:
    is_odd = given.get("mode", "constant") in ("constant", "wrap")
    return bool(given.get("grid_mode")) and (is_odd or given["input"].dtype.kind == "c")


def _linear_may_add_nan(given: Arguments) -> bool:
    """Before an axis starts, we read its second pixel with weight zero, and SciPy does not."""
    input = given["input"]
    is_clamped = given.get("mode") in ("nearest", "reflect", "grid-mirror")
    if not (is_clamped and given.get("order") == 1 and input.dtype.kind in "fc"):
        return False
    return not all(np.isfinite(input.swapaxes(0, axis)[1:2]).all() for axis in range(input.ndim))


def _spline_may_have_added_nan(given: Arguments, result: Any) -> bool:
    """Past a mirror, our tap of weight zero is at the other end of the filter than SciPy's."""
    is_mirrored = given.get("mode") in ("mirror", "reflect", "grid-mirror")
    is_local = given.get("order", 3) > 1 and not given.get("prefilter", True)
    return is_mirrored and is_local and not np.isfinite(result).all()


def _truncates_as_we_do(given: Arguments) -> bool:
    """A filter's integer wraps around in SciPy. On Arm its sums are fused, and so end otherwise."""
    input, output = given["input"], given.get("output")
    output = output.dtype if isinstance(output, np.ndarray) else output
    dtype = np.dtype(input.dtype if output is None else output)
    if dtype.kind in "fc":
        return True
    is_in_range = dtype == input.dtype and dtype.itemsize < 8 and not np.any(given.get("order", 0))
    limits = np.iinfo(dtype)
    return is_in_range and limits.min <= given.get("cval", 0) <= limits.max and _IS_X86


def _take_filter(call: Function, given: Arguments) -> Any:
    sigmas = np.asarray(given["sigma"])
    # SciPy takes a kernel of tiny weights for an even one, and only copies where no sigma is left.
    is_usual = 1e-15 < sigmas.max() < 1e4 and np.max(given.get("order", 0)) <= 2
    if not (is_usual and _has_plain_output(given) and _truncates_as_we_do(given)):
        return OTHER_OPTIONS
    with torch._C.DisableTorchFunction():
        return call()


def _take(call: Function, given: Arguments) -> Any:
    if not (_has_plain_output(given) and _has_plain_geometry(given)) or _warns(given):
        return OTHER_OPTIONS
    if _linear_may_add_nan(given):
        return NOT_FINITE
    with torch._C.DisableTorchFunction():
        # Only in this mode does a coordinate that is not finite have one plain result, cval.
        is_constant = given.get("mode", "constant") == "constant"
        result = call() if is_constant else call_watched(call, FARTHEST)
    return NOT_FINITE if result is None or _spline_may_have_added_nan(given, result) else result


def _attempt_for(original: Function) -> Function:
    function, wins = (getattr(module, original.__name__) for module in (ours, scipy_sizes))
    parameters, takes_small = inspect.signature(original).parameters, takes_small_calls()
    take = _take_filter if original.__name__.startswith("gaussian") else _take
    warns_of_diagonal = "matrix" in parameters and "warn" in original.__code__.co_names  # as 1.15

    def attempt(*arguments: Any, **keywords: Any) -> Any:
        try:
            input = arguments[0] if arguments else keywords["input"]
            if is_dynamo_compiling() or not isinstance(input, np.ndarray):
                return "no NumPy array"
            if not (takes_small or wins(*arguments, **keywords)):
                return NO_GAIN
            if is_observed():
                return TRACED
            given = dict(zip(parameters, arguments, strict=False), **keywords)
            if not _is_plain_data(list(given.values())):
                return OTHER_OPTIONS
            if warns_of_diagonal and np.ndim(given["matrix"]) == 1:
                return "this SciPy warns of a 1-D matrix"
            return take(partial(function, *arguments, **keywords), given)
        except REFUSALS as error:
            return refusal(error)

    return attempt


def _parameters(function: Function) -> list[tuple[str, Any]]:
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


def patch(module: ModuleType, undo: ExitStack) -> None:
    for name in ours.__all__:
        function = innermost(module, name)
        if inspect.isfunction(function) and _parameters(function) == _parameters(vars(ours)[name]):
            take_over(module, name, _attempt_for, undo)
