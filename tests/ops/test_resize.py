import itertools
import math
from fractions import Fraction

import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st

import gridwarp
from tests.support import reference
from tests.support.cases import (
    COORDINATE_MODES,
    LAYOUTS,
    NEAREST_MODES,
    SPLINES,
    STOCK_MODES,
    assert_matches,
    in_layout,
    prefilter_gain,
    random_resize,
    random_wide_resize,
    resize_adjoint,
    to_device,
)


@given(st.integers(0, 2**31), st.integers(1, 3))
def test_values_and_gradients_match_the_reference(kernels, seed, threads):
    torch.set_num_threads(threads)
    input, arguments = random_resize(seed)
    note(f"{input.shape} {input.stride()} {input.dtype} {arguments}")
    leaf = to_device(input, kernels).requires_grad_(input.is_floating_point())
    mode, prefilter = arguments[1], seed % 3 > 0
    gain = prefilter_gain(mode, input.dim() - 2) if prefilter and mode in SPLINES else 1
    output = gridwarp.resize(leaf, *arguments, prefilter)
    expected = reference.resize(input, *arguments, prefilter)
    assert_matches(output, expected, slack=0 if mode in ("nearest", "label") else 16 * gain)
    if leaf.requires_grad:
        grad = torch.randn_like(output)
        (actual,) = torch.autograd.grad(output, leaf, grad)
        terms = grad.numel() / input.numel() * max(input.shape[2:])
        expected = resize_adjoint(input, arguments, grad.cpu(), prefilter)
        assert_matches(actual, expected, slack=(16 + 4 * terms**0.5) * gain)


@given(st.integers(0, 2**31), st.integers(1, 3))
def test_filters_of_any_width_match_the_reference(kernels, seed, threads):
    torch.set_num_threads(threads)
    input, arguments, options = random_wide_resize(seed)
    note(f"{input.shape} {input.stride()} {input.dtype} {arguments} {options}")
    leaf = to_device(input, kernels).requires_grad_(input.is_floating_point())
    output = gridwarp.resize(leaf, *arguments, **options)
    assert_matches(output, reference.resize(input, *arguments, **options))
    if leaf.requires_grad:
        grad = torch.randn_like(output)
        (actual,) = torch.autograd.grad(output, leaf, grad)
        expected = resize_adjoint(input, arguments, grad.cpu(), **options)
        assert_matches(actual, expected, slack=16 + 4 * output[0, 0].numel() ** 0.5)


@given(st.integers(0, 2**31), st.integers(2, 4))
def test_layout_and_threads_change_no_bit(kernels, seed, threads):
    input, arguments, options = random_wide_resize(seed)
    results = []
    for layout, count in zip(LAYOUTS, (1, threads), strict=False):
        torch.set_num_threads(count)
        results.append(gridwarp.resize(in_layout(input.to(kernels), layout), *arguments, **options))
    assert torch.equal(*results)


@given(
    st.lists(st.integers(1, 40) | st.integers(1, 9000), min_size=2, max_size=2),
    st.sampled_from(STOCK_MODES),
    st.sampled_from(COORDINATE_MODES),
    st.sampled_from(NEAREST_MODES),
    st.sampled_from([torch.float32, torch.float64]),
)
def test_a_line_has_the_same_bits_alone_and_among_many(kernels, lengths, mode, at, ties, dtype):
    """The first goes value by value, and the second through tables."""
    lines = torch.randn(1, 9, 1, lengths[0], dtype=dtype, device=kernels, requires_grad=True)
    grad = torch.randn(1, 9, 1, lengths[1], dtype=dtype, device=kernels)

    def first_line(input, size, grad):
        output = gridwarp.resize(input, size, mode, at, ties)
        return output[0, 0].flatten(), torch.autograd.grad(output, lines, grad)[0][0, 0]

    alone = first_line(lines[:, :1, 0], lengths[1:], grad[:, :1, 0])
    assert all(map(torch.equal, alone, first_line(lines, [1, lengths[1]], grad)))


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint16, torch.uint64, torch.complex128], ids=str
)
def test_nearest_takes_every_dtype(device, dtype):
    image = torch.tensor([[[0, 1, 0]]]).to(dtype).to(device)
    assert gridwarp.resize(image, [6]).tolist() == [[[0, 0, 1, 1, 0, 0]]]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_nan_reaches_only_the_pixels_that_read_it(kernels, mode):
    image = torch.zeros(1, 1, 40, device=kernels, requires_grad=True)
    output = gridwarp.resize(image, [13], mode, "half_pixel")
    grad = torch.zeros_like(output)
    grad[0, 0, 5] = torch.nan
    (actual,) = torch.autograd.grad(output, image, grad)
    assert actual.isnan().nonzero()[:, 2].tolist() == ([16] if mode == "nearest" else [16, 17])


@pytest.mark.parametrize("nearest_mode", NEAREST_MODES)
def test_nearest_with_aligned_corners_is_exact(kernels, nearest_mode):
    half = Fraction(1, 2)
    rounded = {
        "floor": math.floor,
        "ceil": math.ceil,
        "round_prefer_floor": lambda p: math.ceil(p - half),
        "round_prefer_ceil": lambda p: math.floor(p + half),
    }[nearest_mode]
    for n, m in [(256, 224), (10_001, 3_001), *itertools.product(range(1, 60), range(2, 90, 7))]:
        row = torch.arange(float(n), device=kernels)[None, None]
        output = gridwarp.resize(row, [m], "nearest", "align_corners", nearest_mode)
        assert output[0, 0].tolist() == [rounded(Fraction(j * (n - 1), m - 1)) for j in range(m)]


@pytest.mark.parametrize("coordinate_mode", COORDINATE_MODES)
@pytest.mark.parametrize("mode", STOCK_MODES)
def test_the_same_size_is_a_copy(kernels, mode, coordinate_mode):
    row = torch.tensor([[[1, -0.0, math.nan, 4, math.inf]]], device=kernels, requires_grad=True)
    output = gridwarp.resize(row, [5], mode, coordinate_mode)
    assert output.data_ptr() != row.data_ptr()
    for result in (output, *torch.autograd.grad(output, row, row)):
        assert torch.equal(result.view(torch.int32), row.view(torch.int32))


def test_the_same_size_copies_a_dtype_that_torch_cannot(device):
    stored = torch.arange(5, dtype=torch.uint8, device=device).view(1, 1, 5)
    assert torch.equal(gridwarp.resize(stored.view(torch.uint4), [5]).view(torch.uint8), stored)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("axis", [2, 3, 4])
@pytest.mark.parametrize("mode", STOCK_MODES)
def test_nan_does_not_spread_along_an_unchanged_axis(kernels, mode, axis, layout):
    volume = torch.randn(1, 9, 5, 5, 5).index_fill(axis, torch.tensor(2), math.nan)
    leaf = in_layout(volume.to(kernels), layout).requires_grad_()
    output = gridwarp.resize(leaf, [5 if a == axis else 8 for a in (2, 3, 4)], mode, "half_pixel")
    for result in (output, *torch.autograd.grad(output, leaf, output)):
        assert result.isnan().nonzero()[:, axis].unique().tolist() == [2]


def test_an_unchanged_axis_too_long_for_float32(device):
    n = 2**24 + 4
    rows = torch.arange(n, dtype=torch.int32, device=device).expand(1, 1, 2, n)
    assert torch.equal(gridwarp.resize(rows, [1, n], coordinate_mode="half_pixel"), rows[:, :, :1])


def test_a_spline_without_its_prefilter_still_smooths(kernels):
    row = torch.tensor([[[0.0, 0, 6, 0, 0]]], device=kernels)
    output = gridwarp.resize(row, [5], "bspline3", prefilter=False)
    torch.testing.assert_close(output, row.new_tensor([[[0, 1, 4, 1, 0]]]))
