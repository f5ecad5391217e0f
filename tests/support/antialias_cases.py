"""The formula of the antialiased warp in plain float64 torch, and random calls to check with it."""

import math
import random
from dataclasses import dataclass

import torch

from tests.support import reference
from tests.support.cases import (
    EXTENTS,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    PADDINGS,
    Case,
    in_layout,
    random_data,
)

MOST_SHRINK = 64


def jacobians(theta, size, spatial, pixel_coords, align_corners, indexing):
    """(N, *size, R, R), by differentiating the map from an output's index to input pixels."""

    def pixel(index, matrix):
        n = torch.tensor(size)
        if not pixel_coords:
            index = (2 * index - (n - 1)) / ((n - 1).clamp(min=1) if align_corners else n)
        point = matrix @ torch.cat([index if indexing == "ij" else index.flip(0), index[:1] ** 0])
        point = point[:-1] / point[-1] if len(point) > len(size) else point
        return reference.in_pixels(point, spatial, pixel_coords, align_corners, indexing)

    indices = torch.stack(reference.lattice(size, theta), -1).flatten(0, -2)
    per_point = torch.vmap(torch.func.jacrev(pixel), (0, None))
    return torch.stack([per_point(indices, matrix) for matrix in theta])


class Stretch(torch.autograd.Function):
    """P. Autograd cannot differentiate the SVD where two values are equal, though P is smooth."""

    @staticmethod
    def forward(context, jacobian):
        directions, stretch, _ = torch.linalg.svd(jacobian)
        context.save_for_backward(jacobian, directions, stretch)
        return directions * stretch.clamp(1, MOST_SHRINK)[..., None, :] @ directions.mT

    @staticmethod
    def backward(context, grad):
        """By the divided differences of the eigenvalues of J J'."""
        jacobian, directions, stretch = context.saved_tensors
        a, b = stretch[..., None], stretch[..., None, :]
        rise = a.clamp(1, MOST_SHRINK) - b.clamp(1, MOST_SHRINK)
        slope = torch.where(a == b, (a > 1) & (a < MOST_SHRINK), rise / (a - b))
        turned = directions.mT @ (grad + grad.mT) @ directions
        return directions @ (turned * slope / (a + b).clamp(min=1)) @ directions.mT @ jacobian


def antialiased_warp(
    input, theta, size, mode="bilinear", padding_mode="zeros", align_corners=False,
    pixel_coords=False, indexing="xy", fill=0.0, cubic_coeff_a=-0.75, extent="all", **ignored,
):  # fmt: skip
    spatial, units = input.shape[2:], (pixel_coords, align_corners, indexing)
    paddings = [padding_mode] * len(size) if isinstance(padding_mode, str) else padding_mode
    position = reference.rounded(
        lambda t: reference.in_pixels(reference.matrix_grid(t, size, *units), spatial, *units),
        theta,
    ).flatten(1, -2)
    p = Stretch.apply(jacobians(theta.double(), size, spatial, *units))

    reach = (p.abs().sum(-1).amax((0, 1)) * reference.TAPS[mode] / 2).ceil().int().tolist()
    window = torch.cartesian_prod(*(torch.arange(-r, r + 2) for r in reach))
    taps = position.detach().floor()[:, :, None] + window
    distances = (taps - position[:, :, None]) @ p.inverse().mT
    weights = reference.profile(mode, distances, cubic_coeff_a).prod(-1)[:, None]

    offset, inside, filled = 0, True, False
    for index, n, padding in zip(taps[:, None].unbind(-1), spatial, paddings, strict=True):
        padded = reference.pad(index, n, padding, align_corners)
        within = (padded >= 0) & (padded < n)
        offset = offset * n + padded.clamp(0, n - 1).long()
        inside, filled = within & inside, (~within & (padding == "constant")) | filled
    values = (
        input.double().flatten(2).take_along_dim(offset.flatten(2), 2).unflatten(2, taps.shape[1:3])
    )
    fill = torch.tensor(fill, dtype=torch.float64).view(-1, 1)
    values = torch.where(inside, values, torch.where(filled, fill[..., None], 0))
    values = torch.where((weights != 0) | values.isfinite(), values, 0)
    result = (weights * values).sum(-1) / weights.sum(-1)
    exists = reference.within_extent(position, spatial, extent)[:, None]
    return torch.where(exists, result, fill).unflatten(2, size)


@dataclass(repr=False)
class AntialiasedCase(Case):
    @property
    def gain(self):
        """In float64 the oracle's own footprint and sums round as much as the kernel's."""
        return 2 if self.input.dtype == torch.float64 else 1

    def run(self, module, device="cpu"):
        if module is not reference:
            return super().run(module, device)
        leaves = [t.detach().requires_grad_() for t in (self.input.double(), self.coords)]
        output = antialiased_warp(*leaves, **self.options)
        wanted = [leaf for leaf, is_wanted in zip(leaves, self.wanted, strict=True) if is_wanted]
        return [
            output,
            *(torch.autograd.grad(output, wanted, self.grad.double()) if wanted else ()),
        ]


def random_matrix(rng, rank, longest):
    """A map between pixels, of one of the kinds that take different paths."""
    kind = rng.choice(["any", "any", "along the axes", "turned", "singular", "no shrink"])
    turns = [torch.linalg.qr(torch.randn(rank, rank, dtype=torch.float64))[0] for _ in range(2)]
    scales = torch.tensor(
        [rng.choice([-1, 1]) * longest ** rng.uniform(-0.5, 1) for _ in range(rank)]
    )
    if kind == "singular":
        scales[: rng.randint(1, rank)] = 0
    if kind == "no shrink":
        scales = scales.clamp(-0.99, 0.99)
    matrix = scales.double().diag()
    if kind != "along the axes":
        matrix = matrix @ turns[0]
    return matrix if kind in ("along the axes", "turned") else turns[1] @ matrix


def random_antialiased_case(
    seed, budget=300_000, dtypes=(*[torch.float32] * 6, *FLOATS * 2, *INTEGERS)
):
    """`budget` is about how many taps the call has in all."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank, mode, dtype = (
        rng.choice([2, 2, 3]),
        rng.choice(["bilinear", "bicubic"] * 2 + list(reference.KERNELS)),
        rng.choice(dtypes),
    )
    longest = (
        rng.choice([2, 3, 3, 6, 20 if budget >= 100_000 else 3])
        if rank == 2
        else rng.choice([1.5, 2.5])
    )
    batch, channels = rng.choice([1, 1, 2, 3]), rng.choice([1, 2, 3, 3, 4, 7])
    points = budget / batch / (reference.TAPS[mode] * longest * 1.4 + 2) ** rank
    size = [
        rng.choice([1, *[math.ceil(points ** (1 / rank) * rng.uniform(0.5, 1.5))] * 6])
        for _ in range(rank)
    ]
    spatial = [rng.choice([1, 2, *[rng.randint(3, math.ceil(m * longest) + 5)] * 6]) for m in size]
    options = {
        "size": size,
        "mode": mode,
        "padding_mode": rng.choice([*PADDINGS, rng.choices(PADDINGS, k=rank)]),
        "align_corners": rng.random() < 0.5,
        "pixel_coords": rng.random() < 0.5,
        "indexing": rng.choice(["xy", "ij"]),
        "cubic_coeff_a": rng.choice([-0.75, -0.5]),
        "channels_last": rng.random() < 0.3,
        "extent": rng.choice(["all"] * 3 + EXTENTS),
        "fill": 0.0,
        "antialias": True,
    }
    if "constant" in options["padding_mode"] or options["extent"] != "all":
        options["fill"] = rng.choice([2.0, [float(c) for c in range(channels)]])

    n, m = (torch.tensor(s if options["indexing"] == "ij" else s[::-1]) for s in (spatial, size))
    is_projective = rank == 2 and rng.random() < 0.25
    matrices = []
    for _ in range(rng.choice([1, batch])):
        matrix = torch.eye(rank + 1, dtype=torch.float64)
        linear, shift = (
            random_matrix(rng, rank, longest),
            torch.randn(rank) * rng.choice([0.1, 0.1, 1, 1 if is_projective else 30]),
        )
        if options["pixel_coords"]:
            shift = (1 + shift) * n / 2 - linear @ m.double() / 2
        else:
            linear = linear * m / (n[:, None] - options["align_corners"] * 1).clamp(min=1)
        matrix[:rank] = torch.column_stack([linear, shift])
        if is_projective:
            # Tilting the output keeps the shrink moderate wherever the map lands.
            tilt = torch.eye(rank + 1, dtype=torch.float64)
            tilt[rank, :rank] = (
                (torch.rand(rank) - 0.5) * 0.3 / (m if options["pixel_coords"] else 1)
            )
            matrix = matrix @ tilt
        matrices.append(matrix[: rank + is_projective])
    theta = torch.stack(matrices).to(rng.choice(FLOATS[:2]))
    image_batch = rng.choice([1, batch, batch])
    input = in_layout(
        random_data((image_batch, channels, *spatial), dtype), rng.choice(LAYOUTS[:2] * 2 + LAYOUTS)
    )
    grad = random_data((max(image_batch, len(theta)), channels, *size), dtype)
    # The slope of linear jumps, and float32 may put a tap on the other side.
    is_smooth = mode == "bicubic" or dtype == torch.float64
    wanted = (dtype.is_floating_point, dtype.is_floating_point and is_smooth)
    return AntialiasedCase("warp_affine", input, theta, grad, options, wanted)


def large_shrink_case(seed):
    """A tile reads more pixels than one patch should hold."""
    case = random_photo_case(seed)
    theta = torch.tensor([[[2.5, -9.0, 60], [2.1, 9.5, 3]]]) * (1 + seed / 7)
    case.input, case.coords, case.wanted = torch.randn(1, 2, 150, 170), theta, (True, False)
    case.options |= {"size": [11, 33], "mode": "bilinear", "padding_mode": PADDINGS[seed % 5]}
    case.grad = torch.randn(1, 2, 11, 33)
    return case


def random_photo_case(seed):
    """Bytes that are turned and shrunk along their axes, with tiles inside and across the edges."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    mode, angle, size = rng.choice(["bilinear", "bicubic"]), rng.uniform(-0.3, 0.3), [35, 70]
    scales = torch.tensor([[rng.uniform(1, 9 / reference.TAPS[mode])] for _ in range(2)])
    turn = torch.tensor(
        [[math.cos(angle), -math.sin(angle), 8], [math.sin(angle), math.cos(angle), 12]]
    )
    spatial = [round(n * scale.item()) for n, scale in zip((70, 80), scales.flip(0), strict=True)]
    channels = rng.choice([1, 2, 3, 3, 3, 5])
    photo = in_layout(random_data((1, channels, *spatial), torch.uint8), rng.choice(LAYOUTS[:2]))
    options = {"size": size, "mode": mode, "padding_mode": "zeros", "align_corners": False}
    options |= {"pixel_coords": True, "indexing": "xy", "fill": 0.0, "channels_last": False}
    grad = torch.empty(1, channels, *size)
    return AntialiasedCase(
        "warp_affine",
        photo,
        (scales * turn)[None],
        grad,
        options | {"antialias": True},
        (False, False),
    )
