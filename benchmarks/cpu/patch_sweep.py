"""The seeded sweeps through the patch, which must never be slower than the original."""

import math
import random
from collections.abc import Callable
from functools import partial

import numpy as np
import SimpleITK as sitk
import torch
import torch.nn.functional as F
from monai.networks.layers import separable_filtering
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg
from scipy import ndimage
from skimage import transform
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
from benchmarks.measure import Call, Patched, both_ways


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


def resample_in_itk(rng: random.Random, array: np.ndarray) -> tuple[str, Call]:
    image = sitk.GetImageFromArray(array)
    name = rng.choice(["NearestNeighbor", "Linear", "Linear", "BSpline", "LabelLinear"])
    transform, step = sitk.AffineTransform(array.ndim), rng.choice([1, 1, 0.7, 1.9, 4.1])
    transform.Rotate(0, 1, rng.choice([0, 0.2]))
    if rng.random() < 0.25:
        transform = sitk.BSplineTransformInitializer(image, [3] * array.ndim)
    size = [math.ceil(length / step) for length in image.GetSize()]
    where = size, transform, getattr(sitk, f"sitk{name}"), [0.1] * 3, [step] * 3

    def call() -> np.ndarray:
        return sitk.GetArrayFromImage(sitk.Resample(image, *where))

    return f"{name}, {transform.GetName()}, step {step}", call


def medical_calls(seed: int) -> Calls:
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    kind = ("SimpleITK", "gaussian_filter", "rotate", "MONAI", "blur", "nnU-Net")[seed % 6]
    rank = {"rotate": 2, "blur": 2, "nnU-Net": 3}.get(kind, rng.choice([2, 3]))
    shape = [max(length, 3) for length in random_lengths(rng, rank, 4)]
    dtype = "f4" if kind in ("MONAI", "nnU-Net") else rng.choice(["u1", "f4", "f8"])
    array, choice = generator.integers(4, size=shape).astype(dtype), rng.choice([1, 1, 3, 9])
    tensor, order = torch.from_numpy(array)[None, None], min(choice, 3)
    name, call = {
        "SimpleITK": lambda: resample_in_itk(rng, array),
        "gaussian_filter": lambda: (
            choice / 2,
            partial(ndimage.gaussian_filter, array, choice / 2),
        ),
        "rotate": lambda: (order, partial(transform.rotate, array, 20, order=order)),
        "MONAI": lambda: (choice, partial(separable_filtering, tensor, torch.rand(2 * choice + 1))),
        "blur": lambda: (
            choice,
            partial(v2.functional.gaussian_blur, tensor, min(2 * choice + 1, 2 * min(shape) - 1)),
        ),
        "nnU-Net": lambda: (
            order,
            partial(
                resample_data_or_seg,
                array[None],
                [n + 2 for n in shape],
                choice == 1,
                0,
                order,
                seed % 4 == 1,
            ),
        ),
    }[kind]()
    calls = {"stock": lambda: torch.as_tensor(call())}
    return f"{seed}: {kind} of {shape} {dtype}, {name}", {"forward": calls}, 1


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
        medical_calls,
    ):
        print(f"\n## {draw.__name__.removesuffix('_calls')}")
        sweep(partial(through_the_patch, draw), least=0.95)
