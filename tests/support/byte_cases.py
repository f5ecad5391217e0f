"""Seeded resizes of uint8 images, and the bits that stock gives them."""

import random

import torch
import torch.nn.functional as F

# Lanczos is newer than the oldest torch that gridwarp supports.
FILTERS = [
    *((mode, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)),
    *[("lanczos", True)] * hasattr(torch._C._nn, "_upsample_lanczos2d_aa"),
]


def random_byte_resize(seed, longest=300, channels=(1, 1, 2, 3, 3, 3, 4, 5, 17)):
    """An image, which is often a crop, and keywords of interpolate."""
    rng = random.Random(seed)
    torch.manual_seed(seed)

    def lengths():
        return [
            rng.choice([1, 2, *[rng.randint(3, 40), rng.randint(3, longest)] * 3]) for _ in "yx"
        ]

    shape, margin = (rng.randint(1, 2), rng.choice(channels), *lengths()), rng.choice([0, 3])
    # Black and white alone, as in text, makes the wide filters overshoot.
    levels = torch.tensor([0, 255]) if seed % 4 == 0 else torch.arange(256)
    image = levels[torch.randint(len(levels), (*shape[:2], *(n + margin for n in shape[2:])))]
    layout = rng.choice([torch.contiguous_format, torch.channels_last])
    image = image.to(torch.uint8, memory_format=layout)[..., margin:, : shape[3]]
    mode, antialias = rng.choice(FILTERS)
    size = [rng.choice([old, *[new] * 5]) for old, new in zip(shape[2:], lengths(), strict=True)]
    options = {"size": size, "mode": mode, "antialias": antialias}
    return image, options | {"align_corners": mode != "lanczos" and rng.random() < 0.25}


def stocks_bytes(image, size=None, **options):
    result = F.interpolate(image.reshape(-1, 1, *image.shape[2:]), size, **options)
    if result.shape[3] == 1 and size is not None:
        # There stock resizes the height wrongly, so that is done as a width.
        result = F.interpolate(image.flatten(0, 1)[:, None], (image.shape[2], 1), **options)
        result = F.interpolate(result.mT.contiguous(), (1, size[0]), **options).mT
    return result.reshape(*image.shape[:2], *result.shape[2:])
