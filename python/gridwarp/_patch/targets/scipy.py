"""The interpolation functions of scipy.ndimage."""

import inspect
import math
from contextlib import ExitStack, suppress
from functools import partial
from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np
import torch

import gridwarp

from ...compat import scipy as ours
from ..redirect import Function, innermost, redirect
from . import is_observed, takes_small_calls

Arguments = dict[str, Any]

# SciPy takes about as long for this many taps as we do for the smallest call.
_LEAST_TAPS = 40_000
# Beyond this, SciPy's conversion of a position to an index may overflow.
_FARTHEST = 2.0**40


def _count_points(given: Arguments, input: Any) -> Any:
    if "coordinates" in given:
        return given["coordinates"][0].size
    if "zoom" in given:
        zoom = given["zoom"]
        factor = float(zoom) ** input.ndim if isinstance(zoom, Number) else math.prod(zoom)  # type: ignore[arg-type]
        return input.size * factor
    shape = given.get("output_shape")
    return input.size if shape is None else math.prod(shape)


def _is_worth_taking(given: Arguments) -> bool:
    input, order = given["input"], given.get("order", 3)
    taps = _count_points(given, input) * ((order + 1) ** input.ndim + 3)
    if order > 1 and given.get("prefilter", True):
        taps += input.size * input.ndim
    return bool(taps >= _LEAST_TAPS)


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
        if not (is_signed and (abs(numbers) < _FARTHEST).all()) or divides_by_zero:
            return False
    return True


def _ends_as_scipys(given: Arguments) -> bool:
    input, output, cval = given["input"], given.get("output"), given.get("cval", 0)
    if not (isinstance(input, np.ndarray) and _is_plain_data(list(given.values()))):
        return False
    if isinstance(output, np.ndarray):
        # SciPy reads what it has just written.
        if any(np.may_share_memory(output, given.get(name)) for name in ("input", "coordinates")):
            return False
        output = output.dtype
    kind = np.dtype(input.dtype if output is None else output).kind
    grid_mode = given.get("grid_mode")
    warns = grid_mode and (kind == "c" or given.get("mode", "constant") in ("constant", "wrap"))
    # Casting a blend to bool, or NaN to an integer, turns a last bit or a compiler into a result.
    casts_well = kind in "fc" or (math.isfinite(cval) and (kind != "b" or given.get("order") == 0))
    return (
        (input.dtype.kind == "c") == (kind == "c")
        and isinstance(cval, Number)
        and casts_well
        and not warns
        and _has_plain_geometry(given)
    )


def _stand_in(original: Function) -> Function:
    function, takes_small = getattr(ours, original.__name__), takes_small_calls()
    names = tuple(inspect.signature(original).parameters)

    def attempt(arguments: tuple[Any, ...], keywords: Arguments) -> Any:
        given = dict(zip(names, arguments, strict=False), **keywords)
        if not (takes_small or _is_worth_taking(given)):
            return None
        if is_observed() or not _ends_as_scipys(given):
            return None
        call = partial(function, *arguments, **keywords)
        with torch._C.DisableTorchFunction():
            # Only in this mode does a coordinate that is not finite have one plain result, cval.
            if given.get("mode", "constant") == "constant":
                return call()
            return gridwarp._C.call_watched(call, _FARTHEST)

    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        result = None
        if not torch.compiler.is_dynamo_compiling():
            # What we refuse gets SciPy's result, or its error.
            with suppress(Exception):
                result = attempt(arguments, keywords)
        return original(*arguments, **keywords) if result is None else result

    return stand_in


def patch(module: ModuleType, undo: ExitStack) -> None:
    for name in ours.__all__:
        function = innermost(module, name)
        if inspect.isfunction(function) and _parameters(function) == _parameters(vars(ours)[name]):
            redirect(module, name, _stand_in, undo)


def _parameters(function: Function) -> list[tuple[str, Any]]:
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]
