"""The two functions of Deformable DETR's CUDA extension, MultiScaleDeformableAttention.

`im2col_step` only limits that extension's memory, so it is ignored.
"""

import math
from itertools import accumulate

import torch
from torch import Tensor

from .._ops.arguments import check_tensor
from .._ops.attention import deformable_attention

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward"]


def _checked_shapes(shapes: Tensor, starts: Tensor) -> list[list[int]]:
    check_tensor("shapes", shapes)
    check_tensor("starts", starts)
    if shapes.dim() != 2:
        raise RuntimeError(f"gridwarp: shapes must have shape (levels, 2), but got {shapes.shape}")
    levels: list[list[int]] = shapes.tolist()
    expected = list(accumulate(map(math.prod, levels), initial=0))[:-1]
    if (given := starts.tolist()) != expected:
        raise RuntimeError(
            f"gridwarp: levels of shapes {levels} start at {expected}, but starts is {given}"
        )
    return levels


def ms_deform_attn_forward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    im2col_step: int,
) -> Tensor:
    """gridwarp.deformable_attention. `starts` has the number of each level's first pixel."""
    # The caller's autograd function will pass a gradient of this dtype, also under autocast.
    return deformable_attention(value, _checked_shapes(shapes, starts), locations, weights).to(
        value.dtype
    )


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    im2col_step: int,
) -> list[Tensor]:
    """The gradients of `value`, `locations` and `weights`."""
    levels = _checked_shapes(shapes, starts)
    tensors = {
        "value": value,
        "locations": locations,
        "weights": weights,
        "grad_output": grad_output,
    }
    for (name, tensor), dims in zip(tensors.items(), (4, 6, 5, 3), strict=True):
        check_tensor(name, tensor)
        if tensor.dim() != dims:
            raise RuntimeError(
                f"gridwarp: {name} must have {dims} axes, but got shape {tensor.shape}"
            )
    grad_value, grad_locations, grad_weights = torch.ops.gridwarp._attend_backward(
        grad_output.unflatten(2, value.shape[2:]),
        value,
        [length for shape in levels for length in shape],
        locations.flatten(3, 4),
        weights.flatten(3, 4),
        [locations.shape[4]] * locations.shape[3],
        [True] * 3,
    )
    return [grad_value, grad_locations.view(locations.shape), grad_weights.view(weights.shape)]
