"""B-splines with their prefilter, extents and nearest's ties. test_properties.py draws them too."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close

import gridwarp
from tests.support import reference
from tests.support.cases import MODES, PADDINGS, SPLINES
from tests.support.memory import scratch_bytes
from tests.support.scipy_cases import exact_prefilter

PIXELS = {"pixel_coords": True, "indexing": "ij"}
REFLECTION = {"padding_mode": "reflection", "align_corners": True}
each_spline = pytest.mark.parametrize("mode", SPLINES)


def along_row(row, positions, *arguments, **options):
    grid = torch.tensor(positions, device=row.device).view(1, -1, 1)
    return gridwarp.grid_sample(row[None, None], grid, *arguments, **PIXELS, **options)[0, 0]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("theirs", "options"),
    [
        ("grid-constant", {"padding_mode": "constant", "fill": 1.5}),
        ("grid-wrap", {"padding_mode": "circular"}),
        ("nearest", {"padding_mode": "border"}),
        ("mirror", REFLECTION),
        ("reflect", {"padding_mode": "reflection", "align_corners": False}),
        ("constant", {**REFLECTION, "extent": "centers", "fill": 1.5}),
    ],
)
@pytest.mark.parametrize("prefilter", [False, True])
def test_the_table_of_scipys_modes(device, prefilter, rank, theirs, options):
    image = torch.randn([5, 6, 7][:rank], dtype=torch.float64)
    points = torch.rand(2000, rank, dtype=torch.float64)
    points = torch.cat([60 * points - 27, 8 * points - 1])
    options = {**options, **PIXELS, "prefilter": prefilter, "nearest_mode": "round_prefer_ceil"}
    for order, mode in enumerate(["nearest", "linear", *SPLINES]):
        with exact_prefilter():
            expected = ndimage.map_coordinates(image, points.T, None, order, theirs, 1.5, prefilter)
        tensors = image[None, None].to(device), points[None].to(device)
        actual = gridwarp.grid_sample(*tensors, mode, **options)
        np.testing.assert_allclose(actual[0, 0].cpu(), expected, atol=1e-12, err_msg=mode)


@each_spline
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("size", [(1, 2, 3), (9, 40)])
def test_a_spline_passes_through_the_pixels(kernels, mode, padding, size):
    image = torch.randn(2, 3, *size, dtype=torch.float64, device=kernels)
    still = image.new_zeros(1, len(size), *size)
    assert_close(gridwarp.warp_flow(image, still, mode, padding), image, rtol=0, atol=1e-12)


@each_spline
@pytest.mark.parametrize("padding", ["reflection", "circular", ["circular", "reflection"]])
@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64], ids=str)
def test_sampling_the_coefficients_is_sampling_the_image(kernels, mode, padding, align, dtype):
    image = torch.randn(2, 3, 7, 40, dtype=dtype, device=kernels)
    grid, options = 2 * torch.randn(2, 50, 2, device=kernels), (mode, padding, align)
    coefficients = gridwarp.spline_filter(image, *options)
    assert coefficients.shape == image.shape
    actual = gridwarp.grid_sample(coefficients, grid, *options, prefilter=False)
    assert torch.equal(actual, gridwarp.grid_sample(image, grid, *options))


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [(torch.uint8, torch.float32), (torch.float16, torch.float32), (torch.int32, torch.float64)],
    ids=str,
)
def test_coefficients_keep_their_precision(device, dtype, expected):
    image = torch.randint(100, (1, 2, 6, 7)).to(dtype)
    actual = gridwarp.spline_filter(image.to(device))
    assert_close(actual.cpu(), reference.spline_filter(image).to(expected), rtol=0, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 100_000), (1, 5, 3, 20_000), (1, 1, 20_000, 70)])
def test_long_lines_equal_scipys(kernels, shape):
    image = torch.randn(shape, dtype=torch.float64)
    expected = image.numpy()
    for axis in range(2, len(shape)):
        expected = ndimage.spline_filter1d(expected, 5, axis)
    actual = gridwarp.spline_filter(image.to(kernels), "bspline5", align_corners=True)
    np.testing.assert_allclose(actual.cpu(), expected, rtol=0, atol=1e-11)


def test_one_nan_reaches_its_whole_plane_and_no_other(kernels):
    image = torch.randn(2, 2, 9, 30, device=kernels)
    image[1, 0, 4, 4] = math.nan
    spoiled = gridwarp.resize(image, [13, 41], "bspline3").isnan().flatten(2)
    assert spoiled.all(2).tolist() == spoiled.any(2).tolist() == [[False, False], [True, False]]


@each_spline
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_black_background_does_not_fill_with_subnormal_coefficients(kernels, mode, dtype):
    """They are slow. One may remain where a line fades out, or tiny data would lose digits."""
    image = torch.zeros(1, 1, 40, 2400, dtype=dtype, device=kernels)
    image[..., 20, 1200] = 1
    size = gridwarp.spline_filter(image, mode).abs()
    assert size[..., :200].max() == size[..., -200:].max() == 0
    assert ((size > 0) & (size < torch.finfo(dtype).smallest_normal)).sum() <= 2 * 2 * 40


@pytest.mark.parametrize("shape", [(0, 2, 4, 5), (2, 0, 4, 5)])
def test_empty_splines(device, shape):
    image = torch.zeros(shape, device=device, requires_grad=True)
    grid = torch.zeros(shape[0], 3, 2, device=device)
    for result, size in [
        (gridwarp.spline_filter(image), (4, 5)),
        (gridwarp.resize(image, [2, 9], "bspline4"), (2, 9)),
        (gridwarp.grid_sample(image, grid, "bspline3"), (3,)),
    ]:
        assert result.shape == (*shape[:2], *size)
        assert torch.autograd.grad(result.sum(), image)[0].shape == shape


@pytest.mark.parametrize("dtype", [torch.float32, torch.int16], ids=str)
def test_a_spline_call_takes_at_most_two_float_copies(dtype):
    volume, theta = torch.zeros(1, 1, 100, 110, 120, dtype=dtype), torch.eye(3, 4)[None]
    for call in [
        lambda: gridwarp.warp_affine(volume, theta, None, "bspline5", "border"),
        lambda: gridwarp.resize(volume, [140, 150, 160], "bspline3"),
        lambda: gridwarp.resize(volume, [300, 20, 160], "bspline3"),
    ]:
        assert 0 < scratch_bytes(call) <= 2 * 4 * max(volume.numel(), call().numel())


def test_nearest_ties(kernels):
    row, halves = torch.arange(8, device=kernels), [i + 0.5 for i in range(8)]
    up = along_row(row, halves, "nearest", "border", nearest_mode="round_prefer_ceil")
    assert up.tolist() == [1, 2, 3, 4, 5, 6, 7, 7]
    assert along_row(row, halves, "nearest", "border").tolist() == [0, 2, 2, 4, 4, 6, 6, 7]


def test_just_below_a_tie_rounds_down(kernels):
    row, position = torch.arange(8, device=kernels), [0.5 - 2**-25]
    assert along_row(row, position, "nearest", nearest_mode="round_prefer_ceil") == 0


@pytest.mark.parametrize("mode", [*MODES, "label"])
@pytest.mark.parametrize(
    ("extent", "first", "last"), [("edges", -0.5, 4.5 - 2**-21), ("centers", 0, 4)]
)
def test_an_extent_ends_exactly(kernels, mode, extent, first, last):
    row = torch.full([5], 7, device=kernels)
    positions = [first, last, first - 2**-24, last + 2**-21, math.nan, math.inf]
    values = along_row(row, positions, mode, "border", fill=-1, extent=extent)
    assert values.tolist() == [7, 7, -1, -1, -1, -1]


@pytest.mark.parametrize("mode", MODES)
def test_a_point_outside_the_extent_is_the_fill_whatever_the_data(kernels, mode):
    image = torch.full((1, 1, 4, 5), math.nan, device=kernels, requires_grad=True)
    grid = torch.tensor([[[1.5, 4.2], [-0.1, 2]]], device=kernels, requires_grad=True)
    output = gridwarp.grid_sample(image, grid, mode, "border", fill=3, extent="centers", **PIXELS)
    assert output.tolist() == [[[3, 3]]]
    for gradient in torch.autograd.grad(output, (image, grid), torch.full_like(output, math.inf)):
        assert not gradient.any()
