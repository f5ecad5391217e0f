"""The cost of a tiny call, growth with size, and scratch memory."""

from collections.abc import Sequence
from functools import partial

import torch

import gridwarp
from benchmarks.cpu.stock import SAMPLERS, random_grad, samplers
from benchmarks.cpu.warps import warp_cases
from benchmarks.measure import Call, Table, compare, interleave, with_backward
from benchmarks.workloads import Workload, flow, scattered
from tests.support.memory import scratch_bytes


def tiny_call() -> None:
    image, grid = torch.randn(1, 3, 8, 8), scattered(1, 8, 8, 2)
    calls = {name: partial(f, image, grid, align_corners=False) for name, f in SAMPLERS.items()}
    stock, ours = (timing.seconds for timing in compare("tiny", calls, rounds=41).values())
    table = Table("A 1×3×8×8 call from Python (µs)", "stock", "gridwarp", "time over stock's")
    table.add(f"{stock * 1e6:.1f}", f"{ours * 1e6:.1f}", ours / stock)


def growth() -> None:
    table = Table("Time for ten times the work", "grown", "forward", "with backward")
    torch.manual_seed(0)
    image = torch.randn(1, 8, 256, 256)
    pairs = {
        "points, 100,000 scattered on 8×256×256": [
            (image, scattered(1, 1, n, 2)) for n in (10**5, 10**6)
        ],
        "batch, 4 of 3×224×224": [
            (torch.randn(n, 3, 224, 224), flow(n, (224, 224), 3)) for n in (4, 40)
        ],
    }
    for name, pair in pairs.items():
        ratios = []
        for make in (
            lambda tensors: partial(gridwarp.grid_sample, *tensors),
            lambda tensors: with_backward(gridwarp.grid_sample, tensors, random_grad(*tensors)),
        ):
            small, large = interleave({"small": make(pair[0]), "large": make(pair[1])}).values()
            ratios.append(large.seconds / small.seconds)
        table.add(name, *ratios)


def scratch_megabytes(call: Call) -> str:
    return f"{scratch_bytes(call) / 2**20:.1f}"


def scratch(workloads: Sequence[Workload]) -> None:
    table = Table(
        "Peak memory beyond the results (MB)", "case", "input", "forward", "with backward"
    )
    cases = [(w.name, samplers(w), w.tensors()) for w in workloads]
    for name, pair, tensors in (*cases, *warp_cases()):
        forward = partial(pair["gridwarp"], *tensors)
        both = with_backward(pair["gridwarp"], tensors, torch.randn_like(forward()))
        size = f"{tensors[0].nbytes / 2**20:.1f}"
        table.add(name, size, scratch_megabytes(forward), scratch_megabytes(both))
