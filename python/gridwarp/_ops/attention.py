"""deformable_attention. It is scriptable, so its eager-only part sits under is_scripting()."""

from typing import Any, Optional, Union

import torch
from torch import Tensor

from .. import _export
from . import tracing
from .arguments import check_tensor, checked_size
from .tracing import is_exporting_to_onnx

Shapes = Union[Tensor, list[list[int]], list[tuple[int, int]]]


def _checked_lengths(shapes: Any) -> Any:
    """The shapes of all levels in one list."""
    if isinstance(shapes, torch.fx.Proxy):
        return shapes.flatten().tolist()
    if isinstance(shapes, Tensor) and torch.jit.is_tracing():
        shapes = shapes.cpu().unbind()  # which the tracer can follow
    elif hasattr(shapes, "tolist"):
        shapes = shapes.tolist()
    if not isinstance(shapes, (list, tuple)):
        raise TypeError(
            "gridwarp: spatial_shapes must be a list or a tensor with a shape for each level, "
            f"but got {type(shapes).__name__}"
        )
    levels = [checked_size(shape, "each of spatial_shapes") for shape in shapes]
    if len({len(shape) for shape in levels}) > 1:
        raise RuntimeError(f"gridwarp: all of spatial_shapes must have one rank, but got {shapes}")
    return [length for shape in levels for length in shape]


def _scripted_lengths(shapes: Shapes) -> list[int]:
    lengths: list[int] = []
    if isinstance(shapes, Tensor):
        lengths = torch.jit.annotate(list[int], shapes.flatten().tolist())
    elif torch.jit.isinstance(shapes, list[list[int]]):
        for shape in shapes:
            lengths.extend(shape)
    else:
        for height, width in shapes:
            lengths.extend([height, width])
    return lengths


def deformable_attention(
    value: Tensor,
    spatial_shapes: Shapes,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    points_per_level: Optional[list[int]] = None,
) -> Tensor:
    """Each query's weighted sum of linear samples from a pyramid of images, as in Deformable DETR.

    Args:
        value: (N, S, M, D), for M heads of D channels. S counts the pixels of all levels, which
            follow one another, each in row-major order.
        spatial_shapes: each level's (H, W), or (D, H, W) for volumes. A list needs no device sync.
        sampling_locations: (N, Q, M, levels, points, R), x first, with 0 and 1 at the outer edges
            of a level. What lies outside is zero.
        attention_weights: (N, Q, M, levels, points), used as given.
        points_per_level: for levels with different numbers of points. The two axes of levels and
            points are then one, of all points.

    Returns:
        (N, Q, M * D), in the dtype of `value`.
    """
    if torch.jit.is_scripting():
        lengths = _scripted_lengths(spatial_shapes)
    else:
        check_tensor("value", value)
        check_tensor("sampling_locations", sampling_locations)
        check_tensor("attention_weights", attention_weights)
        lengths = _checked_lengths(spatial_shapes)
        if points_per_level is not None:
            points_per_level = checked_size(points_per_level, "points_per_level")
        arguments = (value, lengths, sampling_locations, attention_weights, points_per_level)
        if is_exporting_to_onnx():
            return _export.deformable_attention(*arguments)
        if torch.jit.is_tracing():
            return tracing.record("deformable_attention", *arguments)
    result: Tensor = torch.ops.gridwarp.deformable_attention(
        value, lengths, sampling_locations, attention_weights, points_per_level
    )
    return result
