"""torch.jit.trace cannot record a SymInt[] argument, so it records a scripted call instead.

The size goes in as a tensor, which keeps it dynamic when it comes from a traced shape.
"""

from collections.abc import Callable, Sequence
from typing import Any, Optional

import torch
from torch import Tensor


def size_tensor(size: Sequence[int]) -> Tensor:
    return torch.cat([torch.ones(1, dtype=torch.int64) * length for length in size])


def record(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    result: Tensor = torch.jit.script(function)(*arguments)
    return result


def warp_affine(
    input: Tensor, theta: Tensor, size: Tensor, mode: str, padding: str, align: Optional[bool],
    pixels: bool, indexing: str, fill: list[float], a: float, channels_last: bool,
) -> Tensor:  # fmt: skip
    lengths: list[int] = size.tolist()
    result: Tensor = torch.ops.gridwarp.warp_affine(
        input, theta, lengths, mode, padding, align, pixels, indexing, fill, a, channels_last
    )
    return result


def splat(
    values: Tensor, grid: Tensor, size: Tensor, mode: str, padding: str, align: Optional[bool],
    pixels: bool, indexing: str, a: float, channels_last: bool,
) -> Tensor:  # fmt: skip
    lengths: list[int] = size.tolist()
    result: Tensor = torch.ops.gridwarp.splat(
        values, grid, lengths, mode, padding, align, pixels, indexing, a, channels_last
    )
    return result


def affine_grid(theta: Tensor, size: Tensor, align: Optional[bool]) -> Tensor:
    lengths: list[int] = size.tolist()
    result: Tensor = torch.ops.gridwarp.affine_grid(theta, lengths, align)
    return result


def resize(input: Tensor, size: Tensor, mode: str, coordinates: str, rounding: str) -> Tensor:
    lengths: list[int] = size.tolist()
    result: Tensor = torch.ops.gridwarp.resize(input, lengths, mode, coordinates, rounding)
    return result
