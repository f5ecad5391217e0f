"""A seeded search for cases in which gridwarp is slower than stock."""

import math
import random
import statistics
from functools import partial

import torch
from torch import Tensor

from measure import Table, compare, interleave, speedup, with_backward
from stock import SAMPLERS, random_grad
from workloads import flow, rotation, scattered

# Below this, the call from Python costs more than the work.
SHORTEST = 50e-6


def random_case(seed: int) -> tuple[str, tuple[Tensor, Tensor], dict[str, object]]:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rng.choice([2, 2, 3])
    batch = rng.choice([1, 1, 2, 3, 8, 33, 500])
    channels = rng.choice([1, 2, 3, 3, 4, 5, 7, 8, 13, 16, 31, 64, 130])

    def lengths() -> tuple[int, ...]:
        side = (2 ** rng.uniform(8, 22) / (batch * channels)) ** (1 / rank)
        return tuple(max(1, round(side * 2 ** rng.uniform(-1.5, 1.5))) for _ in range(rank))

    size = lengths()
    points = rng.choice([size, lengths()])
    kind = rng.choice(["flow", "scattered", "rotation" if rank == 2 else "flow"])
    if kind == "scattered":
        grid = scattered(batch, *points, rank)
    else:
        grid = flow(batch, points, 2) if kind == "flow" else rotation(batch, points)
    source = torch.randn(batch, channels, *size)
    layout = rng.choice(["planar", "planar", "channels-last"])
    if layout == "channels-last":
        source = source.movedim(1, -1).contiguous().movedim(-1, 1)
    options = {
        "mode": rng.choice(["bilinear", "nearest", "bicubic" if rank == 2 else "bilinear"]),
        "padding_mode": rng.choice(["zeros", "border", "reflection"]),
        "align_corners": rng.random() < 0.5,
    }
    if rng.random() < 0.25:
        grid, kind = grid.movedim(-1, 1).contiguous().movedim(1, -1), f"permuted {kind}"
    name = f"{seed}: {list(source.shape)} {layout}, {list(points)} {kind}"
    return f"{name}, {options['mode']}, {options['padding_mode']}", (source, grid), options


def autograd_seconds() -> float:
    """What every call with backward spends outside the sampler."""
    one = torch.ones(1)
    return interleave({"sum": with_backward(torch.add, (one, one), one)})["sum"].seconds


def sweep(count: int = 300) -> None:
    table = Table(
        "Cases of over 50 µs slower than stock (ms)", "case", "stock", "gridwarp", "ratio"
    )
    ratios = []
    for seed in range(count):
        name, tensors, options = random_case(seed)
        functions = {key: partial(f, **options) for key, f in SAMPLERS.items()}
        grad = random_grad(*tensors)
        for way, calls in {
            "forward": {key: partial(f, *tensors) for key, f in functions.items()},
            "with backward": {key: with_backward(f, tensors, grad) for key, f in functions.items()},
        }.items():
            timings = compare(name, calls, rounds=3, turn=0.002)
            if speedup(timings) < 1.2:
                timings = interleave(calls, rounds=15, turn=0.003)
            if timings["gridwarp"].seconds > SHORTEST:
                ratios.append(speedup(timings))
                if ratios[-1] < 1:
                    table.add(f"{name}, {way}", *timings.values(), ratios[-1])
    mean = math.exp(statistics.fmean(map(math.log, ratios)))
    print(
        f"\n{len(ratios)} timings over 50 µs: geometric mean {mean:.2f}×, least {min(ratios):.2f}×"
    )
    print(f"One addition with its backward takes {autograd_seconds() * 1e6:.0f} µs.")
