"""Changes what a function runs, and keeps the function object.

So every reference to it follows, and it still pickles and compares as it did.
"""

import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from types import CodeType, FunctionType
from typing import Any

Function = Callable[..., Any]
_STAND_IN = "_gridwarp_stand_in"


@cache
def _forwarding_code(name: str, free_variables: int) -> CodeType:
    """A function takes only code with as many free variables as its closure has."""
    free = ", ".join(f"free_{i}" for i in range(free_variables))
    source = f"""
def outer({free}):
    def forward(*arguments, {_STAND_IN}, **keywords):
        {f"nonlocal {free}" if free else ""}
        return {_STAND_IN}(*arguments, **keywords)
    return forward
"""
    namespace: dict[str, Any] = {}
    exec(compile(source, "<gridwarp>", "exec"), namespace)
    code: CodeType = namespace["outer"](*range(free_variables)).__code__
    return code.replace(co_name=name)


def _is_redirected(function: Any) -> bool:
    return _STAND_IN in (getattr(function, "__kwdefaults__", None) or {})


def innermost(owner: Any, name: str) -> Any:
    """The function under the decorators of an attribute, or None if there is no such attribute."""
    return inspect.unwrap(inspect.getattr_static(owner, name, None), stop=_is_redirected)


def _forget_signature(function: FunctionType) -> None:
    """torch.compile remembers a function's parameters, even when its code changes."""
    tracer = sys.modules.get("torch._dynamo.variables.functions")
    getattr(tracer, "_spec_cache", {}).pop(function, None)


def _swap_code(function: FunctionType, stand_in_for: Function, undo: ExitStack) -> None:
    code = function.__code__
    original = FunctionType(code, function.__globals__, closure=function.__closure__)
    for name in ("__defaults__", "__kwdefaults__", "__annotations__", "__doc__", "__qualname__"):
        setattr(original, name, getattr(function, name))
    # inspect, and so TorchScript, takes the signature and the source from this.
    vars(function)["__wrapped__"] = original
    undo.callback(vars(function).pop, "__wrapped__")
    undo.callback(_forget_signature, function)
    # In this order it works at every step, should another thread call it.
    defaults = {**(function.__kwdefaults__ or {}), _STAND_IN: stand_in_for(original)}
    forwarding = _forwarding_code(function.__qualname__, len(code.co_freevars))
    for name, value in (("__kwdefaults__", defaults), ("__code__", forwarding)):
        undo.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, value)
    _forget_signature(function)


def redirect(
    owner: Any, name: str, stand_in_for: Callable[[Function], Function], undo: ExitStack
) -> None:
    """Makes a module's or a class's function run `stand_in_for(original)`, under any decorators.

    A function that is missing, or that is redirected already, is left as it is.
    """
    function = innermost(owner, name)
    if function is None or _is_redirected(function):
        return
    if isinstance(function, FunctionType):
        return _swap_code(function, stand_in_for, undo)
    # A builtin has no code to change, so only those who look it up by its name follow.
    held = inspect.getattr_static(owner, name)
    stand_in = stand_in_for(getattr(owner, name))
    is_static = inspect.isclass(owner) and not inspect.ismethoddescriptor(function)
    if name in vars(owner):
        undo.callback(setattr, owner, name, held)
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, staticmethod(stand_in) if is_static else stand_in)
