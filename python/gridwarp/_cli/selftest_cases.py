"""A call of each operator, and where there is one, of what torch has for it.

Coordinates are exact in float32 and lie off the pixels' centres and edges. There a gradient jumps
or a tie is broken, and so rounding alone would change the result.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp

_HEADS = 4


class Case(NamedTuple):
    name: str
    tensors: tuple[Tensor, ...]
    ours: Callable[..., Tensor]
    stock: Callable[..., Tensor] | None = None
    is_patched: bool = False


def _values(*shape: int) -> Tensor:
    return torch.randint(-64, 65, shape) / 64


def _shifts(*shape: int) -> Tensor:
    """Up to two pixels either way."""
    return torch.randint(-8, 8, shape) / 4 + 1 / 8


def _moved_grid(flow: Tensor) -> Tensor:
    side = flow.shape[2]
    centres = torch.meshgrid([torch.arange(side).to(flow)] * flow.shape[1], indexing="ij")
    return (2 * (flow + torch.stack(centres[::-1])).movedim(1, -1) + 1) / side - 1


def _stock_sample(input: Tensor, grid: Tensor, **options: Any) -> Tensor:
    """In the grid's dtype, as stock's float16 backward pass can crash on the CPU."""
    return F.grid_sample(input.to(grid), grid, align_corners=False, **options).to(input)


def _stock_attention(side: int, value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    images = value[0].permute(1, 2, 0).unflatten(2, (side, side))
    samples = _stock_sample(images, 2 * locations[0, :, :, 0].transpose(0, 1) - 1)
    return torch.einsum("mdqp,qmp->qmd", samples, weights[0, :, :, 0]).flatten(1)[None]


def _stock_filter(input: Tensor, kernel: Tensor) -> Tensor:
    weight = kernel.outer(kernel).expand(input.shape[1], 1, -1, -1)
    return F.conv2d(input, weight, padding="same", groups=input.shape[1])


def cases(side: int) -> Iterator[Case]:
    """`side` is that of the images, and a power of two from 16."""
    small = side // 4
    image, flow = _values(2, 3, side, side), _shifts(2, 2, side, side)
    grid, planes = _moved_grid(flow), _values(1, 32, small, small)
    volume = _values(1, 1, *[side // 8] * 3), _moved_grid(_shifts(1, 3, *[side // 8] * 3))
    features = planes.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(256, image.shape, dtype=torch.uint8)
    theta = torch.tensor([[[7, 2, 0.5 / side], [-3, 8, 0.5 / side]]] * 2) / 8

    samplings: dict[str, tuple[tuple[Tensor, ...], dict[str, Any]]] = {
        "bilinear": ((image, grid), {}),
        "bicubic, border": ((image, grid), {"mode": "bicubic", "padding_mode": "border"}),
        "nearest": ((image, grid), {"mode": "nearest"}),
        "3-D, reflection": (volume, {"padding_mode": "reflection"}),
        "channels-last": ((features, _moved_grid(_shifts(1, 2, small, small))), {}),
        "float16": ((image.half(), grid), {}),
    }
    for name, (tensors, options) in samplings.items():
        ours, stock = (partial(f, **options) for f in (gridwarp.grid_sample, _stock_sample))
        yield Case(f"grid_sample, {name}", tensors, ours, stock)
    for mode, data in (("bspline3", image), ("label", labels // 64)):
        yield Case(f"grid_sample, {mode}", (data, grid), partial(gridwarp.grid_sample, mode=mode))
    yield Case("F.grid_sample, patched", (image, grid), _stock_sample, _stock_sample, True)

    our_grid, stock_grid = (
        partial(f, size=[*image.shape], align_corners=False)
        for f in (gridwarp.affine_grid, F.affine_grid)
    )
    yield Case("affine_grid", (theta,), our_grid, stock_grid)
    yield Case(
        "warp_affine",
        (image, theta),
        gridwarp.warp_affine,
        lambda input, theta: _stock_sample(input, stock_grid(theta)),
    )
    yield Case(
        "warp_affine, antialiased",
        (image,),
        lambda x: gridwarp.warp_affine(x, theta.to(x), [small, small], antialias=True),
    )
    yield Case(
        "warp_flow",
        (image, flow),
        gridwarp.warp_flow,
        lambda input, flow: _stock_sample(input, _moved_grid(flow)),
    )
    yield Case("splat", (image, grid), partial(gridwarp.splat, size=[side, side]))

    for name, data, factor, mode, antialias in (
        ("bilinear", planes, 4, "bilinear", False),
        ("nearest", planes, 2, "nearest", False),
        ("area", image, 0.25, "area", False),
        ("antialiased", image, 0.25, "bicubic", True),
        ("uint8", labels, 0.5, "bilinear", True),
    ):
        ours, stock = (
            partial(f, scale_factor=factor, mode=mode, antialias=antialias)
            for f in (gridwarp.interpolate, F.interpolate)
        )
        yield Case(f"interpolate, {name}", (data,), ours, stock)
    yield Case("resize, lanczos", (planes,), lambda x: gridwarp.resize(x, [side] * 2, "lanczos"))
    yield Case(
        "resize_argmax",
        (planes,),
        partial(gridwarp.resize_argmax, size=[side, side]),
        lambda scores: F.interpolate(scores, side, mode="bilinear").argmax(1),
    )
    yield Case("spline_filter", (image,), gridwarp.spline_filter)
    yield Case(
        "separable_filter",
        (image, torch.tensor([1, 4, 6, 3, 2]) / 16),
        lambda input, kernel: gridwarp.separable_filter(input, [kernel, kernel], "zeros"),
        _stock_filter,
    )

    points = (1, small**2, _HEADS, 1, 4)
    locations = (torch.randint(small, (*points, 2)) + _shifts(*points, 2)) / small
    yield Case(
        "deformable_attention",
        (_values(1, small**2, _HEADS, 32), locations, _values(*points)),
        lambda value, *rest: gridwarp.deformable_attention(value, [[small, small]], *rest),
        partial(_stock_attention, small),
    )
    yield Case(
        "deform_conv2d",
        (planes, _shifts(1, 18, small, small), _values(8, 32, 3, 3)),
        partial(gridwarp.deform_conv2d, padding=1),
    )
