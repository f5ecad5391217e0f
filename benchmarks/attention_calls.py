"""The calls of deformable attention that detectors make, and the usual way to compute them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import gridwarp

# The pyramid of an 800×1333 image.
LEVELS = [(100, 167), (50, 84), (25, 42), (13, 21)]
HEADS, CHANNELS, POINTS = 8, 32, 4


def tensors_around(centres: Tensor, spread: Tensor) -> list[Tensor]:
    """Values, locations and weights for queries at `centres`, of shape (N, Q, 2)."""
    batch, queries, _ = centres.shape
    shape = (batch, queries, HEADS, len(LEVELS), POINTS)
    return [
        torch.randn(batch, sum(map(math.prod, LEVELS)), HEADS, CHANNELS),
        centres[:, :, None, None, None] + spread * torch.randn(*shape, 2),
        torch.randn(shape).flatten(3).softmax(3).view(shape),
    ]


def cases() -> Iterator[tuple[str, list[Tensor]]]:
    torch.manual_seed(0)
    pixels = [
        torch.cartesian_prod(*((torch.arange(n) + 0.5) / n for n in level)) for level in LEVELS
    ]
    two_pixels = 2 / torch.tensor(LEVELS).flip(1)[:, None]
    yield "encoder", tensors_around(torch.cat(pixels).flip(1)[None], two_pixels)
    yield "decoder", tensors_around(torch.rand(4, 300, 2), torch.tensor(0.1))


def on_levels(function: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda value, locations, weights: function(value, LEVELS, locations, weights)


def level_by_level(value: Tensor, shapes: Any, locations: Tensor, weights: Tensor) -> Tensor:
    """With stock's sampler, for a machine that lacks transformers."""
    batch, queries, heads = weights.shape[:3]
    images = value.movedim(1, -1).flatten(0, 1).split([math.prod(shape) for shape in shapes], -1)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1).to(value.dtype).unbind(2)
    samples = [
        torch.nn.functional.grid_sample(image.unflatten(-1, shape), grid, align_corners=False)
        for image, shape, grid in zip(images, shapes, grids, strict=True)
    ]
    by_head = weights.transpose(1, 2).reshape(batch * heads, 1, queries, -1)
    return (torch.cat(samples, -1) * by_head).sum(-1).view(batch, -1, queries).mT.contiguous()


fused = on_levels(gridwarp.deformable_attention)
