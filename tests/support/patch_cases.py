"""Seeded calls of torch's resampling, valid or not, compared with the patch and without."""

import random
import warnings
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

import gridwarp

FLOATS = [torch.float32] * 5 + [torch.float64] * 2 + [torch.float16, torch.bfloat16]
OTHERS = [torch.uint8, torch.uint8, torch.int64, torch.bool, torch.complex64]
NOT_FINITE = [torch.nan, torch.inf, -torch.inf, 1e30, -3e38]


@contextmanager
def counting():
    """Gives how often each operator ran, once the block has ended."""
    counts = Counter()
    with torch.profiler.profile() as profile:
        yield counts
    counts.update(event.name() for event in profile.profiler.kineto_results.events())


def our_operators(call):
    with counting() as counts:
        call()
    return {name.removeprefix("gridwarp::") for name in counts if name.startswith("gridwarp::")}


def outcome(call):
    """The error or the result, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except Exception as error:
            result = error
    return result, [(warning.category, str(warning.message)) for warning in caught]


def both_outcomes(call, **options):
    """The results without the patch and with it, or None for a call that raises alike."""
    expected, expected_warnings = outcome(call)
    with gridwarp.patch(**options):
        actual, actual_warnings = outcome(call)
    assert (type(actual), actual_warnings) == (type(expected), expected_warnings), actual
    if not isinstance(expected, Exception):
        return expected, actual
    assert (str(actual), actual.__context__ is None) == (
        str(expected),
        expected.__context__ is None,
    )
    return None


@dataclass
class Call:
    function: object
    tensors: list
    options: dict
    copies: bool = False  # the result only picks values, and must be equal

    def __repr__(self):
        shown = [(tuple(t.shape), t.stride(), t.dtype) for t in self.tensors]
        return f"{self.function.__name__}({shown}, {self.options})"

    def __call__(self):
        """The result, and the gradients as the kernels give them."""
        leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in self.tensors]
        result = self.function(*leaves, **self.options)
        if not result.requires_grad:
            return [result]
        rng = random.Random(result.numel())
        values = torch.randint(-4, 5, result.shape, generator=torch.Generator().manual_seed(0))
        grad = in_layout(rng, values.to(result))
        return [result, *torch.autograd.grad(result, leaves, grad)]

    def check(self):
        """Returns whether the call is valid."""
        results = both_outcomes(self, cuda=self.tensors[0].is_cuda)
        if results is None:
            return False
        wide = [t.double() if t.is_floating_point() else t for t in self.tensors]
        exact = outcome(replace(self, tensors=wide))[0]
        for number, (expected, actual) in enumerate(zip(*results, strict=True)):
            assert looks(actual) == looks(expected), (self, number)
            if (self.copies and number == 0) or not expected.is_floating_point():
                torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
            elif expected.numel():
                if self.tensors[0].isnan().any():
                    # Stock also spreads a NaN pixel by weights of zero.
                    assert (expected + exact[number])[actual.isnan()].isnan().all(), (self, number)
                else:
                    assert torch.equal(actual.isfinite(), expected.isfinite()), (self, number)
                longest = max(*self.tensors[0].shape, 32)
                assert_as_accurate(actual, expected, exact[number], longest, (self, number))
        return True


def looks(tensor):
    return type(tensor), tensor.dtype, tensor.shape, tensor.stride(), tensor._is_view()


def assert_as_accurate(actual, stock, exact, longest, name):
    known = (actual + stock + exact).isfinite()
    ours, theirs = ((t.double() - exact).where(known, 0).abs().max() for t in (actual, stock))
    scale = exact.where(known, 0).abs().max().clamp(min=1)
    # The rounding of a position grows with its axis. Half precision has float32 positions.
    steps = 2 if stock.itemsize == 2 else 2 * longest
    assert ours <= 2 * theirs + steps * torch.finfo(stock.dtype).eps * scale, (name, ours, theirs)


def in_layout(rng, tensor):
    layout = rng.choice(["plain", "plain", "channels last", "channels last", "any", "gaps"])
    if layout == "gaps":
        return torch.stack([tensor, tensor], -1)[..., 0]
    order = list(range(tensor.dim()))
    if layout == "any":
        rng.shuffle(order)
    elif layout == "channels last":
        order = order[:1] + order[2:] + order[1:2]
    return tensor.permute(order).contiguous().permute([order.index(a) for a in sorted(order)])


def rarely(rng, usual, *others):
    return rng.choice(others) if rng.random() < 0.06 else usual


def random_lengths(rng, count):
    return [
        rarely(rng, rng.choice([1, 2, 3, *[rng.randint(4, 24)] * 5]), 1, 1, 1, 0)
        for _ in range(count)
    ]


def random_image(rng, rank):
    shape = [rarely(rng, rng.randint(1, 3), 1, 0), rng.choice([1, 2, 3, 4, 9])]
    shape = rarely(rng, shape, shape[:1]) + random_lengths(rng, rank)
    dtype = rng.choice(OTHERS if rng.random() < 0.12 else FLOATS)
    image = torch.randn(shape) if dtype.is_floating_point else torch.randint(256, shape)
    if dtype.is_floating_point and image.numel() and rng.random() < 0.1:
        image.view(-1)[rng.randrange(image.numel())] = torch.nan
    return in_layout(rng, image.to(dtype))


def interpolate_call(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rarely(rng, rng.choice([1, 2, 2, 3]), 4)
    linear = {1: "linear", 3: "trilinear"}.get(rank, "bilinear")
    modes = ["nearest", "nearest-exact", "area", linear, linear]
    modes += ["bicubic", "bicubic", "lanczos"] * (rank == 2)
    mode = rarely(rng, rng.choice(modes), "linear", "bilinear", "trilinear", "bicubic", "cubic")
    factors = [rng.choice([2, 0.5, 1, 1.03, 2.04, 0.7, rng.uniform(0.2, 3)]) for _ in range(rank)]
    size = random_lengths(rng, rank)
    sizes = [size, size, tuple(size), size[0], np.array(size), list(torch.tensor(size))]
    options = rng.choice(
        [
            {"size": rarely(rng, rng.choice(sizes), torch.tensor(size[:1]), size[1:], 2.5, -1)},
            {"scale_factor": rarely(rng, rng.choice([factors, factors[0]]), np.float32(0.7), 0.0)},
            {
                "scale_factor": rng.choice([factors, np.float32(0.7)]),
                "recompute_scale_factor": True,
            },
        ]
    )
    blends = mode not in modes[:3]
    options["align_corners"] = rarely(
        rng, rng.choice([None, False, True]) if blends else None, True
    )
    antialias = mode == "lanczos" or (rank == 2 and blends and rng.random() < 0.4)
    options |= {"mode": mode, "antialias": rarely(rng, antialias, not antialias)}
    return Call(F.interpolate, [random_image(rng, rank)], options, mode.startswith("nearest"))


def grid_sample_call(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rarely(rng, rng.choice([2, 2, 3]), 1)
    image = random_image(rng, rank)
    shape = [rarely(rng, len(image), 1), *random_lengths(rng, rank), rarely(rng, rank, 2, 3)]
    grid = torch.randn(shape) * rng.choice([0.5, 0.5, 1, 3])
    mode = rarely(rng, rng.choice(["bilinear", "nearest", "bicubic"]), "bspline3", "label")
    if mode == "nearest" and rng.random() < 0.6:
        # Ties, as labels that are scaled have.
        lengths = torch.tensor(image.shape[: -shape[-1] - 1 : -1]).clamp(min=2)
        steps = lengths - rng.randint(0, 1)
        grid = (grid * steps).round() / steps if len(steps) == shape[-1] else grid
    padding = rarely(rng, rng.choice(["zeros", "border", "reflection"]), "circular")
    stock_crashes = rank == 2 and mode == "bilinear" and padding != "zeros"
    if grid.numel() and rng.random() < 0.15 and not stock_crashes:
        grid.view(-1)[rng.randrange(grid.numel())] = rng.choice(NOT_FINITE)
    dtype = rarely(rng, image.dtype if image.is_floating_point() else torch.float32, torch.float64)
    options = {
        "mode": mode,
        "padding_mode": padding,
        "align_corners": rarely(rng, rng.random() < 0.5, None),
    }
    return Call(F.grid_sample, [image, in_layout(rng, grid.to(dtype))], options, mode == "nearest")


def affine_grid_call(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank, batch = rarely(rng, rng.choice([2, 3]), 1), rarely(rng, rng.randint(1, 3), 0)
    theta = torch.randn(rarely(rng, batch, 2), rarely(rng, rank, rank + 1), rank + 1)
    only_scales = rng.random() < 0.5
    if only_scales:
        theta[..., :-1] *= torch.eye(*theta.shape[1:])[:, :-1]
    theta = in_layout(rng, theta.to(rarely(rng, rng.choice(FLOATS), torch.int64)))
    size = [batch, rng.randint(1, 3), *random_lengths(rng, rank)]
    options = {
        "size": rarely(rng, rng.choice([size, torch.Size(size)]), size[1:], np.array(size)),
        "align_corners": rarely(rng, rng.random() < 0.5, None),
    }
    return Call(F.affine_grid, [theta], options, only_scales)
