"""Random calls of all that standard operators can express, for ONNX and the decompositions."""

import math
import random
from functools import partial
from itertools import product
from typing import NamedTuple

import torch
from torch.testing import assert_close

import gridwarp

PADDINGS = ["zeros", "border", "reflection", "constant"]
SMALL_DTYPES = [torch.float64, torch.float16, torch.uint8, torch.int8, torch.int16, torch.bool]


class ExportCase(NamedTuple):
    function: partial
    tensors: tuple

    def __repr__(self):
        return f"{self.function} of {[(tuple(t.shape), t.dtype) for t in self.tensors]}"

    def longer(self):
        """Tensors that a program with dynamic shapes must take too."""
        if self.function.func is gridwarp.affine_grid:
            return self.tensors
        spatial = range(2, self.tensors[0].dim())
        axes = [[0, *spatial], [0, *spatial] if self.function.func is gridwarp.warp_flow else [0]]
        results = []
        for tensor, dims in zip(self.tensors, axes, strict=False):
            for dim in dims:
                length = tensor.shape[dim]
                tensor = tensor.index_select(dim, torch.arange(length + 3 * (length > 1)) % length)
            results.append(tensor)
        return tuple(results)

    def is_exact(self):
        """Nearest copies, and a uint8 image is interpolated in integers."""
        mode, data = self.function.keywords.get("mode", ""), self.tensors[0]
        is_photo = self.function.func is gridwarp.interpolate and data.dim() == 4
        return mode.startswith("nearest") or (
            is_photo and data.dtype == torch.uint8 and mode != "area"
        )

    def check(self, actual, tensors=None):
        expected = self.function(*(tensors or self.tensors))
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), self
        if expected.is_floating_point():
            tolerance = {torch.float16: 2e-3, torch.float32: 1e-4}.get(expected.dtype, 1e-6)
            assert_close(
                actual,
                expected,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=f"{self}".format,
            )
        elif self.is_exact():
            assert torch.equal(actual, expected), self
        else:
            # Only a float result that lies at a tie may round the other way.
            exact = self.function(*(t.double() for t in tensors or self.tensors))
            differs = actual != expected
            assert ((exact[differs] % 1 - 0.5).abs() < 1e-2).all(), self


def data(rng, shape, dtypes=SMALL_DTYPES):
    dtype = rng.choice(dtypes) if rng.random() < 0.4 else torch.float32
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    return torch.randint(2 if dtype == torch.bool else 100, shape).to(dtype)


def lengths(rng, rank):
    return [rng.choice([1, 2, 3, 4, 5, 7, 8, 12]) for _ in range(rank)]


def sampler(rng):
    rank = rng.choice([1, 2, 2, 3])
    batches = rng.choice([(2, 2), (2, 2), (1, 3), (3, 1), (1, 1)])
    image, points = data(rng, (batches[0], 3, *lengths(rng, rank))), lengths(rng, rank)
    options = {
        "mode": rng.choice(["nearest", "bilinear", "bicubic"][: 2 if rank == 3 else 3]),
        "padding_mode": rng.choice(PADDINGS),
        "align_corners": rng.random() < 0.5,
        "indexing": rng.choice(["xy", "ij"]),
        "channels_last": rng.random() < 0.2,
    }
    if image.dtype == torch.bool:
        options["mode"] = "nearest"
    if options["padding_mode"] == "constant":
        options["fill"] = 1.0 if image.dtype == torch.bool else rng.choice([2.0, [1.0, 0.0, 3.0]])
    function = rng.choice([gridwarp.grid_sample, gridwarp.warp_flow, gridwarp.warp_affine])
    if function is gridwarp.warp_flow:
        coords = 2 * torch.randn(batches[1], rank, *image.shape[2:])
    else:
        options["pixel_coords"] = rng.random() < 0.5
    if function is gridwarp.grid_sample:
        points = lengths(rng, rng.choice([rank, rank, 1, 3]))
        coords = torch.randn(batches[1], *points, rank) * (4 if options["pixel_coords"] else 1)
    if function is gridwarp.warp_affine:
        options["size"] = rng.choice([None, points])
        coords = torch.randn(batches[1], rank + 1, rank + 1)
        coords[:, rank] = torch.eye(rank + 1)[rank] + 0.02 * coords[:, rank].tanh()
        coords = coords[:, : rank + (rng.random() < 0.3)].flatten().view(batches[1], -1, rank + 1)
    coords = coords.double() if image.dtype == torch.float64 else coords
    return partial(function, **options), image, coords


def affine_grid(rng):
    rank = rng.choice([2, 3])
    options = {"size": [2, 1, *lengths(rng, rank)], "align_corners": rng.random() < 0.5}
    theta = data(rng, (2, rank, rank + 1), [torch.float64, torch.float16])
    return partial(gridwarp.affine_grid, **options), theta


def resized_image(rng, rank, mode):
    dtypes = SMALL_DTYPES + [torch.int64] * 2 * mode.startswith("nearest")
    image = data(rng, (2, 3, *lengths(rng, rank)), dtypes)
    return image.movedim(1, -1).contiguous().movedim(-1, 1) if rng.random() < 0.2 else image


def resize(rng):
    rank = rng.choice([1, 2, 2, 3])
    mode = rng.choice(["nearest", "linear", "cubic"] * 2 + ["lanczos", "area", "box"])
    options = {"size": lengths(rng, rank), "mode": mode}
    options["coordinate_mode"] = rng.choice(["asymmetric", "half_pixel", "align_corners"])
    if mode == "nearest":
        rules = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
        options["nearest_mode"] = rng.choice(rules)
    elif mode not in ("area", "box"):
        options |= {"antialias": rng.random() < 0.3, "cubic_coeff_a": rng.choice([-0.75, -0.5])}
    image = resized_image(rng, rank, mode)
    is_refused = image.dtype == torch.bool and mode != "nearest"
    return partial(gridwarp.resize, **options), image.float() if is_refused else image


def interpolate(rng):
    rank = rng.choice([1, 2, 2, 3])
    mode = rng.choice(["nearest", "nearest-exact", "linear", "cubic", "area", "lanczos"])
    image, options = resized_image(rng, rank, mode), {"mode": mode}
    if rng.random() < 0.5:
        options["size"] = lengths(rng, rank)
    else:
        factors = [0.5, 0.7, 1.0, 1.1, 1.7, 2.0, 3.0]
        options["scale_factor"] = [rng.choice(factors[2 * (n == 1) :]) for n in image.shape[2:]]
        options["recompute_scale_factor"] = rng.random() < 0.3
    if mode in ("linear", "cubic", "lanczos"):
        options["align_corners"] = mode != "lanczos" and rng.random() < 0.3
        options["antialias"] = mode == "lanczos" or rng.random() < 0.4
    return partial(gridwarp.interpolate, **options), image


def far_cases():
    """Coordinates that are huge or not finite, and an axis too long for float32."""
    far = torch.tensor([math.nan, math.inf, -math.inf, 1e19, -1e9, 2**20 + 0.25, 0.3])
    points = torch.cartesian_prod(far, far).view(1, 7, 7, 2)
    image = torch.rand(1, 2, 7, 7) + 1
    for mode, padding in product(["nearest", "linear", "cubic"], PADDINGS):
        options = {"mode": mode, "padding_mode": padding, "fill": 5.0 * (padding == "constant")}
        yield ExportCase(partial(gridwarp.warp_flow, **options), (image, points.movedim(3, 1)))
        for align, rows in ((False, 7), (True, 7), (True, 1)):
            function = partial(gridwarp.grid_sample, align_corners=align, **options)
            yield ExportCase(function, (image[:, :, :rows], points))
    signal = (torch.arange(300_000) % 2).float().view(1, 1, -1)
    for mode in ("linear", "cubic"):
        yield ExportCase(partial(gridwarp.resize, size=[410_003], mode=mode), (signal,))


def nan_cases():
    """A NaN pixel, which must reach only the outputs that read it."""
    image = torch.rand(1, 1, 8, 8)
    image[0, 0, 4, 4] = math.nan
    filters = [
        ("area", False),
        ("box", False),
        *product(["linear", "cubic", "lanczos"], [False, True]),
    ]
    for (mode, antialias), size in product(filters, [[4, 4], [8, 3], [11, 5]]):
        function = partial(gridwarp.resize, size=size, mode=mode, antialias=antialias)
        yield ExportCase(function, (image,))


def photo_cases():
    photo = torch.randint(256, (2, 3, 23, 31), dtype=torch.uint8)
    filters = [("lanczos", True), *product(["bilinear", "bicubic"], [False, True])]
    sizes = [{"size": [9, 47]}, {"scale_factor": [1.01, 0.4]}, {"size": [40, 7]}]
    for (mode, antialias), size in zip(filters, sizes * 2, strict=False):
        function = partial(gridwarp.interpolate, mode=mode, antialias=antialias, **size)
        yield ExportCase(function, (photo,))


def export_case(seed):
    torch.manual_seed(seed)
    rng = random.Random(seed)
    draw = rng.choice([sampler] * 4 + [resize, interpolate] * 2 + [affine_grid])
    function, *tensors = draw(rng)
    return ExportCase(function, tuple(tensors))
