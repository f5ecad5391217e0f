"""How the work of each operator divides among more threads than this machine may have."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor

import gridwarp
from benchmarks.attention_calls import LEVELS, fused
from benchmarks.cpu.warps import smooth_flow, turn
from benchmarks.measure import Call, Table
from benchmarks.workloads import BRAIN, HD, WORKLOADS, scattered

Case = tuple[str, Callable[..., Tensor], list[Tensor]]
COUNTS = (16, 64)


def cases() -> Iterator[Case]:
    for workload in WORKLOADS:
        if workload.name in (
            "video_frame",
            "video_bicubic",
            "features",
            "triplane",
            "voxel_features",
        ):
            sample = partial(gridwarp.grid_sample, **workload.options)
            yield f"`grid_sample`, {workload.name}", sample, list(workload.tensors())
    points, values = scattered(1, 10**6, 2), torch.randn(1, 1, 10**6)
    for n in (128, 1024):
        yield (
            f"`grid_sample`, 1M points on {n}²",
            gridwarp.grid_sample,
            [torch.randn(1, 1, n, n), points],
        )
        yield f"`splat`, 1M points on {n}²", partial(gridwarp.splat, size=[n, n]), [values, points]
    frame, volume = torch.randn(1, 3, *HD), torch.randn(1, 1, *BRAIN)
    yield "`warp_affine`, 1080p", gridwarp.warp_affine, [frame, turn(HD)]
    shrink = partial(gridwarp.warp_affine, theta=turn(HD), size=[360, 640], antialias=True)
    yield "`warp_affine`, antialiased", shrink, [frame]
    yield (
        "`warp_affine`, `bspline3` volume",
        partial(gridwarp.warp_affine, mode="bspline3"),
        [volume, turn(BRAIN)],
    )
    labels = partial(gridwarp.warp_affine, theta=turn(BRAIN), mode="label")
    yield "`warp_affine`, `label` volume", labels, [volume.byte()]
    yield "`warp_flow`, volume", gridwarp.warp_flow, [volume, smooth_flow(BRAIN)]
    yield "`affine_grid`, volume", partial(gridwarp.affine_grid, size=[1, 1, *BRAIN]), [turn(BRAIN)]
    logits = torch.randn(1, 19, 128, 256)
    yield (
        "`interpolate`, logits",
        partial(gridwarp.interpolate, size=[512, 1024], mode="bilinear"),
        [logits],
    )
    thumbnail = partial(gridwarp.resize, size=[224, 224], mode="linear", antialias=True)
    yield "`resize`, antialiased 1080p", thumbnail, [frame]
    yield "`resize_argmax`, logits", partial(gridwarp.resize_argmax, size=[512, 1024]), [logits]
    yield "`spline_filter`, volume", gridwarp.spline_filter, [volume]
    pixels = sum(h * w for h, w in LEVELS)
    tensors = [torch.rand(1, pixels, 8, *rest) for rest in ([32], [4, 4, 2], [4, 4])]
    yield "`deformable_attention`", fused, tensors


def cpu_seconds(call: Call) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def busiest_share(call: Call) -> float:
    """Serial parts count in full, and each parallel step by its busiest thread, unhelped."""
    gridwarp._C.time_workers(True)
    start = time.perf_counter()
    call()
    total = time.perf_counter() - start
    in_workers, busiest = gridwarp._C.time_workers(False)
    return (total - in_workers + busiest) / total


def measured(call: Call, rounds: int = 5) -> list[object]:
    seconds: dict[int, list[float]] = {count: [] for count in (1, *COUNTS)}
    shares: dict[int, list[float]] = {count: [] for count in COUNTS}
    for _, (count, times) in product(range(rounds), seconds.items()):
        torch.set_num_threads(count)
        call()  # starts the threads
        times.append(cpu_seconds(call))
        if count > 1:
            shares[count].append(busiest_share(call))
    one, *many = map(statistics.median, seconds.values())
    return [
        f"{one * 1e3:.1f}",
        *(s / one for s in many),
        *(f"{min(s):.1%}" for s in shares.values()),
    ]


def table() -> None:
    """In a new process whose idle threads sleep, as their spinning would count as work."""
    subprocess.run(
        [sys.executable, "-m", __name__],
        env={**os.environ, "OMP_WAIT_POLICY": "passive"},
        check=True,
    )


def main() -> None:
    columns = [f"{what} on {count}" for what in ("CPU time", "busiest") for count in COUNTS]
    rows = Table("Many threads", "call", "pass", "ms on 1", *columns)
    for name, function, tensors in cases():
        rows.add(name, "forward", *measured(partial(function, *tensors)))
        leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
        result = function(*leaves)
        if result.requires_grad:
            backward = partial(torch.autograd.grad, result, leaves, torch.randn_like(result), True)
            rows.add("", "backward", *measured(backward))


if __name__ == "__main__":
    main()
