"""torch's calls end the same with the patch and without, and reach our kernels."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import settings
from torch.testing import assert_close

import gridwarp
from tests.support import patch_cases
from tests.support.patch_cases import Call, both_outcomes, counting, our_operators

SWEEPS = {
    "interpolate": (patch_cases.interpolate_call, "gridwarp::_resize"),
    "grid_sample": (patch_cases.grid_sample_call, "gridwarp::_sample"),
    "affine_grid": (patch_cases.affine_grid_call, "gridwarp::affine_grid_generator"),
}
sample = partial(F.grid_sample, align_corners=False)


@pytest.fixture
def every_warning():
    torch.set_warn_always(True)
    yield
    torch.set_warn_always(False)


@pytest.mark.parametrize("name", SWEEPS)
def test_random_calls_valid_or_not(name, every_warning):
    draw, operator = SWEEPS[name]
    count = 3 * settings().max_examples
    with counting() as counts:
        valid = sum(draw(seed).check() for seed in range(count))
    assert 0.3 * count < valid < 0.8 * count
    assert counts[operator] > 0.6 * valid


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.interpolate(torch.rand(3, 20, 30), scale_factor=2, mode="bilinear"),
        lambda: F.interpolate(torch.rand(1, 3, 4, 20, 30), scale_factor=2, mode="bilinear"),
        lambda: F.interpolate(torch.ones(1, 1, 4, 4).long(), scale_factor=2, mode="bilinear"),
        lambda: sample(torch.ones(1, 1, 4, 4).byte(), torch.zeros(1, 2, 2, 2)),
        lambda: sample(torch.ones(1, 1, 4, 4), torch.zeros(1, 2, 2, 2), padding_mode="circular"),
        lambda: torch.grid_sampler_2d(torch.ones(1, 1, 4, 4), torch.zeros(1, 2, 2, 3), 0, 0, False),
        lambda: torch._C._nn.upsample_nearest2d(torch.ones(1, 1, 4, 4), [0, 4]),
        lambda: torch.ops.aten.upsample_bilinear2d_backward(
            torch.ones(1, 1, 4, 4), [4, 5], [1, 1, 2, 2], False
        ),
        lambda: torch.ops.aten.upsample_bilinear2d_backward(
            torch.ones(1, 1, 4, 4), [4, 4], [1, 2, 2, 2], False
        ),
    ],
)
def test_what_stock_refuses_is_refused_with_its_error(call):
    assert both_outcomes(call) is None


def test_stocks_values_in_its_corners():
    photo = torch.tensor([[[[0, 255], [255, 0]]]], dtype=torch.uint8)
    image = torch.rand(1, 1, 10, 20)
    with gridwarp.patch():
        row = F.interpolate(photo, 4, mode="bicubic", antialias=True)[0, 0, 1]
        shrunk = F.interpolate(image, scale_factor=np.float32(0.7), recompute_scale_factor=True)
        assert F.interpolate(image[0], size=torch.tensor([3])).shape == (1, 10, 3)
    assert row.tolist() == [53, 84, 171, 202]
    assert shrunk.shape[2:] == (7, 14)


@pytest.mark.parametrize("place", [0, 4321, -1])
@pytest.mark.parametrize("layout", ["plain", "planar grid", "many channels", "half"])
def test_a_diverged_flow_shows_in_the_loss(kernels, place, layout):
    """Wherever the NaN lies among the tiles and the threads."""
    if kernels != "cpu":
        pytest.skip("stock's CUDA kernels give no NaN")
    image = torch.rand(2, 40 if layout == "many channels" else 1, 50, 60)
    grid = torch.rand(2, 71, 93, 2) * 2 - 1
    grid.view(-1)[place] = torch.nan
    if layout == "planar grid":
        grid = grid.movedim(-1, 1).contiguous().movedim(1, -1)
    call = Call(sample, [t.half() if layout == "half" else t for t in (image, grid)], {})
    expected, actual = both_outcomes(call)
    assert actual[0].abs().mean().isnan()
    assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_a_nan_grid_that_crashes_stocks_backward_pass():
    program = """
import torch, gridwarp
gridwarp.patch()
for padding in ("border", "reflection"):
    image = torch.rand(1, 1, 5, 5, requires_grad=True)
    grid = torch.full((1, 3, 3, 2), torch.nan)
    torch.nn.functional.grid_sample(image, grid, "bilinear", padding, False).sum().backward()
    print(image.grad[0, 0, 0, 0].item())
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"9.0"] * 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("shape", [(97, 233), (194, 60), (49, 58, 47)])
def test_labels_that_are_only_scaled_are_stocks(shape, align_corners, dtype):
    """A third of these fall on ties, as in MONAI's Spacing(1.5)."""
    labels = torch.randint(99, (1, 1, *shape)).to(dtype)
    size = [round(length / 1.5) for length in shape]
    ends = torch.tensor([size, shape], dtype=torch.float64).flip(1) - int(align_corners)
    scales = 1.5 * ends[0] / ends[1]
    theta = torch.cat([scales.diag(), (scales - 1)[:, None]], 1)[None].to(dtype)

    def respaced():
        grid = F.affine_grid(theta, [1, 1, *size], align_corners)
        return grid, F.grid_sample(labels, grid, "nearest", "border", align_corners)

    assert_close(*both_outcomes(respaced), rtol=0, atol=0)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("mode", ["linear", "bilinear", "trilinear", "bicubic", "antialiased"])
def test_flat_regions_stay_flat_where_stocks_do(mode, align_corners, channels_last):
    """Stock's wider filters keep some values by chance, so for those all must be flat."""
    rank = {"linear": 1, "trilinear": 3}.get(mode, 2)
    for values in (torch.arange(256.0), torch.rand(256)):
        flat = values.view(8, 32, *[1] * rank)
        image = flat.expand(8, 32, *[8, 12, 36][-rank:]).contiguous()
        image = image.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else image
        options = (
            {"mode": "bilinear", "antialias": True} if mode == "antialiased" else {"mode": mode}
        )
        for factor in (0.25, 0.5, 0.7, 1.5, 2, 3, 4):
            call = partial(
                F.interpolate, image, None, factor, align_corners=align_corners, **options
            )
            stock, ours = ((result == flat).flatten(2).all(2) for result in both_outcomes(call))
            assert ours[stock if mode.endswith("linear") else stock.all()].all(), factor


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast(dtype):
    image, theta = torch.rand(1, 2, 5, 6).to(dtype), torch.rand(1, 2, 3)

    @torch.autocast("cpu")
    def model():
        grid = F.affine_grid(theta, [1, 2, 4, 4], False)
        return grid, sample(image, grid), F.interpolate(image, 9, mode="bilinear")

    assert_close(*both_outcomes(model))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_derivatives_that_stock_may_lack(rank, mode):
    if (rank, mode) == (3, "bicubic") and torch.__version__ < "2.15":
        pytest.skip("stock has no cubic for volumes")
    image = torch.rand(1, 2, *[4] * rank, dtype=torch.float64, requires_grad=True)
    grid = torch.rand(1, *[2] * rank, rank, dtype=torch.float64).mul(2).sub(1).requires_grad_()
    function = partial(sample, mode=mode)

    def loss(sampler, grid):
        return sampler(image.detach(), grid).square().sum()

    with gridwarp.patch():
        assert torch.autograd.gradcheck(function, (image, grid), check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, (image, grid), check_fwd_over_rev=True)
        actual = torch.func.hessian(partial(loss, function))(grid)
    ours = partial(gridwarp.grid_sample, mode=mode)
    assert_close(actual, torch.func.hessian(partial(loss, ours))(grid))


def test_small_and_losing_calls_are_left_to_stock(monkeypatch):
    monkeypatch.delenv("GRIDWARP_PATCH_SMALL")

    def operators(function, *shapes):
        return our_operators(Call(function, [torch.rand(shape) for shape in shapes], {}))

    enlarged = partial(F.interpolate, scale_factor=2, mode="bilinear")
    with gridwarp.patch():
        assert not operators(sample, (1, 3, 8, 8), (1, 8, 8, 2))
        assert not operators(enlarged, (1, 3, 8, 8))
        assert operators(sample, (1, 3, 99, 99), (1, 99, 99, 2)) == {"_sample", "_sample_backward"}
        assert operators(enlarged, (1, 3, 99, 99)) == {"_resize"}
        with counting() as counts:
            Call(F.interpolate, [torch.rand(1, 8, 400, 400)], {"size": 100})()
    assert counts["gridwarp::_resize"] == 1  # the backward pass of a nearest shrink is stock's
