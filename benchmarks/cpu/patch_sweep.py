"""The seeded sweeps through the patch, which must never be slower than the original."""

import random
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torchvision import ops
from torchvision.transforms import InterpolationMode, v2

from benchmarks.cpu.sweep import (
    BATCHES,
    CHANNELS,
    Calls,
    interpolate_calls,
    random_lengths,
    sampler_calls,
    sweep,
)
from benchmarks.measure import Patched, both_ways


def affine_grid_calls(seed: int) -> Calls:
    rng = random.Random(seed)
    rank, batch = rng.choice([2, 3]), rng.choice(BATCHES)
    size = [batch, 1, *random_lengths(rng, rank, batch * rank)]
    grid = partial(F.affine_grid, size=size, align_corners=False)
    ways = both_ways(grid, torch.randn(batch, rank, rank + 1))
    return f"{seed}: {size}", {f"forward{way}": {"stock": c} for way, c in ways.items()}, 2e-3


def scipy_calls(seed: int) -> Calls:
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    rank = rng.choice([1, 2, 2, 3, 3])
    shape, points = (random_lengths(rng, rank, 16) for _ in range(2))
    dtype = rng.choice(["f4", "f8", "u1", "i2", ">f4"])
    image = (100 * generator.random(shape)).astype(dtype, order=rng.choice("CCF"))
    matrix = np.eye(rank) + generator.normal(0, 0.1, (rank, rank))
    arguments = {
        "map_coordinates": [np.stack([length * generator.random(points) for length in shape])],
        "affine_transform": [matrix, 0, points],
        "shift": [generator.normal(0, 3, rank)],
        "zoom": [2 ** rng.uniform(-2, 1)],
        **({"rotate": [rng.uniform(0, 90)]} if rank > 1 else {}),
    }
    function = rng.choice(list(arguments))
    order, mode = rng.choice([0, 1, 1, 3]), rng.choice(["constant", "nearest", "mirror"])

    def call() -> torch.Tensor:
        resample = getattr(ndimage, function)
        return torch.from_numpy(resample(image, *arguments[function], order=order, mode=mode))

    name = f"{seed}: {function} of {list(shape)} {dtype}, order {order}, {mode}"
    return name, {"forward": {"stock": call}}, 2e-3


def torchvision_calls(seed: int) -> Calls:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    if seed % 3 == 0:
        batch, channels, outputs = rng.choice(BATCHES[:6]), *rng.choices(CHANNELS, k=2)
        size, side = random_lengths(rng, 2, 64 * batch * channels), rng.choice([1, 3, 3, 5])
        shapes = (
            (batch, channels, *size),
            (batch, 2 * side**2, *size),
            (outputs, channels, side, side),
        )
        ways = both_ways(partial(ops.deform_conv2d, padding=side // 2), *map(torch.randn, shapes))
        name = f"{seed}: deform_conv2d of {shapes[0]} with {shapes[2]}"
        return name, {f"forward{way}": {"stock": c} for way, c in ways.items()}, 2e-3
    channels = rng.choice([1, 3, 3, 8])
    image = torch.randint(256, (channels, *random_lengths(rng, 2, 4 * channels)))
    image = image.to(rng.choice([torch.uint8, torch.float32, torch.int64]))
    name, *arguments = rng.choice(
        [
            ("rotate", rng.uniform(-90, 90)),
            (
                "perspective",
                [[0, 0], [90, 0], [90, 90], [0, 90]],
                [[9, 2], [90, 0], [80, 90], [0, 95]],
            ),
            ("elastic", 0.02 * torch.randn(1, *image.shape[1:], 2)),
        ]
    )
    mode, fill = InterpolationMode(rng.choice(["nearest", "bilinear"])), rng.choice([None, 7])
    call = partial(getattr(v2.functional, name), image, *arguments, mode, fill=fill)
    name = f"{seed}: {name} of {list(image.shape)} {image.dtype}, {mode.value}, fill {fill}"
    return name, {"forward": {"stock": call}}, 1e-2


def through_the_patch(draw: Callable[[int], Calls], seed: int) -> Calls:
    name, ways, tolerance = draw(seed)
    labelled = {}
    for way, calls in ways.items():
        patched = Patched(calls["stock"])
        with torch.profiler.profile() as profile:
            patched()
        is_taken = any(event.name.startswith("gridwarp::") for event in profile.events())
        labelled[f"{way}, {'taken' if is_taken else 'left'}"] = calls | {"gridwarp": patched}
    return name, labelled, tolerance


def tables() -> None:
    for draw in (
        sampler_calls,
        interpolate_calls,
        affine_grid_calls,
        scipy_calls,
        torchvision_calls,
    ):
        print(f"\n## {draw.__name__.removesuffix('_calls')}")
        sweep(partial(through_the_patch, draw), least=0.95)
