"""The fused warps and affine_grid, against what is written with stock."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from benchmarks.measure import Table, compare, speedup, with_backward
from benchmarks.workloads import BRAIN, HD

Pair = dict[str, Callable[..., Tensor]]


def turn(size: tuple[int, ...], degrees: float = 15) -> Tensor:
    """A matrix that turns the last two axes."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    aspect = size[-2] / size[-1]
    theta = torch.eye(len(size), len(size) + 1)
    theta[:2, :2] = torch.tensor([[cos, -sin * aspect], [sin / aspect, cos]])
    # On a slice itself the gradient jumps, and rounding would choose the side.
    theta[2:, -1] = 0.5 / size[0]
    return theta.unsqueeze(0)


def smooth_flow(size: tuple[int, ...]) -> Tensor:
    coarse = 3 * torch.randn(1, len(size), *(n // 32 + 2 for n in size))
    return F.interpolate(coarse, size, mode="bilinear" if len(size) == 2 else "trilinear")


def stock_affine(image: Tensor, theta: Tensor) -> Tensor:
    grid = F.affine_grid(theta, list(image.shape), align_corners=False)
    return F.grid_sample(image, grid, align_corners=False)


def stock_flow(image: Tensor, flow: Tensor) -> Tensor:
    size = image.shape[2:]
    axes = torch.meshgrid([torch.arange(n, dtype=flow.dtype) for n in size], indexing="ij")
    pixels = (torch.stack(axes[::-1]) + flow).movedim(1, -1)
    return F.grid_sample(image, 2 * pixels / (torch.tensor(size[::-1]) - 1) - 1, align_corners=True)


def stock_filled_rotation(image: Tensor, theta: Tensor) -> Tensor:
    """Shifting by the fill is the cheapest way to get one from zeros padding."""
    return stock_affine(image.float().sub_(128), theta).add_(128).round_().to(torch.uint8)


def warp_cases() -> Iterator[tuple[str, Pair, tuple[Tensor, Tensor]]]:
    for name, channels, size in (("1080p frame", 3, HD), ("160×192×224 volume", 1, BRAIN)):
        torch.manual_seed(0)
        # Smooth, or the rounding of stock's boilerplate would dominate the check of the gradients.
        image = gridwarp.resize(torch.randn(1, channels, *(n // 16 for n in size)), size, "cubic")
        affine = {"stock": stock_affine, "gridwarp": gridwarp.warp_affine}
        yield f"warp_affine, {name}", affine, (image, turn(size))
        flow = {"stock": stock_flow, "gridwarp": gridwarp.warp_flow}
        yield f"warp_flow, {name}", flow, (image, smooth_flow(size))


def add_row(table: Table, name: str, pair: Pair, tensors: tuple[Tensor, ...]) -> None:
    forward = compare(name, {key: partial(f, *tensors) for key, f in pair.items()})
    grad = torch.rand_like(pair["stock"](*tensors))
    both = compare(name, {key: with_backward(f, tensors, grad) for key, f in pair.items()}, 2e-2)
    table.add(name, *forward.values(), speedup(forward), speedup(both))


COLUMNS = ("case", "stock", "gridwarp", "forward", "with backward")


def warps() -> None:
    table = Table("Fused warps against stock with its boilerplate (ms)", *COLUMNS)
    for case in warp_cases():
        add_row(table, *case)
    image = torch.randint(256, (1, 3, *HD), dtype=torch.uint8)
    ours = partial(gridwarp.warp_affine, padding_mode="constant", fill=128)
    pair = {"stock": stock_filled_rotation, "gridwarp": ours}
    name = "uint8 1080p rotation with fill"
    timings = compare(name, {key: partial(f, image, turn(HD)) for key, f in pair.items()}, 1e-2)
    table.add(name, *timings.values(), speedup(timings), "")
    for name, size in (("1080p", HD), ("160×192×224", BRAIN)):
        functions = {"stock": F.affine_grid, "gridwarp": gridwarp.affine_grid}
        shape = [1, 1, *size]
        pair = {key: partial(f, size=shape, align_corners=False) for key, f in functions.items()}
        add_row(table, f"affine_grid, {name}", pair, (turn(size),))
