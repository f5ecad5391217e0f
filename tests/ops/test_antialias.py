"""warp_affine(..., antialias=True)."""

import itertools
import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st
from PIL import Image
from skimage import data
from torch.testing import assert_close

import gridwarp
from tests.support.antialias_cases import (
    antialiased_warp,
    random_antialiased_case,
    random_photo_case,
)
from tests.support.cases import HOSTILE, LAYOUTS, PADDINGS, assert_matches, in_layout

PIXELS = {"pixel_coords": True, "antialias": True}


def turn(degrees, scale=1.0, shift=(0.0, 0.0), dtype=torch.float32):
    cos, sin = (scale * f(math.radians(degrees)) for f in (math.cos, math.sin))
    return torch.tensor([[[cos, -sin, shift[0]], [sin, cos, shift[1]]]], dtype=dtype)


@given(st.integers(0, 2**31), st.integers(1, 3))
def test_values_and_gradients_match_the_formula(kernels, seed, threads):
    torch.set_num_threads(threads)
    case = random_antialiased_case(seed, 100_000)
    note(repr(case))
    case.check(case.run(gridwarp, kernels))


@given(st.integers(0, 2**31), st.integers(2, 4))
def test_layout_and_threads_change_no_bit(seed, threads):
    case, results = random_antialiased_case(seed, 600_000), []
    for layout, count in zip(LAYOUTS, (1, threads), strict=False):
        torch.set_num_threads(count)
        case.input = in_layout(case.input, layout)
        results.append(gridwarp.warp_affine(case.input, case.coords, **case.options))
    assert torch.equal(*results)


@pytest.mark.parametrize("seed", range(24))
def test_a_photo_gives_its_float_result_rounded_once(kernels, seed):
    case = random_photo_case(seed)
    photo, theta = case.input.to(kernels), case.coords.to(kernels)
    actual, in_floats = (
        gridwarp.warp_affine(x, theta, **case.options) for x in (photo, photo.float())
    )
    case.check([actual])
    assert torch.equal(actual, in_floats.round().clamp(0, 255).byte())


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("padding", PADDINGS)
def test_where_nothing_shrinks_it_is_the_plain_warp(kernels, mode, padding):
    image = torch.randn(3, 2, 20, 20, device=kernels)
    theta = torch.cat([turn(30), turn(30, 2), turn(-70, 0.6, (0.5, 0))]).to(kernels)
    plain, smooth = (
        gridwarp.warp_affine(image, theta, None, mode, padding, antialias=a) for a in (False, True)
    )
    assert_close(smooth[::2], plain[::2])
    assert not torch.allclose(smooth[1], plain[1], atol=0.1)


@pytest.mark.parametrize(
    ("mode", "resample"), [("bilinear", Image.BILINEAR), ("bicubic", Image.BICUBIC)]
)
def test_a_shrink_along_the_axes_is_pillows(kernels, mode, resample):
    brick = data.brick().astype(np.float32) / 255
    expected = np.array(Image.fromarray(brick).resize((150, 97), resample))
    image, theta = torch.from_numpy(brick)[None, None].to(kernels), turn(0).double().to(kernels)
    actual = gridwarp.warp_affine(image, theta, (97, 150), mode, cubic_coeff_a=-0.5, antialias=True)
    np.testing.assert_allclose(actual[0, 0, 2:-2, 2:-2].cpu(), expected[2:-2, 2:-2], atol=1e-6)


def test_stripes_that_are_too_fine_turn_grey(kernels):
    stripes = torch.arange(400.0, device=kernels).mul(2.5).sin().expand(1, 1, 400, 400)
    theta = turn(25, 0.5).to(kernels)
    plain, smooth = (
        gridwarp.warp_affine(stripes, theta, (40, 40), antialias=a) for a in (False, True)
    )
    assert plain.std() > 0.4
    assert smooth.abs().max() < 0.01


@pytest.mark.parametrize("rank", [2, 3])
def test_the_shrink_is_capped_at_64(kernels, rank):
    image = torch.randn(1, 1, *[5] * (rank - 1), 300)
    theta = torch.eye(rank, rank + 1)[None] + 0.3 * torch.eye(rank + 1)[-1]
    theta[0, 0, 0], theta[0, 0, -1] = 1000, 140.5
    actual = gridwarp.warp_affine(image.to(kernels), theta.to(kernels), [1] * rank, **PIXELS)
    assert_matches(actual, antialiased_warp(image, theta, [1] * rank, **PIXELS))
    theta[0, 0, 0] = 64
    assert torch.equal(
        actual, gridwarp.warp_affine(image.to(kernels), theta.to(kernels), [1] * rank, **PIXELS)
    )


def test_a_window_of_millions_of_taps(kernels):
    volume = torch.rand(1, 1, 9, 9, 9, device=kernels)
    theta = 63 * torch.eye(3, 4, device=kernels)[None]
    # The filter spans whole periods, so it weighs all voxels alike.
    actual = gridwarp.warp_affine(volume, theta, [1, 1, 2], padding_mode="circular", **PIXELS)
    assert_matches(actual, volume.double().mean().cpu().expand_as(actual))


@pytest.mark.parametrize("padding", PADDINGS)
def test_a_horizon_in_view(kernels, padding):
    image = torch.randn(1, 1, 30, 30, dtype=torch.float64)
    theta = torch.tensor([[[1, 0.1, 0.03], [0.2, 1, 0.1], [0.1, 1, 0.31]]], dtype=torch.float64)
    options = {"size": (9, 4), "padding_mode": padding, "antialias": True}
    actual = gridwarp.warp_affine(image.to(kernels), theta.to(kernels), **options)
    assert_close(actual.cpu(), antialiased_warp(image, theta, **options), rtol=0, atol=1e-12)


@pytest.mark.parametrize("padding", PADDINGS)
def test_any_matrix_keeps_a_flat_image_within_its_values(kernels, padding):
    image = torch.ones(1, 1, 6, 7, device=kernels, requires_grad=True)
    for entry, value in itertools.product([0, 2, 7], HOSTILE):
        theta = (
            torch.eye(3, device=kernels)
            .flatten()
            .index_fill(0, torch.tensor(entry, device=kernels), value)
        )
        theta = theta.view(1, 3, 3)[:, : 2 + (entry > 5)]
        output = gridwarp.warp_affine(image, theta, (2, 3), padding_mode=padding, antialias=True)
        least = 0 if padding in ("zeros", "constant") else 1
        assert_close(output, output.clamp(least, 1))
        assert_close(
            torch.autograd.grad(output.sum(), image)[0].sum(), output.sum(), rtol=1e-3, atol=1e-5
        )


@pytest.mark.parametrize(
    "theta", [turn(20, 2.3, (1.3, 0.4)), turn(20, 2.3, (1.3, 0.4)) * torch.tensor([0.3, 1, 1])]
)
def test_nan_reaches_only_what_it_weighs_in(kernels, theta):
    image, grad = torch.randn(1, 2, 40, 40), torch.randn(1, 2, 16, 16)
    image[0, 1, 20, 13] = math.nan
    options = {"size": (16, 16), "padding_mode": "constant", "fill": [math.inf, 0.0], **PIXELS}
    leaf = image.to(kernels).requires_grad_()
    actual = gridwarp.warp_affine(leaf, theta.to(kernels), **options)
    assert_matches(actual, antialiased_warp(image, theta, **options))

    grad[0, 0, 5, 9] = math.nan
    (spoiled,) = torch.autograd.grad(actual, leaf, grad.to(kernels))
    clean = torch.zeros_like(image, requires_grad=True)
    (read,) = torch.autograd.grad(
        antialiased_warp(clean, theta, (16, 16), **PIXELS)[0, 0, 5, 9], clean
    )
    assert torch.equal(spoiled.isnan().cpu(), read != 0)


def test_a_point_that_reads_a_nan_fill_has_no_slope(kernels):
    image = torch.randn(1, 1, 20, 20, dtype=torch.float64, device=kernels, requires_grad=True)
    theta = turn(20, 2.3, (1.3, 0.4), torch.float64).to(kernels).requires_grad_()

    def derivatives(fill, mask=None):
        output = gridwarp.warp_affine(
            image, theta, (9, 9), "bicubic", "constant", fill=fill, **PIXELS
        )
        (slope,) = torch.autograd.grad(
            output, theta, torch.ones_like(output) if mask is None else mask, create_graph=True
        )
        return output.isfinite().double(), slope, *torch.autograd.grad(slope.square().sum(), image)

    mask, *actual = derivatives(math.nan)
    assert 0 < mask.mean() < 1
    assert_close(actual, list(derivatives(0.0, mask)[1:]))


@pytest.mark.parametrize(
    "matrix",
    [
        [[2.1, -0.7, 0.3], [0.6, 1.4, 0.4]],
        [[1.7, -0.9, 0.3], [0.9, 1.7, 0.4]],  # equal eigenvalues
        [[2.1, -0.2, 0.3], [0.3, 0.5, 0.4]],  # one is clamped
        [[2.1, -0.7, 0.3], [0.6, 1.4, 0.4], [0.02, -0.03, 0.9]],
        [[1.6, 0.3, 0.2, 0.1], [-0.2, 1.5, 0.4, 0.3], [0.1, -0.3, 0.6, 0.2]],
    ],
)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("units", [PIXELS | {"indexing": "ij"}, {"antialias": True}])
@pytest.mark.slow
def test_the_gradient_in_theta_is_the_true_one(device, matrix, mode, units):
    theta = torch.tensor([matrix], dtype=torch.float64, device=device)
    theta = (theta + 1e-3 * torch.eye(theta.shape[2], device=device)[-1] * math.pi).requires_grad_()
    rank = theta.shape[2] - 1
    image = torch.randn(2, 2, *[5, 6, 7][-rank:]).to(theta).requires_grad_()

    def warp(image, theta):
        return gridwarp.warp_affine(image, theta, [3, 4, 3][-rank:], mode, "reflection", **units)

    assert torch.autograd.gradcheck(
        lambda theta: warp(image.detach(), theta), theta, eps=1e-8, check_forward_ad=True
    )

    def input_gradient(theta):
        return torch.func.grad(lambda x: warp(x, theta).square().sum())(image.detach())

    assert_close(*(jac(input_gradient)(theta) for jac in (torch.func.jacfwd, torch.func.jacrev)))


def test_an_eigenvalue_on_its_clamp_counts_as_clamped(device):
    image = torch.randn(1, 1, 9, 9, dtype=torch.float64, device=device)
    theta = turn(30, 1, (0.1, 0.2), torch.float64).to(device).requires_grad_()
    results = [
        gridwarp.warp_affine(image, theta, None, "bicubic", antialias=a) for a in (False, True)
    ]
    assert_close(*(torch.autograd.grad(result.square().sum(), theta) for result in results))


def test_the_second_derivatives_that_are_offered_are_right(device):
    image = torch.randn(1, 2, 9, 8, dtype=torch.float64, device=device, requires_grad=True)
    theta = (turn(20, 2.3, (0.3, 0.4)) * torch.tensor([0.6, 1, 1])).to(image).requires_grad_()

    def warp(image, theta):
        return gridwarp.warp_affine(image, theta, (3, 4), "bicubic", **PIXELS)

    assert torch.autograd.gradgradcheck(lambda x: warp(x, theta.detach()), image, nondet_tol=1e-12)

    def slope(image):
        return torch.autograd.grad(warp(image, theta).square().sum(), theta, create_graph=True)[0]

    assert torch.autograd.gradcheck(slope, image, nondet_tol=1e-12)
    with pytest.raises(NotImplementedError, match="only a first derivative in theta"):
        torch.autograd.grad(slope(image).sum(), theta)


@pytest.mark.parametrize(
    ("message", "shape", "theta", "mode"),
    [
        ("cubic or Lanczos mode, but got 'nearest'", (4, 4), torch.eye(2, 3), "nearest"),
        ("cubic or Lanczos mode, but got 'bspline3'", (4, 4), torch.eye(2, 3), "bspline3"),
        ("cubic or Lanczos mode, but got 'label'", (4, 4), torch.eye(2, 3), "label"),
        ("affine map in 2-D or 3-D", (4,), torch.eye(1, 2), "bilinear"),
        ("projective one in 2-D", (4, 4, 4), torch.eye(4), "bilinear"),
    ],
)
def test_what_it_does_not_take(message, shape, theta, mode):
    with pytest.raises(ValueError, match=message):
        gridwarp.warp_affine(
            torch.ones(1, 1, *shape).byte(), theta[None], mode=mode, antialias=True
        )


def test_the_module_keeps_the_option():
    image, theta = torch.randn(1, 1, 9, 9), turn(10)
    module = pickle.loads(pickle.dumps(gridwarp.nn.WarpAffine([3, 3], antialias=True)))
    assert torch.equal(
        module(image, theta), gridwarp.warp_affine(image, theta, [3, 3], antialias=True)
    )
