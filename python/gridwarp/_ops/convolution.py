"""The deformable convolution. It is scriptable, like the samplers."""

from typing import Optional, Union

import torch
from torch import Tensor

from .. import _export
from .arguments import check_tensor, checked_size
from .tracing import is_exporting_to_onnx

PerAxis = Union[int, list[int]]


def _listed(name: str, value: PerAxis) -> list[int]:
    if not torch.jit.is_scripting():
        listed: list[int] = checked_size(
            value if isinstance(value, (list, tuple)) else [value], name
        )
        return listed
    return [value] if isinstance(value, int) else value


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    mask: Optional[Tensor] = None,
) -> Tensor:
    """A convolution whose taps each read at an offset, as torchvision.ops.deform_conv2d.

    Args:
        input: (N, C, *spatial) with R = 1 to 3 spatial axes. It is read with linear weights, and
            is zero outside.
        offset: (N, offset_groups * K * R, *size) in pixels, for a kernel of K taps and a result of
            that size. A tap's R numbers are in the tensor's order of axes. It may have any float
            dtype.
        weight: (O, C / groups, *kernel), in the input's dtype.
        bias: (O,), in the input's dtype.
        stride, padding, dilation: as in a convolution; one number, or one per axis.
        mask: (N, offset_groups * K, *size), a factor for each tap, as in DCNv2.

    Returns:
        (N, O, *size), contiguous.
    """
    if not torch.jit.is_scripting():
        given = {"input": input, "offset": offset, "weight": weight, "bias": bias, "mask": mask}
        for name, tensor in given.items():
            if tensor is not None or name not in ("bias", "mask"):
                check_tensor(name, tensor)
        if is_exporting_to_onnx():
            _export.refuse("gridwarp::deform_conv2d")
    steps = _listed("stride", stride), _listed("padding", padding), _listed("dilation", dilation)
    result: Tensor = torch.ops.gridwarp.deform_conv2d(input, offset, weight, bias, *steps, mask)
    return result
