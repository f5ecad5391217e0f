"""interpolate against F.interpolate."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from benchmarks.measure import Call, Table, compare, speedup

INTERPOLATORS: dict[str, Callable[..., Tensor]] = {
    "stock": F.interpolate,
    "gridwarp": gridwarp.interpolate,
}


class Resize(NamedTuple):
    name: str
    shape: tuple[int, ...]
    options: dict[str, Any]
    dtype: torch.dtype = torch.float32
    channels_last: bool = False

    def input(self) -> Tensor:
        data = (
            torch.randn(self.shape)
            if self.dtype.is_floating_point
            else torch.randint(256, self.shape)
        )
        data = data.to(self.dtype)
        return data.movedim(1, -1).contiguous().movedim(-1, 1) if self.channels_last else data


def to(size: Any, mode: str, **options: Any) -> dict[str, Any]:
    return {"size": size, "mode": mode, **options}


REAL_CALLS = [
    Resize("DeepLab logits", (2, 21, 65, 65), to(513, "bilinear")),
    Resize("SegFormer logits", (1, 19, 128, 256), to((512, 1024), "bilinear")),
    Resize("FPN top-down", (2, 256, 50, 68), to((100, 136), "nearest")),
    Resize("U-Net decoder", (4, 64, 64, 64), to(128, "bilinear", align_corners=True)),
    Resize("decoder, channels-last", (2, 256, 32, 32), to(64, "bilinear"), channels_last=True),
    Resize("ViT position embedding", (1, 768, 14, 14), to(37, "bicubic")),
    Resize("3-D U-Net decoder", (1, 32, 24, 32, 32), to((48, 64, 64), "trilinear")),
    Resize("detector input", (1, 3, 480, 640), to((800, 1066), "bilinear")),
    Resize("area pyramid", (8, 3, 512, 512), to(128, "area")),
    Resize("float photo, antialiased", (1, 3, 1080, 1920), to(224, "bilinear", antialias=True)),
    Resize("CLIP crops, antialiased", (8, 3, 512, 512), to(224, "bicubic", antialias=True)),
    Resize(
        "uint8 photo, antialiased",
        (1, 3, 375, 500),
        to(224, "bilinear", antialias=True),
        torch.uint8,
    ),
]
EXTREME_CALLS = [
    Resize("audio", (1, 1, 160_000), to(441_000, "linear")),
    Resize("a long signal", (1, 1, 4_000_000), to(12_000_000, "linear")),
    Resize("tiny planes", (64, 256, 4, 4), to(2, "bilinear")),
]


def backward_alone(output: Tensor, leaf: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
    return torch.autograd.grad(output, leaf, grad, retain_graph=True)


def ways(input: Tensor, options: Mapping[str, Any]) -> dict[str, dict[str, Call]]:
    """The calls of both libraries: forward, and for floats backward."""
    calls: dict[str, dict[str, Call]] = {
        "forward": {key: partial(f, input, **options) for key, f in INTERPOLATORS.items()}
    }
    if input.is_floating_point():
        leaf = input.detach().requires_grad_()
        outputs = {key: f(leaf, **options) for key, f in INTERPOLATORS.items()}
        grad = torch.randn_like(outputs["stock"])
        calls["backward"] = {
            key: partial(backward_alone, o, leaf, grad) for key, o in outputs.items()
        }
    return calls


def tolerance_for(input: Tensor) -> float:
    """Stock rounds the positions of a long line in another order."""
    return max(2e-3, 3e-7 * max(input.shape[2:]))


def interpolate_table(title: str, cases: list[Resize]) -> Table:
    table = Table(
        title, "case", "shape", "stock", "gridwarp", "forward", "stock", "gridwarp", "backward"
    )
    for case in cases:
        input = case.input()
        cells: list[object] = []
        for calls in ways(input, case.options).values():
            timings = compare(case.name, calls, tolerance_for(input))
            cells += [*timings.values(), speedup(timings)]
        size = F.interpolate(input, **case.options).shape[2:]
        shapes = " to ".join("×".join(map(str, shape)) for shape in (case.shape, size))
        table.add(case.name, f"{shapes}, {case.options['mode']}", *cells, *[""] * (6 - len(cells)))
    return table


def interpolate() -> None:
    interpolate_table("interpolate (ms)", REAL_CALLS).add_means()
    interpolate_table("interpolate on extreme shapes (ms)", EXTREME_CALLS)
