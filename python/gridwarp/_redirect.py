"""Changes what a function runs, and keeps the function object.

So every reference to it follows, and it still pickles and compares as it did.
"""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from types import FunctionType
from typing import Any

Function = Callable[..., Any]


def _forward(*arguments: Any, _gridwarp_stand_in: Function, **keywords: Any) -> Any:
    return _gridwarp_stand_in(*arguments, **keywords)


def is_redirected(function: Function) -> bool:
    return getattr(function, "__code__", None) is _forward.__code__


def undecorated(function: Function) -> Any:
    return inspect.unwrap(function, stop=is_redirected)


def redirect(
    function: FunctionType, stand_in_for: Callable[[FunctionType], Function], undo: ExitStack
) -> None:
    """`stand_in_for` gets a copy that still runs the original code. A second call does nothing."""
    if is_redirected(function):
        return
    theirs = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    for name in ("__kwdefaults__", "__annotations__", "__doc__", "__qualname__"):
        setattr(theirs, name, getattr(function, name))
    # inspect, and so TorchScript, takes the signature and the source from this.
    vars(function)["__wrapped__"] = theirs
    undo.callback(vars(function).pop, "__wrapped__")
    # In this order it works at every step, should another thread call it.
    defaults = {**(function.__kwdefaults__ or {}), "_gridwarp_stand_in": stand_in_for(theirs)}
    for name, value in (("__kwdefaults__", defaults), ("__code__", _forward.__code__)):
        undo.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, value)
