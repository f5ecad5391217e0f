"""The separable filter. It is scriptable, like the samplers."""

from typing import Optional

import torch
from torch import Tensor

from .. import _export
from .arguments import Fill, Padding, check_tensor, checked_options
from .tracing import is_exporting_to_onnx


def separable_filter(
    input: Tensor,
    kernels: list[Optional[Tensor]],
    padding_mode: Padding = "reflection",
    align_corners: Optional[bool] = None,
    fill: Fill = 0.0,
) -> Tensor:
    """Correlates each spatial axis with a 1-D kernel of its own, from the outermost axis on.

    Args:
        input: (N, C, *spatial) with one to three spatial axes: float, integer or complex.
        kernels: for each spatial axis a float tensor of odd length, or None to leave that axis as
            it is. A kernel may be longer than its axis, and may need a gradient. TorchScript
            needs the list annotated as it is here.
        padding_mode: "zeros", "border", "reflection", "circular" or "constant", or a list with
            one for each spatial axis.
        align_corners: whether "reflection" turns at the centres of the outer pixels, as F.pad does,
            and not at their outer edges.
        fill: what "constant" puts outside: one number, or one per channel.

    Returns:
        A tensor of the input's shape, dtype and memory format. It is rounded once.
    """
    options = checked_options(
        "", padding_mode, align_corners, False, "", fill, 0.0, False, False, "", ""
    )
    if not torch.jit.is_scripting():
        check_tensor("input", input)
        if not isinstance(kernels, (list, tuple)):
            raise TypeError(f"gridwarp: kernels must be a list, but got {type(kernels).__name__}")
        for kernel in kernels:
            if kernel is not None:
                check_tensor("a kernel", kernel)
        if is_exporting_to_onnx():
            _export.refuse("gridwarp::separable_filter")
    given: list[Tensor] = []
    places: list[int] = []
    for entry in kernels:
        places.append(-1 if entry is None else len(given))
        if entry is not None:
            given.append(entry)
    result: Tensor = torch.ops.gridwarp.separable_filter(
        input, given, places, options.padding_mode, align_corners, options.fill
    )
    return result
