"""Instructions and memory traffic of the CUDA kernels beside stock's, without a GPU.

These are counts, not timings. Both libraries' machine code is run on the CPU, and its results are
checked. It needs the mock GPU, which `./run counts` provides.
"""

import argparse
import math
import subprocess
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from benchmarks.measure import Table, check, with_backward
from tests.mock_gpu import aten, controls
from tests.mock_gpu.counting import counted
from tests.mock_gpu.sass.machine import Counts
from tests.mock_gpu.sass.state import WARP
from tests.support.cuda_build import BUILD, CSRC

SIZES = {2: (32, 256), 3: (8, 8, 128)}
POINTS = math.prod(SIZES[2])
FILTERS = {
    "2-D linear": (2, "bilinear"),
    "3-D linear": (3, "bilinear"),
    "2-D cubic": (2, "bicubic"),
}
DTYPES = {"float32": torch.float32, "float16": torch.float16}
# Among scattered points, nearly every warp has one at an edge.
OTHER_INPUTS = {
    "scattered, zeros": {"spread": 1.05},
    "scattered, reflection": {"spread": 1.05, "padding": "reflection"},
    "64 channels, channels-last": {"channels": 64, "channels_last": True},
}
RESIZES = [("nearest", 2), ("bilinear", 2), ("bilinear", 0.5), ("area", 0.25)]


class Call(NamedTuple):
    function: Callable[..., Tensor]
    tensors: Sequence[Tensor]

    def costs(self, sm_80: Path | None = None) -> list[Counts]:
        """Of the forward and the backward pass."""
        leaves = [tensor.cuda().requires_grad_() for tensor in self.tensors]
        result, forward = counted(partial(self.function, *leaves), sm_80)
        grad = torch.randn_like(result)
        gradients, backward = counted(partial(torch.autograd.grad, result, leaves, grad), sm_80)

        exact = with_backward(self.function, [t.float() for t in self.tensors], grad.cpu().float())
        pairs = list(zip([result, *gradients], exact(), strict=True))
        # Stock rounds positions to the data's type, which moves half-precision points a long way.
        is_rough = self.function.func is F.grid_sample and result.dtype == torch.float16
        for actual, expected in pairs[:2] if is_rough else pairs:
            check(str(self.function), actual.cpu(), expected, 0.6 if is_rough else 2e-3)
        return [forward, backward]


def zoom(size: Sequence[int]) -> Tensor:
    """A matrix under which all taps lie inside an image of this size."""
    return torch.diag(torch.tensor([1 - 4.3 / n for n in size[::-1]] + [0]))[None, : len(size)]


def grid_of(theta: Tensor, size: Sequence[int]) -> Tensor:
    return F.affine_grid(theta, [1, 1, *size], False)


class Sampling(NamedTuple):
    rank: int
    mode: str
    dtype: torch.dtype
    channels: int = 3
    channels_last: bool = False
    padding: str = "zeros"
    spread: float = 0  # scatters the points over so many times the image

    def call(self, function: Callable[..., Tensor]) -> Call:
        torch.manual_seed(0)
        size = SIZES[self.rank]
        image = torch.randn(1, self.channels, *size).to(self.dtype)
        options = {"mode": self.mode, "padding_mode": self.padding, "align_corners": False}
        if self.channels_last:
            image = image.movedim(1, -1).contiguous().movedim(-1, 1)
            options |= {} if function is F.grid_sample else {"channels_last": True}
        coords = grid_of(zoom(size), size)
        if function is gridwarp.warp_affine:
            coords = zoom(size)
        elif function is gridwarp.warp_flow:
            moved = coords - grid_of(torch.eye(self.rank, self.rank + 1)[None], size)
            coords = (moved * torch.tensor(size[::-1]) / 2).movedim(-1, 1).contiguous()
        else:
            coords = (2 * torch.rand_like(coords) - 1) * self.spread if self.spread else coords
            coords = coords.to(self.dtype)
        return Call(partial(function, **options), [image, coords])


@cache
def sampling_costs(sampling: Sampling, function: Callable[..., Tensor]) -> list[Counts]:
    return sampling.call(function).costs()


def joined(numbers: Iterable[float]) -> str:
    return ", ".join(f"{number:.0f}" for number in numbers)


def instructions(costs: list[Counts]) -> str:
    return joined(cost.issued * WARP / POINTS for cost in costs)


def sampler_figures(sampling: Sampling, function: Callable[..., Tensor]) -> list[str]:
    three, seven = (sampling_costs(sampling._replace(channels=n), function) for n in (3, 7))
    further = ((b.issued - a.issued) * WARP / POINTS / 4 for a, b in zip(three, seven, strict=True))
    return [instructions(three), joined(further), joined(cost.round_trips for cost in three)]


def samplers() -> None:
    rows = {(f, t): Sampling(*FILTERS[f], DTYPES[t]) for f, t in product(FILTERS, DTYPES)}
    both = gridwarp.grid_sample, F.grid_sample

    def table(title: str, *columns: str) -> Table:
        return Table(f"{title}: forward, and backward", "filter", "dtype", *columns)

    interior = table(
        "Three planar channels, all taps inside",
        *("instructions", "stock", "each further channel", "stock", "round trips", "stock"),
    )
    for row, sampling in rows.items():
        pairs = zip(*(sampler_figures(sampling, function) for function in both), strict=True)
        interior.add(*row, *(cell for pair in pairs for cell in pair))

    warps = table("The same points from a flow or a matrix", "warp_flow", "warp_affine")
    for row, sampling in rows.items():
        functions = gridwarp.warp_flow, gridwarp.warp_affine
        warps.add(*row, *(instructions(sampling_costs(sampling, f)) for f in functions))

    others = table("Other inputs", *(name for title in OTHER_INPUTS for name in (title, "stock")))
    for row, sampling in rows.items():
        cases = [sampling._replace(**changes) for changes in OTHER_INPUTS.values()]
        others.add(*row, *(instructions(sampling_costs(c, f)) for c in cases for f in both))


def over_stock(name: str, tensors: Sequence[Tensor], **options: object) -> str:
    ours, stock = (
        Call(partial(getattr(library, name), **options), tensors).costs()
        for library in (gridwarp, F)
    )
    return ", ".join(f"{a.issued / b.issued:.2f}×" for a, b in zip(ours, stock, strict=True))


def resizes() -> None:
    """The larger of input and result is 64×256, or with 64 channels 32×128."""
    torch.manual_seed(0)
    table = Table("Instructions over stock's: forward, backward", "call", "3 channels", "64")
    shapes = [(3, 64, 256), (64, 32, 128)]

    def images(factor: float) -> list[Tensor]:
        shrink = int(max(factor, 1))
        return [torch.randn(1, c, h // shrink, w // shrink) for c, h, w in shapes]

    zooms = ([x, grid_of(zoom(x.shape[2:]), [n * 3 // 4 for n in x.shape[2:]])] for x in images(1))
    table.add(
        "grid_sample ×0.75", *(over_stock("grid_sample", z, align_corners=False) for z in zooms)
    )
    for mode, factor in RESIZES:
        cells = (
            over_stock("interpolate", [x], scale_factor=factor, mode=mode) for x in images(factor)
        )
        table.add(f"{mode} ×{factor}", *cells)


def attention_for_sm_80() -> Path:
    binary = BUILD / "attention.sm_80.fatbin"
    options = ["-std=c++20", "-DNDEBUG", "-fmad=false", "-arch=sm_80", "-fatbin", f"-I{CSRC}"]
    subprocess.run(["nvcc", *options, CSRC / "cuda/attention.cu", "-o", binary], check=True)
    return binary


def attention_call(dtype: torch.dtype) -> Call:
    """Heads of 32 channels, with all taps inside."""

    def attend(value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
        return gridwarp.deformable_attention(value, [(16, 16), (8, 8)], locations, weights)

    torch.manual_seed(0)
    value, weights = torch.randn(1, 320, 8, 32).to(dtype), torch.rand(1, 16, 8, 2, 4)
    return Call(partial(attend), [value, 0.1 + 0.8 * torch.rand(*weights.shape, 2), weights])


def attention() -> None:
    binaries = attention_for_sm_80(), None
    table = Table("Attention's backward: sectors of atomics per tap", "dtype", "sm_80", "sm_90")
    for name, dtype in DTYPES.items():
        call = attention_call(dtype)
        taps = 4 * call.tensors[-1].numel()
        table.add(name, *(f"{call.costs(b)[1].atomic_sectors / taps:g}" for b in binaries))


def main() -> None:
    tables = {table.__name__: table for table in (samplers, resizes, attention)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=tables, default=list(tables))
    aten.restore_resampling()
    # With one multiprocessor, a small call is split as a large one is on a real GPU.
    controls.set_processors(1)
    for name in parser.parse_args().only:
        tables[name]()


if __name__ == "__main__":
    main()
