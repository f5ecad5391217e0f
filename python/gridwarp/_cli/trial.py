"""Runs one more version of a program's call, in such a way that the program cannot tell."""

import math
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import torch
from torch import Tensor

from _gridwarp.redirect import Function

from .._patch.targets.aten import takes
from .difference import as_tensors


class _Thread(threading.local):
    side: str | None = None  # "ours" or "original" within a watched call, whose parts follow it
    overhead = 0.0  # the seconds of the check's own work


thread = _Thread()


def uses_gpu() -> bool:
    return takes["cuda"] and torch.cuda.is_initialized()


def clock() -> float:
    """It leaves out the check's own work."""
    if uses_gpu():
        torch.cuda.synchronize()
    return monotonic() - thread.overhead


@contextmanager
def on_side(side: str | None) -> Iterator[None]:
    before, thread.side = thread.side, side
    try:
        yield
    finally:
        thread.side = before


def kind_of(value: Any) -> Hashable:
    """What may decide a call's path and its gain, and no more, so that there are few kinds."""
    if isinstance(shape := getattr(value, "shape", None), tuple):
        place = (value.is_cpu, value.requires_grad) if isinstance(value, Tensor) else ()
        return str(getattr(value, "dtype", "")), len(shape), math.prod(shape).bit_length(), place
    if hasattr(value, "GetInterpolator"):
        return value.GetInterpolator(), value.GetTransform().GetName(), kind_of(value.GetSize())
    if hasattr(value, "GetPixelID"):
        return value.GetPixelID(), kind_of(value.GetSize())
    if isinstance(value, (list, tuple)) and all(isinstance(item, int) for item in value):
        return tuple(value) if value and type(value[0]) is bool else math.prod(value).bit_length()
    is_choice = isinstance(value, str) or (isinstance(value, int) and 0 <= value < 8)
    return value if is_choice else type(value).__name__


class Outcome(NamedTuple):
    tensors: list[Tensor | None]
    seconds: float


def _records_history() -> bool:
    autograd = torch._C.DispatchKey.AutogradFunctionality
    return torch.is_grad_enabled() and not torch._C._dispatch_tls_is_dispatch_key_excluded(autograd)


def try_call(side: str, function: Function, arguments: Any, keywords: Any) -> list[Outcome] | str:
    """The outcomes of a call and of any backward pass, or why it is left."""
    leaves: list[Tensor] = []

    def detached(value: Any) -> Any:
        if not (isinstance(value, Tensor) and value.requires_grad and _records_history()):
            return value
        leaves.append(value.detach().requires_grad_())
        return leaves[-1]

    call = partial(
        function, *map(detached, arguments), **{k: detached(v) for k, v in keywords.items()}
    )
    # An activation checkpoint around the call counts the tensors that are saved.
    hooks = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor)
    unseen = hooks if leaves else nullcontext()  # torch.func forbids hooks
    with on_side(side), unseen, torch.autograd.set_multithreading_enabled(False):
        start, result, end = clock(), call(), clock()
        if isinstance(result, str):
            return result
        outcomes = [Outcome(as_tensors(result), end - start)]
        if leaves and result.requires_grad:
            generator = torch.Generator().manual_seed(0)
            grad = torch.randn(result.shape, generator=generator, device="cpu").to(result)
            start = clock()
            gradients = torch.autograd.grad(result, leaves, grad, allow_unused=True)
            outcomes.append(Outcome([*gradients], clock() - start))
    return outcomes
