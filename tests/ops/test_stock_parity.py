"""Values and gradients against F.grid_sample, F.affine_grid and F.interpolate."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gridwarp
from tests.support.cases import STOCK_MODES, STOCK_PADDINGS

each_alignment = pytest.mark.parametrize("align", [False, True])


def assert_same(ours, stock, *tensors, tolerance):
    results = []
    for function in (ours, stock):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        output = function(*leaves)
        grad = torch.linspace(-1, 2, output.numel()).view(output.shape).sin().to(output)
        results.append((output, *torch.autograd.grad(output, leaves, grad)))
    assert results[0][0].stride() == results[1][0].stride()
    assert_close(*results, rtol=tolerance, atol=tolerance)


@each_alignment
@pytest.mark.parametrize("padding", STOCK_PADDINGS)
@pytest.mark.parametrize(
    ("mode", "rank"), [(m, r) for m in STOCK_MODES for r in (2, 3) if (m, r) != ("bicubic", 3)]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-12)])
def test_grid_sample(device, dtype, tolerance, mode, rank, padding, align):
    image = torch.randn(2, 3, *[5, 7, 9][-rank:], dtype=dtype, device=device)
    grid = 5 * torch.rand(2, *[3, 6, 11][-rank:], rank, dtype=dtype, device=device) - 2.5
    assert_same(
        lambda x, g: gridwarp.grid_sample(x, g, mode, padding, align),
        lambda x, g: F.grid_sample(x, g, mode, padding, align),
        image, grid, tolerance=tolerance,
    )  # fmt: skip


@each_alignment
@pytest.mark.parametrize("padding", STOCK_PADDINGS)
@pytest.mark.parametrize("mode", STOCK_MODES)
def test_ties_and_edges(mode, padding, align):
    """Every whole and half pixel, where rounding and one-sided slopes decide."""
    n = 5 if align else 4
    pixels = torch.arange(-9, 13, 0.5, dtype=torch.float64)
    axis = pixels / 2 - 1 if align else (2 * pixels + 1) / n - 1
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="ij"), -1)[None]
    assert_same(
        lambda x, g: gridwarp.grid_sample(x, g, mode, padding, align),
        lambda x, g: F.grid_sample(x, g, mode, padding, align),
        torch.randn(1, 2, n, n, dtype=torch.float64), grid, tolerance=1e-12,
    )  # fmt: skip


@each_alignment
def test_nearest_picks_the_same_pixels_near_ties(device, align):
    n = 1000
    ties = torch.arange(n - 1, dtype=torch.float64) + 0.5
    x = (2 * ties / (n - 1) - 1 if align else (2 * ties + 1) / n - 1).float()
    x = torch.cat([x, x.nextafter(x + 1), x.nextafter(x - 1)])
    grid = F.pad(x.view(1, 1, 1, -1, 1), (0, 2))
    row = torch.arange(float(n)).view(1, 1, 1, 1, n)
    actual = gridwarp.grid_sample(row.to(device), grid.to(device), "nearest", align_corners=align)
    assert torch.equal(actual.cpu(), F.grid_sample(row, grid, "nearest", align_corners=align))


@each_alignment
@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@pytest.mark.parametrize("size", [(37, 53), (1, 6), (5, 1), (4, 9, 17), (1, 1, 3), (300, 400)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-10)])
def test_affine_grid(kernels, dtype, tolerance, size, align):
    shape = [3, 2, *size]
    assert_same(
        lambda theta: gridwarp.affine_grid(theta, shape, align),
        lambda theta: F.affine_grid(theta.double(), shape, align).to(dtype).contiguous(),
        torch.randn(3, len(size), len(size) + 1, dtype=dtype, device=kernels), tolerance=tolerance,
    )  # fmt: skip


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("spatial", "size"), [((26,), (22,)), ((7, 26), (19, 11)), ((3, 6, 9), (7, 2, 9))]
)
@pytest.mark.parametrize(
    ("mode", "coordinate_mode"),
    [("nearest", "asymmetric"), ("nearest-exact", "half_pixel")]
    + [(m, c) for m in ("linear", "cubic") for c in ("half_pixel", "align_corners")],
)
def test_resize(device, mode, coordinate_mode, spatial, size, channels_last):
    rank = len(spatial)
    if (mode == "cubic" and rank != 2) or (channels_last and rank == 1):
        pytest.skip("F.interpolate has no such case")
    image = torch.randn(2, 3, *spatial, device=device)
    if channels_last:
        image = image.movedim(1, -1).contiguous().movedim(-1, 1)
    nearest = mode.startswith("nearest")
    stock = {"mode": mode if nearest else ["", "bi", "tri"][rank - 1] + mode}
    if not nearest:
        stock["align_corners"] = coordinate_mode == "align_corners"
    rounding = "round_prefer_ceil" if mode == "nearest-exact" else "floor"
    assert_same(
        lambda x: gridwarp.resize(x, size, mode.removesuffix("-exact"), coordinate_mode, rounding),
        # On CUDA, stock's nearest backward is not the adjoint of its forward, as from 26 to 22.
        lambda x: F.interpolate(x.cpu(), size, **stock).to(device),
        image, tolerance=2e-5,
    )  # fmt: skip
