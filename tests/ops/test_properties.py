"""Random calls, with every option and their combinations, on each set of kernels."""

import math

import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st

import gridwarp
from tests.support import reference
from tests.support.cases import (
    FLOATS,
    LAYOUTS,
    MODES,
    PADDINGS,
    assert_matches,
    enlargement,
    fortran_volume,
    grid_case,
    in_layout,
    interior_and_edges,
    long_slanted_lines,
    many_small_items,
    random_case,
    small_patches,
    to_device,
    wide_planes,
)
from tests.support.hard_cases import (
    nearest_turn,
    scattered_sums,
    sparse_half_gradient,
    turned_picture,
    wrapping_pixels,
)
from tests.support.project import examples

seeds = st.integers(0, 2**31)
draws = st.sampled_from([random_case, random_case, many_small_items])
fewer = examples(1 / 4)


@given(seeds)
def test_values_and_gradients_match_the_reference(kernels, seed):
    case = random_case(seed)
    note(repr(case))
    case.check(case.run(gridwarp, kernels))


@fewer
@given(seeds)
def test_runs_of_interior_points_match_the_reference(kernels, seed):
    case = interior_and_edges(seed)
    note(repr(case))
    case.check(case.run(gridwarp, kernels))


@fewer
@given(seeds, st.integers(1, 7))
def test_calls_large_enough_for_threads_match_the_reference(kernels, seed, threads):
    torch.set_num_threads(threads)
    case = random_case(seed, budget=800_000)
    note(repr(case))
    case.check(case.run(gridwarp, kernels))


@fewer
@given(seeds, st.integers(1, 7))
def test_many_small_items_match_the_reference(kernels, seed, threads):
    torch.set_num_threads(threads)
    case = many_small_items(seed)
    note(repr(case))
    case.check(case.run(gridwarp, kernels))


@examples(1 / 10)
@given(seeds, st.integers(1, 4))
def test_wide_planes_match_the_reference(kernels, seed, threads):
    torch.set_num_threads(threads)
    case = wide_planes(seed)
    note(repr(case))
    case.check(case.run(gridwarp, kernels))


@pytest.mark.parametrize(
    ("draw", "count"),
    [(long_slanted_lines, 10), (small_patches, 3), (enlargement, 28), (fortran_volume, 30)],
)
def test_special_shapes_match_the_reference(kernels, draw, count):
    for seed in range(count):
        torch.set_num_threads(1 + seed % 3)
        case = draw(seed)
        case.check(case.run(gridwarp, kernels))


@pytest.mark.parametrize(
    "draw", [turned_picture, scattered_sums, sparse_half_gradient, wrapping_pixels]
)
@examples(1 / 10)
@given(seeds, st.sampled_from([1, 2, 3, 7, 16]))
def test_hard_cases_match_the_reference(kernels, draw, seed, threads):
    torch.set_num_threads(threads)
    case = draw(seed)
    note(repr(case))
    case.check(case.run(gridwarp, kernels))


@pytest.mark.filterwarnings("ignore:gridwarp.*fill")
@given(seeds, st.sampled_from([1, -1]), st.sampled_from([0, 0, 1e-6, 1e9, torch.nan]))
def test_nearest_picks_the_same_pixels_under_a_projective_matrix(kernels, seed, flip, shear):
    """That takes the general path, and its last row only divides by 1."""
    case = nearest_turn(seed)
    image, theta = case.input.to(kernels), case.coords.to(kernels)
    theta[:, 0] *= flip
    theta[:, 0, -1] += (flip < 0 and case.options["pixel_coords"]) * image.shape[-1]
    theta[:, 1, 0] += shear
    last_row = torch.eye(theta.shape[2])[-1:].expand(len(theta), 1, -1).to(theta)
    actual, expected = (
        gridwarp.warp_affine(image, matrix, **case.options)
        for matrix in (theta, torch.cat([theta, last_row], 1))
    )
    assert torch.equal(actual, expected)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_repacked_image_matches_the_reference(kernels, dtype, padding):
    """The copy of half-precision data has another dtype than the results, on every path."""
    for seed in range(4):
        case = grid_case(seed, (1, 16, 9, 11), 16 * torch.rand(1, 900, 2) - 3, dtype, MODES[1:])
        case.options |= {"padding_mode": padding, "fill": 1.5 * (padding == "constant")}
        case.check(case.run(gridwarp, kernels))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.uint32, torch.int64], ids=str)
def test_the_comparison_notices_an_integer_that_is_off_by_one(dtype):
    expected = torch.tensor([min(torch.iinfo(dtype).max - 1, 2**40), 0.0], dtype=torch.float64)
    assert_matches(expected.to(dtype), expected)
    with pytest.raises(AssertionError):
        assert_matches((expected + 1).to(dtype), expected)


@given(
    st.lists(
        st.floats(width=32) | st.integers(-40, 40).map(lambda i: i / 2), min_size=1, max_size=20
    ),
    st.integers(1, 9),
    st.sampled_from(MODES),
    st.sampled_from(PADDINGS),
    st.booleans(),
)
def test_any_float_is_a_valid_coordinate(kernels, positions, length, mode, padding, align):
    row = torch.arange(1.0, length + 1).square().view(1, 1, length)
    grid = torch.tensor(positions).view(1, -1, 1)
    options = {"mode": mode, "padding_mode": padding, "align_corners": align, "pixel_coords": True}
    options["prefilter"] = length % 2 == 0
    actual = gridwarp.grid_sample(row.to(kernels), grid.to(kernels), **options)
    assert_matches(actual, reference.grid_sample(row, grid, **options), slack=4 * length**2)


@fewer
@given(st.sampled_from([random_case, random_case, fortran_volume]), seeds)
def test_layout_changes_no_bit_of_the_result(kernels, draw, seed):
    case = draw(seed)
    note(repr(case))
    function, coords = getattr(gridwarp, case.function), to_device(case.coords, kernels)
    clean = function(case.input.contiguous().to(kernels), coords.contiguous(), **case.options)
    for layout in LAYOUTS[1:-1]:
        input = to_device(in_layout(case.input, layout), kernels)
        assert torch.equal(function(input, coords, **case.options), clean), layout


@fewer
@given(seeds, st.integers(2, 5))
def test_gradients_repeat_bit_for_bit(device, deterministic, seed, threads):
    torch.set_num_threads(threads)
    case = random_case(seed, budget=800_000)
    first, second = case.run(gridwarp, device), case.run(gridwarp, device)
    assert all(map(torch.equal, first, second))


@fewer
@given(draws, seeds, st.sampled_from([math.nan, math.inf]))
def test_non_finite_data_spreads_only_through_real_taps(kernels, draw, seed, poison):
    case = draw(seed, dtypes=[torch.float32, *FLOATS])
    note(repr(case))
    for name in ("input", "grad"):
        clean = getattr(case, name)
        setattr(case, name, clean.masked_fill(torch.rand(clean.shape) < 0.03, poison))
    case.wanted, case.options["prefilter"] = (True, False), False
    for actual, expected in zip(case.run(gridwarp, kernels), case.run(reference), strict=True):
        assert torch.equal(actual.isfinite().cpu(), expected.isfinite())
        assert_matches(actual.nan_to_num(0, 0, 0), expected.nan_to_num(0, 0, 0), slack=200)


@fewer
@given(draws, seeds)
def test_nearest_copies_every_bit_of_a_float(kernels, draw, seed):
    case = draw(seed)
    note(repr(case))
    function, coords = getattr(gridwarp, case.function), to_device(case.coords, kernels)
    options = {**case.options, "mode": "nearest", "fill": 0.0}
    # Signalling NaNs and negative zeros, which arithmetic would change.
    bits = torch.empty_like(case.input, dtype=torch.int32).random_(2**20)
    bits = torch.where(bits % 3 == 0, -(2**31), bits | 0x7F800001).to(kernels)
    floats = function(bits.view(torch.float32), coords, **options)
    assert torch.equal(floats.view(torch.int32), function(bits, coords, **options))


@fewer
@given(seeds)
def test_splat_is_the_adjoint_of_grid_sample(kernels, seed):
    case = random_case(seed, functions=["grid_sample"], modes=MODES)
    options = {k: v for k, v in case.options.items() if k != "fill"}
    image, values = (
        torch.randn_like(t, dtype=torch.float64).to(kernels) for t in (case.input, case.grad)
    )
    grid = to_device(case.coords, kernels)
    forward = (gridwarp.grid_sample(image, grid, **options) * values).sum()
    adjoint = (gridwarp.splat(values, grid, image.shape[2:], **options) * image).sum()
    torch.testing.assert_close(forward, adjoint, rtol=1e-11, atol=1e-10)
