"""Random calls of the kinds that have a CPU path of their own, for speed."""

import math
import random

import torch

from tests.support import reference
from tests.support.cases import (
    FLOATS,
    MODES,
    STOCK_MODES,
    in_layout,
    random_case,
    random_data,
    random_positions,
)


def with_tensors(case, rng, spatial, points):
    """The case with new data of these sizes, for the coordinates that it has."""
    case.input, case.grad = (
        in_layout(random_data((*like.shape[:2], *size), like.dtype), layout)
        for like, size in ((case.input, spatial), (case.grad, points))
        for layout in [rng.choice(["contiguous", "channels_last"] * 2 + ["cropped"])]
    )
    return case


def turned_picture(seed, **choices):
    """Long lines at any angle, which enter and leave the image. Half of the turns are steep."""
    rng = random.Random(seed)
    usual = {
        "widths": (1, 1, 2, 3, 4, 9),
        "functions": ["warp_affine"] * 3 + ["grid_sample", "warp_flow"],
        "modes": [*STOCK_MODES] * 3 + MODES,
    }
    case = random_case(seed, 1, (1, 2), ranks=(2, 2, 2, 3), **usual | choices)
    batch, rank = case.coords.shape[0], case.input.dim() - 2
    width = rng.choice([64, rng.randint(65, 200), rng.randint(65, 200), 530])
    height = max(18_000 // (width * math.prod(case.grad.shape[:2])), 3) + 1
    size = [height, width] if rank == 2 else [2, height // 2 + 1, width]
    spatial = [rng.randint(3, 6)] * (rank - 2) + [rng.randint(30, 90) for _ in range(2)]
    spatial = size if case.function == "warp_flow" else spatial
    angle = rng.choice([0, math.pi / 2, rng.uniform(1, 2), rng.uniform(-3, 3)])
    theta = torch.eye(rank, rank + 1, dtype=torch.float64).repeat(batch, 1, 1)
    cos, sin = math.cos(angle), math.sin(angle)
    theta[:, :2, :2] = rng.choice([0.5, 1, 1.1]) * torch.tensor([[cos, -sin], [sin, cos]])
    source, target = (torch.tensor(n[::-1], dtype=torch.float64) / 2 for n in (spatial, size))
    theta[..., rank] = source - theta[..., :rank] @ target + torch.randint(-8, 9, (batch, rank)) / 4
    pixels = reference.matrix_grid(theta, size, pixel_coords=True)
    case.options.update(indexing="xy", prefilter=False)
    if case.function == "warp_flow":
        coords = pixels.movedim(-1, 1) - torch.stack(reference.lattice(size, pixels)[::-1])
    elif case.function == "grid_sample":
        coords, case.options["pixel_coords"] = pixels, True
    else:
        coords, case.options["size"] = theta, size
        if not case.options["pixel_coords"]:
            theta[..., :rank] *= target / source[:, None]
            theta[..., rank] = 0.1 * torch.randn(batch, rank)
    case.coords = coords.to(rng.choice(FLOATS[:2]))
    return with_tensors(case, rng, spatial, size)


def nearest_turn(seed):
    """Of a mask or a photo, mostly with nothing but the fill around it."""
    dtypes = [torch.uint8] * 4 + [torch.int16, torch.int64, torch.float32]
    choices = {"functions": ["warp_affine"], "modes": ["nearest"], "dtypes": dtypes}
    case = turned_picture(seed, widths=(1, 2, 3, 3, 4), **choices)
    if case.options["extent"] == "all":
        case.options["padding_mode"] = "zeros" if case.options["fill"] == 0 else "constant"
    if seed % 2 == 0:
        case.input, case.options["channels_last"] = in_layout(case.input, "channels_last"), True
    return case


def scattered_sums(seed):
    """So many points all over one or two images that threads cannot share them by bands."""
    rng = random.Random(seed)
    functions = ["grid_sample"] * 3 + ["warp_flow"]
    modes = [*STOCK_MODES] * 3 + MODES
    case = random_case(seed, 1, (1, 1, 2), (1, 1, 2, 3, 17), functions, modes, (1, 2, 2, 3), FLOATS)
    batch, rank = case.coords.shape[0], case.input.dim() - 2
    count = 50_000 // (case.grad.shape[0] * (case.grad.shape[1] + 1))
    rows = rng.choice([5, 40, 67, 130])
    others = round((rng.choice([0.05, 1, 2]) * count / rows) ** (1 / max(rank - 1, 1)))
    spatial = [rows, *[max(others, 1)] * (rank - 1)] if rank > 1 else [rng.choice([rows, count])]
    points = spatial if case.function == "warp_flow" else [count]
    length = torch.tensor(spatial, dtype=torch.float64)
    pixels = torch.rand(batch, *points, rank) * (length + 6) - 3
    anywhere = random_positions(rng, batch, points, spatial)
    pixels = torch.where(torch.rand(batch, *points, 1) < 0.1, anywhere, pixels)
    case.options.update(indexing="ij", prefilter=False)
    if case.function == "warp_flow":
        pixels = pixels.movedim(-1, 1) - torch.stack(reference.lattice(spatial, pixels))
    else:
        case.options["pixel_coords"] = True
    case.coords, case.wanted = pixels.to(rng.choice(FLOATS[:2])), (True, rng.random() < 0.5)
    return with_tensors(case, rng, spatial, points)


def sparse_half_gradient(seed):
    """A few points, some on the same pixels, of a large image in half precision."""
    rng = random.Random(seed)
    case = random_case(
        seed, 1, (1, 2, 3), (1, 3, 19), ["grid_sample"], STOCK_MODES, (1, 2, 3), FLOATS[2:]
    )
    spatial = [[4000], [90, 110], [30, 35, 40]][case.input.dim() - 3]
    pixels = random_positions(rng, case.coords.shape[0], [6], spatial)
    case.coords = torch.cat([pixels, pixels[:, :3] + 0.25], 1).float()
    case.options.update(pixel_coords=True, indexing="ij")
    case.wanted = (True, rng.random() < 0.5)
    return with_tensors(case, rng, spatial, [9])


def wrapping_pixels(seed):
    """Small periodic images of many channels, in which most points wrap around."""
    rng = random.Random(seed)
    case = random_case(seed, 20_000, widths=(8, 9, 16, 27), dtypes=FLOATS)
    case.options.update(padding_mode="circular", fill=0.0)
    case.input = in_layout(case.input, rng.choice(["contiguous", "channels_last"]))
    return case
