"""What gridwarp offers beyond stock, on small inputs and against SciPy and OpenCV."""

import warnings

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support import reference
from tests.support.cases import FLOATS, STOCK_MODES
from tests.support.project import HAS_TORCHSCRIPT


@pytest.mark.parametrize(
    ("position", "options", "expected"),
    [
        (1.5, {}, 25),
        (-0.25, {"padding_mode": "constant", "fill": 255}, 71.25),
        (3.5, {"padding_mode": "circular"}, 25),
        (-0.25, {"padding_mode": "circular"}, 17.5),
    ],
)
def test_a_row_in_pixels(device, position, options, expected):
    row = torch.tensor([[[10.0, 20, 30, 40]]], device=device)
    assert (
        gridwarp.grid_sample(row, row.new_tensor([[[position]]]), pixel_coords=True, **options)
        == expected
    )


@pytest.mark.parametrize("mode", STOCK_MODES)
@pytest.mark.parametrize("dtype", [*FLOATS, torch.uint8], ids=str)
def test_identity_warps_keep_every_bit(kernels, dtype, mode):
    image = (torch.arange(4000) % 2).expand(1, 1, 3, 4000).to(kernels, dtype).contiguous()
    small = torch.bfloat16
    identity = torch.eye(2, 3, dtype=small, device=kernels)[None]
    assert torch.equal(gridwarp.warp_affine(image, identity, mode=mode, pixel_coords=True), image)
    assert torch.equal(
        gridwarp.warp_flow(image, image.new_zeros(1, 2, 3, 4000, dtype=small), mode), image
    )


def test_tensor_order(device):
    image = torch.tensor([[[[1.0, 2], [3, 4]]]], device=device)
    assert (
        gridwarp.grid_sample(image, image.new_tensor([[[0, 1]]]), pixel_coords=True, indexing="ij")
        == 2
    )


@pytest.mark.parametrize("label", [2**24 + 1, 2**62 + 1])
def test_nearest_keeps_a_label(device, label):
    labels = torch.full((1, 1, 2, 2), label, device=device)
    assert (
        gridwarp.grid_sample(labels, torch.zeros(1, 1, 2, device=device), "nearest").item() == label
    )


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64], ids=str)
def test_unsigned_integers_use_their_whole_range(kernels, dtype):
    most = torch.iinfo(dtype).max
    row = torch.tensor([[[0, 0, most, most]]], dtype=dtype).to(kernels)
    grid = torch.tensor([[[0.5], [1.5], [2.5], [3]]], device=kernels)
    for mode in ("bilinear", "bicubic"):
        output = gridwarp.grid_sample(row, grid, mode, "border", pixel_coords=True)
        assert output.flatten().tolist() == [0, (most + 1) // 2, most, most]


@pytest.mark.parametrize(
    ("dtype", "fill", "stored"),
    [(torch.uint8, -1, 0), (torch.uint16, 70000, 65535), (torch.int32, [0.0, 2.5], 2)],
)
def test_a_label_fill_that_changes_warns(device, dtype, fill, stored):
    labels, grid = (
        torch.ones(1, 2, 3, dtype=dtype, device=device),
        torch.full((1, 1, 1), 9.0, device=device),
    )
    with pytest.warns(UserWarning, match=f"{dtype} cannot hold the fill .* becomes {stored}"):
        output = gridwarp.grid_sample(labels, grid, "nearest", "constant", fill=fill)
    assert output[0, 1, 0].item() == stored
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gridwarp.grid_sample(labels, grid, "bilinear", "constant", fill=fill)
        gridwarp.grid_sample(labels, grid, "nearest", "constant", fill=stored)
        with pytest.raises(UserWarning, match="cannot hold the fill"):
            gridwarp.grid_sample(labels, grid, "nearest", "constant", fill=0.5)


@pytest.mark.parametrize("make", [np.array, np.float32, np.uint8, torch.tensor])
@pytest.mark.parametrize("fill", [3, [1, 2, 3]])
def test_a_fill_may_be_an_array(make, fill):
    image, flow = torch.randn(1, 3, 4, 5), 3 * torch.randn(1, 2, 4, 5)
    grid, theta = flow.movedim(1, -1), torch.randn(1, 2, 3)
    for function, coords in [
        (gridwarp.grid_sample, grid),
        (gridwarp.warp_affine, theta),
        (gridwarp.warp_flow, flow),
    ]:
        expected = function(image, coords, padding_mode="constant", fill=fill)
        assert torch.equal(
            function(image, coords, padding_mode="constant", fill=make(fill)), expected
        )
    assert gridwarp.nn.GridSample(fill=make(fill)).fill == np.ravel(fill).tolist()


@pytest.mark.parametrize("make", [np.array, np.uint16, torch.tensor])
def test_a_size_may_be_an_array(make):
    image, theta, size = torch.randn(1, 3, 4, 5), torch.randn(1, 2, 3), make([6, 7])
    assert gridwarp.resize(image, size).shape == (1, 3, 6, 7)
    assert gridwarp.warp_affine(image, theta, size).shape == (1, 3, 6, 7)
    assert gridwarp.splat(image, torch.randn(1, 4, 5, 2), size).shape == (1, 3, 6, 7)
    assert gridwarp.affine_grid(theta, make([1, 3, 6, 7])).shape == (1, 6, 7, 2)
    assert gridwarp.nn.WarpAffine(size).size == [6, 7]


def test_bool_with_a_fill(device):
    mask = torch.tensor([[[False, True]]], device=device)
    grid = torch.tensor([[[-3.0], [0], [1]]], device=device)
    output = gridwarp.grid_sample(mask, grid, "nearest", "constant", pixel_coords=True, fill=255)
    assert output.view(torch.uint8).flatten().tolist() == [1, 0, 1]


@pytest.mark.parametrize("conjugate", [False, True])
def test_complex_data_with_a_fill(device, conjugate):
    image = torch.randn(2, 3, 5, 6, dtype=torch.complex128)
    image, grid = image.conj() if conjugate else image, 1.5 * torch.randn(2, 7, 2)
    real = reference.grid_sample(image.real, grid, padding_mode="constant", fill=2.0)
    actual = gridwarp.grid_sample(
        image.to(device), grid.to(device), padding_mode="constant", fill=2.0
    )
    assert_close(actual.cpu(), torch.complex(real, reference.grid_sample(image.imag, grid)))


def test_a_broadcast_gradient_is_never_expanded():
    image = torch.randn(1, 1, 8, 8, requires_grad=True)
    output = gridwarp.grid_sample(image, torch.rand(100, 2, 2, 2))
    grad = torch.ones_like(output)
    with torch.profiler.profile(profile_memory=True) as profile:
        output.backward(grad)
    assert image.grad.numel() == 64
    assert max(event.cpu_memory_usage for event in profile.events()) == 64 * 4


def test_warps_and_integer_images_allocate_only_their_results():
    image, flow = torch.randn(1, 3, 200, 300, requires_grad=True), torch.randn(1, 2, 200, 300)
    theta, pixels = torch.eye(2, 3)[None].requires_grad_(), image.detach().byte()
    grad = torch.ones_like(image)
    for call, results in [
        (
            lambda: torch.autograd.grad(gridwarp.warp_affine(image, theta), (image, theta), grad),
            2 * image.nbytes,
        ),
        (
            lambda: torch.autograd.grad(gridwarp.warp_flow(image, flow), image, grad),
            2 * image.nbytes,
        ),
        (lambda: gridwarp.warp_flow(pixels, flow), pixels.nbytes),
    ]:
        with torch.profiler.profile(profile_memory=True) as profile:
            call()
        allocated = sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
        assert results <= allocated < results + flow.nbytes / 20


def test_splat(device):
    value, grid = torch.tensor([[[8.0]]], device=device), torch.tensor([[[1.25]]], device=device)
    assert gridwarp.splat(value, grid, [4], pixel_coords=True).flatten().tolist() == [0, 6, 2, 0]


@pytest.mark.parametrize(
    ("alias", "mode"),
    [
        ("linear", "bilinear"),
        ("trilinear", "bilinear"),
        ("cubic", "bicubic"),
        ("tricubic", "bicubic"),
    ],
)
def test_mode_aliases(alias, mode):
    image, grid = torch.randn(1, 2, 5, 5), torch.randn(1, 9, 2)
    assert torch.equal(
        gridwarp.grid_sample(image, grid, alias), gridwarp.grid_sample(image, grid, mode)
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_result_layout(device, rank):
    image = torch.randn(2, *[4] * rank, 3, device=device).movedim(-1, 1)
    grid = torch.randn(2, *[5] * rank, rank, device=device)
    assert gridwarp.grid_sample(image, grid).is_contiguous()
    assert gridwarp.grid_sample(image, grid, channels_last=True).movedim(1, -1).is_contiguous()


@pytest.mark.parametrize("mode", ["cubic", "bspline3", "nearest"])
def test_modules_pass_their_options_on(mode):
    image, grid = torch.randn(2, 3, 5, 6), torch.randn(2, 4, 2)
    theta, flow = torch.randn(2, 2, 3), torch.randn(2, 2, 5, 6)
    options = {
        "mode": mode, "padding_mode": ("constant", "reflection"), "align_corners": True,
        "indexing": "ij", "fill": (1, 2, 3), "cubic_coeff_a": -0.5, "channels_last": True,
        "prefilter": False, "nearest_mode": "round_prefer_ceil", "extent": "centers",
    }  # fmt: skip
    for module, function, coords, extra in [
        (gridwarp.nn.GridSample, gridwarp.grid_sample, grid, {"pixel_coords": True}),
        (gridwarp.nn.WarpAffine, gridwarp.warp_affine, theta, {"size": (3, 7)}),
        (gridwarp.nn.WarpFlow, gridwarp.warp_flow, flow, {}),
    ]:
        layer, expected = module(**options, **extra), function(image, coords, **options, **extra)
        assert f"mode='{mode}'" in repr(layer)
        for version in [layer, torch.jit.script(layer)] if HAS_TORCHSCRIPT else [layer]:
            assert_close(version(image, coords), expected, rtol=0, atol=0, check_stride=True)


@pytest.mark.parametrize(
    ("mode", "flag"), [("bilinear", cv2.INTER_LINEAR), ("bicubic", cv2.INTER_CUBIC)]
)
@pytest.mark.parametrize(
    ("padding", "border"),
    [
        ("zeros", cv2.BORDER_CONSTANT),
        ("border", cv2.BORDER_REPLICATE),
        ("reflection", cv2.BORDER_REFLECT),
        ("circular", cv2.BORDER_WRAP),
    ],
)
def test_warps_against_opencv(padding, border, mode, flag):
    image, flow = torch.rand(1, 1, 40, 50), 4 * torch.randn(1, 2, 40, 50)
    matrix = torch.tensor([[0.9, -0.3, 4.1], [0.35, 1.1, -9.2], [0.002, -0.001, 1]])
    pixels, maps = image[0, 0].numpy(), reference.flow_grid(flow)[0].contiguous().numpy()
    theirs = {"flags": flag | cv2.WARP_INVERSE_MAP, "borderMode": border}
    ours = {"size": (33, 61), "mode": mode, "padding_mode": padding, "pixel_coords": True}
    for actual, expected in [
        (
            gridwarp.warp_affine(image, matrix[None, :2], **ours),
            cv2.warpAffine(pixels, matrix[:2].numpy(), (61, 33), **theirs),
        ),
        (
            gridwarp.warp_affine(image, matrix[None], **ours),
            cv2.warpPerspective(pixels, matrix.numpy(), (61, 33), **theirs),
        ),
        (
            gridwarp.warp_flow(image, flow, mode, padding),
            cv2.remap(pixels, maps, None, flag, borderMode=border),
        ),
    ]:
        np.testing.assert_allclose(actual[0, 0], expected, atol=1e-4)


def test_points_on_the_horizon_leave_the_gradient_finite(kernels):
    theta = torch.tensor(
        [[[1.0, 0, 0], [0, 1, 0], [-0.25, 0, 1]]], device=kernels, requires_grad=True
    )
    output = gridwarp.warp_affine(torch.randn(1, 1, 8, 8, device=kernels), theta, pixel_coords=True)
    fused, composed = (
        torch.autograd.grad(output.sum(), theta, create_graph=c, retain_graph=True)[0]
        for c in (False, True)
    )
    assert fused.isfinite().all()
    assert_close(fused, composed, rtol=1e-4, atol=1e-4)
