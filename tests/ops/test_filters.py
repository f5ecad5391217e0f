"""Lanczos and box, and that a filter has the same weights wherever it is used."""

import cv2
import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support import reference
from tests.support.cases import FLOATS, INTEGERS, MODES, assert_matches, random_data

WITH_A_PROFILE = ["bilinear", "bicubic", *reference.KERNELS]


@pytest.mark.parametrize("size", [(7, 30), (19, 5), (11, 40)])
@pytest.mark.parametrize("mode", MODES[1:])
def test_resize_has_the_samplers_weights(kernels, mode, size):
    image = torch.randn(1, 2, 11, 13, dtype=torch.float64, device=kernels)
    identity = torch.eye(2, 3, dtype=torch.float64, device=kernels)[None]
    sampled = gridwarp.warp_affine(image, identity, size, mode, "border")
    assert_close(gridwarp.resize(image, size, mode), sampled)


@pytest.mark.parametrize("size", [(12, 20), (48, 17), (90, 75)])
@pytest.mark.parametrize("mode", WITH_A_PROFILE)
def test_the_antialiased_warp_has_the_weights_of_resize(kernels, mode, size):
    image = torch.randn(1, 2, 48, 50, dtype=torch.float64, device=kernels)
    identity = torch.eye(2, 3, dtype=torch.float64, device=kernels)[None]
    warped = gridwarp.warp_affine(image, identity, size, mode, antialias=True)
    inner = (..., slice(5, -5), slice(6, -6))
    assert_close(gridwarp.resize(image, size, mode, antialias=True)[inner], warped[inner])


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_lanczos_gives_exactly_the_pixel_at_a_whole_position(kernels, rank, dtype):
    image = random_data((1, 3, *[9, 8, 21][-rank:]), dtype).to(kernels)
    still = torch.zeros(1, rank, *image.shape[2:], device=kernels)
    assert torch.equal(gridwarp.warp_flow(image, still, "lanczos"), image)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.float16], ids=str)
def test_antialiased_lanczos_is_the_plain_one_where_nothing_shrinks(kernels, dtype):
    image = random_data((1, 3, 20, 21), dtype)
    theta = torch.tensor([[[0.6, 0.2, 0.1], [-0.2, 0.6, 0.0]]])
    warped = gridwarp.warp_affine(
        image.to(kernels), theta.to(kernels), None, "lanczos", antialias=True
    )
    assert_matches(warped, reference.warp_affine(image, theta, mode="lanczos"), slack=64)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_third_derivative_of_lanczos_is_refused_by_name(device, create_graph):
    image = torch.randn(1, 1, 9, dtype=torch.float64, device=device)
    grid = torch.rand(1, 4, 1, dtype=torch.float64, device=device, requires_grad=True)
    result = gridwarp.grid_sample(image, grid, "lanczos")
    for _ in range(2):
        (result,) = torch.autograd.grad(result.sum(), grid, create_graph=True)
    with pytest.raises(NotImplementedError, match=r"'lanczos'.*up to order 2"):
        torch.autograd.grad(result.sum(), grid, create_graph=create_graph)


def test_box_weighs_each_input_by_its_overlap(kernels):
    line = torch.tensor([[[0.0, 9, 0]]], device=kernels)
    assert gridwarp.resize(line, [2], "box").flatten().tolist() == [3, 3]


@pytest.mark.parametrize("size", [(30, 40), (20, 27), (59, 7), (1, 1), (60, 33)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
def test_box_shrinks_as_opencv_does(kernels, dtype, size):
    photo = (255 * torch.rand(60, 80, 3)).to(dtype)
    expected = cv2.resize(photo.numpy(), size[::-1], interpolation=cv2.INTER_AREA)
    actual = gridwarp.resize(photo.to(kernels).permute(2, 0, 1)[None], size, "box")
    # OpenCV rounds a half up.
    tolerance = 1 if dtype == torch.uint8 else 2e-4
    assert_close(
        actual[0].permute(1, 2, 0).cpu(), torch.from_numpy(expected), rtol=0, atol=tolerance
    )


def test_halving_gives_the_same_bits_in_both_layouts(kernels):
    image = torch.randn(2, 3, 14, 42, device=kernels)
    pixels = image.contiguous(memory_format=torch.channels_last)
    assert torch.equal(*(gridwarp.resize(x, [7, 21], "box") for x in (image, pixels)))


@pytest.mark.parametrize(("before", "after"), [((7, 9, 5), (3, 20, 4)), ((70_001,), (3,))])
def test_box_keeps_the_mean(kernels, before, after):
    image = torch.rand(1, 2, *before, dtype=torch.float64, device=kernels)
    resized = gridwarp.resize(image, after, "box")
    assert_close(resized.flatten(2).mean(2), image.flatten(2).mean(2), rtol=1e-12, atol=0)


@pytest.mark.parametrize("mode", ["area", "box"])
def test_only_resize_takes_a_mean(mode):
    image, grid = torch.ones(1, 1, 4), torch.zeros(1, 4, 1)
    for call in (gridwarp.grid_sample, lambda *given, mode: gridwarp.splat(*given, [4], mode)):
        with pytest.raises(ValueError, match=f"only resize takes mode='{mode}'"):
            call(image, grid, mode=mode)
    with pytest.raises(ValueError, match=f"antialias needs.*'{mode}'"):
        gridwarp.resize(image, [2], mode, antialias=True)


@pytest.mark.parametrize(("number", "mode"), [(1, "lanczos"), (2, "area")])
def test_format_2_stored_these_as_linear_with_a_number(number, mode):
    image, packed = torch.randn(1, 2, 19), [2, 1, 0, 0, 0, 0, 0, number, 0, 0]
    assert torch.equal(
        torch.ops.gridwarp._resize(image, [7], packed), gridwarp.resize(image, [7], mode)
    )
