"""The antialiased warp of a uint8 photo, against the steps of torchvision and the plain warp."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from skimage import data
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

import gridwarp
from benchmarks.measure import Table, check, interleave, speedup

LAYOUTS = {"planar": torch.contiguous_format, "channels-last": torch.channels_last}
SIDE = 384


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def photo(height: int, width: int) -> Image.Image:
    return Image.fromarray(data.astronaut()).resize((width, height), Image.Resampling.BICUBIC)


def as_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]


def separate_transforms(
    image: Tensor, mask: Tensor, box: tuple[int, ...], degrees: float
) -> tuple[Tensor, ...]:
    modes = (
        (InterpolationMode.BILINEAR, InterpolationMode.NEAREST_EXACT),
        (InterpolationMode.BILINEAR, InterpolationMode.NEAREST),
    )
    return tuple(
        transforms.rotate(
            transforms.resized_crop(tensor, *box, [SIDE, SIDE], resizing), degrees, turning
        )
        for tensor, resizing, turning in zip((image, mask), *modes, strict=True)
    )


def two_warps(
    image: Tensor, mask: Tensor, box: tuple[int, ...], degrees: float
) -> tuple[Tensor, ...]:
    (top, left, height, width), (rows, columns) = box, image.shape[2:]
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = width / columns, height / rows
    theta = torch.tensor(
        [
            [
                [x * cos, -x * sin, (2 * left + width) / columns - 1],
                [y * sin, y * cos, (2 * top + height) / rows - 1],
            ]
        ]
    )
    return (
        gridwarp.warp_affine(image, theta, [SIDE, SIDE], antialias=True),
        gridwarp.warp_affine(mask, theta, [SIDE, SIDE], "nearest"),
    )


def augmentation() -> None:
    table = Table(
        "Crop, turn by 20° and shrink a photo and its mask to 384², one thread (ms)",
        "photo",
        "crop",
        "layout",
        "torchvision",
        "gridwarp",
        "ratio",
    )
    for size, box in (
        ((480, 640), (20, 60, 440, 520)),
        ((768, 1024), (60, 130, 620, 720)),
        ((1080, 1920), (90, 400, 900, 1080)),
    ):
        for layout, memory_format in LAYOUTS.items():
            image = as_tensor(photo(*size)).contiguous(memory_format=memory_format)
            mask = (image[:, :1] // 64).contiguous()
            calls = {
                "torchvision": partial(separate_transforms, image, mask, box, 20),
                "gridwarp": partial(two_warps, image, mask, box, 20),
            }
            # torchvision blurs twice, and has black corners where the warp finds more of the photo.
            theirs, ours = (
                F.avg_pool2d(torch.cat(call(), 1).float()[..., 96:-96, 96:-96], 16) + 64
                for call in calls.values()
            )
            check("augmentation", ours, theirs, 1e-2)
            timings = interleave(calls)
            table.add(
                "{}×{}".format(*size),
                "{}×{}".format(*box[2:]),
                layout,
                *timings.values(),
                speedup(timings, "torchvision"),
            )


def cost_of_antialiasing() -> None:
    table = Table(
        "warp_affine to 512², turned by 20° (ms)",
        "input",
        "scale",
        "plain",
        "antialiased",
        "times as long",
    )
    cos, sin = math.cos(math.radians(20)), math.sin(math.radians(20))
    for dtype in (torch.uint8, torch.float32):
        for name, x, y in (("1", 1, 1), ("0.5", 0.5, 0.5), ("2", 2, 2), ("2 by 1, oblique", 2, 1)):
            image = as_tensor(photo(*[round(512 * x)] * 2)).to(dtype).contiguous()
            theta = torch.tensor([[[cos, -sin * y / x, 0], [sin, cos * y / x, 0]]])
            warp = partial(gridwarp.warp_affine, image, theta, [512, 512])
            timings = interleave({"gridwarp": warp, "antialiased": partial(warp, antialias=True)})
            table.add(
                f"{str(dtype)[6:]} RGB", name, *timings.values(), speedup(timings, "antialiased")
            )


def tables() -> None:
    with one_thread():
        augmentation()
    cost_of_antialiasing()
