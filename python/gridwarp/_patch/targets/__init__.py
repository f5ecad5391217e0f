"""One file for each library that the patch changes, and here what they share."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from _gridwarp.redirect import Function, redirect

# With these our functions refuse a call. It then gets the original's result, or its error.
REFUSALS = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)
# The usual reasons to leave a call, which `gridwarp check` shows.
NO_GAIN = "no gain at this size"
NOT_FINITE = "NaN, inf or huge numbers"
OTHER_FORM = "its dtype, layout or shape"
OTHER_OPTIONS = "its options"
TRACED = "traced or compiled"
AUTOCAST = "autocast"
OTHER_DEVICE = "not on the CPU"


def is_observed() -> bool:
    """Whether a tracer, a transform or a dispatch mode would see operators that we call."""
    return bool(
        torch._C._is_tracing()
        or torch.compiler.is_exporting()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
    )


def attempt_with(take: Function, *first: Any) -> Callable[[Function], Function]:
    """For `take_over`. It also leaves each call that is traced, or that `take` refuses."""

    def attempt(*arguments: Any, **keywords: Any) -> Any:
        try:
            if is_compiling() or is_observed():
                return TRACED
            return take(*first, *arguments, **keywords)
        except (AttributeError, *REFUSALS) as error:
            return refusal(error)

    return lambda original: attempt


def refusal(error: Exception) -> str:
    return str(error).removeprefix("gridwarp: ") or OTHER_FORM


def stand_in_for(original: Function, attempt: Function) -> Function:
    """`gridwarp check` puts a function of its own here."""

    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        result = attempt(*arguments, **keywords)
        return original(*arguments, **keywords) if isinstance(result, str) else result

    return stand_in


def take_over(
    owner: Any, name: str, attempt_for: Callable[[Function], Function], undo: ExitStack
) -> None:
    """Makes a function of `owner` first run `attempt_for(original)`.

    That gives the result, or a string that says why the call is left to the original.
    """
    redirect(owner, name, lambda original: stand_in_for(original, attempt_for(original)), undo)


class _WithGradientOrder(torch.autograd.Function):
    """The tensor itself, whose gradient has its axes in memory in the given order."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, order: list[int]) -> Tensor:
        context.order = order
        return tensor.view_as(tensor)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        order = context.order
        back = [order.index(axis) for axis in range(len(order))]
        return grad.permute(order).contiguous().permute(back), None


def with_gradient_order(tensor: Tensor, *first_axes: int) -> Any:
    """Its gradient has these axes outermost in memory, and then the rest in their order."""
    if not tensor.requires_grad:
        return tensor
    return _WithGradientOrder.apply(tensor, [*first_axes, *range(len(first_axes), tensor.dim())])
