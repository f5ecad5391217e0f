"""Inf and NaN in the data or the fill reach only what the docs say."""

import math

import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st
from torch.testing import assert_close

import gridwarp
from tests.support import reference
from tests.support.cases import FLOATS, LAYOUTS, MODES, in_layout, random_case, to_device
from tests.support.project import examples

fewer = examples(1 / 4)
each_way = pytest.mark.parametrize("way", ["fused", "recorded"])


def coords_gradient(function, coords, grad, way):
    leaf = coords.detach().requires_grad_()
    return torch.autograd.grad(function(leaf), leaf, grad, create_graph=way == "recorded")[0]


@each_way
def test_a_zero_flow_with_a_nan_fill_trains(kernels, way):
    image, flow = torch.rand(1, 1, 4, 4, device=kernels), torch.zeros(1, 2, 4, 4, device=kernels)

    def warp(flow):
        return gridwarp.warp_flow(image, flow, padding_mode="constant", fill=math.nan)

    expected = torch.zeros_like(flow)
    expected[0, 0, :3, :3], expected[0, 1, :3, :3] = (
        image.diff()[0, 0, :3],
        image.diff(dim=2)[0, 0, :, :3],
    )
    assert torch.equal(warp(flow), image)
    assert_close(coords_gradient(warp, flow, torch.ones_like(image), way), expected)


def with_a_bad_fill(seed, poison, budget):
    """A float64 case, and which of its points have a tap on the fill."""
    case = random_case(seed, budget, [2], functions=["grid_sample"], modes=MODES[1:])
    batch, channels, *_ = case.grad.shape
    rank = case.input.dim() - 2
    case.input, case.grad = (
        torch.randn(t.shape, dtype=torch.float64) for t in (case.input, case.grad)
    )
    case.coords = case.coords.double().expand(batch, *case.coords.shape[1:]).clone()
    case.options["padding_mode"] = [
        "constant",
        *[["constant", "border", "zeros"][seed % 3]] * (rank - 1),
    ]
    # Unlike the result, the oracle's also counts taps of weight zero.
    marker = reference.grid_sample(case.input * 0, case.coords, **case.options | {"fill": math.nan})
    case.options["fill"] = poison if seed % 2 else [*[1.5] * (channels - 1), poison]
    return case, marker[:, 0].isnan()


@fewer
@each_way
@given(st.integers(0, 2**31), st.sampled_from([math.nan, math.inf, -math.inf]))
def test_a_point_on_a_non_finite_fill_has_no_gradient(kernels, way, seed, poison):
    case, reaches = with_a_bad_fill(seed, poison, 20_000)
    note(repr(case))
    plain = case.options | {"fill": 0.0}
    expected = coords_gradient(
        lambda c: reference.grid_sample(case.input, c, **plain), case.coords, case.grad, "fused"
    ).masked_fill(reaches[..., None], 0)
    # A loss that is masked by a product sends NaN back to these points.
    grad = case.grad.masked_fill(reaches[:, None], math.nan).to(kernels)
    image, coords = case.input.to(kernels), case.coords.to(kernels)
    actual = coords_gradient(
        lambda c: gridwarp.grid_sample(image, c, **case.options), coords, grad, way
    )
    assert_close(actual.cpu(), expected, rtol=1e-9, atol=1e-9)


@fewer
@given(st.integers(0, 2**31))
def test_such_a_point_has_no_higher_derivatives_or_tangent(device, seed):
    case, reaches = with_a_bad_fill(seed, math.nan, 1_500)
    note(repr(case))
    results = []
    for fill, mask in ((case.options["fill"], torch.zeros_like(reaches)), (0.0, reaches)):

        def sample(image, coords, fill=fill, mask=mask):
            coords = torch.where(mask[..., None].to(device), coords.detach(), coords)
            return gridwarp.grid_sample(image, coords, **case.options | {"fill": fill})

        leaves = [t.to(device, copy=True).requires_grad_() for t in (case.input, case.coords)]
        (first,) = torch.autograd.grad(
            sample(*leaves), leaves[1], case.grad.to(device), create_graph=True
        )
        second = torch.autograd.grad(first.square().sum(), leaves, create_graph=True)
        has_third = case.options["mode"] not in reference.KERNELS
        third = (
            torch.autograd.grad(sum(s.square().sum() for s in second), leaves) if has_third else ()
        )
        tangent = torch.func.jvp(sample, tuple(leaves), tuple(map(torch.ones_like, leaves)))[1]
        results.append([first, *second, *third, tangent])
    assert_close(*results, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("dtype", "fill"), [(torch.float32, 1e300), (torch.complex64, math.nan)])
def test_a_fill_that_overflows_and_complex_data_follow_that_rule(device, dtype, fill):
    image = torch.randn(1, 1, 4, dtype=dtype, device=device)
    grid = torch.tensor([[[3.0], [1.5]]], device=device, requires_grad=True)
    output = gridwarp.grid_sample(
        image, grid, padding_mode="constant", fill=fill, pixel_coords=True
    )
    assert torch.autograd.grad(output.abs().sum(), grid)[0].flatten().ne(0).tolist() == [
        False,
        True,
    ]


STILL = [
    *(
        (m, p, v)
        for m in MODES
        for p in ("zeros", "border", "reflection", "circular", "constant")
        for v in (math.nan, math.inf, -math.inf)
    ),
    *(("bilinear", "border", position) for position in (-2.0, 0.0, 5.0, 7.5)),
    *(("bilinear", "reflection", position) for position in (-0.25, 0.0, 5.0, 5.25)),
    ("nearest", "zeros", 2.25),
]


@pytest.mark.parametrize("poison", [math.nan, math.inf])
@pytest.mark.parametrize(("rank", "channels"), [(1, 1), (2, 3), (2, 16), (3, 2)])
def test_a_gradient_that_is_zero_by_definition_stays_zero(kernels, rank, channels, poison):
    image = torch.full((1, *[6] * rank, channels), poison, device=kernels).movedim(-1, 1)
    for mode, padding, position in STILL:
        grid = torch.full((1, 1, rank), 2.5, device=kernels)
        grid[..., 0] = position

        def sample(grid, mode=mode, padding=padding):
            fill = 2.0 * (padding == "constant")
            return gridwarp.grid_sample(
                image, grid, mode, padding, fill=fill, pixel_coords=True, prefilter=False
            )

        for way in ("fused", "recorded"):
            for grad in (torch.ones_like(sample(grid)), torch.full_like(sample(grid), poison)):
                assert coords_gradient(sample, grid, grad, way)[0, 0, 0] == 0, (
                    mode,
                    padding,
                    position,
                    way,
                )


def test_a_nan_coordinate_on_a_nan_pixel(kernels):
    row, grid = (
        torch.tensor([[[math.nan, 1, 1, 1]]], device=kernels),
        torch.full((1, 1, 1), math.nan, device=kernels),
    )

    def sample(grid):
        return gridwarp.grid_sample(row, grid, padding_mode="border")

    assert coords_gradient(sample, grid, torch.ones_like(grid), "fused") == 0
    assert torch.func.jvp(sample, (grid,), (torch.ones_like(grid),))[1] == 0


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_nan_channel_changes_no_bit_of_the_others(kernels, layout):
    clean, grid = torch.randn(1, 32, 128, 128), 2.2 * torch.rand(1, 128, 128, 2) - 1.1
    spoiled = clean.index_fill(1, torch.tensor(0), math.nan)
    expected, actual = (
        gridwarp.grid_sample(image.to(kernels), grid.to(kernels), padding_mode="border")
        for image in (clean, in_layout(spoiled, layout))
    )
    assert actual[:, 0].isnan().all() and torch.equal(actual[:, 1:], expected[:, 1:])


@fewer
@given(st.integers(0, 2**31), st.sampled_from([math.nan, math.inf]))
def test_a_channel_has_the_same_bits_alone_and_in_any_layout(kernels, seed, poison):
    case = random_case(seed, modes=MODES[1:], dtypes=[torch.float32] * 3 + FLOATS)
    note(repr(case))
    function, coords = getattr(gridwarp, case.function), to_device(case.coords, kernels)
    options = case.options | {"fill": 1.5 * ("constant" in case.options["padding_mode"])}
    image = case.input.masked_fill(torch.rand(case.input.shape) < 0.05, poison).to(kernels)
    alone = torch.cat([function(plane, coords, **options) for plane in image.split(1, 1)], 1)
    for layout in LAYOUTS[:-1]:
        actual = function(in_layout(image, layout), coords, **options)
        assert_close(actual, alone, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("poison", [math.nan, math.inf])
@pytest.mark.parametrize("channels", [1, 3, 9])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "bspline2"])
def test_regions_of_missing_data_end_where_their_taps_do(kernels, mode, padding, channels, poison):
    image = torch.randn(2, channels, 6, 9, dtype=torch.float64)
    image[0, :, 1:, :4] = image[1, 0, :-1, 5:] = image[1, :, -2, 1] = poison
    grid = 3 * torch.rand(2, 700, 2, dtype=torch.float64) - 1.5
    options = {"mode": mode, "padding_mode": padding, "prefilter": False}
    expected = reference.grid_sample(image, grid, **options)
    for layout in LAYOUTS[:2]:
        actual = gridwarp.grid_sample(
            in_layout(image, layout).to(kernels), grid.to(kernels), **options
        )
        assert torch.equal(actual.isfinite().cpu(), expected.isfinite())
        assert_close(*(t.cpu().nan_to_num(0, 0, 0) for t in (actual, expected)))
