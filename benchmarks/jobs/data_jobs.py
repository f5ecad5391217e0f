"""What nnU-Net, MONAI and torchvision do to data on its way to a model, and from it."""

from collections.abc import Iterator

import numpy as np
import torch
from monai import transforms as monai
from monai.data import MetaTensor
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import gridwarp
from benchmarks.cpu.photos import as_tensor, one_thread, photo
from benchmarks.jobs.job import Job


def scan(shape: tuple[int, ...], classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """A noisy image, its smooth regions, and their logits."""
    logits = gridwarp.resize(torch.randn(1, classes, 8, 9, 10), shape, "cubic")
    return logits[:, :1] + 0.1 * torch.randn(shape), logits.argmax(1, True).to(torch.int8), logits


def nnunet() -> Iterator[Job]:
    """One case of 14 classes: its image and labels to the model's spacing, and the logits back."""
    original, planned = (160, 192, 224), (128, 160, 192)
    (image, labels, _), logits = scan(original, 14), scan(planned, 14)[2]

    def theirs(data: Tensor, shape: tuple[int, ...], **options: object) -> np.ndarray:
        return resample_data_or_seg_to_shape(data[0].numpy(), shape, [1] * 3, [1] * 3, **options)

    def before() -> tuple[np.ndarray, ...]:
        return (
            theirs(image, planned, order=3),
            theirs(labels, planned, is_seg=True, order=1),
            theirs(logits, original, order=1).argmax(0),
        )

    def after() -> tuple[Tensor, ...]:
        return (
            gridwarp.resize(image, planned, "bspline3", "half_pixel").clamp_(*image.aminmax())[0],
            gridwarp.resize(labels, planned, "label", "half_pixel")[0],
            gridwarp.resize_argmax(logits, original)[0],
        )

    yield Job("nnU-Net's resampling", before, after)


def monai_augmentation() -> Iterator[Job]:
    image, labels, _ = scan((128, 128, 128), 14)
    keys, always = ["image", "label"], {"prob": 1.0, "mode": ["bilinear", "nearest"]}
    pipeline = monai.Compose(
        [
            monai.Spacingd(keys, (0.9, 0.9, 0.9), mode=always["mode"]),
            monai.RandAffined(
                keys, (128,) * 3, rotate_range=[0.5] * 3, scale_range=[0.2] * 3, **always
            ),
            monai.RandFlipd(keys, 1.0, 0),
            monai.RandScaleIntensityd("image", 0.1, 1.0),
            monai.RandShiftIntensityd("image", 0.1, prob=1.0),
        ]
    )

    def augment() -> tuple[Tensor, ...]:
        sample = pipeline.set_random_state(0)(
            {"image": MetaTensor(image[0]), "label": MetaTensor(labels[0])}
        )
        return tuple(sample[key].as_tensor() for key in keys)

    with one_thread():
        yield Job("MONAI augmentation", augment)


def torchvision_augmentation() -> Iterator[Job]:
    image = as_tensor(photo(480, 640))[0]
    sample = tv_tensors.Image(image), tv_tensors.Mask(scan((1, 480, 640), 14)[1][0, 0].byte())
    pipeline = v2.Compose(
        [
            v2.RandomResizedCrop(384),
            v2.RandomRotation(20, InterpolationMode.BILINEAR),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )

    def augment() -> tuple[Tensor, ...]:
        torch.manual_seed(0)
        images, masks = zip(*(pipeline(*sample) for _ in range(32)), strict=True)
        return torch.stack(images), torch.stack(masks)

    # torchvision rounds to bytes after it warps.
    with one_thread():
        yield Job("torchvision augmentation", augment, tolerance=2e-2)
