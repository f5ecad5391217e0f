"""Random calls of the samplers, and the check of their results against the reference."""

import math
import random
from dataclasses import dataclass

import torch

from tests.support import reference

STOCK_MODES = ["nearest", "bilinear", "bicubic"]
SPLINES = list(reference.SPLINES)
MODES = [*STOCK_MODES, *SPLINES, *reference.KERNELS]
DRAWN_MODES = [*STOCK_MODES, *MODES, "bilinear", "bilinear", "label"]
EXTENTS = ["all", "edges", "centers"]
STOCK_PADDINGS = ["zeros", "border", "reflection"]
PADDINGS = [*STOCK_PADDINGS, "circular", "constant"]
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
INTEGERS += [torch.uint16, torch.uint32, torch.uint64]
LAYOUTS = ["contiguous", "channels_last", "strided", "cropped", "reversed", "expanded"]
COORDINATE_MODES = ["asymmetric", "half_pixel", "align_corners_float32", "align_corners"]
NEAREST_MODES = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
WIDTHS = [1, 1, 2, 3, 3, 4, 5, 8, 12, 16, 19, 32, 77]
HOSTILE = [math.nan, math.inf, -math.inf, 3e38, -3e38, 1e10, -(2.0**31), 2.0**24 + 2, 4194304.5]


def in_layout(tensor, layout):
    """The tensor with other strides. Only "expanded" changes its values."""
    if layout == "channels_last":
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "strided":
        return torch.stack([tensor, tensor], -1)[..., 1]
    if layout == "cropped":
        return torch.cat([tensor, tensor], -1)[..., tensor.shape[-1] :]
    if layout == "reversed":
        order = list(reversed(range(tensor.dim())))
        return tensor.permute(order).contiguous().permute(order)
    if layout == "expanded":
        return tensor[..., :1].expand_as(tensor)
    return tensor.contiguous()


def random_data(shape, dtype):
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=torch.float64).to(dtype)
    info = torch.iinfo(dtype)
    return torch.randint(max(info.min, -(2**40)), min(info.max, 2**40), shape).to(dtype)


def random_labels(shape, dtype):
    """Few enough that taps share them, from both ends of the dtype's range."""
    info = torch.iinfo(dtype)
    labels = torch.tensor([max(info.min, -(2**40)), 0, 1, 2, min(info.max, 2**40)])
    return labels[torch.randint(len(labels), shape)].to(dtype)


def prefilter_gain(mode, rank):
    """How much larger than noise its coefficients are, and so the roundings of their sums."""
    matrix = reference.prefilter_matrix(32, mode, "circular", False)
    return matrix[0].norm().item() ** rank


def assert_matches(actual, expected, precision=None, slack=16):
    """`actual` is `expected` rounded once, but for `slack` roundings in `precision` on the way."""
    dtype = actual.dtype
    wide = dtype != torch.float32 and dtype.itemsize >= 4
    precision = precision or (torch.float64 if wide else torch.float32)
    expected = expected.detach().double()
    finite = expected[expected.isfinite()].abs()
    scale = max(finite.max().item() if finite.numel() else 0, 1)
    atol = slack * torch.finfo(precision).eps * scale
    if dtype.is_floating_point:
        rtol = torch.finfo(dtype).eps / 2
        expected = torch.where(expected.to(dtype).isinf(), expected.to(dtype).double(), expected)
    else:
        rtol, atol = 0, atol + 0.5
        expected = expected.clamp(torch.iinfo(dtype).min, float(torch.iinfo(dtype).max))
    torch.testing.assert_close(
        actual.cpu().double(), expected, rtol=rtol, atol=atol, equal_nan=True
    )


@dataclass
class Case:
    function: str
    input: torch.Tensor
    coords: torch.Tensor
    grad: torch.Tensor
    options: dict
    wanted: tuple

    def __repr__(self):
        tensors = {
            k: (*v.shape, v.stride(), v.dtype) for k, v in vars(self).items() if torch.is_tensor(v)
        }
        return f"Case({self.function}, {tensors}, {self.options}, wanted={self.wanted})"

    def run(self, module, device="cpu"):
        """The result and the wanted gradients. The reference gets float64 data."""
        input, coords, grad = (to_device(t, device) for t in (self.input, self.coords, self.grad))
        if module is reference:
            input, grad = (
                input if self.options["mode"] == "label" else input.double(),
                grad.double(),
            )
        leaves = [t.requires_grad_(w) for t, w in zip((input, coords), self.wanted, strict=True)]
        output = getattr(module, self.function)(*leaves, **self.options)
        wanted = [leaf for leaf in leaves if leaf.requires_grad]
        return [output, *(torch.autograd.grad(output, wanted, grad) if wanted else ())]

    @property
    def prefilters(self):
        return self.options["mode"] in SPLINES and self.options.get("prefilter", True)

    @property
    def gain(self):
        return prefilter_gain(self.options["mode"], self.input.dim() - 2) if self.prefilters else 1

    def check(self, results):
        output, *grads = results
        expected, *expected_grads = self.run(reference)
        assert output.dtype == self.input.dtype
        assert_matches(output, expected, slack=16 * self.gain)
        if self.wanted[0]:
            # Roundings add up like a random walk over the terms of one pixel. But equal terms round
            # alike, and a padding that clamps gives an edge pixel many of those.
            terms, are_equal = self.grad[:, 0].numel(), self.grad.stride(-1) == 0
            roundings = max(2 * math.sqrt(terms), terms / 8 * are_equal)
            assert_matches(grads[0], expected_grads[0], slack=(16 + roundings) * self.gain)
        if self.wanted[1]:
            self.check_coords_gradient(grads[-1], expected_grads[-1])

    def check_coords_gradient(self, actual, expected):
        both_double = self.input.dtype == self.coords.dtype == torch.float64
        # Rounding errors follow the size and number of the terms, however small their sum.
        scale = 1 if self.options.get("pixel_coords", True) else max(self.input.shape[2:])
        positions = self.coords.numel() / (self.input.dim() - 2)
        if self.function == "warp_affine":
            positions = self.coords.shape[0]
            scale *= max(self.grad.shape[2:]) if self.options["pixel_coords"] else 1
        terms = self.grad.numel() / positions
        fill = torch.tensor(self.options["fill"]).abs().max().item()
        size = scale * math.sqrt(terms) * max(fill, 1) * self.gain
        eps = torch.finfo(torch.float64 if both_double else torch.float32).eps
        expected = expected.double()
        torch.testing.assert_close(
            actual.cpu().double(),
            expected,
            rtol=2 * torch.finfo(actual.dtype).eps,
            atol=32 * eps * max(size, expected.abs().max().item()),
        )


def to_device(tensor, device):
    """A leaf on `device` with the same strides, which Tensor.to would not keep."""
    whole = tensor.new_empty(0).set_(tensor.untyped_storage()).to(device)
    return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


def random_positions(rng, batch, points, spatial):
    """Pixel positions in tensor order."""
    shape, n = (batch, *points, len(spatial)), torch.tensor(spatial, dtype=torch.float64)
    kind = rng.choice(["smooth", "smooth", "scattered", "far", "halves", "hostile"])
    if kind == "smooth":
        step = torch.arange(math.prod(points), dtype=torch.float64).view(*points, 1)
        step = step * rng.choice([1, 1, math.prod(spatial) / math.prod(points)])
        inner = torch.tensor([math.prod(spatial[i + 1 :]) for i in range(len(spatial))])
        return (
            (step / inner).floor().remainder(n)
            + 3 * torch.rand(batch, *[1] * len(points), len(spatial))
            - 1.5
            + 0.2 * torch.rand(shape)
        )
    reach = 3 * n + 5 if kind in ("far", "halves") else 2
    positions = torch.rand(shape, dtype=torch.float64) * (n + 2 * reach) - reach
    if kind == "halves":
        return (positions * 2).round() / 2
    if kind == "hostile":
        hostile = torch.tensor(HOSTILE, dtype=torch.float64)[torch.randint(len(HOSTILE), shape)]
        return torch.where(torch.rand(shape) < 0.3, hostile, positions)
    return positions


def random_matrix(rng, batch, spatial, options):
    rank = len(spatial)
    theta = torch.eye(rank + 1) + 0.3 * torch.randn(batch, rank + 1, rank + 1)
    # The horizon stays outside the picture, where gradients would be ill-conditioned.
    theta[:, rank] = torch.eye(rank + 1)[rank] + 0.2 * torch.rand(batch, rank + 1)
    if options["pixel_coords"]:
        theta[:, rank, :rank] /= max(spatial)
    return theta if rng.random() < 0.4 else theta[:, :rank]


def random_case(
    seed,
    budget=60_000,
    batches=(1, 1, 2, 3, 5),
    widths=WIDTHS,
    functions=("grid_sample", "grid_sample", "warp_flow", "warp_affine"),
    modes=DRAWN_MODES,
    ranks=(1, 2, 2, 2, 3),
    dtypes=(*[torch.float32] * 10, *FLOATS, *FLOATS, *INTEGERS, torch.uint8),
):
    """`budget` roughly bounds the number of taps that the call reads."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    function = rng.choice(functions)
    rank, mode = rng.choice(ranks), rng.choice(modes)
    channels = rng.choice(widths)
    batch = rng.choice(batches)
    most_points = max(budget // (batch * channels * reference.TAPS[mode] ** rank), 2)

    def lengths(count):
        longest = max(round(1.3 * min(most_points, 6000) ** (1 / count)), 4)
        return [
            rng.choice([rng.randint(1, 4), *[rng.randint(longest // 2, longest)] * 3])
            for _ in range(count)
        ]

    spatial = lengths(rank)
    points = (
        spatial
        if function == "warp_flow"
        else lengths(rank if function == "warp_affine" else rng.randint(1, 3))
    )
    dtype = rng.choice(dtypes)
    if mode == "label" and dtype.is_floating_point:
        integers = [t for t in dtypes if not t.is_floating_point]
        mode, dtype = (mode, rng.choice(integers)) if integers else ("bilinear", dtype)
    paddings = [rng.choice(PADDINGS) for _ in spatial]
    # Margins make many small images far larger than the budget, and the reference's solve is dense.
    is_quick_to_prefilter = batch * channels * 25**rank < 20 * budget and max(spatial) < 600
    options = {
        "mode": mode,
        "padding_mode": paddings if rng.random() < 0.3 else paddings[0],
        "align_corners": rng.random() < 0.5,
        "pixel_coords": rng.random() < 0.5 or function == "warp_flow",
        "indexing": rng.choice(["xy", "ij"]),
        "fill": 0.0,
        "cubic_coeff_a": rng.choice([-0.75, -0.5]),
        "channels_last": rng.random() < 0.4,
        "prefilter": rng.random() < 0.5 and is_quick_to_prefilter,
        "nearest_mode": rng.choice(["round_half_even", "round_prefer_ceil"]),
        "extent": rng.choice(["all"] * 3 + EXTENTS),
    }
    if "constant" in options["padding_mode"] or options["extent"] != "all":
        options["fill"] = rng.choice([2.5, [rng.uniform(-3, 3) for _ in range(channels)]])
        if mode in SPLINES and options["prefilter"] and channels > 5:
            options["fill"] = 2.5  # the native drivers start a process for each fill

    image_batch, coords_batch = rng.choice([(batch, batch), (batch, batch), (1, batch), (batch, 1)])
    if function == "warp_affine":
        coords = random_matrix(rng, coords_batch, spatial, options)
        options["size"] = points
    else:
        coords = random_positions(rng, coords_batch, points, spatial)
        if function == "warp_flow":
            coords = coords - torch.stack(reference.lattice(spatial, coords), -1)
            del options["pixel_coords"]
        elif not options["pixel_coords"]:
            coords = (2 * coords + 1) / torch.tensor(spatial) - 1
        coords = coords if options["indexing"] == "ij" else coords.flip(-1)
        coords = coords.movedim(-1, 1) if function == "warp_flow" else coords
    # A float16 gradient of a whole matrix overflows.
    coords_types = [t for t in FLOATS if function != "warp_affine" or t != torch.float16]
    coords = coords.to(rng.choice([*[torch.float32] * 3, *coords_types]))

    def laid_out(tensor, layouts=LAYOUTS):
        return in_layout(tensor, rng.choice([*layouts[:2] * 3, *layouts]))

    draw = random_labels if mode == "label" else random_data
    return Case(
        function,
        laid_out(draw((image_batch, channels, *spatial), dtype)),
        laid_out(coords, LAYOUTS[:-1]),
        laid_out(random_data((batch, channels, *points), dtype)),
        options,
        rng.choice([(True, True), (True, True), (True, False), (False, True)])
        if dtype.is_floating_point
        else (False, False),
    )


def many_small_items(seed, **choices):
    """A call whose tiles hold several items."""
    return random_case(
        seed, 100_000, batches=(9, 16, 70, 300), widths=(1, 2, 3, 4, 7, 8, 19), **choices
    )


def wide_planes(seed):
    """A call on enough planes, large enough, that they are copied a block of channels at a time."""
    rng = random.Random(seed)
    case = random_case(seed, budget=1)
    batch, channels = rng.randint(1, 3), rng.choice([16, 23, 24, 40])
    size = rng.choice([(7, 9), (100, 90), (130, 140)])
    points = rng.choice([(5, 4), size])
    input = random_data((rng.choice([1, batch, batch]), channels, *size), rng.choice(FLOATS[:3]))
    grid = 2.2 * torch.rand(batch, *points, 2) - 1.1
    options = {
        **case.options,
        "mode": rng.choice(MODES[:2]),
        "padding_mode": "constant",
        "fill": rng.choice([0.0, torch.randn(channels).tolist()]),
        "pixel_coords": False,
        "channels_last": rng.random() < 0.2,
    }
    options.pop("size", None)
    grad = random_data((batch, channels, *points), input.dtype)
    wanted = rng.choice([(True, True), (True, False), (False, True)])
    return Case("grid_sample", input, grid, grad, options, wanted)


def grid_case(seed, shape, pixels, dtype, modes=MODES):
    """Random options for an image of `shape`, sampled at `pixels` (x first)."""
    rng = random.Random(seed)
    case = random_case(
        seed, budget=1, widths=[shape[1]], functions=["grid_sample"], modes=modes, dtypes=[dtype]
    )
    options = {**case.options, "pixel_coords": True, "indexing": "xy"}
    padding = "constant" if options["fill"] and options["extent"] == "all" else rng.choice(PADDINGS)
    options["padding_mode"] = [padding] * (len(shape) - 2)
    grad = random_data((*shape[:2], *pixels.shape[1:-1]), dtype)
    return Case("grid_sample", random_data(shape, dtype), pixels, grad, options, case.wanted)


def long_slanted_lines(seed):
    """A turn whose lines are longer than two tiles, so that they are walked in strips."""
    rng = random.Random(seed)
    size, angle = (rng.choice([17, 64, 70]), rng.randint(1030, 1300)), rng.uniform(0.4, 0.9)
    cos, sin = math.cos(angle), math.sin(angle)
    theta = torch.tensor([[[cos, -sin, 5.3], [sin, cos, -20.6]]])
    pixels = reference.matrix_grid(theta, size, pixel_coords=True)
    dtype = rng.choice([*FLOATS[:2], torch.uint8])
    return grid_case(seed, (1, rng.randint(1, 2), 500, 600), pixels, dtype)


def small_patches(seed):
    """A few points in each item of a batch that is too large for the cache."""
    torch.manual_seed(seed)
    pixels = 130 * torch.rand(270, 1, 1, 2) + 6 * torch.rand(270, 3, 5, 2) - 4
    return grid_case(seed, (270, 1, 125, 128), pixels, torch.float32, STOCK_MODES[1:])


def enlargement(seed):
    """Consecutive points share their pixels."""
    rng = random.Random(seed)
    theta = torch.tensor([[[0.11, 0.01, -1.3], [-0.01, 0.13, -0.7]]])
    pixels = reference.matrix_grid(theta, (rng.randint(40, 70), 101), pixel_coords=True)
    shape = (1, rng.randint(1, 3), 7, 9)
    return grid_case(seed, shape, pixels, rng.choice(FLOATS), [MODES[(seed + 1) % len(MODES)]])


def fortran_volume(seed):
    """A warp of a volume that runs along z or y, onto many points or few."""
    rng = random.Random(seed)
    case = random_case(seed, 1, batches=[1, 2], widths=[1, 1, 2], ranks=[3])
    spatial = [rng.randint(8, 20), rng.randint(20, 30), rng.randint(27, 40)]
    size = rng.choice([spatial, [rng.choice([2, 9, 17]), 23, 25], [3, 4, 5]])
    size = spatial if case.function == "warp_flow" else size
    case.options.update(
        indexing="xy", **{} if case.function == "warp_flow" else {"pixel_coords": True}
    )
    theta = torch.eye(3, 4) + 0.05 * torch.randn(case.coords.shape[0], 3, 4)
    pixels = reference.matrix_grid(theta, size, pixel_coords=True)
    if case.function == "warp_affine":
        case.coords, case.options["size"] = theta, size
    elif case.function == "warp_flow":
        case.coords = pixels.movedim(-1, 1) - torch.stack(reference.lattice(size, pixels)[::-1])
    else:
        case.coords = pixels.to(case.coords.dtype)
    draw = random_labels if case.options["mode"] == "label" else random_data
    volume, axis = draw((*case.input.shape[:2], *spatial), case.input.dtype), rng.choice([2, 2, 3])
    case.input = volume.transpose(axis, 4).contiguous().transpose(axis, 4)
    case.grad = random_data((*case.grad.shape[:2], *size), case.grad.dtype)
    return case


def interior_and_edges(seed, **choices):
    """Whole warps of points well inside a small image, followed by points anywhere."""
    rng = random.Random(seed)
    case = random_case(seed, 1, functions=["grid_sample"], **choices)
    rank, batch = case.input.dim() - 2, case.coords.shape[0]
    reach = 1 + (reference.TAPS[case.options["mode"]] > 4)
    spatial = [rng.randint(3, 5) + 2 * reach for _ in range(rank - 1)] + [rng.randint(8, 40)]
    room = torch.tensor(spatial) - 1.2 - 2 * reach
    # Most steps are one pixel along x, where neighbouring points share taps.
    steps = torch.eye(rank)[-1] + torch.randn(batch, 64, rank) * (torch.rand(batch, 64, 1) < 0.2)
    inside = reach + 0.1 + (steps.cumsum(1) + torch.rand(rank)).remainder(room)
    anywhere = random_positions(rng, batch, [rng.choice([3, 32, 45])], spatial)
    pixels = torch.cat([inside, anywhere.float()], 1)
    case.options.update(pixel_coords=True, indexing="ij")
    case.coords = pixels.to(case.coords.dtype)
    draw = random_labels if case.options["mode"] == "label" else random_data
    case.input, case.grad = (
        in_layout(draw((*like.shape[:2], *size), like.dtype), rng.choice(LAYOUTS[:3]))
        for like, size in ((case.input, spatial), (case.grad, pixels.shape[1:2]))
    )
    return case


def random_resize(seed, modes=(*STOCK_MODES, *MODES, "label")):
    """An input, and the other arguments of resize."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank, mode = rng.randint(1, 3), rng.choice(modes)
    longest = (300, 50, 12)[rank - 1]
    spatial, size = (
        [rng.choice([1, 2, *[rng.randint(3, longest)] * 4]) for _ in range(rank)] for _ in range(2)
    )
    size = [n if rng.random() < 0.15 else m for n, m in zip(spatial, size, strict=True)]
    floats = [] if mode == "label" else [torch.float32] * 3 + FLOATS
    dtype = rng.choice(floats + INTEGERS)
    draw = random_labels if mode == "label" else random_data
    data = draw((rng.randint(1, 2), rng.choice([1, 2, 3, 4, 11, 16]), *spatial), dtype)
    input = in_layout(data, rng.choice([*LAYOUTS[:2] * 2, *LAYOUTS]))
    return input, (size, mode, rng.choice(COORDINATE_MODES), rng.choice(NEAREST_MODES))


# A batch and channels, and two spatial sizes to resize between.
RESIZE_SHAPES = {
    "small items": ((7, 11), (3, 5), (7, 2)),
    "long lines": ((1, 2), (2500,), (310,)),
    "wide pixels": ((1, 700), (2, 41), (3, 17)),
    "a column": ((1, 2), (150, 2), (61, 2)),
    "rows alone": ((1, 1), (9, 70), (4, 70)),
    "gaps": ((1, 3), (90, 130), (2, 3)),
    "a volume": ((1, 1), (13, 14, 35), (3, 4, 9)),
}


def random_wide_resize(seed):
    """As random_resize, with the keywords of resize, filters of any width and extreme shapes."""
    rng = random.Random(-seed - 1)
    input, (size, mode, *rest) = random_resize(
        seed, [*STOCK_MODES, *reference.KERNELS, "area", "box"]
    )
    if rng.random() < 0.5:
        front, *sizes = rng.choice([*RESIZE_SHAPES.values()])
        spatial, size = rng.sample(sizes, 2)
        input = in_layout(random_data((*front, *spatial), input.dtype), rng.choice(LAYOUTS[:2]))
    antialias = mode not in ("nearest", "area", "box") and rng.random() < 0.6
    options = {"antialias": antialias, "cubic_coeff_a": rng.choice([-0.75, -0.5])}
    return input, (size, mode, *rest), options


def resize_adjoint(input, arguments, grad, prefilter=True, **options):
    """The reference's gradient of `input`."""
    result = grad.double()
    for n, m in zip(input.shape[2:], arguments[0], strict=True):
        matrix = reference.resize_matrix(n, m, *arguments[1:], prefilter, input.dtype, **options)
        result = torch.tensordot(result, matrix, ([2], [0]))
    return result
