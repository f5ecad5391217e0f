"""Data and shapes that the random calls never draw: flat, offset, huge, tiny and very long."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import gridwarp
from tests.support.cases import PADDINGS
from tests.support.project import examples

SPLINES = ["bspline2", "bspline3", "bspline4", "bspline5"]
BLENDS = ["linear", "cubic", *SPLINES]
few = examples(1 / 10)


def through_splines(image, mode, padding):
    """Each way in which a tensor is prefiltered. The results lie where their pixels do."""
    flow = torch.full((1, 2, *image.shape[2:]), 0.3, device=image.device)
    return [
        gridwarp.warp_flow(image, flow, mode, padding),
        gridwarp.resize(image, [n + 1 for n in image.shape[2:]], mode)[..., 1:, 1:],
        gridwarp.spline_filter(image, mode),
    ]


@pytest.mark.parametrize("mode", SPLINES)
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("scale", [1.0, 1e-30])
@pytest.mark.parametrize("width", [1, 20])
def test_a_no_data_mark_does_damage_only_nearby(kernels, mode, padding, scale, width):
    clean = scale * torch.rand(1, 1, 400, 400, device=kernels)
    marked = clean.clone()
    marked[..., 200 - width : 200, 200 - width : 200] = torch.finfo(torch.float32).min
    # The smaller the other pixels, the further out the mark's decaying part can be seen.
    far = 30 if scale == 1 else 0
    pairs = zip(*(through_splines(x, mode, padding) for x in (marked, clean)), strict=True)
    for actual, expected in pairs:
        assert actual.isfinite().all()
        for part in (np.s_[..., :far, :], np.s_[..., :far], np.s_[..., -9:, -9:]):
            assert_close(actual[part], expected[part], rtol=0, atol=1e-6 * scale)


@few
@given(st.sampled_from(BLENDS), st.sampled_from(PADDINGS), st.integers(-113, 124), st.booleans())
def test_accuracy_does_not_depend_on_the_magnitude(kernels, mode, padding, exponent, has_zeros):
    image = torch.rand(1, 2, 70, 90, device=kernels)
    image[..., 40:, :] *= not has_zeros
    flow = torch.randn(1, 2, 70, 90, device=kernels)
    for call in (
        lambda x: gridwarp.warp_flow(x, flow, mode, padding),
        lambda x: gridwarp.resize(x, [99, 50], mode),
    ):
        # Within zeros, what would be a subnormal number is zero.
        allowed = max(2e-6, has_zeros * 2.0 ** (-125 - exponent))
        assert_close(call(image * 2.0**exponent) / 2.0**exponent, call(image), rtol=0, atol=allowed)


@pytest.mark.parametrize("mode", ["linear", "cubic", "lanczos", "bspline3"])
@pytest.mark.parametrize(("n", "m"), [(4_400_000, 8_800_000), (1_000_003, 700_001), (9000, 20_011)])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.slow
def test_a_long_axis_is_resized_in_the_right_places(kernels, mode, n, m, axis):
    shape, size = ([length, 1][:: 1 - 2 * axis] for length in (n, m))
    signal = (8 * (torch.arange(n, device=kernels) % 2)).view(1, 1, *shape)
    narrow, wide = (signal.to(t).requires_grad_() for t in (torch.float32, torch.float64))
    actual, expected = (gridwarp.resize(x, size, mode) for x in (narrow, wide))
    assert_close(actual.double(), expected, rtol=0, atol=1e-5)
    if (mode, m) == ("linear", 2 * n):
        assert actual.flatten()[-8:-4].tolist() == [2, 2, 6, 6]
    grad = torch.randn_like(actual)
    gradients = torch.autograd.grad([actual, expected], [narrow, wide], [grad, grad.double()])
    assert_close(gradients[0].double(), gradients[1], rtol=0, atol=1e-4)


def test_nearest_and_argmax_on_a_long_axis(kernels):
    pattern = (torch.arange(10_000_000, device=kernels) % 3).view(1, 1, -1)
    doubled = pattern.repeat_interleave(2, 2)
    assert torch.equal(gridwarp.resize(pattern.byte(), [20_000_000]), doubled.byte())
    logits = (pattern == torch.arange(3, device=kernels)[:, None]).float()
    assert torch.equal(gridwarp.resize_argmax(logits, [20_000_000]), doubled[0])


@pytest.mark.parametrize("length", [8000, 8192])
def test_interpolate_keeps_stocks_positions_while_they_are_accurate(length):
    signal = (torch.arange(length) % 2).float().view(1, 1, -1)
    actual = gridwarp.interpolate(signal, 11_003, mode="linear")
    assert_close(
        actual.double(), F.interpolate(signal.double(), 11_003, mode="linear"), rtol=0, atol=1e-3
    )
    # Stock fuses the last step of a position, which moves a few of them by one rounding.
    assert (
        (actual - F.interpolate(signal, 11_003, mode="linear")).abs() < 1e-6
    ).float().mean() > 0.99


def test_a_flow_and_a_matrix_on_a_long_axis(kernels):
    signal = (torch.arange(3_000_000, device=kernels) % 2).float().view(1, 1, -1)
    moved = gridwarp.warp_flow(signal, torch.full_like(signal, 0.3))
    assert_close(moved[..., -4:-2].cpu(), torch.tensor([[[0.3, 0.7]]]))
    theta = torch.tensor([[[0.3, 2_999_000]]], device=kernels)
    cropped = gridwarp.warp_affine(signal, theta, [3], pixel_coords=True)
    assert_close(cropped.cpu(), torch.tensor([[[0, 0.3, 0.6]]]))


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((10**6,), [1]),
        ((50_000, 3), [2, 5]),
        ((5, 16_000), [5, 2]),
        ((1000, 1000), [8, 8]),
        ((90, 80, 70), [1, 2, 1]),
    ],
)
@pytest.mark.parametrize(("mode", "antialias"), [("area", False), ("cubic", True)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_mean_over_a_long_window(kernels, shape, size, mode, antialias, channels_last):
    resize = partial(gridwarp.resize, size=size, mode=mode, antialias=antialias)
    data = torch.stack([torch.full(shape, 0.1), 1000 + torch.rand(shape)])[None].to(kernels)
    data = data.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else data
    wide = data.double().requires_grad_()
    actual, expected = resize(data), resize(wide)
    assert_close(actual.double(), expected, rtol=3e-7, atol=0)
    assert_close(
        expected[0, 0], torch.full_like(expected[0, 0], data[0, 0].max()), rtol=1e-12, atol=0
    )
    assert (resize(torch.full_like(data, 255, dtype=torch.uint8)) == 255).all()
    # The backward pass is the adjoint.
    grad = torch.randn_like(expected)
    (gradient,) = torch.autograd.grad(expected, wide, grad)
    assert_close((gradient * wide).sum(), (grad * expected).sum(), rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize(("mode", "antialias"), [("area", False), ("bilinear", True)])
def test_huge_windows_weigh_as_stocks_do(kernels, mode, antialias):
    data = torch.rand(2, 2, 7, 100_003, dtype=torch.float64)
    actual = gridwarp.interpolate(data.to(kernels), [9, 3], mode=mode, antialias=antialias)
    assert_close(actual.cpu(), F.interpolate(data, [9, 3], mode=mode, antialias=antialias))


@pytest.mark.parametrize("mode", [*BLENDS, "lanczos", "label"])
def test_by_default_resize_shifts_nothing(mode):
    image = torch.randint(3, (1, 1, 15, 9)) if mode == "label" else torch.rand(1, 1, 15, 9)
    resize = partial(gridwarp.resize, size=[5, 27], mode=mode)
    assert_close(resize(image.flip(2, 3)).flip(2, 3), resize(image))


def test_the_defaults_of_resize():
    ramp = torch.arange(5.0).view(1, 1, 5)
    assert_close(gridwarp.resize(ramp, [3], "linear").flatten(), torch.tensor([1, 6, 11]) / 3)
    assert_close(gridwarp.resize(ramp, [3]), F.interpolate(ramp, 3))


@pytest.mark.parametrize(
    ("shape", "mode", "message"),
    [
        ((3, 20, 30), "bilinear", "batch axis is missing"),
        ((3, 20, 30), "bicubic", "batch axis is missing"),
        ((3, 4, 20, 30), "trilinear", "batch axis is missing"),
        ((1, 3, 4, 20, 30), "bilinear", r"shape \(N, C, H, W\), but got 5 axes"),
    ],
)
def test_a_mode_that_names_another_rank(shape, mode, message):
    with pytest.raises(RuntimeError, match=message):
        gridwarp.interpolate(torch.rand(shape), scale_factor=2, mode=mode)


def test_a_fill_with_a_tangent_is_refused():
    def warp(fill):
        image = torch.ones(1, 1, 2)
        return gridwarp.warp_flow(image, image, padding_mode="constant", fill=fill)

    with pytest.raises(TypeError, match="need no gradient"):
        torch.func.jacfwd(warp)(torch.tensor(1.0))
