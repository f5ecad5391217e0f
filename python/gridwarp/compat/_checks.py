"""Refusals of what gridwarp could do but the imitated framework does not."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from .._ops.arguments import check_tensor

PADDINGS = ("zeros", "border", "reflection")


def check_choice(name: str, value: Any, accepted: Sequence[Any]) -> None:
    if value not in accepted:
        listed = ", ".join(map(repr, accepted))
        raise ValueError(f"gridwarp: {name} must be one of {listed}, but got {value!r}")


def check_dims(name: str, tensor: Tensor, accepted: Sequence[int]) -> None:
    check_tensor(name, tensor)
    if tensor.dim() not in accepted:
        listed = " or ".join(map(str, accepted))
        raise RuntimeError(
            f"gridwarp: {name} must have {listed} dimensions, but got shape {list(tensor.shape)}"
        )


def check_grid(name: str, grid: Tensor, data: Tensor, component_dim: int = -1) -> None:
    """No framework broadcasts the batch or takes another number of point axes."""
    check_dims(name, grid, [data.dim()])
    rank = data.dim() - 2
    if grid.shape[0] != data.shape[0] or grid.shape[component_dim] != rank:
        raise RuntimeError(
            f"gridwarp: {name} must have batch size {data.shape[0]} and {rank} coordinates in "
            f"dimension {component_dim % grid.dim()}, but got shape {list(grid.shape)}"
        )


def positive_ints(name: str, values: Any, counts: Sequence[int]) -> list[int]:
    """These frameworks also take a shape as a tensor or an array."""
    items = values.tolist() if hasattr(values, "tolist") else values
    if not (
        isinstance(items, (list, tuple))
        and len(items) in counts
        and all(_is_integer(item) and item > 0 for item in items)
    ):
        listed = " or ".join(map(str, counts))
        raise ValueError(f"gridwarp: {name} must be {listed} positive integers, but got {items!r}")
    return list(items)


def _is_integer(value: Any) -> bool:
    # A tracer passes sizes as tensors.
    if isinstance(value, Tensor):
        return value.dim() == 0 and not value.is_floating_point()
    return isinstance(value, (int, torch.SymInt, Integral)) and not isinstance(value, bool)
