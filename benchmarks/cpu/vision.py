"""torchvision with the patch and without: its augmentations, and its deformable convolution."""

import os
from collections.abc import Callable
from functools import partial

import cv2
import torch
from torch import Tensor
from torchvision import ops, tv_tensors
from torchvision.transforms import InterpolationMode, v2

import gridwarp
from benchmarks.cpu.photos import as_tensor, one_thread, photo
from benchmarks.measure import Patched, Table, compare, speedup, with_backward

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # its import would ask the network
import albumentations

BILINEAR = InterpolationMode.BILINEAR
SAMPLES = 16
# How many masks go with the photo, and the steps in torchvision and in albumentations.
AUGMENTATIONS = {
    "Crop to 384², rotate and flip, with a mask": (
        1,
        [v2.RandomResizedCrop(384), v2.RandomRotation(20, BILINEAR), v2.RandomHorizontalFlip()],
        [
            albumentations.RandomResizedCrop((384, 384)),
            albumentations.Rotate(20, p=1),
            albumentations.HorizontalFlip(),
        ],
    ),
    "Affine and perspective, with 8 masks": (
        8,
        [v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10, BILINEAR), v2.RandomPerspective(0.2, 1)],
        [
            albumentations.Affine((0.8, 1.2), (-0.1, 0.1), None, (-20, 20), (-10, 10), p=1),
            albumentations.Perspective(p=1),
        ],
    ),
}


def augmented(pipeline: Callable[..., tuple[Tensor, ...]], *sample: Tensor) -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    return [pipeline(*sample) for _ in range(SAMPLES)][-1]


def augmented_arrays(pipeline: albumentations.Compose, **sample: object) -> None:
    pipeline.set_random_seed(0)
    for _ in range(SAMPLES):
        pipeline(**sample)


def augmentations() -> None:
    table = Table(
        f"{SAMPLES} augmentations of a uint8 photo of 480×640, one thread (ms)",
        *("steps", "torchvision", "patched", "speed-up", "albumentations", "its speed-up"),
    )
    cv2.setNumThreads(1)
    image = as_tensor(photo(480, 640))[0]
    for name, (count, steps, their_steps) in AUGMENTATIONS.items():
        masks = torch.stack([(image[0] // 32 == k) for k in range(count)]).byte()
        call = partial(
            augmented, v2.Compose(steps), tv_tensors.Image(image), tv_tensors.Mask(masks)
        )
        arrays = {"image": image.permute(1, 2, 0).numpy(), "masks": masks.numpy()}
        theirs = partial(augmented_arrays, albumentations.Compose(their_steps), **arrays)
        times = compare(name, {"stock": call, "gridwarp": Patched(call), "theirs": theirs}, 1e-2)
        ratio = times["stock"].seconds / times["theirs"].seconds
        table.add(name, times["stock"], times["gridwarp"], speedup(times), times["theirs"], ratio)


def convolution() -> None:
    table = Table(
        "deform_conv2d, 3×3 with a mask (ms)",
        *("input", "pass", "torchvision", "gridwarp", "speed-up", "patched", "its product alone"),
    )
    for batch, channels, *size in ((2, 128, 100, 136), (2, 512, 25, 34)):
        input, weight = torch.randn(batch, channels, *size), torch.randn(channels, channels, 3, 3)
        tensors = input, 2 * torch.randn(batch, 18, *size), weight, torch.rand(batch, 9, *size)
        stock, ours = (
            lambda *t, f=library.deform_conv2d: f(*t[:3], padding=1, mask=t[3])
            for library in (ops, gridwarp)
        )
        factors = weight.flatten(1), torch.randn(9 * channels, input[:, 0].numel())
        for name, way in (
            ("forward", lambda f, t: partial(f, *t)),
            ("with backward", lambda f, t: with_backward(f, t, torch.randn_like(f(*t)))),
        ):
            calls = {}
            for key, function in (("stock", stock), ("gridwarp", ours)):
                torch.manual_seed(0)
                calls[key] = way(function, tensors)
            calls |= {"patched": Patched(calls["stock"]), "product": way(torch.mm, factors)}
            times = compare(name, calls, rounds=5)
            patched = times["stock"].seconds / times["patched"].seconds
            shape = "×".join(map(str, input.shape))
            table.add(
                shape,
                name,
                times["stock"],
                times["gridwarp"],
                speedup(times),
                patched,
                times["product"],
            )


def tables() -> None:
    with one_thread():
        augmentations()
    convolution()
