"""One file for each library that the patch changes, and here what they share."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ..redirect import Function

# With these our functions refuse a call. It then gets the original's result, or its error.
REFUSALS = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)


def takes_small_calls() -> bool:
    """Test suites have only small inputs, and set this so that those reach our kernels."""
    return os.environ.get("GRIDWARP_PATCH_SMALL") == "1"


def is_observed() -> bool:
    """Whether a tracer, a transform or a dispatch mode would see operators that we call."""
    return bool(
        torch._C._is_tracing()
        or torch.compiler.is_exporting()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
    )


def stand_in_with(take: Function, *first: Any) -> Callable[[Function], Function]:
    """For `redirect`. The original gets each call that `take` refuses, or gives None for."""

    def stand_in_for(original: Function) -> Function:
        def stand_in(*arguments: Any, **keywords: Any) -> Any:
            result = None
            try:
                if not (is_compiling() or is_observed()):
                    result = take(*first, *arguments, **keywords)
            except (AttributeError, *REFUSALS):
                pass
            return original(*arguments, **keywords) if result is None else result

        return stand_in

    return stand_in_for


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
