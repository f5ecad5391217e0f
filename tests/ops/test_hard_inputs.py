"""Inputs on which stock crashes or goes wrong, and the contract's corner cases."""

import math

import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support.cases import PADDINGS, STOCK_MODES


def sample_row(values, positions, device, dtype=torch.float32, **options):
    row = torch.tensor([[values]], dtype=dtype, device=device)
    grid = torch.tensor(positions, device=device).view(1, -1, 1)
    return gridwarp.grid_sample(row, grid, pixel_coords=True, **options).flatten().tolist()


@pytest.mark.parametrize("value", [math.nan, -math.inf, math.inf])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", STOCK_MODES)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_non_finite_coordinates(kernels, rank, mode, padding, value):
    image = torch.tensor([10.0, 20, 30, 40, 50]).expand(1, 1, *[5] * rank).to(kernels)
    grid = torch.zeros(1, 1, rank, device=kernels)
    grid[..., 0] = value
    fill = 7.0 if padding == "constant" else 0.0
    output = gridwarp.grid_sample(
        image.requires_grad_(), grid.requires_grad_(), mode, padding, fill=fill
    )
    grad_image, grad_grid = torch.autograd.grad(output, (image, grid))
    outside = padding in ("zeros", "constant")
    assert output.item() == (fill if outside else 50 if padding == "border" and value > 0 else 10)
    assert grad_grid[..., 0].item() == 0
    assert grad_grid.isfinite().all()
    assert grad_image.sum().item() == (0 if outside else 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_last_pixel_of_a_large_half_image(kernels, dtype):
    ones = torch.ones(1, 1, 182, 182, dtype=dtype, device=kernels)
    assert gridwarp.grid_sample(ones, ones.new_ones(1, 1, 1, 2), align_corners=True).item() == 1


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_gradients_do_not_saturate(kernels, dtype, create_graph):
    pixel = torch.ones(1, 1, 1, 1, dtype=dtype, device=kernels, requires_grad=True)
    output = gridwarp.grid_sample(pixel, pixel.new_zeros(1, 64, 64, 2))
    assert torch.autograd.grad(output.sum(), pixel, create_graph=create_graph)[0].item() == 4096


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_value_survives_and_midpoints_round_to_even(kernels, dtype):
    values = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    values = values[values.isfinite()].sort().values
    positions = torch.arange(0, len(values) - 1, 0.5).view(1, -1, 1)
    actual = gridwarp.grid_sample(
        values[None, None].to(kernels), positions.to(kernels), pixel_coords=True
    )
    midpoints = ((values[:-1].double() + values[1:].double()) / 2).to(dtype)
    assert torch.equal(actual.flatten().cpu(), torch.stack([values[:-1], midpoints], 1).flatten())


def test_an_inside_tap_of_weight_zero_counts_and_an_outside_one_does_not(kernels):
    inside, outside, last = sample_row([1, math.inf, 3], [0.0, -1.5, 2.0], kernels)
    assert (math.isnan(inside), outside, last) == (True, 0, 3)


def test_a_nan_fill_marks_only_what_is_outside(kernels):
    actual = sample_row([1, 2], [-0.5, 0, 1, 1.5], kernels, padding_mode="constant", fill=math.nan)
    assert_close(actual, [math.nan, 1.0, 2.0, math.nan], equal_nan=True)


@pytest.mark.parametrize(("padding", "period"), [("circular", 7), ("reflection", 14)])
def test_huge_coordinates_fold_exactly(kernels, padding, period):
    positions = [2.0**power for power in (20, 23, 24, 31, 40, 64, 100, 127)]
    folded = [int(p) % period for p in positions]
    expected = [min(p, period - 1 - p) if padding == "reflection" else p for p in folded]
    assert sample_row(list(range(7)), positions, kernels, padding_mode=padding) == expected


def test_integers_round_and_saturate(kernels):
    assert sample_row(
        [0, 0, 255, 255], [0.5, 1.2, 2.5], kernels, torch.uint8, mode="cubic", padding_mode="border"
    ) == [0, 45, 255]
    assert sample_row([0, 1, 2], [0.5, 1.5], kernels, torch.int16) == [0, 2]
    assert sample_row([2**63 - 1] * 2, [0.5], kernels, torch.int64) == [2**63 - 1]


@pytest.mark.parametrize(
    "shapes",
    [
        ((0, 3, 4, 4), (0, 2, 2, 2)),
        ((2, 0, 4, 4), (2, 2, 2, 2)),
        ((2, 3, 4, 4), (2, 0, 5, 2)),
        ((1, 3, 4, 4), (0, 5, 2)),
        ((0, 3, 4, 4), (1, 5, 2)),
    ],
)
def test_empty_results_have_zero_gradients(device, deterministic, shapes):
    image, grid = (torch.randn(shape, device=device, requires_grad=True) for shape in shapes)
    output = gridwarp.grid_sample(image, grid)
    assert output.shape == (image.shape[0] and grid.shape[0], image.shape[1], *grid.shape[1:-1])
    assert_close(torch.autograd.grad(output.sum(), (image, grid)), (image * 0, grid * 0))


def test_an_axis_too_long_for_float32(device):
    n = 2**24 + 4
    row = torch.zeros(1, 1, n, dtype=torch.uint8, device=device)
    row[..., -1] = 9
    grid = torch.tensor([[[1.0], [5.0]]], device=device)
    for mode in STOCK_MODES:
        assert gridwarp.grid_sample(row, grid, mode, "border").flatten().tolist() == [9, 9]


def test_the_longest_axis(device):
    row = torch.ones(1, 1, 1, device=device).expand(1, 1, 2**31 - 1)
    grid = torch.tensor([2**31 - 2, 2**31 - 1.5, 2**31], dtype=torch.float64, device=device)
    assert gridwarp.grid_sample(row, grid.view(1, 3, 1), pixel_coords=True).flatten().tolist() == [
        1,
        0.5,
        0,
    ]


@pytest.mark.parametrize(
    "shape", [(1, 1, 2**15 + 1, 2**16), (1, 2**11 + 1, 2**10, 2**10), (2**11 + 1, 1, 2**10, 2**10)]
)
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_inputs_past_two_to_the_31_elements(device, shape, mode):
    image = torch.empty(shape, dtype=torch.uint8, device=device)
    image[-1, -1, -2:, -2:] = torch.tensor([[10, 20], [30, 40]])
    grid = torch.tensor([[[shape[3] - 1.25, shape[2] - 1.0]]], device=device)
    for batch in (1, shape[0]):
        output = gridwarp.grid_sample(image, grid.repeat(batch, 1, 1), mode, pixel_coords=True)
        assert output[-1, -1].item() == (40 if mode == "nearest" else 38)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_neighbouring_items_more_than_two_to_the_31_elements_apart(device, mode):
    storage = torch.empty(2**32 + 1, dtype=torch.uint8, device=device)
    image = storage[:: 2**30].copy_(torch.arange(5)).view(5, 1, 1)
    output = gridwarp.grid_sample(image, torch.zeros(5, 1, 1, device=device), mode)
    assert output.flatten().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_a_gradient_past_two_to_the_31_elements(device):
    shape = (2**15 + 1, 2**16)
    grid = torch.tensor([[[shape[1] - 1.25, shape[0] - 1.0]]], device=device)
    image = gridwarp.splat(
        torch.full((1, 1, 1), 8.0, device=device), grid, shape, pixel_coords=True
    )
    assert image[0, 0, -1, -3:].tolist() == [0, 2, 6]
    assert image.sum().item() == 8


def test_a_result_past_two_to_the_31_elements(device):
    image = torch.tensor([[[3, 7]]], dtype=torch.uint8, device=device).expand(1, 2**11 + 1, 2)
    grid = torch.ones(1, 2**20, 1, device=device)
    output = gridwarp.grid_sample(image, grid, "nearest", pixel_coords=True)
    assert output[0, -1].eq(7).all()


def test_a_batch_past_65535(device):
    image = torch.arange(70_000.0, device=device).view(-1, 1, 1, 1).requires_grad_()
    output = gridwarp.grid_sample(image, image.new_zeros(70_000, 1, 1, 2))
    assert torch.equal(output, image)
    assert torch.equal(torch.autograd.grad(output, image, image.detach())[0], image)


@pytest.mark.parametrize("stride", [0, 1, 5, 1000])
def test_the_stride_of_a_unit_axis_is_ignored(kernels, stride):
    """With enough channels and points that the image is repacked."""
    grid = torch.rand(1, 3000, 3, device=kernels) * 2 - 1
    for shape, strides in [
        ((4, 1, 14), (14, stride, 0)),
        ((1, 4, 6), (stride, 6, 1)),
        ((4, 6, 1), (6, 1, stride)),
    ]:
        image = torch.randn(2000, device=kernels).as_strided(
            (1, 16, *shape), (stride, 60, *strides)
        )
        clean = image.new_empty(image.shape).copy_(image)
        assert torch.equal(gridwarp.grid_sample(image, grid), gridwarp.grid_sample(clean, grid))
