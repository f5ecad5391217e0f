"""Lanczos beside the spline that shares its kernels, and box beside OpenCV."""

from functools import partial

import cv2
import torch

import gridwarp
from benchmarks.measure import Table, both_ways, check, interleave, speedup
from benchmarks.workloads import HD, flow, scattered


def lanczos() -> None:
    table = Table(
        "Lanczos: time over bspline5's without its prefilter", "input", "forward", "with backward"
    )
    torch.manual_seed(0)
    cases = {
        "1×1080×1920": (torch.randn(1, 1, *HD), flow(1, HD, 6)),
        "3×1080×1920": (torch.randn(1, 3, *HD), flow(1, HD, 6)),
        "1×1024², float64": (
            torch.randn(1, 1, 1024, 1024).double(),
            flow(1, (1024, 1024), 6).double(),
        ),
        "1×96³": (torch.randn(1, 1, 96, 96, 96), flow(1, (96, 96, 96), 3)),
        "a line, scattered": (torch.randn(1, 1, 48000), scattered(1, 10**6, 1)),
    }
    for name, tensors in cases.items():
        ways = [
            both_ways(partial(gridwarp.grid_sample, mode=mode, prefilter=False), *tensors).values()
            for mode in ("lanczos", "bspline5")
        ]
        timings = (interleave({"lanczos": a, "gridwarp": b}) for a, b in zip(*ways, strict=True))
        table.add(name, *(speedup(pair, "lanczos") for pair in timings))


def box() -> None:
    table = Table(
        "box against INTER_AREA, float32 from 1080p (ms)",
        "channels",
        "to",
        "OpenCV",
        "gridwarp",
        "speed-up",
    )
    cv2.setNumThreads(torch.get_num_threads())
    for channels in (1, 3):
        image = torch.rand(*HD, channels)
        for size in ((720, 1280), (540, 960), (270, 480), (224, 224)):
            calls = {
                "OpenCV": partial(
                    cv2.resize, image.numpy(), size[::-1], interpolation=cv2.INTER_AREA
                ),
                "gridwarp": partial(gridwarp.resize, image[None].movedim(-1, 1), size, "box"),
            }
            theirs = torch.from_numpy(calls["OpenCV"]()).view(*size, channels)
            check("box", calls["gridwarp"]()[0].movedim(0, -1), theirs, 1e-5)
            timings = interleave(calls, pause=0.02)
            table.add(
                channels, "×".join(map(str, size)), *timings.values(), speedup(timings, "OpenCV")
            )
    table.add_means()


def tables() -> None:
    lanczos()
    box()
