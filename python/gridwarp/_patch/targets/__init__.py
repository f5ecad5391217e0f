"""One file for each library that the patch changes, and here what they share."""

import os

import torch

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
