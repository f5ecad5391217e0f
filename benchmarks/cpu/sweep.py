"""A seeded search for cases in which gridwarp is slower than stock."""

import math
import random
import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.cpu.resizing import Resize, tolerance_for, ways
from benchmarks.cpu.stock import SAMPLERS, random_grad
from benchmarks.measure import (
    Call,
    Table,
    compare,
    interleave,
    speedup,
    warm_seconds,
    with_backward,
)
from benchmarks.workloads import flow, rotation, scattered

# Below this, the call from Python costs more than the work.
SHORTEST = 50e-6
BATCHES = [1, 1, 2, 3, 8, 33, 500]
CHANNELS = [1, 2, 3, 3, 4, 5, 7, 8, 13, 16, 31, 64, 130]


def random_lengths(rng: random.Random, rank: int, planes: int) -> tuple[int, ...]:
    side = (2 ** rng.uniform(8, 22) / planes) ** (1 / rank)
    return tuple(max(1, round(side * 2 ** rng.uniform(-1.5, 1.5))) for _ in range(rank))


def random_case(seed: int) -> tuple[str, tuple[Tensor, Tensor], dict[str, object]]:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rng.choice([2, 2, 3])
    batch, channels = rng.choice(BATCHES), rng.choice(CHANNELS)
    size = random_lengths(rng, rank, batch * channels)
    points = rng.choice([size, random_lengths(rng, rank, batch * channels)])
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


# A case's name, the calls of both libraries for each way to run it, and how far they may differ.
Calls = tuple[str, dict[str, dict[str, Call]], float]


def sampler_calls(seed: int) -> Calls:
    name, tensors, options = random_case(seed)
    functions = {key: partial(f, **options) for key, f in SAMPLERS.items()}
    grad = random_grad(*tensors)
    forward: dict[str, Call] = {key: partial(f, *tensors) for key, f in functions.items()}
    both: dict[str, Call] = {key: with_backward(f, tensors, grad) for key, f in functions.items()}
    return name, {"forward": forward, "with backward": both}, 2e-3


def interpolate_calls(seed: int) -> Calls:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rng.choice([1, 2, 2, 2, 3])
    batch, channels = rng.choice(BATCHES), rng.choice(CHANNELS)
    # Stock's antialiasing is wrong for a width of 1.
    spatial, size = (
        [max(n, 2) for n in random_lengths(rng, rank, batch * channels)] for _ in range(2)
    )
    size = rng.choice([size, [2 * n for n in spatial], [max(n // 2, 2) for n in spatial]])
    linear = ("linear", "bilinear", "trilinear")[rank - 1]
    mode = rng.choice(["nearest", "area", linear, "bicubic" if rank == 2 else linear])
    antialias = rank == 2 and mode.startswith("bi") and rng.random() < 0.4
    dtype = torch.uint8 if rank == 2 and mode != "area" and rng.random() < 0.2 else torch.float32
    channels_last = rank > 1 and rng.random() < 0.33
    options = {"size": size, "mode": mode, "antialias": antialias}
    input = Resize("", (batch, channels, *spatial), options, dtype, channels_last).input()
    name = f"{seed}: {list(input.shape)} {dtype}{' channels-last' * channels_last}, {size}, {mode}"
    return name + ", antialiased" * antialias, ways(input, options), tolerance_for(input)


def autograd_seconds() -> float:
    """What every call with backward spends outside the sampler."""
    one = torch.ones(1)
    return interleave({"sum": with_backward(torch.add, (one, one), one)})["sum"].seconds


def sweep(draw: Callable[[int], Calls], count: int = 300, least: float = 1) -> None:
    table = Table(
        f"Cases of over 50 µs under {least}× stock (ms)", "case", "stock", "gridwarp", "ratio"
    )
    ratios = []
    for seed in range(count):
        name, calls_by_way, tolerance = draw(seed)
        for way, calls in calls_by_way.items():
            timings = compare(name, calls, tolerance, rounds=3, turn=0.002, clock=warm_seconds)
            if speedup(timings) < 1.2:
                timings = interleave(calls, rounds=15, turn=0.003, clock=warm_seconds)
            if timings["gridwarp"].seconds > SHORTEST:
                ratios.append(speedup(timings))
                if ratios[-1] < least:
                    table.add(f"{name}, {way}", *timings.values(), ratios[-1])
    mean = math.exp(statistics.fmean(map(math.log, ratios)))
    print(
        f"\n{len(ratios)} timings over 50 µs: geometric mean {mean:.2f}×, least {min(ratios):.2f}×"
    )
    print(f"One addition with its backward takes {autograd_seconds() * 1e6:.0f} µs.")
