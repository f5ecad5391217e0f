"""Resizes of uint8 photos, against stock and OpenCV."""

from functools import partial

import cv2
import torch
from torch import Tensor

import gridwarp
from benchmarks.cpu.photos import as_tensor, one_thread, photo
from benchmarks.cpu.resizing import INTERPOLATORS
from benchmarks.measure import Table, Timing, check, compare, interleave, speedup

# Who asks for it, from and to which size, the mode, and whether it is antialiased.
LOADERS = [
    ("ImageNet crop", (375, 500), (224, 224), "bilinear", True),
    ("ViT evaluation", (375, 500), (256, 341), "bicubic", True),
    ("video frame", (1080, 1920), (224, 224), "bilinear", True),
    ("CLIP", (1080, 1920), (224, 398), "bicubic", True),
    ("camera", (3000, 4000), (512, 683), "lanczos", True),
    ("DETR", (480, 640), (800, 1066), "bilinear", True),
    ("YOLO", (480, 640), (640, 640), "bilinear", False),
    ("video clip", (720, 1280), (360, 640), "bilinear", False),
    ("super-resolution", (256, 256), (1024, 1024), "bicubic", False),
    ("CIFAR for a ViT", (32, 32), (224, 224), "bicubic", True),
    ("small crop", (160, 120), (224, 224), "bilinear", True),
    ("Cityscapes", (1024, 2048), (512, 1024), "bilinear", True),
]
FRAMES = {
    (720, 1280): [(224, 224), (360, 640), (480, 854), (1080, 1920)],
    (1080, 1920): [(224, 224), (360, 640), (640, 640), (720, 1280)],
}


def decoded(size: tuple[int, int], layout: torch.memory_format = torch.channels_last) -> Tensor:
    """With the strides that torchvision gives to F.interpolate."""
    return as_tensor(photo(*size)).clone(memory_format=layout)


def sizes(*shapes: tuple[int, int]) -> str:
    return " to ".join("{}×{}".format(*shape) for shape in shapes)


def against_stock(image: Tensor, **options: object) -> dict[str, Timing]:
    calls = {name: partial(f, image, **options) for name, f in INTERPOLATORS.items()}
    return compare(str(options), calls, 0, rounds=15)


def loaders() -> None:
    table = Table(
        "uint8 RGB resizes (ms)",
        *("case", "shape", "stock", "gridwarp", "channels-last", "planar", "two threads"),
    )
    for name, shape, size, mode, antialias in LOADERS:
        timed = partial(against_stock, size=size, mode=mode, antialias=antialias)
        with one_thread():
            together, planar = timed(decoded(shape)), timed(decoded(shape, torch.contiguous_format))
        ratios = map(speedup, (together, planar, timed(decoded(shape))))
        kind = f"{sizes(shape, size)}, {mode}{', antialiased' * antialias}"
        table.add(name, kind, *together.values(), *ratios)
    table.add_means()


def frames() -> None:
    table = Table(
        "Plain linear resizes of uint8 RGB (ms)", "shape", "OpenCV", "gridwarp", "speed-up"
    )
    cv2.setNumThreads(1)
    for shape, targets in FRAMES.items():
        frame = decoded(shape)
        for size in targets:
            calls = {
                "OpenCV": partial(cv2.resize, frame[0].permute(1, 2, 0).numpy(), size[::-1]),
                "gridwarp": partial(gridwarp.interpolate, frame, size, mode="bilinear"),
            }
            ours, theirs = calls["gridwarp"]()[0], torch.from_numpy(calls["OpenCV"]())
            check("frame", ours.permute(1, 2, 0), theirs, 1e-2)
            timings = interleave(calls, rounds=15)
            table.add(sizes(shape, size), *timings.values(), speedup(timings, "OpenCV"))
    table.add_means()


def tables() -> None:
    loaders()
    with one_thread():
        frames()
