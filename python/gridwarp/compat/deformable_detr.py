"""The two functions of Deformable DETR's CUDA extension, MultiScaleDeformableAttention."""

import math
from itertools import accumulate

import torch
from torch import Tensor

from .._ops.arguments import check_tensor
from .._ops.attention import deformable_attention

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward"]


def _can_leave_levels_on_gpu(shapes: Tensor, starts: Tensor, *floats: Tensor) -> bool:
    """Reading them would wait for the GPU. It is so in a call that the original would take."""
    check_tensor("shapes", shapes)
    check_tensor("starts", starts)
    return (
        all(tensor.is_cuda and tensor.dtype == torch.int64 for tensor in (shapes, starts))
        and all(type(tensor) is Tensor and tensor.is_cuda for tensor in floats)
        and not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in floats))
        and not torch.compiler.is_compiling()
    )


def _checked_shapes(shapes: Tensor, starts: Tensor) -> list[list[int]]:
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
    """gridwarp.deformable_attention, which gives (N, Q, M * D).

    Args:
        value: (N, S, M, D), for M heads of D channels and S pixels in all levels.
        shapes: (levels, 2), each level's height and width.
        starts: (levels,), the number of each level's first pixel.
        locations: (N, Q, M, levels, points, 2), x first, from 0 to 1.
        weights: (N, Q, M, levels, points).
        im2col_step: only limits the original's memory, and so is ignored.
    """
    if _can_leave_levels_on_gpu(shapes, starts, value, locations, weights):
        results: list[Tensor] = torch.ops.gridwarp._attend_level_tensors(
            value, shapes, starts, locations, weights
        )
        return results[0].flatten(2)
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
    """The gradients of `value`, `locations` and `weights`.

    Args:
        value, shapes, starts, locations, weights, im2col_step: as in ms_deform_attn_forward.
        grad_output: (N, Q, M * D), the gradient of its result.
    """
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
    grad = grad_output.unflatten(2, value.shape[2:])
    if _can_leave_levels_on_gpu(shapes, starts, *tensors.values()):
        gradients = torch.ops.gridwarp._attend_level_tensors(
            value, shapes, starts, locations, weights, grad
        )
    else:
        gradients = torch.ops.gridwarp._attend_backward(
            grad,
            value,
            [length for shape in _checked_shapes(shapes, starts) for length in shape],
            locations.flatten(3, 4),
            weights.flatten(3, 4),
            [locations.shape[4]] * locations.shape[3],
            [True] * 3,
        )
    grad_value, grad_locations, grad_weights = gradients
    return [grad_value, grad_locations.view(locations.shape), grad_weights.view(weights.shape)]
